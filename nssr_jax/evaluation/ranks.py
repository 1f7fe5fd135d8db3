"""The one ranker: top-k lists and targets' ranks among all items, a chunk of histories at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from nssr_jax.data.event_types import EventTypes
from nssr_jax.data.sequences import Histories, Sequences
from nssr_jax.models.base import Scorer
from nssr_jax.ops import device, scores, threads
from nssr_jax.ops.scores import Chunk
from streamgraph import require_count

LIST_SIZES = (16, 128, 1024)  # few, since each is compiled


class Ranks(NamedTuple):
    """How many other items score at least as high as each target; `MISS` where it cannot be listed."""

    seen_kept: Int[np.ndarray, " targets"]
    seen_excluded: Int[np.ndarray, " targets"]
    among_seen: Int[np.ndarray, " targets"]


@dataclass(frozen=True)
class Ranker:
    """An empty history gets the `fallback` scores. `now` is when its log ended, if the model reads times."""

    scorer: Scorer
    fallback: Float[Array, " items"]
    now: int | None = None
    event_types: EventTypes | None = None

    def completed(self, histories: Histories) -> Histories:
        """The scorer gets times and types if it was trained on some.

        Events without a time have just happened, and those without a type have the usual one.
        """
        events = len(histories.values)
        if (self.now is None) != (histories.times is None):
            histories = replace(histories, times=None if self.now is None else np.full(events, self.now))
        if self.event_types is not None and histories.types is None:
            histories = replace(histories, types=self.event_types.of(None, None, events))
        return histories

    def seen(self, histories: Histories) -> Histories:
        """The events that make an item seen: a view does not, where purchases are the target."""
        return histories.of_types(None if self.event_types is None else self.event_types.targeted)

    def scores(self, histories: Histories, with_seen: bool) -> scores.Scores:
        return self.scorer(self.completed(histories), with_seen)

    def target_ranks(self, histories: Histories, targets: Sequences) -> Ranks:
        """Rank each history's one or more targets. A target of -1 is unknown."""

        def rank(indices: np.ndarray, chunk: Chunk) -> np.ndarray:
            return _checked(*scores.target_ranks(chunk, targets.take(indices)))

        return Ranks(*np.hstack(self._map_chunks(rank, histories, True)))

    def top_items(
        self, histories: Histories, k: int, exclude_seen: bool, allowed: Bool[np.ndarray, " items"]
    ) -> tuple[Int[np.ndarray, "histories k"], Float[np.ndarray, "histories k"]]:
        """The best items and their scores, which are minus infinity once the candidates run out."""
        require_count("k", k)
        k = min(k, len(allowed))
        compiled_k = min(len(allowed), next(size for size in (*LIST_SIZES, len(allowed)) if size >= k))

        def select(indices: np.ndarray, chunk: Chunk) -> list[np.ndarray]:
            best = _checked(*scores.top(compiled_k, chunk, exclude_seen, allowed))
            return [np.asarray(part)[: len(indices), :k] for part in best]

        values, items = zip(*self._map_chunks(select, histories, not exclude_seen), strict=True)
        return np.concatenate(items), np.concatenate(values)

    def top_with_few_repeats(
        self, histories: Histories, k: int, max_repeats: int, allowed: Bool[np.ndarray, " items"]
    ) -> tuple[Int[np.ndarray, "histories k"], Float[np.ndarray, "histories k"]]:
        """Likewise, with at most `max_repeats` of each history's own items."""
        (items, values), new = (self.top_items(histories, k, exclude, allowed) for exclude in (False, True))
        own = self.seen(histories).has(np.arange(len(items))[:, None], items)
        values = np.hstack([np.where(own & (own.cumsum(1) <= max_repeats), values, -np.inf), new[1]])
        order = np.argsort(-values, 1, kind="stable")[:, : items.shape[1]]
        return np.take_along_axis(np.hstack([items, new[0]]), order, 1), np.take_along_axis(values, order, 1)

    def all_scores(self, histories: Histories) -> Float[np.ndarray, "histories items"]:
        return self.map_scores(np.asarray, histories)

    def map_scores(self, function: Callable[[np.ndarray], np.ndarray], histories: Histories) -> np.ndarray:
        """What `function` makes of each chunk's scores, joined."""

        def score(indices: np.ndarray, chunk: Chunk) -> np.ndarray:
            return function(np.asarray(_checked(*scores.total(chunk)))[: len(indices)])

        return np.concatenate(self._map_chunks(score, histories, True))

    def _map_chunks[Result](
        self, function: Callable[[np.ndarray, Chunk], Result], histories: Histories, with_seen: bool
    ) -> list[Result]:
        with_seen |= self.event_types is not None
        size = scores.chunk_size(len(histories), len(self.fallback))

        def run(first: int) -> Result:
            indices = np.arange(first, min(first + size, len(histories)))
            chunk = (histories if len(indices) == len(histories) else histories.take(indices)).padded(size)
            found = self.scores(chunk, with_seen)
            return function(indices, Chunk.of(found, chunk, self.seen(chunk), self.fallback, len(indices)))

        with device.explaining_memory():
            return list(threads.each(run, range(0, max(len(histories), 1), size)))


def highest(scores: Float[np.ndarray, " n"], count: int) -> Int[np.ndarray, " count"]:
    """The places of the highest scores above minus infinity, best first, with ties to the earlier."""
    floor = np.partition(scores, -count)[-count] if count < len(scores) else -np.inf
    leaders = (scores >= floor if floor > -np.inf else scores > floor).nonzero()[0]
    return leaders[(-scores[leaders]).argsort(kind="stable")[:count]]


def _checked[Result](result: Result, finite: Bool[Array, ""] | bool) -> Result:
    if not finite:
        raise FloatingPointError("the model gives NaN or infinite scores, so they cannot be ranked")
    return result
