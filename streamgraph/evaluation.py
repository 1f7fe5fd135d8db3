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

from streamgraph.ledger import Ledger
from streamgraph.model import Learner, require_count
from streamgraph.strategies import Strategy

Event = tuple[Any, Any, Any]
MISS = 0


class Timing(NamedTuple):
    """The `mean`, `median` and 99th percentile of the milliseconds that a call took."""

    mean: float
    median: float
    p99: float

    @classmethod
    def of(cls, nanoseconds: Sequence[int]) -> "Timing":
        """From the `nanoseconds` of each call."""
        if not (ordered := sorted(nanoseconds)):
            return cls(math.nan, math.nan, math.nan)
        n = len(ordered)
        median = (ordered[(n - 1) // 2] + ordered[n // 2]) / 2
        return cls(sum(ordered) / n / 1e6, median / 1e6, ordered[math.ceil(0.99 * n) - 1] / 1e6)


def metrics(rank_counts: Mapping[int, int], k: int) -> dict[str, float]:
    """Hit rate, MRR and NDCG at `k`, from `rank_counts`: how often the item had each rank (0 is a miss)."""
    scored = sum(rank_counts.values()) or math.nan
    hits = [(rank, count) for rank, count in sorted(rank_counts.items()) if 0 < rank <= k]
    return {
        "hit": sum(count for _, count in hits) / scored,
        "mrr": sum(count / rank for rank, count in hits) / scored,
        "ndcg": sum(count / math.log2(rank + 1) for rank, count in hits) / scored,
    }


@dataclass(frozen=True)
class Report:
    """Of the `events`, `scored` were tested and `late_events` came late.

    `hit_rate`, `mrr` and `ndcg` go by cut-off, and are NaN if nothing was scored. `update_ms` and
    `recommend_ms` time the calls. `ranks` has each scored event's rank, 0 for a miss.
    """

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
        """The hit rate at `k` of every run of `window` scored events."""
        require_count("window", window)
        if not 1 <= k <= max(self.hit_rate):
            raise ValueError(f"lists were {max(self.hit_rate)} long, so k cannot be {k}")
        totals = [0, *accumulate(0 < rank <= k for rank in self.ranks)]
        return [(totals[end] - totals[end - window]) / window for end in range(window, len(totals))]


class Examiner:
    """Ranks events, as they come, in the lists of `k` items that `model` gives just before them.

    With `baskets`, a user's events of one time share the list that was given before the first, so each may
    be learned at once. `lists` counts the lists asked for.
    """

    def __init__(self, model: Learner, k: int, baskets: bool = False) -> None:
        self.model, self.k, self.baskets, self.lists = model, k, baskets, 0
        self._as_id = getattr(model, "as_id", None)
        self._time: Any = None
        self._open: dict[Hashable, list[Any] | None] = {}

    def rank(self, user: Hashable, item: Hashable, time: Any, scored: bool) -> int | None:
        """The rank of `item` for `user`, from 1, or 0 for a miss. Call it before each event is learned.

        None unless the event is to be `scored`; the first of a basket decides that for all with its `time`.
        """
        if self.baskets and time is not None:
            if time != self._time:
                self._time, self._open = time, {}
            if user not in self._open:
                self._open[user] = self._list(user) if scored else None
            listed = self._open[user]
        else:
            listed = self._list(user) if scored else None
        if listed is None:
            return None
        if self._as_id:
            item = self._as_id(item)
        return listed.index(item) + 1 if item in listed else MISS

    def _list(self, user: Hashable) -> list[Any]:
        self.lists += 1
        return self.model.recommend(user, self.k)


class _Trial(Examiner):
    """One model's ranks and timings."""

    def __init__(self, model: Learner, k: int, baskets: bool) -> None:
        super().__init__(model, k, baskets)
        self.graph = model.graph if isinstance(model, Strategy) else None
        self.ranks, self.update_ns, self.recommend_ns = array("i"), array("q"), array("q")

    def _list(self, user: Hashable) -> list[Any]:
        started = perf_counter_ns()
        listed = self.model.recommend(user, self.k)
        self.recommend_ns.append(perf_counter_ns() - started)
        return listed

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
    """Score and train `models` (one, a list or a dict) in one pass over `(user, item, time)` `events`.

    The first `warmup` events only train: a count, or as a float a share (for which an iterator is read into
    memory first). After them, an event is scored if its user is known. With `baskets`, a user's events of
    one time are all scored against one list before any is learned. `ks` are the cut-offs of the metrics.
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

    trials = [_Trial(model, max(ks), baskets) for model in models]
    # A ledger counts the late events where no model does.
    counter: Any = next((model for model in models if hasattr(model, "late_events")), None)
    if counter is None:
        events = _recorded(events, counter := Ledger())
    late_before = counter.late_events
    count = _run(trials, in_baskets(events) if baskets else events, int(warmup))
    # Whichever strategy learns first pays for a shared graph, so each is charged what it cost.
    payers = [
        next(t for t in trials if t is trial or (t.graph and t.graph is trial.graph)) for trial in trials
    ]
    return [
        trial.report(count, counter.late_events - late_before, ks, payer.update_ns)
        for trial, payer in zip(trials, payers, strict=True)
    ]


def in_baskets[Row: tuple[Any, ...]](events: Iterable[Row]) -> Iterator[Row]:
    """The same `events`, with each user's brought together wherever several in a row have one time."""
    for time, simultaneous in groupby(events, itemgetter(2)):
        if time is None:
            yield from simultaneous
            continue
        by_user: dict[Hashable, list[Row]] = {}
        for event in simultaneous:
            by_user.setdefault(event[0], []).append(event)
        for basket in by_user.values():
            yield from basket


def _run(trials: list[_Trial], events: Iterable[Event], warmup: int) -> int:
    """Returns the number of events."""
    # A model that has learned before, or comes from a snapshot, knows its users already.
    memories = [trial.model.knows for trial in trials if hasattr(trial.model, "knows")]
    met: set[Hashable] = set()
    count = 0
    for count, (user, item, time) in enumerate(events, 1):
        scored = measured = count > warmup
        if user not in met:
            met.add(user)
            scored = measured and any(knows(user) for knows in memories)
        for trial in trials:
            if (rank := trial.rank(user, item, time, scored)) is not None:
                trial.ranks.append(rank)
        for trial in trials:
            started = perf_counter_ns()
            trial.model.learn(user, item, time)
            if measured:
                trial.update_ns.append(perf_counter_ns() - started)
    return count


def _recorded(events: Iterable[Event], ledger: Ledger) -> Iterator[Event]:
    for event in events:
        ledger.record(event[0], None, event[2])
        yield event
