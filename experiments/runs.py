"""Training runs, cached so that an interrupted target continues where it stopped."""

import hashlib
import json
import statistics
import sys
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import nssr_jax as nj
from experiments.command import Request
from experiments.datasets import Dataset
from experiments.results import machine, write_json

RESULTS_VERSION = 2  # raise it whenever a change to training or evaluation alters results
CUTOFFS = (10, 50, 100)


def cached(request: Request, key: dict[str, Any], compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    key = key | {"results_version": RESULTS_VERSION}
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
    path = request.out / "runs" / f"{digest[:20]}.json"
    if path.exists() and not request.fresh:
        print(f"{key['model']}: using the finished run in {path}", file=sys.stderr)
    else:
        write_json(path, {"key": key, "machine": machine()} | compute())
    return json.loads(path.read_text())


def run(request: Request, dataset: Dataset, model: "nj.Model", seed: int, scored_on: str) -> dict[str, Any]:
    """Train with early stopping, then score the split's "valid" or "test" part once."""

    def train() -> dict[str, Any]:
        split, reports = nj.leave_one_out(dataset.log), list[nj.EpochReport]()
        fitted = nj.fit(
            model, split.train, valid=split.valid, seed=seed, on_epoch=reports.append, **dataset.schedule
        )
        ranking = nj.rank(fitted, getattr(split, scored_on))
        return {
            "seen_kept": ranking.metrics(CUTOFFS, exclude_seen=False),
            "seen_excluded": ranking.metrics(CUTOFFS, exclude_seen=True),
            "best_epoch": fitted.epochs,
            "seconds": statistics.median(report.seconds for report in reports) if reports else None,
            "reports": [asdict(report) for report in reports],
        }

    key = {"model": model.name, "settings": asdict(model), "schedule": dataset.schedule, "seed": seed}
    return cached(request, key | {"data": dataset.log.fingerprint(), "scored_on": scored_on}, train)
