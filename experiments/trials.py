"""Models fitted as a user would fit them on the events before a holdout, and scored on it once."""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

import nssr_jax as nj
from experiments import runs
from experiments.command import Request
from experiments.datasets import Dataset
from experiments.results import Row, device


def scored(
    request: Request,
    dataset: Dataset,
    test: nj.Holdout,
    model: nj.Model,
    fit: Callable[[], nj.Recommender],
    **more: Any,
) -> Row:
    """`more` is whatever else decides the result."""

    def run() -> dict[str, Any]:
        started, fitted = time.perf_counter(), fit()
        facts = {"fit_seconds": time.perf_counter() - started, "parts": fitted.parts, "device": device()}
        facts |= {"epochs": fitted.epochs, "chosen": asdict(fitted.model)}
        return facts | nj.compare([fitted], test, (10, 20)).rows[0]

    return runs.cached(request, runs.key(dataset, model, held_out=test.description, **more), run)


def auto(
    request: Request, dataset: Dataset, test: nj.Holdout, hold_out: Any, seeds: int, **options: Any
) -> list[Row]:
    """One run for each seed. `options` go to `fit_final`."""
    model = nj.Auto.suited_to(past := test.history.compact(), **options)

    def run(seed: int) -> Row:
        def fit() -> nj.Recommender:
            return nj.fit_final(model, past, hold_out=hold_out, seed=seed, **options).recommender

        return scored(request, dataset, test, model, fit, seed=seed, **options)

    return [run(seed) for seed in range(seeds)]


def summary(finished: list[Row], metrics: Iterable[str]) -> Row:
    """Means over runs, and their standard deviations."""
    row: Row = {"machines": [run["machine"] for run in finished], "seeds": len(finished)}
    for metric in metrics:
        if values := [run[metric] for run in finished if run.get(metric) is not None]:
            row[metric] = statistics.mean(values)
            row[f"sd_{metric}"] = statistics.stdev(values) if values[1:] else None
    return row


def parts(finished: list[Row]) -> str:
    """Those that any run kept."""
    return ", ".join(dict.fromkeys(part for run in finished for part in run["parts"]))


def method(rows: list[Row]) -> str:
    cores = runs.cores(machine for row in rows for machine in row.get("machines", []))
    counts = sorted({row["seeds"] for row in rows if "auto" in row.get("model", "auto")})
    seeds = f"{' or '.join(map(str, counts))} seed{'s' * (counts != [1])}"
    return f"`auto` is `fit_final` with its own settings on the earlier events, the mean of {seeds}. {cores}"
