"""A CPU's twins for ranking a large catalogue by dot products.

With items first, the table is not repacked for each chunk, and reductions over items are vector operations.
The few seen items are visited by their indices, where a mask would take passes over all scores.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from nssr_jax.data.sequences import Entries
from nssr_jax.ops.device import stored
from nssr_jax.ops.products import transpose

FEWEST_ITEMS = 8192
GROUP = 32


def scores(
    queries: Float[Array, "chunk dim"], table: Float[Array, "items dim"], sparse: Entries | None
) -> tuple[Float[Array, "items chunk"], Bool[Array, ""]]:
    """And whether they are finite: a bad item spoils its row, and a bad query its column."""
    products = stored(table @ transpose(queries))
    finite = jnp.isfinite(products[0].sum() + products[:, 0].sum())
    if sparse is None:
        return products, finite
    products = stored(products.at[sparse.items, sparse.rows].add(sparse.values, mode="drop"))
    return products, finite & jnp.isfinite(sparse.values.sum())


def level_or_ahead(
    scores: Float[Array, "items chunk"], seen: Entries, targets: Int[Array, " chunk"]
) -> tuple[Int[Array, " chunk"], Int[Array, " chunk"], Bool[Array, " chunk"]]:
    """How many items score at least as high as each target, of all and of the unseen; and which were seen."""
    bars = stored(scores[targets, jnp.arange(len(targets))])
    kept = (scores >= bars[None]).sum(0, dtype=jnp.int32)
    marks = scores[seen.items, seen.rows] >= bars[seen.rows], seen.items == targets[seen.rows]
    own, repeats = (jnp.zeros_like(kept).at[seen.rows].add(mark, mode="drop") for mark in marks)
    return kept, kept - own, repeats > 0


def top(
    k: int,
    scores: Float[Array, "items chunk"],
    seen: Entries,
    exclude_seen: Bool[Array, ""],
    allowed: Bool[Array, " items"],
) -> tuple[Float[Array, "chunk k"], Int[Array, "chunk k"]]:
    (n_items, size), hidden = scores.shape, jnp.where(exclude_seen, -jnp.inf, 0)
    scores = stored(scores.at[seen.items, seen.rows].add(hidden, mode="drop"))
    whole = n_items - n_items % GROUP
    maxima = jnp.where(allowed[:whole, None], scores[:whole], -jnp.inf).reshape(-1, GROUP, size).max(1)
    items = in_best_groups(k, transpose(maxima), GROUP, n_items)
    best, places = jax.lax.top_k(
        jnp.where(allowed[items], scores[items, jnp.arange(size)[:, None]], -jnp.inf), k
    )
    return best, jnp.take_along_axis(items, places, 1)


def in_best_groups(
    k: int, maxima: Float[Array, "chunk groups"], group: int, n_items: int
) -> Int[Array, "chunk candidates"]:
    """The best k items lie in the k groups with the best maxima, or after the last whole group."""
    firsts = group * jnp.sort(jax.lax.top_k(maxima, k)[1])
    items = (firsts[:, :, None] + jnp.arange(group)[None, None]).reshape(len(maxima), -1)
    return jnp.hstack([items, jnp.tile(jnp.arange(group * maxima.shape[1], n_items), (len(maxima), 1))])
