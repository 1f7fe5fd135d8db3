"""What knowing the types of events is worth for the next purchase."""

from collections.abc import Iterator
from dataclasses import replace

import nssr_jax as nj
from experiments import datasets, trials
from experiments.command import Request
from experiments.results import Result, Row

LOGS = "retailrocket,taobao"
COLUMN, TARGET = "event", "buy"
METRICS = ("hit@10", "ndcg@10")


def event_types(request: Request) -> Result:
    """The next purchase, with types, without, and from purchases alone."""
    request.choose(["auto"])
    rows, captions = list[Row](), []
    for name in datasets.names(request.dataset):
        dataset = datasets.whole(name, event=COLUMN, target_event=TARGET)
        test = nj.leave_one_out(dataset.log).test
        first, *others = _rows(request, dataset, test)
        rows += [first, *(row | {"types_lead_by": first["ndcg@10"] / row["ndcg@10"] - 1} for row in others)]
        captions.append(f"- {dataset.describe()} Held out: {test}.")
    columns = {"log": "", "model": ""} | dict.fromkeys([*METRICS, "sd_ndcg@10"], ".4f")
    note = (
        "Every row is scored on the same purchases, and sees nothing that its user did later. With types "
        f"ignored, the history's items stay in the lists. {trials.method(rows)}"
    )
    return Result("\n".join(captions), columns | {"types_lead_by": "+.0%"}, rows, [note])


def _rows(request: Request, dataset: datasets.Dataset, test: nj.Holdout) -> Iterator[Row]:
    def untyped(log: nj.Log) -> nj.Log:
        return replace(log, types=None, event_types=None)

    excluded, past, row = dataset.log.excludes_seen, test.history, {"log": dataset.name}
    for label, history, exclude_seen in (
        ("auto", past, excluded),
        ("auto, types ignored", untyped(past), False),
        ("auto, purchases only", untyped(past.targeted()), excluded),
    ):
        held = replace(test, history=history, description=f"{test.description}: {label}")
        finished = trials.auto(request, dataset, held, "event", request.seeds, exclude_seen=exclude_seen)
        yield row | {"model": label} | trials.summary(finished, METRICS)
    scores = nj.evaluate(nj.fit(nj.MODELS["in-cart"](), past.compact(), exclude_seen=excluded), test)
    yield row | {"model": "in-cart"} | {name: scores[name] for name in METRICS}
