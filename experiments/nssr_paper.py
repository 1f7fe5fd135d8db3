"""The tables of Chen et al. (2022)."""

import statistics
from dataclasses import asdict, replace
from typing import Any

import nssr_jax as nj
from experiments import datasets
from experiments.command import Request
from experiments.results import Result, Row
from experiments.runs import CUTOFFS, run

METRICS = ("hit@50", "hit@100", "ndcg@50", "ndcg@100")
PUBLISHED_TABLE_3 = {
    "pop": (0.1021, 0.1747, 0.0255, 0.0372),
    "sasrec": (0.4455, 0.5932, 0.1275, 0.1515),
    "nssr": (0.5474, 0.6707, 0.1858, 0.2059),
}
PUBLISHED_SECONDS = {"sasrec": 1.7, "nssr": 2.2}

# What the paper leaves open. Both models get the same search; CHOSEN holds each one's winner.
SEARCH: list[dict[str, Any]] = [
    {"learning_rate": 0.001, "weight_decay": 0.0, "heads": 1},
    {"learning_rate": 0.004, "weight_decay": 0.1, "heads": 1},
    {"learning_rate": 0.008, "weight_decay": 0.1, "heads": 1},
    {"learning_rate": 0.004, "weight_decay": 0.1, "heads": 2},
]
SEARCH_EPOCHS = 100
CHOSEN = {"sasrec": SEARCH[3], "nssr": SEARCH[3]}


def paper_model(name: str, dataset: datasets.Dataset) -> "nj.Model":
    return nj.MODELS[name](**CHOSEN[name], **dataset.settings) if name in CHOSEN else nj.MODELS[name]()


def table3(request: Request) -> Result:
    """Pop, SASRec and NSSR on the test set, beside the paper's table 3."""
    names = request.choose(list(PUBLISHED_TABLE_3))
    dataset = datasets.load(request.dataset)
    rows = []
    for name in names:
        model = paper_model(name, dataset)
        seeds = range(request.seeds if name in CHOSEN else 1)
        runs = [run(request, dataset, model, seed, "test") for seed in seeds]
        for exclude_seen in (True, False):
            row = {"model": name, "exclude_seen": exclude_seen} | _summary(runs, exclude_seen)
            row |= {"dataset": dataset.title, "settings": asdict(model)}
            if dataset.name == "ml-1m":
                row |= dict(
                    zip((f"paper_{metric}" for metric in METRICS), PUBLISHED_TABLE_3[name], strict=True)
                )
                row["paper_s/epoch"] = PUBLISHED_SECONDS.get(name)
            rows.append(row)
    rows.sort(key=lambda row: not row["exclude_seen"])

    columns = {"model": "", "exclude_seen": ""}
    columns |= {prefix + metric: ".4f" for metric in METRICS for prefix in ("", "paper_")}
    columns |= {"sd_hit@100": ".4f", "s/epoch": ".2f", "paper_s/epoch": ".1f"}
    notes = [
        f"Protocol: leave-one-out; all items are ranked for all {rows[0]['users']:,.0f} users; ties count "
        f"against the target. Learned models: mean of {request.seeds} seed(s), up to "
        f"{dataset.schedule['epochs']} epochs, stopped on validation NDCG@100; the test set is scored once.",
        _leaders(rows),
    ]
    if dataset.name == "ml-1m":
        notes.append(
            "The paper does not say whether it excludes seen items, so its figures stand in both rows."
        )
    return Result(dataset.describe(), columns, rows, notes)


def tuning(request: Request) -> Result:
    """The search over what the NSSR paper leaves open, on validation only."""
    names = request.choose(list(CHOSEN))
    dataset = datasets.load(request.dataset)
    epochs = min(SEARCH_EPOCHS, dataset.schedule["epochs"])
    dataset = replace(dataset, schedule=dataset.schedule | {"epochs": epochs})
    rows = []
    for name in names:
        for settings in SEARCH:
            model = nj.MODELS[name](**settings, **dataset.settings)
            runs = [run(request, dataset, model, seed, "valid") for seed in range(request.seeds)]
            rows.append({"model": name, "exclude_seen": True} | settings | _summary(runs, exclude_seen=True))
    columns = dict.fromkeys(["model", *SEARCH[0]], "") | {
        "hit@100": ".4f",
        "ndcg@100": ".4f",
        "best_epoch": ".0f",
    }
    note = f"Validation set, seen items excluded, {request.seeds} seed(s), up to {epochs} epochs."
    return Result(dataset.describe(), columns, rows, [note])


def _summary(runs: list[dict[str, Any]], exclude_seen: bool) -> Row:
    scores = [run["seen_excluded" if exclude_seen else "seen_kept"] for run in runs]
    row: Row = {metric: statistics.mean(score[metric] for score in scores) for metric in scores[0]}
    if len(runs) > 1:
        row |= {f"sd_hit@{k}": statistics.stdev(score[f"hit@{k}"] for score in scores) for k in CUTOFFS}
    if runs[0]["seconds"] is not None:
        row["s/epoch"] = statistics.median(run["seconds"] for run in runs)
        row["best_epoch"] = statistics.mean(run["best_epoch"] for run in runs)
    return row | {"seeds": len(runs), "commits": [run["machine"]["commit"] for run in runs]}


def _leaders(rows: list[Row]) -> str:
    def leaders(exclude_seen: bool) -> str:
        rivals = [row for row in rows if row["exclude_seen"] == exclude_seen]
        return ", ".join(
            f"{metric} {max(rivals, key=lambda row: row[metric])['model']}" for metric in METRICS
        )

    return f"Highest with seen items excluded: {leaders(True)}. With seen items kept: {leaders(False)}."
