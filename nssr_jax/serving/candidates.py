"""The items that compete for a live list, and what the graph and the model say of each."""

from array import array
from collections.abc import Sequence, Set
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

import streamgraph as sg
from nssr_jax.data.log import SECOND
from nssr_jax.data.provenance import user_digest
from nssr_jax.data.sequences import Histories
from nssr_jax.evaluation.ranks import highest
from nssr_jax.serving.query import Query
from nssr_jax.serving.recommender import Recommender
from nssr_jax.serving.trend import LiveTrend
from nssr_jax.serving.typed import is_target

MODEL_CANDIDATES = 100
READ_EVENTS = 1000  # of a history, by the model; this bounds the time of a list
BATCH, FEWEST_BATCHED = 16, 3  # a pass is padded to the batch, which does not pay for fewer
KEPT_SCORES = 32  # histories
LEAST_SHARE = 3e-4  # about an eighth of one fresh event's


class Candidates(NamedTuple):
    """`items` are indices into the graph's `item_ids`, as are those `seen`; `known` is to the model.

    The `terms` are the graph's score and that of its edges alone, from 0 to 1; the log of the item's share of
    the latest events; and the model's score in standard deviations or, in a `fallback`, the item's count.
    """

    items: Int[np.ndarray, " n"]
    terms: Float[np.ndarray, "4 n"]
    known: Bool[np.ndarray, " n"]
    seen: Set[int]
    fallback: bool


class Proposer:
    """One model beside a graph. Items have the model's rows, or further ones if only the graph has them."""

    def __init__(
        self, model: Recommender, graph: sg.Fused, trend: LiveTrend, unavailable: Set[str], deleted: Set[str]
    ) -> None:
        self._deleted, self._kept = deleted, dict[tuple[bytes, ...], np.ndarray]()
        self.model, self.graph, self.trend, self._size = model, graph, trend, len(model.catalogue)
        self._indices = np.array(graph.add_items(model.item_ids.tolist()))  # by row
        self._rows = np.zeros(0, np.int32)  # by index
        self._type_names = {None, *(model.event_types.names if model.event_types else ())}
        self.unavailable, self._blocked = unavailable, np.zeros(0, int)
        self.set_unavailable(unavailable)

    def set_unavailable(self, items: Set[str]) -> None:
        self._add_rows()
        self.unavailable, self._blocked = items, self._find(items)

    def propose(self, queries: Sequence[Query]) -> list[Candidates]:
        """With one pass of the model, for up to `BATCH` queries."""
        trails, hidden = [self._trail(query) for query in queries], [self.hidden(query) for query in queries]
        histories = self._histories(queries, trails)
        return list(map(self._candidates, queries, trails, hidden, self._scores(histories)))

    def hidden(self, query: Query) -> Int[np.ndarray, " n"]:
        """The rows that are unavailable, or that the query's filters leave out."""
        self._add_rows()
        if not query.is_filtered:
            return self._blocked
        catalogue, allowed = self.model.catalogue, np.full(len(self._indices), not query.where)
        allowed[: self._size] = catalogue.allowed(where=query.where)
        if query.active_days is not None:
            allowed[: self._size] &= catalogue.allowed(active_days=query.active_days) | self.trend.active
        if query.allow is not None:
            allowed &= np.bincount(self._find(query.allow), minlength=len(allowed)) > 0
        allowed[self._blocked] = allowed[self._find(query.deny)] = False
        return np.flatnonzero(~allowed)

    def _add_rows(self) -> None:
        """For the items that the graph has met since the last call."""
        if not (ids := self.graph.item_ids[len(self._rows) :]):
            return
        rows, self._places = self.model.catalogue.index_of(ids), np.empty(len(self.graph.item_ids), int)
        new = np.flatnonzero(rows < 0)
        rows[new] = len(self._indices) + np.arange(len(new))
        self._blocked = np.append(self._blocked, rows[[item in self.unavailable for item in ids]])
        self._indices = np.append(self._indices, len(self._rows) + new)
        self._rows = np.append(self._rows, rows)

    def _find(self, items: Any) -> Int[np.ndarray, " n"]:
        """The rows of items by id, or by the model's names."""
        indices = [index for index in map(self.graph.index_of, items) if index is not None]
        return np.append(self._rows[indices], self.model.catalogue.find(items)).astype(int)

    def _trail(self, query: Query) -> sg.Trail:
        """The user's own events, then those of the query's history."""
        own = self.graph.trail(query.user)
        if not query.history:
            return own
        given = zip(
            map(self.graph.index_of, query.history), query.types or [None] * len(query.history), strict=True
        )
        targets = {type: is_target(self.model, type) for type in {*(query.types or [None])}}
        events = [(index, type) for index, type in given if index is not None]
        return sg.Trail(
            own.indices + [index for index, _ in events],
            own.times + array("d", [np.nan] * len(events)),
            (own.types or [None] * len(own.indices)) + [type for _, type in events],
            own.seen | {index for index, type in events if targets[type]},
        )

    def _histories(self, queries: Sequence[Query], trails: list[sg.Trail]) -> Histories:
        """The trails as the model reads them, less the items and types that it does not know."""
        model, latest = self.model, [trail.indices[-READ_EVENTS:] for trail in trails]
        lengths = np.array([len(indices) for indices in latest])
        rows = self._rows[np.fromiter(chain.from_iterable(latest), int, lengths.sum())]
        known, times, types = rows < self._size, None, None
        if (now := model.ranker.now) is not None:
            times = np.concatenate([_completed(trail.times[-READ_EVENTS:], now) for trail in trails])
            times = times.astype(np.int64)
        if model.event_types is not None:
            names = [
                name
                for trail, length in zip(trails, lengths, strict=True)
                for name in (trail.types[-READ_EVENTS:] if trail.types else [None] * length)
            ]
            known &= np.array([name in self._type_names for name in names], bool)
            types = model.event_types.index_of(name if name in self._type_names else None for name in names)
        users = model.user_rows([query.user for query in queries])
        if self._deleted and "users" in model.weights:  # their own vectors are not to be used either
            users[[user_digest(str(query.user)) in self._deleted for query in queries]] = -1
        histories = Histories(rows, lengths, users, times, types)
        return histories if known.all() else histories.where(known)

    def _scores(self, histories: Histories) -> list[Float[np.ndarray, " known"] | None]:
        """None for an empty history."""
        lengths = histories.lengths.tolist()
        if len(lengths) == 1:
            return [self._scores_of_one(histories) if lengths[0] else None]
        if np.count_nonzero(lengths) < FEWEST_BATCHED:
            return [self._scores(histories.take(np.array([row])))[0] for row in range(len(lengths))]
        scores = self.model.ranker.all_scores(histories)
        return [own if length else None for own, length in zip(scores, lengths, strict=True)]

    def _scores_of_one(self, history: Histories) -> Float[np.ndarray, " known"]:
        """The last few are kept, since an event is often judged on the history of a list just given."""
        columns = history.values, history.users, history.times, history.types
        key = tuple(column.tobytes() for column in columns if column is not None)
        scores = self._kept.pop(key, None)
        self._kept[key] = self.model.ranker.all_scores(history)[0] if scores is None else scores
        if len(self._kept) > KEPT_SCORES:
            del self._kept[next(iter(self._kept))]
        return self._kept[key]

    def _candidates(
        self, query: Query, trail: sg.Trail, hidden: np.ndarray, scores: np.ndarray | None
    ) -> Candidates:
        size, count = self._size, max(query.k, MODEL_CANDIDATES)
        exclude_seen = self.graph.excludes_seen() if query.exclude_seen is None else query.exclude_seen
        taste = listable = self._taste(scores, standardised=bool(trail.indices))
        if exclude_seen or query.max_repeats is not None:
            seen = self._rows[np.fromiter(trail.seen, int, len(trail.seen))]
        if exclude_seen:
            taste[seen] = -np.inf
        best = proposed = highest(taste[:size], count)
        # Filters do not touch the scores, so they leave the order of the other items alone.
        if len(hidden):
            proposed = highest((listable := _without(taste, hidden))[:size], count)
        if query.max_repeats is not None:
            proposed = np.append(proposed, highest(_without(listable, seen)[:size], count))

        items, terms = self._graph_terms(trail, not exclude_seen, self._indices[proposed])
        rows, strengths = self._rows[items], terms[:2]
        terms[3] = taste[rows]
        strengths *= terms[3] > -np.inf
        np.sqrt(strengths / strengths.max(1, keepdims=True, initial=1e-30), out=strengths)
        if not (known := rows < size).all() and len(best):
            # A new item gets the model's score for the place that the graph gives it.
            places = np.sort(-strengths[0]).searchsorted(-strengths[0, ~known])
            terms[3, ~known] = taste[best[:MODEL_CANDIDATES]].take(places, mode="clip")
        kept = (listable[rows] > -np.inf).nonzero()[0]
        return Candidates(items[kept], terms.take(kept, 1), known[kept], trail.seen, not trail.indices)

    def _taste(self, scores: np.ndarray | None, standardised: bool) -> Float[np.ndarray, " rows"]:
        """In standard deviations, so that any model's `scores` will do. Without any, the items' counts."""
        taste = np.zeros(len(self._indices), np.float32)
        own = taste[: self._size]
        if scores is None:
            own[:] = self.model.catalogue.counts
        else:
            np.add(scores, self.trend.shift(), out=own)
        if standardised:
            own -= own.sum() / len(own)
            own /= np.sqrt(np.einsum("i,i", own, own) / len(own)) or 1
        return taste

    def _graph_terms(
        self, trail: sg.Trail, repeats: bool, others: Int[np.ndarray, " m"]
    ) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, "4 n"]]:
        """The graph's candidates and the `others`, once each, with the first three terms before scaling."""
        evidence = self.graph.evidence(trail)
        total, sizes = evidence.total or 1, [len(targets) for targets, _ in evidence.arrays]
        linked = np.frombuffer(b"".join([targets for targets, _ in evidence.arrays]), np.int64)
        links = np.frombuffer(b"".join([strengths for _, strengths in evidence.arrays]))
        had = np.array(trail.indices if repeats and evidence.repeat else [], int)
        # No view of the counts is kept, since the graph could not add to them meanwhile.
        of_had = evidence.repeat_term(np.frombuffer(evidence.counts)[had] / total)
        entries = np.concatenate([linked, had, others])
        values = np.concatenate([links * np.array(evidence.weights).repeat(sizes), of_had, 0 * others])

        # One entry of each item stands for it, which is several times faster than np.unique.
        self._places[entries] = numbers = np.arange(len(entries))
        places, edges = self._places[entries], slice(sum(sizes[:1]), len(linked))
        standing = (places == numbers).nonzero()[0]
        items, terms = entries[standing], np.empty((4, len(standing)))
        terms[0] = np.bincount(places, values)[standing]
        terms[1] = np.bincount(places[edges], values[edges], len(entries))[standing]
        terms[2] = np.log1p(np.frombuffer(evidence.counts)[items] / (total * LEAST_SHARE))
        return items, terms


def _without(scores: Float[np.ndarray, " n"], rows: Int[np.ndarray, " m"]) -> Float[np.ndarray, " n"]:
    scores = scores.copy()
    scores[rows] = -np.inf
    return scores


def _completed(times: "array[float]", now: int) -> Float[np.ndarray, " events"]:
    """An event without a time has that of the next or, if none follows, has just happened."""
    known = np.frombuffer(times)
    if not np.isnan(known.sum()):
        return known
    last = np.fmax.reduce(known + SECOND, initial=now)
    return np.fmin.accumulate(np.append(known, last)[::-1])[:0:-1]
