"""Top-k lists and target ranks, from scores of the whole catalogue, a chunk of histories at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from nssr_jax import sharding
from nssr_jax.data.sequences import Sequences
from nssr_jax.devices import in_lanes

Result = TypeVar("Result")

# Few sizes, since each is compiled.
CHUNK_SIZES = (1, 16, 512)
LIST_SIZES = (16, 128, 1024)
CHUNK_SCORES = 2**24
MISS = np.iinfo(np.int32).max


class Scorer(NamedTuple):
    scores: Callable[[Sequences], Float[Array, "histories items"]]
    n_items: int


class Ranks(NamedTuple):
    """How many other items score at least as high as each target; `MISS` where it cannot be listed."""

    seen_kept: Int[np.ndarray, " targets"]
    seen_excluded: Int[np.ndarray, " targets"]


def target_ranks(scorer: Scorer, histories: Sequences, targets: Sequences) -> Ranks:
    """Rank the targets of each history, with seen items and without. A target of -1 is unknown."""

    def rank(chunk: np.ndarray, scores: Array, seen: np.ndarray) -> np.ndarray:
        wanted = targets.take(chunk)
        count, size = len(wanted.values), len(seen)
        pairs = np.pad(np.stack([wanted.owners(), wanted.values]), ((0, 0), (0, -count % size)))
        blocks = [_ranks(scores, seen, *pairs[:, first : first + size]) for first in range(0, count, size)]
        return np.concatenate(blocks, axis=1)[:, :count]

    return Ranks(*np.concatenate(list(_map_chunks(rank, scorer, histories)), axis=1))


def top_items(
    scorer: Scorer, histories: Sequences, k: int, exclude_seen: bool, allowed: Bool[np.ndarray, " items"]
) -> tuple[Int[np.ndarray, "histories k"], Float[np.ndarray, "histories k"]]:
    """The best items and their scores, which are minus infinity once the candidates run out."""
    k = min(k, scorer.n_items)
    compiled_k = min(scorer.n_items, next(size for size in (*LIST_SIZES, scorer.n_items) if size >= k))

    def select(chunk: np.ndarray, scores: Array, seen: np.ndarray) -> list[np.ndarray]:
        best = _top(scores, seen if exclude_seen else np.zeros_like(seen), allowed, compiled_k)
        return [np.asarray(part)[: len(chunk), :k] for part in best]

    scores, items = zip(*_map_chunks(select, scorer, histories), strict=True)
    return np.concatenate(items), np.concatenate(scores)


def _map_chunks(
    function: Callable[[np.ndarray, Array, np.ndarray], Result], scorer: Scorer, histories: Sequences
) -> Iterator[Result]:
    size = next((size for size in CHUNK_SIZES if size >= len(histories)), CHUNK_SIZES[-1])
    size = max(1, min(size, CHUNK_SCORES // scorer.n_items))

    def run(first: int) -> Result:
        indices = np.arange(first, min(first + size, len(histories)))
        chunk = histories.take(indices).padded(size)
        scores = scorer.scores(chunk)
        seen = np.zeros((size, scorer.n_items), bool)
        seen[chunk.owners(), chunk.values] = True
        if not _finite(scores):
            raise FloatingPointError("the model gives NaN or infinite scores, so they cannot be ranked")
        return function(indices, scores, seen)

    return in_lanes(run, range(0, max(len(histories), 1), size))


@jax.jit
def _finite(scores: Float[Array, "chunk items"]) -> Bool[Array, ""]:
    return (scores - scores).sum() == 0


@jax.jit
def _ranks(
    scores: Float[Array, "chunk items"],
    seen: Bool[Array, "chunk items"],
    rows: Int[Array, " chunk"],
    targets: Int[Array, " chunk"],
) -> Int[Array, "2 chunk"]:
    level_or_ahead = scores[rows] >= scores[rows, targets][:, None]
    kept = level_or_ahead.sum(1, dtype=jnp.int32) - 1
    excluded = (level_or_ahead & ~seen[rows]).sum(1, dtype=jnp.int32) - 1
    ranks = jnp.stack([kept, jnp.where(seen[rows, targets], MISS, excluded)])
    return sharding.replicated(jnp.where(targets[None] < 0, MISS, ranks))


@partial(jax.jit, static_argnums=3)
def _top(
    scores: Float[Array, "chunk items"],
    hidden: Bool[Array, "chunk items"],
    allowed: Bool[Array, " items"],
    k: int,
) -> tuple[Float[Array, "chunk k"], Int[Array, "chunk k"]]:
    return jax.lax.top_k(jnp.where(allowed[None] & ~hidden, scores, -jnp.inf), k)
