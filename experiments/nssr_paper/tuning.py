"""What the paper leaves open: four tries for each model and dataset, judged on validation."""

from dataclasses import fields
from typing import Any

import nssr_jax as nj
from experiments import datasets, results, runs
from experiments.command import Request
from experiments.results import Result


def _tries(names: tuple[str, ...], *values: tuple[Any, ...]) -> list[dict[str, Any]]:
    return [dict(zip(("learning_rate", "weight_decay", *names), each, strict=True)) for each in values]


SEARCH_EPOCHS = 30
ATTENTION = _tries(("heads",), (0.001, 0.0, 1), (0.004, 0.1, 1), (0.008, 0.1, 1), (0.004, 0.1, 2))
FACTORS = _tries(("dropout",), (0.004, 0.1, 0.0), (0.016, 0.02, 0.0), (0.016, 0.1, 0.0), (0.016, 0.1, 0.3))
SEARCH = {
    "bpr-mf": FACTORS,
    "fpmc": FACTORS,
    "gru4rec": _tries(
        ("loss",),
        (0.008, 0.02, "top1"),
        (0.004, 0.1, "sampled-softmax"),
        (0.012, 0.02, "sampled-softmax"),
        (0.012, 0.1, "sampled-softmax"),
    ),
    "caser": _tries(("horizon",), (0.004, 0.1, 3), (0.012, 0.1, 3), (0.004, 0.1, 1), (0.012, 0.1, 1)),
    "sasrec": ATTENTION,
    "nssr": ATTENTION,
}


def chosen(name: str, dataset: datasets.Dataset, **changes: Any) -> "nj.Model":
    """The model with the winner of the recorded search on this dataset, or else on MovieLens-1M.

    One that is not the paper's has the settings of `suited_to`.
    """
    if lacking := changes.keys() - {field.name for field in fields(nj.MODELS[name])}:
        raise ValueError(f"this target varies {min(lacking)}, which {name} does not have")
    if name not in SEARCH:
        return nj.MODELS[name].suited_to(nj.leave_one_out(dataset.log).train, **changes)
    search = results.recorded(f"tuning-{dataset.name}") or results.recorded("tuning")
    assert search, "the package ships with this result"
    best = max((row for row in search.rows if row["model"] == name), key=lambda row: row["ndcg@100"])
    return nj.MODELS[name](**dataset.settings | {key: best[key] for key in SEARCH[name][0]} | changes)


def tuning(request: Request) -> Result:
    """The search over what the NSSR paper leaves open, on validation only."""
    names, dataset = request.choose(list(SEARCH)), datasets.load(request.dataset)
    exclude_seen, rows = dataset.log.excludes_seen, []
    for name in names:
        for settings in SEARCH[name]:
            model = nj.MODELS[name](**dataset.settings | settings)
            finished = runs.repeated(request, dataset.shortened(SEARCH_EPOCHS), model, request.seeds, "valid")
            other = ", ".join(f"{key} {value}" for key, value in list(settings.items())[2:])
            rows.append(runs.summary(finished, exclude_seen) | settings | {"other": other})
    columns = dict.fromkeys(["model", "learning_rate", "weight_decay", "other"], "")
    columns |= {"hit@100": ".4f", "ndcg@100": ".4f", "best_epoch": ".0f"}
    note = f"Validation set, seen items {'excluded' if exclude_seen else 'kept'}. {runs.method(rows)}"
    return Result(dataset.describe(), columns, rows, [note])
