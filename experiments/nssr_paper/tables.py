"""Tables 2 to 9, and the seconds an epoch of section 4.6."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import nssr_jax as nj
from experiments import datasets, runs
from experiments.command import Request
from experiments.datasets import Dataset
from experiments.nssr_paper import published
from experiments.nssr_paper.published import METRICS
from experiments.nssr_paper.tuning import SEARCH, chosen
from experiments.results import Result, Row

SWEEP_EPOCHS = 20
BESIDE_PAPER = {prefix + metric: ".4f" for metric in METRICS for prefix in ("", "paper_")}
BOTH_PROTOCOLS = {"hit@100": ".4f", "ndcg@100": ".4f", "kept_hit@100": ".4f", "kept_ndcg@100": ".4f"}
ABLATIONS: dict[str, dict[str, Any]] = {
    "whole": {},
    "no positions": {"positions": False},
    "no residual": {"residual": False},
    "no layer norm": {"layer_norm": False},
    "one block": {"blocks": 1},
}


def table2(request: Request) -> Result:
    """The datasets' sizes."""
    rows = [_statistics(dataset) for dataset in datasets.load_all(request.dataset)]
    sizes = {"users": ",", "items": ",", "mean_length": ".2f", "density": ".3%"}
    columns = {"dataset": "", "events": ","}
    columns |= {prefix + name: spec for name, spec in sizes.items() for prefix in ("", "paper_")}
    return Result("After preprocessing. Lengths leave out the held-out events.", columns, rows)


def accuracy(request: Request) -> Result:
    """All seven models on the test set."""
    names, dataset = request.choose_any(published.MODELS), datasets.load(request.dataset)
    paper, rows = published.ACCURACY.get(dataset.name, {}), []
    for name in names:
        finished = _final_runs(request, dataset, name)
        extra = published.beside(paper.get(name, ())) | {"dataset": dataset.title}
        extra |= _seconds(request, dataset, name) if finished[0]["reports"] else {}
        rows += [runs.summary(finished, exclude_seen) | extra for exclude_seen in (True, False)]
    rows.sort(key=lambda row: not row["exclude_seen"])

    columns = {"model": "", "exclude_seen": ""} | BESIDE_PAPER
    columns |= {"sd_hit@100": ".4f", "sd_ndcg@100": ".4f", "s/epoch": ".2f", "paper_s/epoch": ".1f"}
    notes = [
        f"Leave-one-out; all items are ranked for all {rows[0]['users']:,.0f} users; ties count against the "
        f"target. {runs.method(rows)}",
        _leaders(rows),
    ]
    if paper:
        notes.append(
            "The paper does not say whether it excludes seen items, so its figures stand in both rows."
        )
    return Result(dataset.describe(), columns, rows, notes)


def seeds(request: Request) -> Result:
    """Table 3's NSSR, seed by seed."""
    names, dataset, rows = request.choose_any(["nssr"]), datasets.load(request.dataset), []
    for finished in (_final_runs(request, dataset, name) for name in names):
        rows += [runs.both_protocols([run]) | {"seed": str(seed)} for seed, run in enumerate(finished)]
        rows.append(runs.both_protocols(finished) | {"seed": "mean"})
    columns = {"model": "", "seed": ""} | BOTH_PROTOCOLS | {"sd_hit@100": ".4f", "best_epoch": ".0f"}
    return Result(dataset.describe(), columns, rows, [f"{runs.BOTH_PROTOCOLS} {runs.method(rows)}"])


def pop_variants(request: Request) -> Result:
    """Pop when held-out events are counted too, or validation is scored."""
    request.choose(["pop"])
    dataset = datasets.load(request.dataset)
    split, paper = nj.leave_one_out(dataset.log), published.ACCURACY.get(dataset.name, {}).get("pop", ())
    counted = {"training": split.train, "training and validation": split.test.history, "all": dataset.log}
    rows = [
        {"model": "pop", "exclude_seen": False, "scored_on": part, "events_counted": events}
        | nj.evaluate(nj.fit(nj.Pop(), log), getattr(split, part), runs.CUTOFFS, exclude_seen=False)
        | published.beside(paper)
        for part in ("test", "valid")
        for events, log in counted.items()
    ]
    columns = {"scored_on": "", "events_counted": ""} | BESIDE_PAPER
    return Result(dataset.describe(), columns, rows, ["Seen items are kept."])


def timing(request: Request) -> Result:
    """Every model's seconds an epoch."""
    names, dataset = request.choose_any(list(SEARCH)), datasets.load(request.dataset)
    rows = [{"model": name} | _seconds(request, dataset, name) for name in names]
    columns = {"model": "", "s/epoch": ".2f", "spread": ".2f", "paper_s/epoch": ".1f", "positions": ","}
    note = f"Median of {runs.TIMED_EPOCHS} epochs, with the tuned settings, on {rows[0]['device']}."
    return Result(dataset.describe(), columns | {"steps": ","}, rows, [note])


def table6(request: Request) -> Result:
    """NSSR's accuracy against the datasets' density."""
    rows = []
    for name, dataset in _cases(request):
        paper = published.beside(published.ACCURACY.get(dataset.name, {}).get(name, ()))
        rows.append(runs.both_protocols(_final_runs(request, dataset, name)) | _statistics(dataset) | paper)
    columns = {"dataset": "", "mean_length": ".2f", "density": ".3%"} | BOTH_PROTOCOLS
    columns |= {"paper_hit@100": ".4f", "paper_ndcg@100": ".4f"}
    return _test_result(columns, rows)


def table7(request: Request) -> Result:
    """NSSR without each part of the encoder."""
    rows = [
        swept(request, dataset, name, **changes) | {"encoder": label}
        for name, dataset in _cases(request)
        for label, changes in ABLATIONS.items()
    ]
    return _test_result({"dataset": "", "encoder": ""} | BOTH_PROTOCOLS, rows)


def table8(request: Request) -> Result:
    """NSSR against the weight of negatives."""
    rows = []
    for name, dataset in _cases(request):
        paper = published.HIT_100_BY_NEGATIVE_WEIGHT.get(dataset.name) if name == "nssr" else None
        for index, weight in enumerate(published.NEGATIVE_WEIGHTS):
            row = swept(request, dataset, name, loss="non-sampling", negative_weight=weight)
            rows.append(row | {"paper_hit@100": paper and paper[index]})
    columns = {"dataset": "", "negative_weight": ""} | BOTH_PROTOCOLS | {"paper_hit@100": ".4f"}
    return _test_result(columns, rows)


def table9(request: Request) -> Result:
    """NSSR against the length of the history."""
    rows = []
    for name, dataset in _cases(request):
        paper = published.ACCURACY_BY_LENGTH.get(dataset.name) if name == "nssr" else None
        for index, length in enumerate(published.LENGTHS):
            row = swept(request, dataset, name, max_len=length, history="last")
            rows.append(row | published.beside(paper[index] if paper else ()))
        rows.append(swept(request, dataset, name, max_len=published.LENGTHS[-1], history="all"))
    return _test_result(
        {"dataset": "", "max_len": "", "history": ""} | BESIDE_PAPER | {"kept_hit@100": ".4f"}, rows
    )


def swept(request: Request, dataset: Dataset, name: str, **changes: Any) -> Row:
    """One point of a sweep: the tuned model with some settings changed, on the short schedule."""
    finished = runs.repeated(
        request, dataset.shortened(SWEEP_EPOCHS), chosen(name, dataset, **changes), request.seeds
    )
    return runs.both_protocols(finished) | changes | {"dataset": dataset.title}


def _cases(request: Request) -> Iterable[tuple[str, Dataset]]:
    return product(request.choose_any(["nssr"]), datasets.load_all(request.dataset))


def _test_result(columns: dict[str, str], rows: list[Row]) -> Result:
    return Result("Test set.", {"model": ""} | columns, rows, [f"{runs.BOTH_PROTOCOLS} {runs.method(rows)}"])


def _final_runs(request: Request, dataset: Dataset, name: str) -> list[runs.Run]:
    model = chosen(name, dataset)
    repeats = name in ("nssr", "sasrec") or (request.models and hasattr(model, "learning_rate"))
    return runs.repeated(request, dataset, model, request.seeds if repeats else 1)


def _seconds(request: Request, dataset: Dataset, name: str) -> Row:
    paper = published.SECONDS.get(dataset.name, {}).get(name)
    return runs.timed(request, dataset, chosen(name, dataset)) | {"paper_s/epoch": paper}


def _statistics(dataset: Dataset) -> Row:
    log = dataset.log
    row = {"dataset": dataset.title, "events": len(log), "users": log.n_users, "items": log.n_items}
    row["mean_length"] = len(nj.leave_one_out(log).train) / log.n_users
    row["density"] = len(log) / log.n_users / log.n_items
    return row | {
        f"paper_{name}": value for name, value in published.STATISTICS.get(dataset.name, {}).items()
    }


def _leaders(rows: list[Row]) -> str:
    def leaders(exclude_seen: bool) -> str:
        ranked = [row for row in rows if row["exclude_seen"] == exclude_seen]
        return ", ".join(
            f"{metric} {max(ranked, key=lambda row: row[metric])['model']}" for metric in METRICS
        )

    return f"Highest with seen items excluded: {leaders(True)}. With seen items kept: {leaders(False)}."
