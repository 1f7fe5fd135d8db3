"""A term in an item's score for how often and how lately the history has had it.

The first weight is for having had the item at all. Each other one multiplies log(1 + a count), in which
events fade by one of `HALF_LIVES`.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from nssr_jax.data.sequences import Sequences
from nssr_jax.devices import fence
from nssr_jax.nn.batch import Batch

HALF_LIVES = (np.inf, 32, 2)  # in events
TERMS = {"ignored": 0, "seen": 1, "counted": 1 + len(HALF_LIVES)}


def in_rows(
    weights: Float[Array, "terms cells"],
    batch: Batch,
    targets: Int[Array, " cells"],
    negatives: Int[Array, " negatives"],
) -> tuple[Float[Array, " cells"], Float[Array, "negatives cells"]]:
    """The term of each position's target, and of every negative at every position."""
    rows, width = batch.items.shape
    visible, items = batch.visible(), batch.items[:, None, :]
    is_target = (items == targets.reshape(rows, width, 1)) & visible
    is_negative = fence((items == negatives[None, :, None]).astype(weights.dtype))
    of_targets, of_negatives = [], []
    for fading in _fadings(np.abs(np.arange(width)[:, None] - np.arange(width))[None], len(weights)):
        of_targets.append(fence(jnp.where(is_target, fading, 0).sum(2).ravel()))
        counts = is_negative @ fence(jnp.where(visible, fading, 0)).mT
        of_negatives.append(fence(counts.swapaxes(0, 1).reshape(len(negatives), -1)))
    return _term(weights, of_targets, jnp), _term(weights[:, None], of_negatives, jnp)


def at_ends(
    weights: Float[np.ndarray, "histories terms"], histories: Sequences, n_items: int
) -> Float[np.ndarray, "histories items"]:
    """The term of every item after each history."""
    cells, events = np.unique(
        histories.owners().astype(np.int64) * n_items + histories.values, return_inverse=True
    )
    counts = [np.bincount(events, fading) for fading in _fadings(histories.ages(), weights.shape[1])]
    scores = np.zeros((len(histories), n_items), np.float32)
    scores.flat[cells] = _term(weights[cells // n_items].T, counts, np)
    return scores


def _fadings(ages: Int[np.ndarray, "*shape"], terms: int) -> list[Float[np.ndarray, "*shape"]]:
    return [(0.5 ** (ages / life)).astype(np.float32) for life in HALF_LIVES[: max(1, terms - 1)]]


def _term(weights: Any, counts: Sequence[Any], xp: ModuleType) -> Any:
    features = [xp.minimum(counts[0], 1), *map(xp.log1p, counts[: len(weights) - 1])]
    return sum(weight * feature for weight, feature in zip(weights, features, strict=True))
