"""Seconds an epoch, beside RecTools."""

import math
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

import nssr_jax as nj
from experiments import datasets
from experiments.command import Request
from experiments.peers import environment
from experiments.peers.turns import hand_over, worker
from experiments.results import Result, Row

ROUNDS = 5
PEER = "rectools-sasrec"
SIZES = ("dim", "max_len", "blocks", "heads", "dropout", "batch_size")
COLUMNS = {
    "model": "",
    "s/epoch": ".2f",
    "fastest": ".2f",
    "slowest": ".2f",
    "times_rectools": ".1f",
    "compile_s": ".1f",
    "peak_GiB": ".2f",
    "rank_all_users_s": ".2f",
}


def work(name: str, dataset: str) -> None:
    """Our worker: epochs through `fit`, then a timed `evaluate`."""
    import jax

    data = datasets.load(dataset)
    split, model = nj.leave_one_out(data.log), nj.MODELS[name](**data.settings)
    about = {"settings": asdict(model), "device": jax.default_backend()}
    fitted = nj.fit(
        model,
        split.train,
        epochs=ROUNDS + 1,
        progress=False,
        on_epoch=lambda e: hand_over(**asdict(e), **about),
    )
    seconds = []
    for _ in range(ROUNDS + 1):
        started = time.perf_counter()
        nj.evaluate(fitted, split.valid, ks=(10, 50, 100))
        seconds.append(time.perf_counter() - started)
    hand_over(seconds=statistics.median(seconds[1:]))


def epoch(request: Request) -> Result:
    """Seconds an epoch of NSSR and SASRec, beside RecTools' SASRec."""
    ours = request.choose(["nssr", "sasrec"])
    dataset = datasets.load(request.dataset)
    histories = nj.leave_one_out(dataset.log).train.histories
    peer_python = environment.python_with(environment.RECTOOLS)
    with ExitStack() as stack:
        workers, warm_up = {}, {}
        for name in ours:
            job: dict[str, Any] = {"name": name, "dataset": request.dataset}
            workers[name] = stack.enter_context(worker(sys.executable, __name__, job))
            warm_up[name] = first = next(workers[name])

        events = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "events.npy"
        np.save(events, [histories.owners(), histories.values])
        batch_size, users = first["settings"]["batch_size"], np.count_nonzero(histories.lengths > 1)
        if math.ceil(users / batch_size) != first["steps"]:  # `fit` gives a small log smaller batches
            batch_size = math.ceil(users / first["steps"])
        job = {"events": str(events), "batch_size": batch_size, "epochs": ROUNDS + 1}
        job |= {"settings": first["settings"], "device": first["device"]}
        workers[PEER] = stack.enter_context(worker(peer_python, "experiments.peers.rectools_sasrec", job))
        warm_up[PEER] = peer = next(workers[PEER])
        if any(
            (report["steps"], report["positions"]) != (peer["steps"], peer["positions"])
            for report in warm_up.values()
        ):
            raise ValueError(f"the epochs differ in steps or positions, so cannot be compared: {warm_up}")

        timed: dict[str, list[dict[str, Any]]] = {name: [] for name in workers}
        for number in range(1, ROUNDS + 1):
            for name, reports in workers.items():
                timed[name].append(next(reports))
                print(f"round {number}: {name} {timed[name][-1]['seconds']:.2f} s", file=sys.stderr)
        rows = {name: _row(name, timed[name], timed[PEER]) for name in workers}
        for name in ours:
            ranking = next(workers[name])
            rows[name] |= {"rank_all_users_s": ranking["seconds"], "peak_GiB": ranking["peak_gib"]}
            rows[name]["compile_s"] = warm_up[name]["compile_seconds"]

    sizes = ", ".join(f"{size} {first['settings'][size]}" for size in SIZES)
    note = (
        f"Each trains {peer['positions']:,} positions in {peer['steps']} steps an epoch ({sizes}), on the "
        f"{first['device'].upper()}. Median of {ROUNDS} epochs, taken in turn after one of warm-up. "
        f"{peer['versions']}."
    )
    return Result(dataset.describe(), COLUMNS, list(rows.values()), [note])


def _row(name: str, reports: list[dict[str, Any]], peer_reports: list[dict[str, Any]]) -> Row:
    seconds = [report["seconds"] for report in reports]
    median, peer = statistics.median(seconds), statistics.median(report["seconds"] for report in peer_reports)
    spread = {"fastest": min(seconds), "slowest": max(seconds), "seconds": seconds}
    return {
        "model": name,
        "s/epoch": median,
        "times_rectools": peer / median,
        "peak_GiB": reports[-1]["peak_gib"],
    } | spread
