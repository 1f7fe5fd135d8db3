"""`auto` under the papers' own protocols, beside the best published figures that we found."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import nssr_jax as nj
from experiments import datasets, ties, trials
from experiments.command import Request
from experiments.results import Result, Row

LOGS = "beauty-5core,beauty-5core+items,toys-5core+items,ml-1m+items,diginetica"
METRICS = ("hit@10", "ndcg@10")
SESSION_METRICS = ("hit@20", "mrr@20")
MANY_VALIDATION_EVENTS, VALIDATE_EVERY = 0.05, 4
BSAREC = "https://github.com/yehjin-shin/BSARec"
# benchmarks/auto.md says how far each of these can be compared with ours.
PUBLISHED = {
    "beauty-5core": [("BSARec", 0.1008, 0.0611, BSAREC)],
    "toys-5core+items": [("BSARec", 0.108, 0.066, BSAREC)],
    "ml-1m+items": [
        ("LRURec", 0.3264, 0.1930, "https://github.com/yueqirex/LRURec"),
        ("HSTU-large, by Meta", 0.3294, 0.1893, "https://github.com/meta-recsys/generative-recommenders"),
        (
            "HSTU-large, by RecTools",
            0.3642,
            0.2164,
            "https://rectools.readthedocs.io/en/stable/examples/tutorials/transformers_HSTU_tutorial.html",
        ),
    ],
    "diginetica": [("GCE-GNN", 0.542, 0.190, "https://arxiv.org/abs/2106.05081")],
}


def records(request: Request) -> Result:
    """`auto` on last events and on sessions, beside published figures."""
    request.choose(["auto"])
    rows, captions = list[Row](), []
    for dataset in map(datasets.load, datasets.names(request.dataset)):
        sessions = dataset.test_sessions
        split = nj.session_split(dataset.log, test=sessions) if sessions else nj.leave_one_out(dataset.log)
        rows += [*_rows(request, dataset, split), *published(dataset.name)]
        captions.append(f"- {dataset.describe()} Held out: {split.test}.")
    columns = {"log": "", "model": "", "seeds": ""} | dict.fromkeys(
        [*METRICS, "sd_ndcg@10", *SESSION_METRICS], ".4f"
    )
    note = (
        "Test set, all items ranked; seen items are kept for sessions, and excluded otherwise. "
        f"{trials.method(rows)} It thus ends by training on all but the test's events. Papers leave "
        "the validation events out too, so a second row does where those are over "
        f"{MANY_VALIDATION_EVENTS:.0%} of the log. Shuffling reorders each user's events of one time before "
        "the split."
    )
    return Result("\n".join(captions), columns, rows, [note, *sources(rows)])


def _rows(request: Request, dataset: datasets.Dataset, split: nj.Split) -> Iterator[Row]:
    test = split.test
    row = {"log": dataset.name, "model": "auto"}
    if test.prefixes is not None:
        finished = trials.auto(request, dataset, test, "session", request.seeds, exclude_seen=False)
        yield row | trials.summary(finished, SESSION_METRICS)
        return
    yield row | trials.summary(trials.auto(request, dataset, test, "event", request.seeds), METRICS)
    if len(split.valid.targets) > MANY_VALIDATION_EVENTS * len(dataset.log):
        model = nj.Auto.suited_to(split.train)
        fit = partial(nj.fit, model, split.train, valid=split.valid, validate_every=VALIDATE_EVERY)
        finished = [trials.scored(request, dataset, test, model, fit, validate_every=VALIDATE_EVERY)]
        yield row | {"model": "auto, not trained on validation"} | trials.summary(finished, METRICS)
    if not dataset.log.basket_starts().all():
        dataset = replace(dataset, log=ties.shuffled(dataset.log))
        finished = trials.auto(request, dataset, nj.leave_one_out(dataset.log).test, "event", 1)
        yield row | {"model": "auto, ties shuffled"} | trials.summary(finished, METRICS)


def published(log: str) -> Iterator[Row]:
    for name, *scores, source in PUBLISHED.get(log, []):
        row = {"log": log, "model": f"{name} (published)", "source": source}
        yield row | dict(zip(SESSION_METRICS if log == "diginetica" else METRICS, scores, strict=True))


def sources(rows: list[Row]) -> list[str]:
    """A note that links each published figure, if there are any."""
    links = dict.fromkeys(f"[{row['model']}]({row['source']})" for row in rows if "source" in row)
    return [f"Sources: {'; '.join(links)}."] if links else []
