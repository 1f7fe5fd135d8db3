"""Losses as pure functions, summed over the positions where `mask` is true."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from nssr_jax.devices import fence

# The Gram terms nearly cancel the positive ones, so accelerators must not round them to TF32 or bfloat16.
EXACT = jax.lax.Precision.HIGHEST
FEW_ROWS = 8192
MAX_LOGITS = 2**26


def non_sampling_loss(
    queries: Float[ArrayLike, "*batch dim"],
    item_table: Float[ArrayLike, "items dim"],
    targets: Int[ArrayLike, "*batch"],
    mask: Bool[ArrayLike, "*batch"],
    negative_weight: float | Float[ArrayLike, ""] | Float[ArrayLike, " items"] = 0.001,
) -> Float[Array, ""]:
    """Equation 18 of Chen et al. (2022) without the penalty, in O((positions + items) dim^2).

    It is the squared error of every item's score against 1 for the target and 0 for the rest, those
    weighted by `negative_weight`, less 1 a position. `queries` are already multiplied by h, and
    `item_table` holds real items only: a padding row would count as a negative.

    >>> float(non_sampling_loss(jnp.array([[1.0, 2.0]]), jnp.eye(2), jnp.array([0]), jnp.array([True]), 0.5))
    1.0
    """
    table, mask = jnp.asarray(item_table), jnp.asarray(mask, bool)
    weights = jnp.broadcast_to(jnp.asarray(negative_weight, table.dtype), table.shape[:1])
    targets = jnp.where(mask, targets, 0)
    # A target outside the table gives NaN, not another item's loss.
    vectors = table.at[targets].get(mode="fill", wrap_negative_indices=False)
    return gram_loss(jnp.asarray(queries), item_gram(table, weights), vectors, mask, weights[targets])


def item_gram(
    item_table: Float[Array, "items dim"], negative_weight: float | Float[Array, " items"]
) -> Float[Array, "dim dim"]:
    """The part of the non-sampling loss that depends on the items alone."""
    if jnp.ndim(negative_weight) == 0:
        return negative_weight * _gram(item_table)
    return jnp.einsum("ik,i,il->kl", item_table, negative_weight, item_table, precision=EXACT)


def gram_loss(
    queries: Float[Array, "*batch dim"],
    gram: Float[Array, "dim dim"],
    target_vectors: Float[Array, "*batch dim"],
    mask: Bool[Array, "*batch"],
    target_weights: float | Float[Array, "*batch"],
) -> Float[Array, ""]:
    """What some positions add to the non-sampling loss, given `item_gram` and their targets' weights."""
    queries = jnp.where(mask[..., None], queries, 0)
    flat = queries.reshape(-1, queries.shape[-1])
    positives = (queries * target_vectors).sum(-1)
    all_items = (_gram(flat) * gram).sum()
    return all_items + ((1 - target_weights) * positives**2 - 2 * positives).sum()


@jax.custom_jvp
def _gram(rows: Float[Array, "n dim"]) -> Float[Array, "dim dim"]:
    return jnp.matmul(fence(rows.T) if len(rows) < FEW_ROWS else rows.T, rows, precision=EXACT)


@_gram.defjvp
def _gram_derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """By symmetry the gradient takes one product, not two."""
    half = jnp.matmul(tangents[0].T, primals[0], precision=EXACT)
    return _gram(primals[0]), half + half.T


def log_partition(
    queries: Float[Array, "*batch dim"], item_table: Float[Array, "items dim"]
) -> Float[Array, "*batch"]:
    """The log of each position's summed exp(score) over all items: less the target's score, the softmax loss.

    It holds about `MAX_LOGITS` scores at a time, or one position's, also while it is differentiated.
    """

    def one(query: Float[Array, " dim"]) -> Float[Array, ""]:
        return jax.nn.logsumexp(query @ item_table.T)

    flat, chunk = queries.reshape(-1, queries.shape[-1]), max(1, MAX_LOGITS // len(item_table))
    sums = (
        jax.vmap(one)(flat)
        if len(flat) <= chunk
        else jax.lax.map(jax.checkpoint(one), flat, batch_size=chunk)
    )
    return sums.reshape(queries.shape[:-1])


def sampled_bce_loss(
    queries: Float[Array, "*batch dim"],
    target_vectors: Float[Array, "*batch dim"],
    negative_vectors: Float[Array, "negatives *batch dim"],
    mask: Bool[Array, "*batch"],
) -> Float[Array, ""]:
    """SASRec's binary cross-entropy: each position's target against its sampled negatives."""
    queries = jnp.where(mask[..., None], queries, 0)
    positives = jax.nn.softplus(-(queries * target_vectors).sum(-1))
    negatives = jax.nn.softplus(jnp.einsum("...d,n...d->n...", queries, negative_vectors)).sum(0)
    return jnp.where(mask, positives + negatives, 0).sum()
