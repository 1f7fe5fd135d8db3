"""A trained model for long-term taste, blended with a graph that learns every event."""

import os
import threading
from collections.abc import Iterable, Set
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

import streamgraph as sg
from nssr_jax.data.log import as_id
from nssr_jax.data.provenance import user_digest
from nssr_jax.evaluation.ranks import highest
from nssr_jax.serving.candidates import BATCH, Candidates, Proposer
from nssr_jax.serving.catalogue import as_ids
from nssr_jax.serving.query import Query
from nssr_jax.serving.recommender import Recommendation, Recommender, load
from nssr_jax.serving.trend import LiveTrend
from nssr_jax.serving.typed import is_target, stored_types
from nssr_jax.serving.weighing import TERMS, Weighing

GRAPH_FILE = "graph.snapshot"
JUDGE_EVERY = 4  # events; judging one costs as much as a list


class LiveRecommender:
    """Ranks by a weighted sum of the graph's evidence and the model's score, on the user's history up to now.

    The weights are those that have lately ranked best. Ids are text, as in a `Recommender`. Any thread may
    call any method; hold `lock` to use `graph` itself.

    Args:
        model: A recommender from `fit` or `load`.
        graph: By default a new `Fused`. It may have learned already, also the model's own events, and decides
            whether seen items are listed.
        state: An earlier recommender's `state()`, to go on from.
    """

    as_id = staticmethod(as_id)  # tells `sg.prequential` that the item 7 is listed as "7"

    def __init__(
        self, model: Recommender, graph: sg.Fused | None = None, state: dict[str, Any] | None = None
    ) -> None:
        _check(model)
        self.graph = sg.Fused(exclude_seen=model.exclude_seen) if graph is None else graph
        if not isinstance(self.graph, sg.Fused):
            raise TypeError(f"the graph must be a Fused, not a {type(graph).__name__}")
        if not all(isinstance(name, str) for name in (*self.graph.items, *self.graph.users)):
            raise ValueError("the graph must have learned ids as text, or they would not match the model's")
        state, self.lock = state or {}, threading.RLock()
        self._weighing, self._deleted = Weighing(state.get("merits")), set(state.get("deleted", ()))
        self._introduce(model)
        self._pair(model, state.get("trend"), frozenset(state.get("unavailable", ())))

    @property
    def model(self) -> Recommender:
        return self._proposer.model

    @property
    def trend(self) -> LiveTrend:
        return self._proposer.trend

    @property
    def late_events(self) -> int:
        """How many events were earlier than their user's latest."""
        return self.graph.late_events

    @property
    def weights(self) -> dict[str, float]:
        """The weight that each term now has."""
        return dict(zip(TERMS, self._weighing.weights.tolist(), strict=True))

    @property
    def model_weight(self) -> float:
        return self.weights["model"]

    @property
    def unavailable(self) -> Set[str]:
        """The ids or names of items that are never listed. Assign to it to replace them."""
        return self._proposer.unavailable

    @unavailable.setter
    def unavailable(self, items: Iterable[Any]) -> None:
        with self.lock:
            self._proposer.set_unavailable(frozenset(as_ids(items)))

    def use(self, model: Recommender) -> None:
        """Take a refitted `model`. The graph stays, and is told of the histories that the model holds.

        Other threads are served by the earlier model meanwhile.
        """
        _check(model)
        self._introduce(model)
        with self.lock:
            self._pair(model, self.trend.state(), self.unavailable)

    def knows(self, user: Any) -> bool:
        """Whether `user` has a history, in the model or since."""
        return self.graph.knows(as_id(user))

    def learn(self, user: Any, item: Any, time: Any = None, type: Any = None, *, judge: bool = True) -> None:
        """Note that `user` had `item`.

        Args:
            time: None, or any that `sg.nanoseconds` takes.
            type: One of the model's event types; by default its first target.
            judge: False spares the list that some events cost, by which the weights are chosen.
        """
        user, item, type = as_id(user), as_id(item), None if type is None else as_id(type)
        moment = None if time is None else sg.nanoseconds(time)
        with self.lock:
            if seen := is_target(self.model, type):
                self._judge(user, item, moment, judge)
            self.graph.learn(user, item, time, type, seen=seen)
            self.trend.note(item)

    def forget(self, user: Any) -> None:
        """Remove the id and history of `user`, and ignore what this model and later ones hold of them."""
        with self.lock:
            self._deleted.add(user_digest(as_id(user)))
            self.graph.forget(as_id(user))
            self._weighing.close()

    def recommend(self, user: Any = None, k: int = 10, **options: Any) -> list[str]:
        """Up to `k` ids for `user`, best first. The `options` are the other fields of a `Query`."""
        return self.answer(Query(user, k, **options)).items

    def answer(self, query: Query) -> Recommendation:
        """A list with its scores. With no known user or item, it has the model's most popular."""
        return self.answer_batch([query])[0]

    def answer_batch(self, queries: Iterable[Query]) -> list[Recommendation]:
        """One list for each of `queries`, which share passes of the model."""
        waiting, lists = iter(queries), list[Recommendation]()
        while batch := list(islice(waiting, BATCH)):
            with self.lock:
                lists += map(self._list, batch, self._proposer.propose(batch))
        return lists

    def similar_items(self, item: Any, k: int = 10, **filters: Any) -> Recommendation:
        """As the model's, with its `filters`. For an item that only the graph knows, what follows it."""
        query = Query(None, k, history=[item], exclude_seen=True, **filters)
        with self.lock:
            model, ids = self.model, query.history
            if model.catalogue.index_of(ids)[0] < 0 and self.graph.index_of(ids[0]) is not None:
                return self.answer(query)
            likeness, hidden = model.likeness(ids[0]), self._proposer.hidden(query)
        likeness[hidden[hidden < len(likeness)]] = -np.inf
        best = highest(likeness, k)
        return Recommendation(model.item_ids[best].tolist(), likeness[best].tolist(), [], False)

    def candidates(self, query: Query) -> Candidates:
        """All of the graph's and the model's best, with the terms of their scores."""
        with self.lock:
            return self._proposer.propose([query])[0]

    def state(self) -> dict[str, Any]:
        """All that it holds besides the model and the graph, as plain values."""
        with self.lock:
            return {
                "merits": self._weighing.merits.tolist(),
                "trend": self.trend.state(),
                "unavailable": sorted(self.unavailable),
                "deleted": sorted(self._deleted),
            }

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Replace the live recommender in `folder`. A `load` meanwhile waits, and gets this one.

        Each part is replaced in one step. A kill between them leaves this model with the earlier graph.
        """
        if not Path(folder).exists():
            Path(folder).mkdir(parents=True, exist_ok=True)
        with sg.locked(folder), self.lock:
            self.model.save(folder)
            self.graph.save(Path(folder) / GRAPH_FILE, self.state())

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """The live recommender that `save` wrote to `folder`."""
        graph: Any
        with sg.locked(folder, shared=True) if Path(folder).is_dir() else nullcontext():
            if not (path := Path(folder) / GRAPH_FILE).is_file():
                raise FileNotFoundError(f"there is no saved live recommender in {folder}")
            model, (graph, state) = load(folder), sg.load_with_extra(path)
        return cls(model, graph, state)

    def _introduce(self, model: Recommender) -> None:
        if model.users is None:
            return
        histories = model.users.histories
        columns = [model.item_ids[histories.values], histories.times, *stored_types(model)]
        for user, start, end in zip(model.users.ids, histories.starts, histories.ends, strict=True):
            past: list[Any] = [None if column is None else column[start:end].tolist() for column in columns]
            with self.lock:  # for each user, so that lists go on
                if not self._deleted or user_digest(user) not in self._deleted:
                    self.graph.introduce(user, *past)

    def _pair(self, model: Recommender, trend: dict[str, Any] | None, unavailable: Set[str]) -> None:
        self._proposer = Proposer(model, self.graph, LiveTrend(model, trend), unavailable, self._deleted)

    def _judge(self, user: str, item: str, moment: float | None, may_open: bool) -> None:
        graph, weighing = self.graph, self._weighing
        if not weighing.is_open(user, moment):
            # A list from within a basket foresees its rest with ease, but too late.
            opens = may_open and (moment is None or moment != graph.last_time(user))
            if graph.events % JUDGE_EVERY or not opens or not graph.knows(user):
                return
            weighing.open(self.candidates(Query(user)), user, moment)
        weighing.judge(graph.index_of(item))

    def _list(self, query: Query, candidates: Candidates) -> Recommendation:
        items, terms = candidates.items, candidates.terms
        scores = terms[-1] if candidates.fallback else self._weighing.weights @ terms
        order = highest(scores, query.k if query.max_repeats is None else len(scores))
        if query.max_repeats is not None:
            repeats = np.array([index in candidates.seen for index in items[order].tolist()], bool)
            order = order[~repeats | (repeats.cumsum() <= query.max_repeats)][: query.k]
        listed = [self.graph.item_ids[index] for index in items[order].tolist()]
        unknown = [item for item in query.history if self.graph.index_of(item) is None]
        return Recommendation(listed, scores[order].tolist(), unknown, candidates.fallback)


def _check(model: Recommender) -> None:
    """Also compiles, so that no list waits for that. A faulty model fails here, and replaces nothing."""
    if not isinstance(model, Recommender):
        raise TypeError(f"expected a recommender, from fit or load, not a {type(model).__name__}")
    model.ranker.all_scores(model.catalogue.encode([model.item_ids[:1]])[0])
