"""A fitted model with raw ids in and out."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Shaped

from nssr_jax.data.log import Log
from nssr_jax.data.sequences import Sequences
from nssr_jax.models.base import Model, Weights
from nssr_jax.ranking import Scorer, top_items
from streamgraph.model import require_count


@dataclass(frozen=True)
class Recommendation:
    """Items and their scores, best first.

    `unknown` lists the history's ids that were skipped. `fallback` is true when none was known, so that
    these are the most popular items and their event counts.
    """

    items: list[str]
    scores: list[float]
    unknown: list[str]
    fallback: bool


@dataclass(frozen=True, eq=False, repr=False)
class Recommender:
    model: Model
    weights: Weights
    item_ids: Shaped[np.ndarray, " items"]
    item_counts: Int[np.ndarray, " items"]
    exclude_seen: bool
    epochs: int = 0

    def recommend(self, history: Iterable[Any], k: int = 10) -> Recommendation:
        """The `k` items most likely to follow `history`, which runs from oldest to latest."""
        require_count("k", k)
        ids = [str(item) for item in history]
        indices = self.index_of(ids)
        known = indices[indices >= 0]
        histories = Sequences(known, np.array([len(known)]))
        allowed = np.ones(len(self.item_ids), bool)
        (items,), (scores,) = top_items(self.scorer, histories, k, self.exclude_seen, allowed)
        listed = scores > -np.inf
        unknown = [item for item, index in zip(ids, indices, strict=True) if index < 0]
        return Recommendation(
            self.item_ids[items[listed]].tolist(), scores[listed].tolist(), unknown, not len(known)
        )

    def index_of(self, item_ids: Iterable[str]) -> Int[np.ndarray, " n"]:
        """Each id's row in the item table, or -1."""
        return np.array([self._item_index.get(item, -1) for item in item_ids], np.int32)

    def histories_of(self, log: Log) -> Sequences:
        """A log's histories in this model's item indices, less the items that it does not know."""
        indices = self.index_of(log.item_ids)[log.histories.values]
        return Sequences(indices, log.histories.lengths).where(indices >= 0)

    @cached_property
    def scorer(self) -> Scorer:
        """Scores of all items for histories of indices; event counts for an empty history."""
        weights, counts = jax.device_put((self.weights, self.item_counts.astype(np.float32)))

        def scores(histories: Sequences) -> Float[Array, "histories items"]:
            scores, empty = self.model.scores(weights, histories), histories.lengths == 0
            return _fall_back(scores, empty, counts) if empty.any() else scores

        return Scorer(scores, len(self.item_ids))

    @cached_property
    def _item_index(self) -> dict[str, int]:
        return {item: index for index, item in enumerate(self.item_ids)}


@jax.jit
def _fall_back(
    scores: Float[Array, "n items"], empty: Bool[Array, " n"], counts: Float[Array, " items"]
) -> Float[Array, "n items"]:
    return jnp.where(empty[:, None], counts[None], scores)
