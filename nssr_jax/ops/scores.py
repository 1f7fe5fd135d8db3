"""Scores of the whole catalogue for a chunk of histories, and the best items and targets' ranks in them."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from nssr_jax.data.sequences import Entries, Sequences
from nssr_jax.ops import device, sharding, wide
from nssr_jax.ops.device import stored, tuned
from nssr_jax.ops.products import EXACT

# Few sizes, since each is compiled.
CHUNK_SIZES = (1, 16, 512)
FEWEST_ENTRIES = 1024
CACHED_SCORES = 3 * 2**20  # on a CPU, larger buffers are mapped afresh for every call
MAX_SCORES = 2**24
GROUP = 64
FEW_TARGETS = 8  # for more, one sort of the scores is cheaper than a pass for each
MISS = np.iinfo(np.int32).max


class Scores(NamedTuple):
    """The sum of `queries` times `table`, of `dense` and of `sparse`; any of the three can be missing."""

    queries: Float[np.ndarray, "histories dim"] | None = None
    table: Float[Array, "items dim"] | None = None
    dense: Float[np.ndarray, "histories items"] | None = None
    sparse: Any = None


class Chunk(NamedTuple):
    """An empty history gets the `fallback` scores."""

    scores: Scores
    seen: Any
    empty: Bool[np.ndarray, " chunk"]
    fallback: Float[Array, " items"]

    @classmethod
    def of(
        cls,
        scores: Scores,
        histories: Sequences,
        seen: Sequences,
        fallback: Float[Array, " items"],
        real: int,
    ) -> "Chunk":
        """The histories after the first `real` only fill the chunk up."""
        shape, empty = (len(histories), len(fallback)), histories.lengths == 0
        by_products = scores.dense is None and scores.queries is not None and not empty[:real].any()
        is_wide = by_products and shape[0] > 1 and shape[1] >= wide.FEWEST_ITEMS and not sharding.is_active()
        rows, items = seen.distinct()[:2] if is_wide else (seen.owners(), seen.values)
        place = _as_lists if is_wide or not tuned() else _as_array
        if scores.sparse is not None:
            scores = scores._replace(sparse=place(scores.sparse, shape))
        return cls(scores, place(Entries(rows, items, np.ones(len(rows), bool)), shape), empty, fallback)

    @property
    def is_wide(self) -> bool:
        return tuned() and isinstance(self.seen, Entries)


def chunk_size(histories: int, n_items: int) -> int:
    size = next((size for size in CHUNK_SIZES if size >= histories), CHUNK_SIZES[-1])
    cached = 16 * max(1, CACHED_SCORES // n_items // 16) if tuned() else size
    return min(size, max(1, MAX_SCORES // n_items), cached)


def _as_array(entries: Entries, shape: tuple[int, int]) -> np.ndarray:
    """A CPU shares its memory with NumPy, which fills an array faster."""
    dense = np.zeros((shape[0] + 1, shape[1]), entries.values.dtype)  # a row more, for a list's padding
    dense[entries.rows, entries.items] = entries.values
    return dense[:-1]


def _as_lists(entries: Entries, shape: tuple[int, int]) -> Entries:
    """Of a few lengths, since each is compiled."""
    length = FEWEST_ENTRIES
    while length < len(entries.values):
        length *= 4
    rows, items, values = (np.pad(part, (0, length - len(part))) for part in entries)
    rows[len(entries.values) :] = shape[0]  # outside, so dropped
    return Entries(rows.astype(np.int32), items.astype(np.int32), values)


def _spread(entries: Any, shape: tuple[int, ...]) -> Array:
    if not isinstance(entries, Entries):
        return entries
    return (
        jnp.zeros(shape, entries.values.dtype)
        .at[entries.rows, entries.items]
        .set(entries.values, mode="drop")
    )


def _total(chunk: Chunk) -> tuple[Float[Array, "chunk items"], Bool[Array, ""]]:
    """And whether all are finite."""
    (queries, table, dense, sparse), shape = chunk.scores, (len(chunk.empty), len(chunk.fallback))
    terms = [_spread(term, shape) for term in (dense, sparse) if term is not None]
    if queries is not None and table is not None:
        # Stored, or the product is computed once for each use. A mesh may have added rows to the table.
        terms.append(stored(jnp.matmul(queries, table.T, precision=EXACT))[:, : shape[1]])
    scores = terms[0] if len(terms) == 1 else stored(sum(terms[1:], terms[0]))
    finite = (jnp.isfinite(scores.sum(1)) | chunk.empty).all()
    return jnp.where(chunk.empty[:, None], chunk.fallback[None], scores), finite


def _by_item(chunk: Chunk) -> tuple[Float[Array, "items chunk"], Bool[Array, ""]]:
    queries, table, _, sparse = chunk.scores
    return wide.scores(jnp.asarray(queries), jnp.asarray(table), sparse)


total = partial(device.jit(lambda _, chunk: _total(chunk), threaded=True), None)


def target_ranks(chunk: Chunk, targets: Sequences) -> tuple[Int[np.ndarray, "3 targets"], bool]:
    """How many other items score at least as high as each target, among all, new and seen items.

    Each of the chunk's first histories has one or more `targets`. Also whether all scores are finite.
    """
    count, size = len(targets.values), len(chunk.empty)
    if not (one_each := count == len(targets)):
        dense, finite = total(chunk)
        if tuned():
            seen = _as_array(chunk.seen, dense.shape) if chunk.is_wide else chunk.seen
            return _ranks_on_host(np.asarray(dense), seen, targets), bool(finite)
        chunk = chunk._replace(scores=Scores(dense=dense))
    pairs = np.pad(np.stack([targets.owners(), targets.values]), ((0, 0), (0, -count % size)))
    blocks = [_ranks(one_each, chunk, *block) for block in pairs.reshape(2, -1, size).swapaxes(0, 1)]
    return np.hstack([found for found, _ in blocks])[:, :count], all(finite for _, finite in blocks)


def _ranks_on_host(
    scores: Float[np.ndarray, "chunk items"], seen: Bool[np.ndarray, "chunk items"], targets: Sequences
) -> Int[np.ndarray, "3 targets"]:
    def at_least(values: np.ndarray, bars: np.ndarray) -> Any:
        if len(bars) <= FEW_TARGETS:
            return [np.count_nonzero(values >= bar) for bar in bars]
        return len(values) - np.sort(values).searchsorted(bars)

    counts, places = [], (targets.owners(), targets.values)
    for row in range(len(targets)):
        bars = scores[row, targets[row]]
        counts.append([at_least(part, bars) for part in (scores[row], scores[row][seen[row]])])
    (kept, own), repeated = np.hstack(counts), seen[places]
    found = kept - 1, np.where(repeated, MISS, kept - own - 1), np.where(repeated, own - 1, MISS)
    return np.where(targets.values[None] < 0, MISS, found)


@partial(device.jit, threaded=True)
def _ranks(
    one_each: bool, chunk: Chunk, rows: Int[Array, " chunk"], targets: Int[Array, " chunk"]
) -> tuple[Int[Array, "3 chunk"], Bool[Array, ""]]:
    """Each target belongs to one of the `rows`; with `one_each`, to the row of its own number."""
    if chunk.is_wide:
        scores, finite = _by_item(chunk)
        kept, unseen, repeated = wide.level_or_ahead(scores, chunk.seen, targets)
    else:
        scores, finite = _total(chunk)
        seen = _spread(chunk.seen, scores.shape)
        scores, seen = (scores, seen) if one_each else stored((scores[rows], seen[rows]))
        kept, unseen, repeated = _level_or_ahead(scores, seen, targets)
    found = jnp.stack(
        [kept - 1, jnp.where(repeated, MISS, unseen - 1), jnp.where(repeated, kept - unseen - 1, MISS)]
    )
    return sharding.replicated(jnp.where(targets[None] < 0, MISS, found)), finite


def _level_or_ahead(
    scores: Float[Array, "chunk items"], seen: Bool[Array, "chunk items"], targets: Int[Array, " chunk"]
) -> tuple[Int[Array, " chunk"], Int[Array, " chunk"], Bool[Array, " chunk"]]:
    places = jnp.arange(len(targets)), targets
    level_or_ahead = scores >= stored(scores[places])[:, None]
    # One pass for both counts. It starts from zero, so the target counts itself.
    both = level_or_ahead.astype(jnp.int32), (level_or_ahead & ~seen).astype(jnp.int32)
    kept, unseen = jax.lax.reduce(both, (jnp.int32(0),) * 2, lambda a, b: (a[0] + b[0], a[1] + b[1]), (1,))
    return kept, unseen, seen[places]


@partial(device.jit, threaded=True)
def top(
    k: int, chunk: Chunk, exclude_seen: Bool[Array, ""], allowed: Bool[Array, " items"]
) -> tuple[tuple[Float[Array, "chunk k"], Int[Array, "chunk k"]], Bool[Array, ""]]:
    if chunk.is_wide and len(allowed) >= 8 * k * wide.GROUP:
        scores, finite = _by_item(chunk)
        return wide.top(k, scores, chunk.seen, exclude_seen, allowed), finite
    scores, finite = _total(chunk)
    scores = jnp.where(allowed[None] & ~(_spread(chunk.seen, scores.shape) & exclude_seen), scores, -jnp.inf)
    rows, n_items = scores.shape
    if not tuned() or n_items < 8 * k * GROUP:
        return jax.lax.top_k(scores, k), finite
    maxima = stored(scores[:, : n_items - n_items % GROUP]).reshape(rows, -1, GROUP).max(2)
    items = wide.in_best_groups(k, maxima, GROUP, n_items)  # maxima are far cheaper than top_k
    best, places = jax.lax.top_k(jnp.take_along_axis(scores, items, 1), k)
    return (best, jnp.take_along_axis(items, places, 1)), finite
