"""The graph paper's future work in one model: summed evidence, elapsed time and forgetting."""

import math
from array import array
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from itertools import compress
from typing import Any, NamedTuple, Self

from streamgraph.fading import FadingGraph, Node
from streamgraph.ledger import Ledger, User
from streamgraph.model import NOTHING, StreamModel, highest, require_count
from streamgraph.pace import Pace

# Chosen, like the defaults, on the warm-up of three streams.
DECAY = 0.9  # the weight of a recent item, against the one after it
PRIOR = 50  # an item whose edges weigh much less than this is not trusted
EDGE_POWER = 0.7  # under 1, so that several light edges count for more than one heavy one
SOURCE_POWER, TARGET_POWER, SHARE_POWER = 0.65, 0.35, 1 / 3
TRENDING = 32  # items
JUDGED = 2000  # merit looks back about this many events
HABIT = 0.2  # where fewer events are repeats, a user's own items would only crowd out new ones
UNCOUNTED_GAIN = 4  # heavy users raise the share of repeats at most this many times, so a bot makes no habit
LEAST_SHARE, LEAST_HITS = 1e-5, 0.01


class Trail(NamedTuple):
    """A user's events, oldest first, with items as indices into `item_ids`. Read it, but do not change it.

    `times` are in nanoseconds, or NaN. `types` is None while no event has one.
    """

    indices: list[int]
    times: "array[float]"
    types: list[Any] | None
    seen: Set[int]


class Evidence(NamedTuple):
    """An item's score is its strengths times their `weights`, plus any `repeat_term`.

    Each of `arrays` has items' indices and strengths: the trend's first, then those of a recent item's edges.
    `counts` over their `total` are the items' shares of the latest events. Read them, but do not change them.
    """

    weights: list[float]
    arrays: "list[tuple[array[int], array[float]]]"
    repeat: float
    counts: "array[float]"
    total: float

    def repeat_term(self, shares: Any) -> Any:
        """For each time that the user has had items with these `shares`."""
        return self.repeat * (shares + LEAST_SHARE) ** SHARE_POWER


class Fused(StreamModel):
    """Sums the evidence for item j over the user's `recent` items v:

        sum of weight(v) edge(v, j)^0.7 / (edges(v) + 50)^0.65
        + trend merit^2 share(j) + repeat habit had(j) share(j)^(1/3)

    weight(v) falls with the events and the time since v. An event adds weight(v) to the edge from each v, and
    `backward` times as much to the edge back. share(j) is j's share of the latest events, merit how well
    that has lately predicted against the edges, had(j) how often the user had j, and habit near 0 where
    repeats are rare. docs/streaming.md has the details.

    `width`: how many of each recent item's heaviest edges a list reads.
    `session`: how many of the stream's usual gaps halve weight(v); None ignores time.
    `half_life`, `trend_half_life`: events after which edges and shares have halved; None keeps them.
    `trend`, `repeat`: the weights of those terms.
    `max_edges`, `max_users`, `max_history`: past these, the lightest edges, the user idle longest and the
    older half of a user's items are forgotten.
    `exclude_seen`, `fill`: as in `StreamModel`.

    >>> model = Fused()
    >>> for user, item in [("ann", "tea"), ("ann", "milk"), ("cy", "jam"), ("bob", "tea")]:
    ...     model.learn(user, item)
    >>> model.recommend("bob")
    ['milk', 'jam']
    """

    def __init__(
        self,
        *,
        recent: int = 10,
        width: int = 80,
        backward: float = 0.25,
        session: float | None = 2.5,
        half_life: float | None = 100_000,
        trend: float = 5,
        trend_half_life: float = 400,
        repeat: float = 5,
        max_edges: int = 2_000_000,
        max_users: int = 1_000_000,
        max_history: int = 10_000,
        exclude_seen: bool | None = None,
        fill: bool = False,
    ) -> None:
        counts = {"recent": recent, "width": width, "max_edges": max_edges, "max_users": max_users}
        weights = {"backward": backward, "trend": trend, "repeat": repeat}
        spans = {"session": session, "half_life": half_life, "trend_half_life": trend_half_life}
        for name, count in counts.items():
            require_count(name, count)
        require_count("max_history", max_history, least=2 * recent)
        for name, weight in weights.items():
            if not 0 <= weight < math.inf:
                raise ValueError(f"{name} must be a number of at least 0, not {weight!r}")
        for name, span in spans.items():
            if span is not None and not 0.01 <= span < math.inf:
                raise ValueError(f"{name} must be a number of at least 0.01, or None, not {span!r}")
        super().__init__(Ledger(measures_time=True), exclude_seen, fill)
        self._settings = counts | weights | spans | {"max_history": max_history}
        self.recent, self.backward, self.trend, self.repeat = recent, backward, trend, repeat
        self.max_edges, self.max_users, self.max_history = max_edges, max_users, max_history
        self._graph, self._pace = FadingGraph(width, half_life, EDGE_POWER), Pace(session)
        self._latest = FadingGraph(TRENDING, trend_half_life)  # one node, with an edge for every event
        self._latest.nodes.append(Node())
        self._counts = array("d")  # that node's strengths again, by index
        self._trend_hits = self._edge_hits = 0.0  # how often each has lately foreseen an event
        # Both run parallel to a user's items. The user idle longest is first.
        self._moments: OrderedDict[Hashable, array[float]] = OrderedDict()
        self._types: dict[Hashable, list[Any]] = {}

    @property
    def edges(self) -> int:
        """How many edges are held."""
        return self._graph.edges

    @property
    def item_ids(self) -> Sequence[Any]:
        """The known items by index. An item keeps its index."""
        return self.histories.items

    def learn(
        self, user: Hashable, item: Hashable, time: Any = None, type: Any = None, *, seen: bool = True
    ) -> None:
        """Note that `user` had `item`. `time` is None, or any that `nanoseconds` takes.

        A `type`, such as "view", is kept for `trail`. With `seen=False` the item can still be listed.
        """
        index, previous = self.histories.record(user, item, time, seen)
        if index == len(self._graph.nodes):
            self.add_items([item])
        self._graph.tick()
        known = self.histories.users[user]
        if (moments := self._moments.get(user)) is None:
            moments = self._moments[user] = array("d")
        self._moments.move_to_end(user)
        now = math.nan if time is None else float(known.time)
        if previous is not None:
            if moments[-1] > now:  # a stray is taken to have come just before
                moments[:] = array("d", [min(moment, now) for moment in moments])
            if now != moments[-1]:  # the rest of a basket is easy to foresee, but too late
                self._judge(previous, index)
            self._pace.note(moments[-1], now)
            self._link(known.sequence, moments, now)
        self._count(index)
        if previous is not None or not moments:  # else the event is late
            if type is not None or not seen or user in self._types:
                self._types_of(user).append(type)
            moments.append(now)
        self._keep_caps(user)

    def introduce(
        self,
        user: Hashable,
        items: Sequence[Hashable],
        times: Sequence[float] | None = None,
        types: Sequence[Any] | None = None,
        seen: Sequence[bool] | None = None,
    ) -> None:
        """Tell of the `items` that `user` had before the stream, oldest first. No edge is learned from it.

        `times` (in nanoseconds), `types` and `seen` have one value an item. Items that the user is already
        known to have had are skipped unless their time is the earliest, so telling twice changes nothing.
        """
        if not items:
            return
        known, indices = self.histories.user(user), self.add_items(items)
        if user not in self._moments:
            self._moments[user] = array("d")
            self._moments.move_to_end(user, last=False)  # so that no active user is forgotten for this one
        moments, earlier = self._moments[user], array("d", times or [math.nan] * len(items))
        had, first = known.seen.union(known.sequence), moments[0] if moments else math.nan
        new = [index not in had or time < first for index, time in zip(indices, earlier, strict=True)]
        if types or seen or user in self._types:
            self._types_of(user)[:0] = compress(types or [None] * len(items), new)
        known.sequence[:0], moments[:0] = compress(indices, new), array("d", compress(earlier, new))
        known.seen.update(compress(indices, seen) if seen else indices)
        self._keep_caps(user)

    def add_items(self, items: Iterable[Hashable]) -> list[int]:
        """Make `items` known without any event, and return their indices."""
        indices, nodes = self.histories.numbered(items), self._graph.nodes
        for _ in range(len(self.histories.items) - len(nodes)):
            nodes.append(Node())
            self._counts.append(0)
        return indices

    def index_of(self, item: Hashable) -> int | None:
        """None for an unknown `item`."""
        return self.histories.indices.get(item)

    def forget(self, user: Hashable) -> None:
        """Remove the id and history of `user`. Edges are sums over all users, and stay until they fade."""
        for table in (self.histories.users, self._moments, self._types):
            table.pop(user, None)

    def scores(self, user: Hashable) -> dict[Any, float]:
        """The score of each candidate for `user`, in no order. Empty for an unknown user."""
        known, items = self.histories.users.get(user), self.histories.items
        if known is None:
            return {}
        scores = self._scores(user, known, known.seen if self.excludes_seen() else NOTHING)
        return {items[index]: score for index, score in scores.items()}

    def trail(self, user: Hashable) -> Trail:
        """The history of `user`, without a copy; empty for an unknown one."""
        if (known := self.histories.users.get(user)) is None:
            return Trail([], array("d"), None, NOTHING)
        return Trail(known.sequence, self._moments[user], self._types.get(user), known.seen)

    def evidence(self, trail: Trail) -> Evidence:
        """What the scores after `trail` are sums of, in arrays, which a blend can add up faster."""
        sources = self._sources(trail.indices, trail.times) if trail.indices else []
        weights, arrays = [weight for _, weight in sources], [node.top_as_arrays() for node, _ in sources]
        return Evidence(
            weights, arrays, self.repeat * self._habit(), self._counts, self._latest.nodes[0].total
        )

    def settings(self) -> dict[str, Any]:
        return super().settings() | self._settings

    def state(self) -> dict[str, Any]:
        users = self.histories.users
        return super().state() | {
            "repeats": self.histories.repeats,  # forgotten users' too
            "graph": self._graph.state(),
            "latest": self._latest.state(),
            "pace": [self._pace.gaps, self._pace.log_sum],
            "hits": [self._trend_hits, self._edge_hits],
            "moments": [
                [user, [None if math.isnan(moment) else moment for moment in moments]]
                for user, moments in self._moments.items()
            ],
            "types": [
                [user, types, sorted({*users[user].sequence} - users[user].seen)]
                for user, types in self._types.items()
            ],
        }

    @classmethod
    def restored(cls, settings: dict[str, Any], state: dict[str, Any]) -> Self:
        model = super().restored(settings, state)
        model.histories.repeats = state["repeats"]
        model._graph.restore(state["graph"])
        model._latest.restore(state["latest"])
        model._copy_counts()
        model._pace.gaps, model._pace.log_sum = state["pace"]
        model._trend_hits, model._edge_hits = state["hits"]
        users = model.histories.users
        for user, moments in state["moments"]:  # older snapshots have only the recent items'
            moments = [None] * (len(users[user].sequence) - len(moments)) + moments
            model._moments[user] = array("d", [math.nan if moment is None else moment for moment in moments])
        for user, types, unseen in state.get("types", ()):
            model._types[user] = types
            users[user].seen.difference_update(unseen)
        return model

    def _judge(self, previous: int, index: int) -> None:
        self._trend_hits += ((index in self._latest.nodes[0].top) - self._trend_hits) / JUDGED
        self._edge_hits += ((index in self._graph.nodes[previous].top) - self._edge_hits) / JUDGED

    def _link(self, sequence: list[int], moments: Sequence[float], now: float) -> None:
        graph, target = self._graph, sequence[-1]
        # A popular item follows everything, so that it came next says less.
        surprise = (1 + graph.nodes[target].total / graph.unit / PRIOR) ** -TARGET_POWER
        for source, weight in self._recent(sequence[-1 - self.recent : -1], moments, now):
            if source != target:
                graph.add(source, target, surprise * weight)
                if self.backward:
                    graph.add(target, source, surprise * weight * self.backward)

    def _recent(
        self, sequence: list[int], moments: Sequence[float], now: float
    ) -> Iterator[tuple[int, float]]:
        """Each recent item and its weight, the latest first."""
        for age, closeness in enumerate(self._pace.closeness(moments[-self.recent :], now)):
            yield sequence[-1 - age], DECAY**age * closeness

    def _types_of(self, user: Hashable) -> list[Any]:
        if user not in self._types:
            self._types[user] = [None] * len(self._moments[user])
        return self._types[user]

    def _keep_caps(self, name: Hashable) -> None:
        # Edges and histories are cut well below their caps, so that cutting is rare.
        if self._graph.edges > self.max_edges:
            self._graph.shrink(self.max_edges * 3 // 4)
        user = self.histories.users[name]
        if len(user.sequence) > self.max_history or len(user.seen) > self.max_history:
            for column in (user.sequence, self._moments[name], self._types.get(name, [])):
                del column[: -(self.max_history // 2)]
            user.seen = user.seen.intersection(user.sequence)
        while len(self._moments) > self.max_users:
            self.forget(next(iter(self._moments)))

    def _scores(self, name: Hashable, user: User, hidden: Set[int]) -> dict[int, float]:
        scores: dict[int, float] = {}
        for node, weight in self._sources(user.sequence, self._moments[name]):
            for index, strength in node.top.items():
                if index in scores:  # faster than `get`
                    scores[index] += weight * strength
                else:
                    scores[index] = weight * strength
        if not hidden and (weight := self.repeat * self._habit()):
            counts, total = self._counts, self._latest.nodes[0].total
            for index, had in Counter(user.sequence).items():
                share = counts[index] / total + LEAST_SHARE
                scores[index] = scores.get(index, 0.0) + weight * had * share**SHARE_POWER
        for index in scores.keys() & hidden:
            del scores[index]
        return scores

    def _sources(self, sequence: list[int], moments: Sequence[float]) -> list[tuple[Node, float]]:
        """The trend's node, then each recent item's, with what its strengths are multiplied by."""
        latest, nodes, unit = self._latest.nodes[0], self._graph.nodes, self._graph.unit
        merit = (self._trend_hits + LEAST_HITS) / (self._edge_hits + LEAST_HITS)
        sources = [
            (latest, self.trend * merit**2 / latest.total) if self.trend and latest.total else (Node(), 0)
        ]
        for source, weight in self._recent(sequence, moments, moments[-1]):
            node = nodes[source]
            sources.append((node, weight / (unit**EDGE_POWER * (node.total / unit + PRIOR) ** SOURCE_POWER)))
        return sources

    def _count(self, index: int) -> None:
        unit = self._latest.unit
        self._latest.tick()
        if self._latest.unit < unit:
            self._copy_counts()
        self._latest.add(0, index, 1)
        self._counts[index] += self._latest.unit

    def _copy_counts(self) -> None:
        counts = self._latest.nodes[0].top | self._latest.nodes[0].rest
        self._counts = array("d", [counts.get(index, 0.0) for index in range(len(self._graph.nodes))])

    def _habit(self) -> float:
        histories = self.histories
        share = min(histories.repeats / (histories.events or 1), UNCOUNTED_GAIN * histories.counted_share())
        return min(1, share / HABIT) ** 4

    def _best(self, name: Hashable, user: User, k: int, hidden: Set[int]) -> list[int]:
        return highest(self._scores(name, user, hidden), k)
