"""How long training takes to reach an accuracy, beside RecTools."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import nssr_jax as nj
from experiments import datasets
from experiments.command import Request
from experiments.figures import draw_lines
from experiments.peers import environment
from experiments.peers.turns import worker
from experiments.results import Result, Row

GOAL = 0.18
OUR_EPOCHS = 16
PEER_ALLOWANCE = 10  # times our seconds
# Of eight short tries on validation, the one that rose fastest, and the fastest with a full softmax.
SIZES = {
    "n_factors": 64,
    "n_heads": 1,
    "session_max_len": 50,
    "dropout_rate": 0.1,
    "lr": 0.004,
    "batch_size": 32,
}
RECTOOLS: dict[str, dict[str, Any]] = {
    "RecTools, sampled softmax": SIZES | {"loss": "sampled_softmax", "n_negatives": 64},
    "RecTools, LiGR and softmax": SIZES | {"loss": "softmax", "ligr": True},
}

Curve = list[dict[str, Any]]


def time_to_accuracy(request: Request) -> Result:
    """Seconds of training to NDCG@10 0.18, for `best` and for RecTools."""
    request.choose(["best"])
    dataset = datasets.load(request.dataset)
    split = nj.leave_one_out(dataset.log)
    job = {"dataset": request.dataset, "epochs": OUR_EPOCHS}
    curves = {"best": _curve("best", sys.executable, "ours.climb", job, np.inf)}
    ours = curves["best"][-1]
    with tempfile.TemporaryDirectory() as folder:
        logs = {"train": split.train, "history": split.test.history, "targets": split.test.targets}
        events: Any = {part: [log.histories.owners(), log.histories.values] for part, log in logs.items()}
        np.savez(path := Path(folder) / "events.npz", **events)
        python = environment.python_with(environment.RECTOOLS)
        for name, settings in RECTOOLS.items():
            job = {"events": str(path), "device": ours["device"], "settings": settings}
            curves[name] = _curve(
                name, python, "rectools_sasrec.climb", job, PEER_ALLOWANCE * ours["seconds"]
            )

    rows: list[Row] = []
    for name, curve in curves.items():
        last = curve[-1]
        row = {"model": name, "reached": "yes" if last["ndcg@10"] >= GOAL else "no", "epochs": len(curve)}
        row |= {"seconds": last["seconds"], "times_ours": last["seconds"] / ours["seconds"]}
        rows.append(
            row
            | {
                "ndcg@10": max(point["ndcg@10"] for point in curve),
                "settings": RECTOOLS.get(name),
                "curve": curve,
            }
        )
    lines = {
        name: ([p["seconds"] for p in curve], [p["ndcg@10"] for p in curve]) for name, curve in curves.items()
    }
    figure = draw_lines(
        request.file("time-to-accuracy", "png"), dataset.title, "seconds of training", {"NDCG@10": lines}
    )
    columns = {
        "model": "",
        "reached": "",
        "epochs": "",
        "seconds": ".0f",
        "times_ours": ".1f",
        "ndcg@10": ".4f",
    }
    note = (
        "Each trains in turn, with settings fixed beforehand, until its NDCG@10 on the test set is "
        f"{GOAL}, seen items excluded; ours for at most {OUR_EPOCHS} epochs, and RecTools for "
        f"{PEER_ALLOWANCE} times our seconds. Ours include preparing the data and compiling, with no cache; "
        f"RecTools' are its epochs alone. Scoring is not timed. One run. {last['versions']}."
    )
    return Result(dataset.describe(), columns, rows, [note], figure)


def _curve(name: str, python: str | Path, function: str, job: dict[str, Any], seconds: float) -> Curve:
    curve: Curve = []
    with worker(python, f"experiments.peers.{function}", job) as reports:
        for report in reports:
            curve.append(report)
            print(f"{name}: NDCG@10 {report['ndcg@10']:.4f} after {report['seconds']:.0f} s", file=sys.stderr)
            if report["ndcg@10"] >= GOAL or report["seconds"] >= seconds or len(curve) == job.get("epochs"):
                break
    return curve
