"""`auto`, fitted as a shop would fit it, against tuned baselines on what users took afterwards."""

import statistics
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import nssr_jax as nj
from experiments import datasets, trials
from experiments.command import Request
from experiments.results import Result, Row

LOGS = "online-retail,beauty-5core,ml-1m,ml-100k,retailrocket,taobao"
CUTS = {"online-retail": "2011-11-09", "beauty-5core": "2014-06-18"}  # the others take the default period
BASKET_LOGS = "online-retail,ta-feng"
OF_LINKS: dict[str, list[Any]] = {"half_life": [None, 0.5, 0.2, 0.07, 0.02], "neighbours": [100, 500, 2500]}
OF_LISTS: dict[str, list[Any]] = {
    "history_half_life": [None, 200, 50, 20, 5, 1],
    "trend": [0, 0.25, 0.5, 1, 2, 4],
}
SEARCH: dict[str, dict[str, list[Any]]] = {
    "recent-pop": {"days": [None, 0.25, 1, 3, 7, 14, 30, 90, 365]},
    "transitions": {},
    "item-knn": OF_LISTS | OF_LINKS,
    "ease": OF_LISTS | OF_LINKS | {"regularization": [0.75, 3, 12, 48, 200], "max_items": [4096, 8192]},
}
BASKET_SEARCH: dict[str, dict[str, list[Any]]] = {
    "buy-again": {},
    "tifu-knn": {
        "own_share": [0.1, 0.3, 0.5, 0.7, 0.9],
        "group_decay": [0.5, 0.7, 0.9, 1],
        "neighbours": [100, 300, 900],
    },
}
METRICS = ("new_ndcg@10", "new_coverage@10", "repeat_ndcg@10", "ndcg@10", "hit@10", "recall@10")


def next_period(request: Request) -> Result:
    """`auto` and tuned baselines on first-time items in the period after a cut."""
    rows, captions, leads = list[Row](), [], []
    for name in datasets.names(request.dataset):
        dataset = datasets.whole(name)
        test = nj.temporal_split(dataset.log, CUTS.get(name)).test
        valid = nj.temporal_split(test.history.compact()).test
        found = [*_rows(request, dataset, test, valid, SEARCH, None)]
        if len(found) > 1 and found[0]["model"] == "auto":
            leads.append(found[0]["new_ndcg@10"] / max(row["new_ndcg@10"] for row in found[1:]) - 1)
            found[0]["lead"] = leads[-1]
        rows += found
        captions.append(f"- {dataset.describe()} Held out: {test}.")
    columns = {"log": "", "model": "", "new_ndcg@10": ".4f", "new_ndcg@10_ci": ".3f", "sd_new_ndcg@10": ".4f"}
    columns |= {
        "lead": "+.0%",
        "new_coverage@10": ".2f",
        "repeat_ndcg@10": ".4f",
        "ndcg@10": ".4f",
        "settings": "",
    }
    note = (
        "New NDCG ranks the items that a user had not had, for the users who took one; an item unknown "
        "before the cut is a miss. Its 95% interval is over users, for the first seed. Plain NDCG is for the "
        f"default list. {_method(rows, 'new NDCG@10 in the period before')}"
    )
    mean = [f"The mean lead over each log's best baseline is {statistics.mean(leads):+.0%}."] if leads else []
    return Result("\n".join(captions), columns, rows, [note, *mean])


def last_baskets(request: Request) -> Result:
    """`auto` and tuned baselines on users' last baskets."""
    rows, captions = list[Row](), []
    for dataset in map(datasets.whole, datasets.names(request.dataset)):
        split = nj.last_basket(dataset.log)
        rows += _rows(request, dataset, split.test, split.valid, BASKET_SEARCH, "basket")
        captions.append(f"- {dataset.describe()} Held out: {split.test}.")
    columns = {"log": "", "model": ""} | dict.fromkeys(
        ["hit@10", "recall@10", "ndcg@10", "sd_ndcg@10"], ".4f"
    )
    return Result(
        "\n".join(captions), columns | {"settings": ""}, rows, [_method(rows, "validation NDCG@10")]
    )


def tuned(name: str, search: dict[str, list[Any]], valid: nj.Holdout, new_only: bool) -> nj.Model:
    """From the defaults, each setting in turn moves along its list for as long as that helps."""
    past, targets = valid.history.compact(), valid.first_time() if new_only else valid

    @lru_cache(2)
    def learned(model: nj.Model) -> nj.Recommender:
        return nj.fit(model, past)

    @cache
    def score(model: nj.Model) -> float:
        fitted = learned(replace(model, **{key: getattr(default, key) for key in OF_LISTS if key in search}))
        return nj.evaluate(replace(fitted, model=model), targets, exclude_seen=new_only or None)["ndcg@10"]

    best = default = nj.MODELS[name]()
    for _ in range(2):
        for setting, values in search.items():
            place = values.index(getattr(best, setting))
            for side in (values[place + 1 :], values[:place][::-1]):
                for other in (replace(best, **{setting: value}) for value in side):
                    if score(other) > score(best):
                        best = other
                    elif len(search) > 1:
                        break
    return best


def _rows(
    request: Request,
    dataset: datasets.Dataset,
    test: nj.Holdout,
    valid: nj.Holdout,
    searches: dict[str, dict[str, list[Any]]],
    unit: Any,
) -> Iterator[Row]:
    def baseline(name: str, search: dict[str, list[Any]]) -> Row:
        def fit() -> nj.Recommender:
            return nj.fit(tuned(name, search, valid, not unit), test.history.compact())

        return trials.scored(request, dataset, test, nj.MODELS[name](), fit, search=search)

    for name in request.choose(["auto", *SEARCH, *BASKET_SEARCH]):
        if name == "auto":
            settings = trials.parts(finished := trials.auto(request, dataset, test, unit, request.seeds))
        elif name in searches:
            finished = [baseline(name, searches[name])]
            settings = ", ".join(f"{key} {finished[0]['chosen'][key]}" for key in searches[name])
        else:
            continue
        row = {"log": dataset.name, "model": name, "settings": settings}
        yield row | {"new_ndcg@10_ci": finished[0]["new_ndcg@10_ci"]} | trials.summary(finished, METRICS)


def _method(rows: list[Row], tuned_on: str) -> str:
    return (
        f"{trials.method(rows)} Beside `auto` are the parts that any seed kept. Each baseline's "
        f"settings were searched one at a time on {tuned_on}, and it was then fitted on all earlier events."
    )
