"""Prequential evaluation: test on each event, then learn it."""

import math
from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from operator import itemgetter
from time import perf_counter_ns
from typing import Any, NamedTuple, overload

from streamgraph.histories import Histories
from streamgraph.model import Learner, require_count

Event = tuple[Any, Any, Any]
MISS = 0


class Timing(NamedTuple):
    """Milliseconds a call."""

    mean: float
    median: float
    p99: float

    @classmethod
    def of(cls, nanoseconds: Sequence[int]) -> "Timing":
        if not (ordered := sorted(nanoseconds)):
            return cls(math.nan, math.nan, math.nan)
        n = len(ordered)
        median = (ordered[(n - 1) // 2] + ordered[n // 2]) / 2
        return cls(sum(ordered) / n / 1e6, median / 1e6, ordered[math.ceil(0.99 * n) - 1] / 1e6)


def metrics(rank_counts: Mapping[int, int], k: int) -> dict[str, float]:
    """Hit rate, MRR and NDCG from how often the item stood at each rank (from 1; 0 is a miss)."""
    scored = sum(rank_counts.values()) or math.nan
    hits = [(rank, count) for rank, count in sorted(rank_counts.items()) if 0 < rank <= k]
    return {
        "hit": sum(count for _, count in hits) / scored,
        "mrr": sum(count / rank for rank, count in hits) / scored,
        "ndcg": sum(count / math.log2(rank + 1) for rank, count in hits) / scored,
    }


@dataclass(frozen=True)
class Report:
    """Metrics by cut-off, NaN if nothing was scored. `ranks` has each scored event's rank, 0 for a miss."""

    events: int
    scored: int
    late_events: int
    hit_rate: dict[int, float]
    mrr: dict[int, float]
    ndcg: dict[int, float]
    update_ms: Timing
    recommend_ms: Timing
    ranks: Sequence[int] = field(repr=False)

    def moving_average(self, k: int = 10, window: int = 5000) -> list[float]:
        """The hit rate of every run of `window` scored events."""
        require_count("window", window)
        if not 1 <= k <= max(self.hit_rate):
            raise ValueError(f"lists were {max(self.hit_rate)} long, so k cannot be {k}")
        totals = [0, *accumulate(0 < rank <= k for rank in self.ranks)]
        return [(totals[end] - totals[end - window]) / window for end in range(window, len(totals))]


class _Trial:
    def __init__(self, model: Learner) -> None:
        self.model = model
        histories = getattr(model, "histories", None)
        self.histories = histories if isinstance(histories, Histories) else None
        self.ranks, self.update_ns, self.recommend_ns = array("i"), array("q"), array("q")

    def test(self, basket: Sequence[Event], k: int) -> None:
        started = perf_counter_ns()
        listed = self.model.recommend(basket[0][0], k)
        self.recommend_ns.append(perf_counter_ns() - started)
        for _, item, _ in basket:
            self.ranks.append(listed.index(item) + 1 if item in listed else MISS)

    def report(self, events: int, late_events: int, ks: Sequence[int], update_ns: Sequence[int]) -> Report:
        counts = Counter(self.ranks)
        hit_rate, mrr, ndcg = ({k: metrics(counts, k)[name] for k in ks} for name in ("hit", "mrr", "ndcg"))
        timings = Timing.of(update_ns), Timing.of(self.recommend_ns)
        return Report(events, len(self.ranks), late_events, hit_rate, mrr, ndcg, *timings, self.ranks)


@overload
def prequential(
    models: Mapping[str, Learner],
    events: Iterable[Event],
    warmup: float = ...,
    ks: Iterable[int] = ...,
    *,
    baskets: bool = ...,
) -> dict[str, Report]: ...
@overload
def prequential(
    models: Sequence[Learner],
    events: Iterable[Event],
    warmup: float = ...,
    ks: Iterable[int] = ...,
    *,
    baskets: bool = ...,
) -> list[Report]: ...
@overload
def prequential(
    models: Learner,
    events: Iterable[Event],
    warmup: float = ...,
    ks: Iterable[int] = ...,
    *,
    baskets: bool = ...,
) -> Report: ...
def prequential(
    models: Any,
    events: Iterable[Event],
    warmup: float = 0.2,
    ks: Iterable[int] = (1, 5, 10),
    *,
    baskets: bool = False,
) -> Any:
    """Score and train a model, or a list or dict of them, in one pass over `(user, item, time)` events.

    The first `warmup` events only train: a count, or as a float a share (for which an iterator is read into
    memory first). After them, an event is scored if its user is known. With `baskets`, a user's events of
    one time are all scored against one list before any is learned.
    """
    if isinstance(models, Mapping):
        return dict(
            zip(models, prequential([*models.values()], events, warmup, ks, baskets=baskets), strict=True)
        )
    if not isinstance(models, Sequence):
        return prequential([models], events, warmup, ks, baskets=baskets)[0]
    ks = list(ks)
    for k in ks or [0]:
        require_count("a cut-off", k)
    if len({id(model) for model in models}) < len(models):
        raise ValueError("one model is listed twice, and would learn every event twice")
    if isinstance(warmup, float):
        if not 0 <= warmup < 1:
            raise ValueError(f"warmup must be a share from 0 to under 1, or a whole number, not {warmup}")
        events = events if isinstance(events, Sized) or not warmup else list(events)
        warmup = int(warmup * len(events)) if isinstance(events, Sized) else 0
    require_count("warmup", warmup, least=0)

    trials = [_Trial(model) for model in models]
    count, late = _run(trials, _baskets(events) if baskets else zip(events), int(warmup), max(ks))
    # Whichever strategy learns first pays for a shared graph, so each is charged what it cost.
    payers = [
        next(t for t in trials if t is trial or (t.histories and t.histories is trial.histories))
        for trial in trials
    ]
    return [
        trial.report(count, late, ks, payer.update_ns) for trial, payer in zip(trials, payers, strict=True)
    ]


def _run(trials: list[_Trial], baskets: Iterable[Sequence[Event]], warmup: int, k: int) -> tuple[int, int]:
    """Returns the numbers of events and of late events."""
    # A model that has learned before, or comes from a snapshot, knows its users already.
    latest = {name: user.time for t in trials if t.histories for name, user in t.histories.users.items()}
    count = late = 0
    for basket in baskets:
        user, _, time = basket[0]
        measured = count >= warmup
        if measured and user in latest:
            for trial in trials:
                trial.test(basket, k)
        before = latest.setdefault(user, time)
        if time is not None:
            if before is not None and time < before:
                late += len(basket)
            else:
                latest[user] = time
        for user, item, time in basket:
            for trial in trials:
                started = perf_counter_ns()
                trial.model.learn(user, item, time)
                if measured:
                    trial.update_ns.append(perf_counter_ns() - started)
        count += len(basket)
    return count, late


def _baskets(events: Iterable[Event]) -> Iterator[Sequence[Event]]:
    for time, simultaneous in groupby(events, itemgetter(2)):
        if time is None:
            yield from zip(simultaneous)
            continue
        by_user: dict[Hashable, list[Event]] = {}
        for event in simultaneous:
            by_user.setdefault(event[0], []).append(event)
        yield from by_user.values()
