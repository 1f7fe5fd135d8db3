"""Training runs, cached so that an interrupted target continues where it stopped."""

import hashlib
import json
import statistics
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import nssr_jax as nj
from experiments.command import Request
from experiments.datasets import Dataset
from experiments.results import Row, device, machine, write_json

RESULTS_VERSION = 4  # raise it whenever a change to training or evaluation alters results
CUTOFFS = (10, 50, 100)
TIMED_EPOCHS = 3
STOPPING_USERS = 12_000  # at most; ranking more would cost as much as the training between
BOTH_PROTOCOLS = "Seen items are excluded, except in the columns marked kept."

Run = dict[str, Any]


def cached(request: Request, key: dict[str, Any], compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    key = key | {"results_version": RESULTS_VERSION}
    path = request.out / "runs" / f"{_digest(key)}.json"
    if path.exists() and (not request.fresh or path in request.made):
        print(f"{key['model']}: using the finished run in {path}", file=sys.stderr)
    else:
        write_json(path, {"key": key, "machine": machine()} | compute())
        request.made.add(path)
    return json.loads(path.read_text())


def fitted(request: Request, log: "nj.Log", purpose: str, fit: Callable[[], "nj.Recommender"]) -> Path:
    """The folder of a model of `log`, which is fitted unless an earlier command did so."""
    folder = request.out / "models" / f"{purpose}-{_digest([log.fingerprint(), RESULTS_VERSION])}"
    if not (folder / "nssr-model.json").exists() or (request.fresh and folder not in request.made):
        fit().save(folder)
        request.made.add(folder)
    return folder


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def key(dataset: Dataset, model: "nj.Model", **more: Any) -> dict[str, Any]:
    return {
        "model": model.name,
        "settings": asdict(model),
        "schedule": dataset.schedule,
        "data": dataset.fingerprint,
    } | more


def stopping_holdout(valid: "nj.Holdout") -> "nj.Holdout":
    every = -(-valid.targets.n_users // STOPPING_USERS)
    return nj.Holdout(valid.history, valid.targets.where(valid.targets.histories.owners() % every == 0))


def run(request: Request, dataset: Dataset, model: "nj.Model", seed: int, scored_on: str) -> Run:
    """Train with early stopping, then score the split's "valid" or "test" part once."""

    def train() -> dict[str, Any]:
        split, reports = nj.leave_one_out(dataset.log), list[nj.EpochReport]()
        valid = stopping_holdout(split.valid)
        fitted = nj.fit(
            model, split.train, valid=valid, seed=seed, on_epoch=reports.append, **dataset.schedule
        )
        ranking = nj.rank(fitted, getattr(split, scored_on))
        return {
            "seen_kept": ranking.metrics(CUTOFFS, exclude_seen=False),
            "seen_excluded": ranking.metrics(CUTOFFS, exclude_seen=True),
            "best_epoch": fitted.epochs,
            "device": device(),
            "reports": [asdict(report) for report in reports],
        }

    return cached(request, key(dataset, model, seed=seed, scored_on=scored_on), train)


def repeated(
    request: Request, dataset: Dataset, model: "nj.Model", seeds: int, scored_on: str = "test"
) -> list[Run]:
    return [run(request, dataset, model, seed, scored_on) for seed in range(seeds)]


def timed(request: Request, dataset: Dataset, model: "nj.Model") -> Row:
    """A few epochs on their own, so that long runs may share the machine, or come from another."""

    def time() -> dict[str, Any]:
        reports = list[nj.EpochReport]()
        train = nj.leave_one_out(dataset.log).train
        nj.fit(model, train, epochs=TIMED_EPOCHS, on_epoch=reports.append, progress=False)
        if not (seconds := [report.seconds for report in reports]):
            raise ValueError(f"{model.name} is not trained in epochs")
        row = {
            "s/epoch": statistics.median(seconds),
            "spread": [min(seconds), max(seconds)],
            "device": device(),
        }
        return {"row": row | {"positions": reports[0].positions, "steps": reports[0].steps}}

    return cached(request, key(dataset, model, timed_on=device()), time)["row"]


def summary(runs: list[Run], exclude_seen: bool) -> Row:
    """Means over seeds, and standard deviations if there are several."""
    scores, shared = [run["seen_excluded" if exclude_seen else "seen_kept"] for run in runs], runs[0]["key"]
    row: Row = {"model": shared["model"], "exclude_seen": exclude_seen, "seeds": len(runs)}
    row |= {metric: statistics.mean(score[metric] for score in scores) for metric in scores[0]}
    if len(runs) > 1:
        row |= {
            f"sd_{name}": statistics.stdev(score[name] for score in scores)
            for name in scores[0]
            if "@" in name
        }
    if runs[0]["reports"]:
        row |= {
            "best_epoch": statistics.mean(run["best_epoch"] for run in runs),
            "schedule": shared["schedule"],
        }
        row["trained_on"] = sorted({f"{run['device']} (JAX {run['machine']['jax']})" for run in runs})
    return row | {
        "settings": shared["settings"],
        "commits": sorted({str(run["machine"]["commit"]) for run in runs}),
    }


def both_protocols(runs: list[Run]) -> Row:
    kept = summary(runs, exclude_seen=False)
    return summary(runs, exclude_seen=True) | {f"kept_{name}": kept[name] for name in kept if "@" in name}


def cores(machines: Iterable[dict[str, Any]]) -> str:
    """Cached runs may have had other cores than the command that shows them."""
    counts = sorted({machine["cores"] for machine in machines})
    return f"Each run had {' or '.join(map(str, counts))} core{'s' * (counts != [1])}."


def method(rows: list[Row]) -> str:
    """How the learned models among some summaries were trained."""
    if not (learned := [row for row in rows if "schedule" in row]):
        return ""
    epochs = " or ".join(map(str, sorted({row["schedule"]["epochs"] for row in learned})))
    devices = " and ".join(sorted({name for row in learned for name in row["trained_on"]}))
    several = {row["model"]: row["seeds"] for row in learned if row["seeds"] > 1}
    seeds = f"Mean of {max(several.values())} seeds for {' and '.join(several)}" if several else "One seed"
    return f"{seeds}; up to {epochs} epochs, stopped on validation NDCG@100; trained on {devices}."
