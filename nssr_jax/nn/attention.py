"""Equation 4: scaled dot-product attention under a causal mask."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from nssr_jax.devices import fence
from nssr_jax.nn.layers import matmul, matmul_transposed, transpose
from nssr_jax.nn.noise import Noise, dropout

MIN_BAND = 64
MAX_BANDS = 4  # each is compiled separately


def multi_head(
    query: Float[Array, "dim cells"],
    key: Float[Array, "dim cells"],
    value: Float[Array, "dim cells"],
    heads: int,
    visible: Bool[Array, "rows width width"],
    rate: float,
    noise: Noise | None,
    slopes: Float[Array, " heads"] | None = None,
) -> tuple[Float[Array, "dim cells"], Float[Array, "heads rows width width"]]:
    """The heads' attended values, joined, and their weights.

    With `slopes`, each head's weights are divided by (1 + distance)^slope before they are normalised.
    """
    rows, width, _ = visible.shape
    by_head = (
        part.reshape(heads, -1, rows, width).swapaxes(1, 2).reshape(heads * rows, -1, width)
        for part in (query, key, value)
    )
    slopes = None if slopes is None else jnp.repeat(slopes, rows)
    attended, weights = _causal_attention(
        next(by_head), next(by_head), next(by_head), visible, rate, noise, slopes
    )
    attended = attended.reshape(heads, rows, -1, width).swapaxes(1, 2).reshape(value.shape)
    return fence(attended), weights.reshape(heads, rows, width, width)


def _causal_attention(
    query: Float[Array, "n dim width"],
    key: Float[Array, "n dim width"],
    value: Float[Array, "n dim width"],
    visible: Bool[Array, "rows width width"],
    rate: float,
    noise: Noise | None,
    slopes: Float[Array, " n"] | None,
) -> tuple[Float[Array, "n dim width"], Float[Array, "n width width"]]:
    """The attended values and the weights, for n = heads x rows.

    Queries go in bands, each against the keys up to its end, which skips most of what the mask hides.
    """
    n, dim, width = query.shape
    query = transpose(query * dim**-0.5)
    visible = jnp.tile(visible, (n // visible.shape[0], 1, 1))
    band = MIN_BAND * -(-width // (MIN_BAND * MAX_BANDS))
    outputs, all_weights = [], []
    for first, end in pairwise([0, *range(band, width - band // 2, band), width]):
        logits = matmul(query[:, first:end], key[..., :end])
        if slopes is not None:
            distances = np.abs(np.arange(first, end)[:, None] - np.arange(end))
            logits -= slopes[:, None, None] * jnp.asarray(np.log1p(distances[None]), logits.dtype)
        logits = jnp.where(fence(visible[:, first:end, :end]), logits, -jnp.inf)
        weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(2, keepdims=True)))
        share = 1 / weights.sum(2)
        # Normalising after the product touches dim x width numbers, not width x width.
        outputs.append(matmul_transposed(value[..., :end], dropout(weights, rate, noise)) * share[:, None])
        all_weights.append(jnp.pad(weights * share[..., None], ((0, 0), (0, 0), (0, width - end))))
    return jnp.concatenate(outputs, axis=2), jnp.concatenate(all_weights, axis=1)
