"""`LiveRecommender` against each of its parts alone, with the model refitted as the stream goes on."""

import math
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

import nssr_jax as nj
import streamgraph as sg
from experiments import runs, streams
from experiments.command import Request
from experiments.graph_paper import WARMUP
from experiments.results import Result, Row
from experiments.stream_records import interval

FITS = 8
REFIT_EVENTS = 1_500_000  # about 400 steps
PARTS = ("live", "fused", "auto")
TIMED_EVENTS = 5000


def fits(request: Request, stream: streams.Stream) -> Iterator[tuple[int, int, "nj.Recommender"]]:
    """Stretches of the events in time order, each with a model fitted only on the events before it."""
    log, fitted = stream.data.log, None
    times = np.sort(_times(log))
    # A stretch starts with the first event of its time, so no basket is split.
    starts = np.searchsorted(
        times, times[np.linspace(WARMUP * len(log), len(log), FITS, endpoint=False).astype(int)]
    )
    for start, end in pairwise([*np.unique(starts).tolist(), len(log)]):
        past = _before(log, times[start])
        fitted = nj.load(runs.fitted(request, past, "live", partial(_refitted, stream, past, fitted)))
        yield start, end, fitted


def _refitted(stream: streams.Stream, past: nj.Log, earlier: "nj.Recommender | None") -> "nj.Recommender":
    """Validated the first time, on what the stream scores. Later fits keep its settings and its blend."""
    if earlier:
        epochs = math.ceil(REFIT_EVENTS / len(past))
        return nj.fit(earlier.model, past, epochs=epochs, warm_start=earlier, progress=False)
    return nj.fit_final(
        nj.Auto.suited_to(past, exclude_seen=stream.exclude_seen),
        past,
        hold_out="basket" if stream.baskets else "event",
        exclude_seen=stream.exclude_seen,
        progress=False,
    ).recommender


def _times(log: nj.Log) -> np.ndarray:
    if log.times is None:
        raise ValueError("the log has no times, so there is no telling what came before an event")
    return log.times


def _before(log: nj.Log, moment: Any) -> nj.Log:
    return log.where(_times(log) < moment).compact()


class _Parts:
    """A live recommender that notes whether it, and each of its parts alone, had listed each scored event."""

    def __init__(self, live: "nj.LiveRecommender") -> None:
        self.live, self.knows = live, live.knows
        self.events, self.hits = Counter[str](), {part: Counter[str]() for part in PARTS}
        self._asked, self._lists = "", dict[str, list[str]]()

    def recommend(self, user: str, k: int) -> list[str]:
        found, ids = self.live.candidates(nj.Query(user, k)), self.live.graph.item_ids
        alone = [ids[at] for at in found.items[found.known][np.argsort(-found.terms[-1, found.known])[:k]]]
        lists = self.live.recommend(user, k), self.live.graph.recommend(user, k), alone
        self._asked, self._lists = user, dict(zip(PARTS, lists, strict=True))
        return lists[0]

    def learn(self, user: str, item: str, when: Any) -> None:
        if user == self._asked:
            self.events[user] += 1
            for part, listed in self._lists.items():
                self.hits[part][user] += item in listed
        self.live.learn(user, item, when)


def scored(request: Request, stream: streams.Stream) -> dict[str, Any]:
    """Each user's scored events and each part's hits at 10 among them; also the blend's rank of every one."""
    graph, parts = sg.Fused(exclude_seen=stream.exclude_seen, fill=True), None
    ranks, weights = list[int](), []
    for start, end, fitted in fits(request, stream):
        if parts is None:
            for event in stream.events[:start]:
                graph.learn(*event)
            parts = _Parts(nj.LiveRecommender(fitted, graph))
        parts.live.use(fitted)
        ranks += sg.prequential(parts, stream.events[start:end], 0, [10], baskets=stream.baskets).ranks
        weights.append(parts.live.weights)
        print(f"{stream.data.name}: scored up to event {end:,}", file=sys.stderr)
    if not parts or not ranks:
        raise ValueError("no event after the warm-up has a known user, so nothing can be scored")
    hits = {part: [counts[user] for user in parts.events] for part, counts in parts.hits.items()}
    return {"events": [*parts.events.values()], "hits": hits, "ranks": ranks, "weights": weights}


def records(request: Request) -> Result:
    """A model blended with the graph, against each alone."""
    request.choose(["live"])
    loaded = streams.load_all(request.dataset)
    columns = {
        "stream": "",
        "model": "",
        "hit@10": ".4f",
        "hit@10_ci": ".4f",
        "live_leads_by": "+.4f",
        "scored": ",",
    }
    note = (
        f"The first {WARMUP:.0%} of events only train. The rest is cut into {FITS} stretches, and before "
        "each `auto` is fitted on all earlier events: first by `fit_final`, validated on users' last events "
        f"or baskets, then as a warm start, for enough epochs to pass over {REFIT_EVENTS:,} events. Alone, "
        "it still reads each user's history up to the moment, and its trend still moves. Intervals are 95%, "
        "with users as the sampling unit; leads are paired by user."
    )
    rows = [row for stream in loaded for row in _rows(request, stream)]
    return Result("\n".join(f"- {stream.describe()}" for stream in loaded), columns, rows, [note])


def _rows(request: Request, stream: streams.Stream) -> Iterator[Row]:
    key = {
        "model": "live",
        "settings": asdict(nj.Auto()),
        "data": stream.fingerprint,
        "baskets": stream.baskets,
    }
    run = runs.cached(request, key, lambda: scored(request, stream))
    events, hits = run["events"], run["hits"]
    for part in PARTS:
        row = {"stream": stream.data.name, "model": part, "scored": sum(events)}
        row |= {"hit@10": sum(hits[part]) / sum(events), "hit@10_ci": interval(hits[part], events)}
        if part == "live":
            yield row | {"weights": run["weights"]}
        else:
            yield row | {"live_leads_by": interval(np.subtract(hits["live"], hits[part]).tolist(), events)}


def latency(request: Request) -> Result:
    """A live recommender's time to learn an event and then list 10 items for its user."""
    names = request.choose(["best", "auto"])
    rows = [_timed(request, stream, name) for stream in streams.load_all(request.dataset) for name in names]
    columns = {"stream": "", "items": ",", "model": "", "max_len": ""}
    columns |= {f"{name}_ms": ".2f" for name in sg.Timing._fields}
    caption = f"`learn`, then `recommend`, for each of a stream's last {TIMED_EVENTS:,} events."
    return Result(caption, columns, rows, ["`auto` has all its parts."])


def _timed(request: Request, stream: streams.Stream, name: str) -> Row:
    events = stream.events
    start = max(len(events) - TIMED_EVENTS, len(events) // 2)
    past, graph = _before(stream.data.log, events[start][2]), sg.Fused(exclude_seen=stream.exclude_seen)
    model = nj.MODELS[name].suited_to(past)
    fitted = nj.load(runs.fitted(request, past, f"timed-{name}", lambda: nj.fit(model, past, epochs=1)))
    for event in events[:start]:
        graph.learn(*event)
    live, spent = nj.LiveRecommender(fitted, graph), []
    for event in events[start:]:
        started = time.perf_counter_ns()
        live.learn(*event)
        live.recommend(event[0])
        spent.append(time.perf_counter_ns() - started)
    row = {"stream": stream.data.name, "items": past.n_items, "model": name, "max_len": model.max_len}
    return row | {f"{figure}_ms": value for figure, value in sg.Timing.of(spent)._asdict().items()}
