"""What `.ci/gpu` measures, on whatever device JAX finds."""

import os
import statistics
import sys
from contextlib import ExitStack

import nssr_jax as nj
from experiments import datasets, runs
from experiments.bench.epoch import BESIDE_TORCH, RECTOOLS, race
from experiments.bench.scale import LARGE
from experiments.command import Request
from experiments.nssr_paper.tuning import chosen
from experiments.peers.turns import worker
from experiments.results import Result, Row

COLUMNS = {"model": "", "s/epoch": ".3g", "spread": ".3g", "times_rectools": ".1f"} | BESIDE_TORCH
del COLUMNS["peak_GiB"]  # of the host
LARGE_MODEL = {"dim": 256, "blocks": 4, "heads": 4}
ROUNDS = 5


def epoch(request: Request) -> Result:
    """NSSR's epoch beside RecTools and PyTorch with CUDA graphs."""
    peers = [RECTOOLS, f"{RECTOOLS}-4-loaders", "torch-nssr-compiled", "torch-nssr"]
    result = race(request.dataset, {}, ["nssr", *peers], ROUNDS)
    return Result(result.dataset.describe(), COLUMNS, [*map(result.row, result.epochs)], [result.method()])


def large(request: Request) -> Result:
    """Likewise for a large model, in float32 and bfloat16."""
    rows = []
    for dtype in ("float32", "bfloat16"):
        contenders = ["nssr", RECTOOLS, "torch-nssr-compiled"]
        result = race(request.dataset, LARGE_MODEL | {"dtype": dtype}, contenders, ROUNDS)
        rows += [result.row(name) | {"dtype": dtype} for name in contenders]
    return Result(result.dataset.describe(), {"dtype": ""} | COLUMNS, rows, [result.method()])


def accuracy(request: Request) -> Result:
    """NSSR as in table 3, and `best`, with the time that they take to train."""
    dataset, rows = datasets.load(request.dataset), []
    models = {"nssr": chosen("nssr", dataset), "best": nj.Best.suited_to(nj.leave_one_out(dataset.log).train)}
    for name in request.choose(list(models)):
        finished = runs.repeated(request, dataset, models[name], request.seeds)
        seconds = [[report["seconds"] for report in run["reports"]] for run in finished]
        row = {"s/epoch": statistics.median(seconds[0]), "training_s": statistics.mean(map(sum, seconds))}
        rows.append(runs.summary(finished, exclude_seen=True) | row)
    metrics = ["hit@10", "ndcg@10", "sd_ndcg@10", "hit@100", "ndcg@100"]
    columns = {"model": ""} | dict.fromkeys(metrics, ".4f")
    columns |= {"best_epoch": ".0f", "s/epoch": ".3g", "training_s": ".1f"}
    note = f"Test set, seen items excluded. {runs.method(rows)} Training leaves out compiling and validation."
    return Result(dataset.describe(), columns, rows, [note])


def catalogue(request: Request) -> Result:
    """An epoch and a ranking with a million users and items; a thousand, with any --dataset."""
    size = 1_000_000 if request.dataset == request.usual else 1000
    job = {"users": size, "items": size, "settings": LARGE, "ranked_users": size // 10}
    with worker(sys.executable, "experiments.peers.ours.catalogue", job) as reports:
        row = next(reports)
    row |= {"s/epoch": row["seconds"], "ms/ranked_user": 1e3 * row["rank_seconds"] / row["ranked"]}
    columns = {"items": ",", "events": ",", "steps": "", "s/epoch": ".2f", "ranked": ","}
    columns |= {"ms/ranked_user": ".3f", "device_gib": ".1f"}
    settings = ", ".join(f"{name} {value}" for name, value in LARGE.items())
    note = f"NSSR ({settings}) on {row['hardware']}, one run. Ranking includes its compilation."
    return Result("A generated log (synthetic).", columns, [row], [note])


def cores(request: Request) -> Result:
    """NSSR's epoch on 1, 2, 4 and more cores of the CPU. Linux only."""
    available = sorted(os.sched_getaffinity(0))
    counts = [2**power for power in range(len(available).bit_length())]
    job = {"name": "nssr", "dataset": request.dataset, "settings": {}, "epochs": ROUNDS + 1}
    with ExitStack() as stack:
        workers = [
            stack.enter_context(
                worker(sys.executable, "experiments.peers.ours.on_cores", job | {"cores": available[-count:]})
            )
            for count in counts
        ]
        _, *turns = [[next(reports)["seconds"] for reports in workers] for _ in range(ROUNDS + 1)]
    rows: list[Row] = [
        {"cores": count, "s/epoch": statistics.median(seconds), "spread": [min(seconds), max(seconds)]}
        for count, seconds in zip(counts, zip(*turns, strict=True), strict=True)
    ]
    rows = [row | {"times_one_core": rows[0]["s/epoch"] / row["s/epoch"]} for row in rows]
    columns = {"cores": "", "s/epoch": ".3g", "spread": ".3g", "times_one_core": ".1f"}
    note = f"Default settings. Median of {ROUNDS} epochs, taken in turn after one of warm-up."
    return Result(datasets.load(request.dataset).describe(), columns, rows, [note])
