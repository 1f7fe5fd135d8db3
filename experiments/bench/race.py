"""Training time until lists are as accurate as a goal, beside RecTools' best models."""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import nssr_jax as nj
from experiments import datasets, results, runs
from experiments.command import Request
from experiments.peers import environment
from experiments.peers.turns import worker
from experiments.results import Result, Row

GOALS = (0.15, 0.16, 0.17)
OURS, PEERS = ("best", "hstu"), ("rectools-esasrec", "rectools-hstu")
MOST_EPOCHS = 200


def race(request: Request) -> Result:
    """Seconds of training until NDCG@10 reaches a goal, beside RecTools."""
    dataset, rows = datasets.load(request.dataset), list[Row]()
    for name in request.choose([*OURS, *PEERS]):
        key = {"model": name, "data": dataset.fingerprint, "goals": GOALS, "timed_on": results.device()}
        run = runs.cached(request, key, lambda name=name: _run(request, dataset, name))  # type: ignore[misc]
        rows.append({"model": name, "cores": run["machine"]["cores"]} | _row(run["epochs"]))
    for goal in (f"{goal}_s" for goal in GOALS):
        if peers := [row[goal] for row in rows if row["model"] in PEERS and row[goal]]:
            for row in (row for row in rows if row["model"] in OURS and row[goal]):
                row[goal.replace("_s", "_times_sooner")] = min(peers) / row[goal]
    columns = {
        "model": "",
        "cores": "",
        "positions": ",",
        "s/epoch": ".3g",
        "epochs": "",
        "best_ndcg@10": ".3f",
    }
    columns |= {
        f"{goal}_{what}": spec for goal in GOALS for what, spec in (("s", ",.0f"), ("times_sooner", ".1f"))
    }
    note = (
        "Seconds until NDCG@10 on validation first reaches each goal, with seen items excluded: training "
        "and our compiling, but no validation. Ours have the settings of `suited_to`, and RecTools' those "
        "that their authors give for MovieLens-1M; its HSTU is given the target's time. Its lists are "
        f"scored by `evaluate_lists`. One run each, one after another, on {results.device()}; a ratio is "
        "to the sooner peer."
    )
    return Result(dataset.describe(), columns, rows, [note])


def _run(request: Request, dataset: datasets.Dataset, name: str) -> dict[str, Any]:
    epochs = []
    with closing(_ours(request, name) if name in OURS else _peer(dataset, name)) as reports:
        for report in islice(reports, MOST_EPOCHS):
            epochs.append(report)
            print(f"{name} epoch {len(epochs)}: {report['ndcg@10']:.4f}", file=sys.stderr)
            if report["ndcg@10"] >= max(GOALS):
                break
    return {"epochs": epochs}


def _row(epochs: list[Row]) -> Row:
    seconds, scores = ([epoch[key] for epoch in epochs] for key in ("seconds", "ndcg@10"))
    spent = np.cumsum(seconds) + epochs[0].get("compile_seconds", 0)
    row = {"positions": epochs[0]["positions"], "s/epoch": float(np.median(seconds)), "epochs": len(epochs)}
    reached = {
        f"{goal}_s": next(
            (float(time) for time, score in zip(spent, scores, strict=True) if score >= goal), None
        )
        for goal in GOALS
    }
    return row | {"best_ndcg@10": max(scores)} | reached


def _ours(request: Request, name: str) -> Generator[Row]:
    job = {"name": name, "dataset": request.dataset, "epochs": MOST_EPOCHS}
    with worker(sys.executable, "experiments.peers.ours.validated", job) as reports:
        yield from reports


def _peer(dataset: datasets.Dataset, name: str) -> Generator[Row]:
    import jax

    split = nj.leave_one_out(dataset.log)
    train, targets = split.train, split.valid.targets
    if train.times is None or targets.times is None:
        raise ValueError("the log has no times, which RecTools' HSTU needs")
    with tempfile.TemporaryDirectory() as folder:
        files = {part: str(Path(folder, f"{part}.npy")) for part in ("events", "targets", "lists")}
        np.save(files["events"], [train.histories.owners(), train.histories.values, train.times])
        np.save(files["targets"], [targets.histories.owners(), targets.times])
        job = files | {"name": name.removeprefix("rectools-"), "device": jax.default_backend()}
        python = environment.python_with(environment.RECTOOLS)
        with worker(python, "experiments.peers.rectools_race.work", job) as reports:
            for report in reports:
                lists = defaultdict[str, list[str]](list)
                for user, item in np.load(files["lists"]).tolist():
                    lists[train.user_ids[user]].append(train.item_ids[item])
                yield report | {"ndcg@10": nj.evaluate_lists(lists, split.valid)["ndcg@10"]}
