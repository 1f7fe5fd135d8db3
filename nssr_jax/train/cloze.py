"""The cloze task: mask some of a row's events, and predict those alone."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, UInt32

from nssr_jax.data.batch import Batch
from nssr_jax.data.sequences import MASKED
from nssr_jax.ops import noise

STREAM = 2**31  # of random numbers; negatives and dropout count theirs from 0


def masked(
    share: float, batch: Batch, targets: Int[Array, "rows length"], seed: UInt32[Array, ""]
) -> tuple[Batch, Int[Array, "rows masked"], Int[Array, "rows masked"]]:
    """The batch with that share of each row masked; their targets, or -1 for none; and their columns.

    Every row has as many, so the loss need not be computed at the other positions.
    """
    rows, length = targets.shape
    draws = noise.bits(seed, STREAM, targets.size).reshape(rows, length).astype(jnp.float32)
    columns = jax.lax.top_k(draws, min(length - 1, max(1, round(share * length))))[1]
    items = jnp.put_along_axis(batch.items, columns, MASKED, 1, inplace=False)
    wanted = jnp.take_along_axis(jnp.where(batch.mask, targets, -1), columns, 1)
    return batch._replace(items=items), wanted, columns
