"""Seconds an epoch, beside RecTools and plain PyTorch."""

import math
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import nssr_jax as nj
from experiments import datasets
from experiments.command import Request
from experiments.peers import environment
from experiments.peers.turns import worker
from experiments.results import Result, Row

Report = dict[str, Any]
ATTENTION = ("nssr", "sasrec")
BASELINES = ("bpr-mf", "fpmc", "gru4rec", "caser")
RECTOOLS = "rectools-sasrec"
RECTOOLS_MODELS = {
    f"rectools-{name}": {"name": name, "loaders": 0} for name in ("sasrec", "esasrec", "hstu", "bert4rec")
} | {"rectools-sasrec-4-loaders": {"name": "sasrec", "loaders": 4}}
LATER: dict[str, tuple[str, Report]] = {
    "best": ("rectools-esasrec", {"negatives": 256}),
    "hstu": ("rectools-hstu", {"loss": "softmax"}),
    "bert4rec": ("rectools-bert4rec", {"mask_share": 0.15}),
}
TORCH = {
    f"torch-{name}{'-compiled' * compiled}": {"name": name, "packed": name != "gru4rec", "compiled": compiled}
    for name in (*ATTENTION, *BASELINES)
    for compiled in (True, False)
    if not (compiled and name == "gru4rec")  # torch.compile does not take nn.GRU
} | {
    "torch-nssr-padded": {"name": "nssr", "packed": False, "compiled": False},
}
BESIDE_TORCH = {"model": "", "s/epoch": ".3g", "spread": ".3g", "times_best_torch": ".1f", "compile_s": ".1f"}
BESIDE_TORCH |= {"peak_GiB": ".2f", "loss": ".3f"}
SIZES = ("dim", "max_len", "blocks", "heads", "dropout", "batch_size")
UNTUNED: dict[str, list[dict[str, int]]] = {
    "online-retail": [{}, {"dim": 128, "max_len": 50}],
    "tokyo-stand-in": [{}, {"dim": 64, "max_len": 1000}],
    "ml-1m": [{"dim": 64, "max_len": 20}, {"dim": 128, "max_len": 200}],
}
EVERY_SIZE = [settings for tries in UNTUNED.values() for settings in tries if settings]  # for any other log


@dataclass
class Race:
    """Each contender's reports, the warm-up first, and what it measured after training."""

    dataset: datasets.Dataset
    lengths: np.ndarray
    epochs: dict[str, list[Report]] = field(default_factory=dict)
    after: dict[str, Report] = field(default_factory=dict)

    @property
    def first(self) -> Report:
        return next(iter(self.epochs.values()))[0]

    def seconds(self, name: str) -> list[float]:
        return [report["seconds"] for report in self.epochs[name][1:]]

    def median(self, name: str) -> float:
        return statistics.median(self.seconds(name))

    def row(self, name: str) -> Row:
        warm_up, last, seconds = self.epochs[name][0], self.epochs[name][-1], self.seconds(name)
        row = {
            "model": name,
            "s/epoch": self.median(name),
            "spread": [min(seconds), max(seconds)],
            "seconds": seconds,
        }
        row |= {"loss": last.get("loss"), "peak_GiB": self.after.get(name, last)["peak_gib"]}
        if name in nj.MODELS or name.endswith("compiled"):
            row["compile_s"] = warm_up.get("compile_seconds", warm_up["seconds"] - self.median(name))
        for column, prefix in (("times_rectools", "rectools-"), ("times_best_torch", f"torch-{name}")):
            if peers := [self.median(peer) for peer in self.epochs if peer.startswith(prefix)]:
                row[column] = min(peers) / self.median(name)
        return row

    def method(self) -> str:
        sizes = ", ".join(f"{size} {self.first['settings'][size]}" for size in SIZES)
        versions = max((reports[0].get("versions", "") for reports in self.epochs.values()), key=len)
        return (
            f"Each trains {self.first['positions']:,} positions in {self.first['steps']} steps an epoch "
            f"({sizes}), on {self.first['hardware']}. Median of "
            f"{len(self.seconds(next(iter(self.epochs))))} epochs, taken in turn after one of warm-up. "
            f"{versions}."
        )


def race(
    name: str, settings: dict[str, Any], contenders: list[str], rounds: int, then_rank: bool = False
) -> Race:
    """Run the contenders' epochs in turn. Ours come first, and the peers copy their sizes and steps."""
    dataset, settings = datasets.load(name), {"batch_size": 128} | settings
    histories = nj.leave_one_out(dataset.log).train.histories
    result, workers = Race(dataset, histories.lengths), dict[str, Iterator[Report]]()
    with ExitStack() as stack:
        events = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "events.npy"
        np.save(events, [histories.owners(), histories.values])

        def warm_up(contender: str) -> None:
            result.epochs[contender] = [report := next(workers[contender])]
            if any(report[count] != result.first[count] for count in ("steps", "positions")):
                raise ValueError(f"{contender} does other work an epoch, so cannot be compared: {report}")

        for contender in contenders:
            python, module, job = _job(
                contender, result, str(events), {"dataset": name, "settings": settings}, rounds + 1
            )
            workers[contender] = stack.enter_context(worker(python, f"experiments.peers.{module}.work", job))
            if not result.epochs or result.first["device"] == "cpu":  # a GPU's host compiles the rest at once
                warm_up(contender)
        for contender in contenders[len(result.epochs) :]:
            warm_up(contender)
        for number in range(1, rounds + 1):
            for contender, reports in workers.items():
                result.epochs[contender].append(report := next(reports))
                print(f"round {number}: {contender} {report['seconds']:.3g} s", file=sys.stderr)
        for contender in set(workers) - set(TORCH) if then_rank else ():
            result.after[contender] = ranking = next(workers[contender])
            if contender in nj.MODELS:
                ranking["flops"] = next(workers[contender])["flops"]
    return result


def _job(
    contender: str, so_far: Race, events: str, ours: Report, epochs: int
) -> tuple[str | Path, str, Report]:
    if contender in nj.MODELS:
        return sys.executable, "ours", ours | {"name": contender, "epochs": epochs}
    python, first = environment.python_with(environment.RECTOOLS), so_far.first
    job = {"events": events, "settings": first["settings"], "device": first["device"]}
    if contender in TORCH:
        return (
            python,
            "plain_torch",
            job | TORCH[contender] | {"steps": first["steps"], "n_items": so_far.dataset.log.n_items},
        )
    batch_size, users = first["settings"]["batch_size"], int(np.count_nonzero(so_far.lengths > 1))
    if math.ceil(users / batch_size) != first["steps"]:  # `fit` gives a small log smaller batches
        batch_size = math.ceil(users / first["steps"])
    return (
        python,
        "rectools_models",
        job | RECTOOLS_MODELS[contender] | {"batch_size": batch_size, "epochs": epochs},
    )


def epoch(request: Request) -> Result:
    """Seconds an epoch and to rank all users, beside RecTools' SASRec."""
    ours = request.choose(ATTENTION)
    result = race(
        request.dataset, {}, [*ours, RECTOOLS], rounds=5 if request.dataset == "ml-1m" else 3, then_rank=True
    )
    rows, peer = [result.row(name) for name in result.epochs], result.after[RECTOOLS]["top_seconds"]
    for row in rows:
        after = result.after[row["model"]]
        row |= {"rank_all_s": after.get("rank_seconds"), "top_10_s": after["top_seconds"]}
        row["top_10_times_rectools"] = peer / after["top_seconds"]
    columns = {"model": "", "s/epoch": ".3g", "spread": ".3g", "times_rectools": ".1f", "compile_s": ".1f"}
    columns |= {"peak_GiB": ".2f", "rank_all_s": ".2f", "top_10_s": ".2f", "top_10_times_rectools": ".1f"}
    notes = [result.method()]
    if "nssr" in ours:
        rate, peak = _useful_flops(result) / result.median("nssr"), result.after["nssr"]["flops"]
        notes.append(
            f"NSSR's useful products run at {rate / 1e9:,.0f} GFLOP/s, {rate / peak:.0%} of the "
            f"{peak / 1e9:,.0f} that one large float32 product reaches."
        )
    return Result(result.dataset.describe(), columns, rows, notes)


def torch(request: Request) -> Result:
    """Seconds an epoch beside plain PyTorch forms of the same models."""
    ours = request.choose(ATTENTION)
    result = race(
        request.dataset, {}, [*ours, *(twin for twin in TORCH if TORCH[twin]["name"] in ours)], rounds=3
    )
    return Result(
        result.dataset.describe(),
        BESIDE_TORCH,
        [result.row(name) for name in result.epochs],
        [result.method()],
    )


def baselines(request: Request) -> Result:
    """The other models' seconds an epoch, beside plain PyTorch forms of them."""
    rows, versions = [], ""
    for name in request.choose(BASELINES):
        twins = [twin for twin in TORCH if TORCH[twin]["name"] == name]
        result = race(request.dataset, {}, [name, *twins], rounds=3)
        rows += [
            result.row(contender) | {"positions": result.first["positions"]} for contender in result.epochs
        ]
        versions = f"on {result.first['hardware']}. {result.epochs[twins[0]][0]['versions']}"
    note = "Default settings; equal positions and steps. Median of 3 epochs, in turn "
    note += f"after one of warm-up, {versions}."
    return Result(result.dataset.describe(), BESIDE_TORCH | {"positions": ","}, rows, [note])


def later_models(request: Request) -> Result:
    """`best`, HSTU and BERT4Rec beside their like in RecTools."""
    rows, notes = list[Row](), []
    for name in request.choose(list(LATER)):
        peer, settings = LATER[name]
        result = race(request.dataset, settings | {"history": "last"}, [name, peer], rounds=3)
        rows += map(result.row, result.epochs)
        notes.append(f"`{name}`: {result.method()}")
    columns = {"model": "", "s/epoch": ".3g", "spread": ".3g", "times_rectools": ".1f", "peak_GiB": ".2f"}
    return Result(result.dataset.describe(), columns, rows, notes)


def sizes(request: Request) -> Result:
    """NSSR beside RecTools on other logs, dimensions and lengths."""
    rows: list[Row] = []
    logs = datasets.names(request.dataset)
    for name, settings in [(log, each) for log in logs for each in UNTUNED.get(log, EVERY_SIZE)]:
        try:
            result = race(
                name, settings, ["nssr", RECTOOLS], rounds=1 if settings.get("max_len") == 1000 else 3
            )
        except FileNotFoundError as error:
            print(error, file=sys.stderr)
            rows.append({"log": name, "s/epoch": "not run"} | settings)
            continue
        used = result.first["settings"]
        fill = result.first["positions"] / np.count_nonzero(result.lengths > 1) / used["max_len"]
        row = {
            "log": result.dataset.title,
            "dim": used["dim"],
            "max_len": used["max_len"],
            "padded_rows_full": fill,
        }
        rows.append(row | result.row("nssr") | {"rectools_s/epoch": result.median(RECTOOLS)})
    columns = {"log": "", "dim": "", "max_len": "", "padded_rows_full": ".0%", "s/epoch": ".2f"}
    columns |= {"rectools_s/epoch": ".2f", "times_rectools": ".1f"}
    note = "Equal sizes, positions and steps. Median of 3 epochs (one at L = 1,000), in turn after a warm-up."
    return Result("NSSR beside RecTools' SASRec.", columns, rows, [note])


def _useful_flops(result: Race) -> float:
    """Multiplications and additions that an NSSR epoch cannot avoid: no padding, nothing masked."""
    first, n_items = result.first, result.dataset.log.n_items
    dim, blocks = first["settings"]["dim"], first["settings"]["blocks"]
    lengths = np.clip(result.lengths - 1, 0, first["settings"]["max_len"])
    forward = blocks * (10 * dim**2 * lengths.sum() + 2 * dim * (lengths * (lengths + 1)).sum())
    return float(3 * forward + 4 * dim**2 * (lengths.sum() + first["steps"] * n_items))
