"""The model `best`, as `suited_to` sets it up, beside simple baselines."""

import statistics
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import nssr_jax as nj
from experiments import datasets, runs
from experiments.command import Request
from experiments.results import Result, Row, device

EPOCHS = 40
METRICS = ("hit@10", "ndcg@10")
LEAVE_ONE_OUT = ("ml-1m", "beauty-5core")


def best(request: Request) -> Result:
    """`best` beside simple baselines."""
    request.choose(["best"])
    loaded = [_load(name) for name in datasets.names(request.dataset)]
    rows = [row for dataset in loaded for row in _rows(request, dataset)]
    columns = {"log": "", "model": ""} | dict.fromkeys([*METRICS, *(f"sd_{name}" for name in METRICS)], ".4f")
    columns |= {"best_leads_by": "+.4f", "best_epoch": ".0f"}
    note = (
        "Test set, all items ranked. `best` has the settings of `suited_to`, and trains without the "
        f"validation events for up to {EPOCHS} epochs, stopped on their NDCG@100; the mean of "
        f"{request.seeds} seed{'s' * (request.seeds > 1)}. Below it are buy-again, where repeats count, and "
        "the best simple baseline; those count the validation events too. The lead is the first seed's in "
        "NDCG@10, with a 95% interval, paired by user. "
        + runs.cores(machine for row in rows for machine in row.get("machines", []))
    )
    caption = "\n".join(
        f"- {dataset.describe()} The last {'basket' if _by_basket(dataset) else 'event'} is held out; "
        f"seen items are {'excluded' if dataset.log.excludes_seen else 'kept'}."
        for dataset in loaded
    )
    return Result(caption, columns, rows, [note])


def _load(name: str) -> datasets.Dataset:
    return datasets.whole(name) if name == "online-retail" else datasets.load(name)


def _by_basket(dataset: datasets.Dataset) -> bool:
    return dataset.name not in LEAVE_ONE_OUT and not dataset.log.basket_starts().all()


def _rows(request: Request, dataset: datasets.Dataset) -> Iterator[Row]:
    split = (nj.last_basket if _by_basket(dataset) else nj.leave_one_out)(dataset.log)
    model, exclude_seen = nj.Best.suited_to(split.train), dataset.log.excludes_seen

    def run(seed: int) -> dict[str, Any]:
        def train() -> dict[str, Any]:
            fitted = nj.fit(
                model, split.train, valid=split.valid, epochs=EPOCHS, seed=seed, exclude_seen=exclude_seen
            )
            # Counting takes no validation, so the baselines may have those events too.
            simple = [nj.fit(each, split.test.history, exclude_seen=exclude_seen) for each in nj.BASELINES]
            return asdict(nj.compare([fitted, *simple], split.test)) | {
                "best_epoch": fitted.epochs,
                "device": device(),
            }

        return runs.cached(request, runs.key(dataset, model, seed=seed, schedule={"epochs": EPOCHS}), train)

    finished = [run(seed) for seed in range(request.seeds)]
    row: Row = {
        "log": dataset.name,
        "model": "best",
        "settings": asdict(model),
        "trained_on": finished[0]["device"],
        "machines": [each["machine"] for each in finished],
    }
    for name in METRICS:
        scores = [each["rows"][0][name] for each in finished]
        row |= {
            name: statistics.mean(scores),
            f"sd_{name}": statistics.stdev(scores) if len(scores) > 1 else None,
        }
    yield row | {"best_epoch": statistics.mean(each["best_epoch"] for each in finished)}

    (verdict,) = finished[0]["verdicts"]
    lead, margin = verdict["score"] - verdict["rival_score"], verdict["margin"]
    for baseline in finished[0]["rows"]:
        row = {"log": dataset.name} | {name: baseline[name] for name in ("model", *METRICS)}
        if baseline["model"] == verdict["rival"]:
            yield row | {"best_leads_by": [lead - margin, lead + margin]}
        elif baseline["model"] == "buy-again" and not exclude_seen:
            yield row
