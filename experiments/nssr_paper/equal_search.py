"""The paper's central claim, that NSSR beats SASRec, with both searched alike."""

import nssr_jax as nj
from experiments import datasets, runs
from experiments.command import Request
from experiments.nssr_paper.published import METRICS
from experiments.results import Result, Row, device

TRIALS = 20


def equal_search(request: Request) -> Result:
    """NSSR and SASRec, each after a search of 20 pruned trials."""
    names, dataset = request.choose_any(["sasrec", "nssr"]), datasets.load(request.dataset)
    split, found, fitted = nj.leave_one_out(dataset.log), {}, {}
    valid = runs.stopping_holdout(split.valid)
    for name in names:
        as_published = dataset.settings | ({"unseen_negatives": True} if name == "sasrec" else {})
        start = nj.MODELS[name](**as_published) if name in ("sasrec", "nssr") else nj.MODELS[name]
        path = request.file(f"search-{name}-{runs.RESULTS_VERSION}", "json")
        if request.fresh:
            path.unlink(missing_ok=True)
        found[name] = nj.tune(start, valid, trials=TRIALS, path=path, **dataset.schedule)
        fitted[name] = [
            nj.fit(found[name].model, split.train, valid=valid, seed=seed, **dataset.schedule)
            for seed in range(request.seeds)
        ]
    rows = [row | _winner(found[row["model"]]) for row in nj.compare(fitted, split.test, (100, 50)).rows]
    columns = {"model": ""} | dict.fromkeys([*METRICS, "sd_ndcg@100"], ".4f")
    columns |= {"p_against_best": ".2g", "pruned": "", "winner": "", "on_an_edge": ""}
    note = (
        f"Test set, seen items {'excluded' if dataset.log.excludes_seen else 'kept'}; "
        f"{request.seeds} seed(s), on {device()}. `tune` ran {TRIALS} trials of each model's default space "
        "on validation, with the paper's sizes. SASRec draws its negatives from outside the history. The "
        "p-value is for NDCG@100."
    )
    return Result(dataset.describe(), columns, rows, [note])


def _winner(found: nj.Tuning) -> Row:
    return {
        "pruned": sum(trial["state"] == "pruned" for trial in found.trials),
        "winner": ", ".join(f"{name} {getattr(found.model, name)}" for name in found.trials[0]["settings"]),
        "on_an_edge": ", ".join(found.edges) or "none",
    }
