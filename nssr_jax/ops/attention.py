"""Scaled dot-product attention of each token to itself and the earlier tokens of its history."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from flax.nnx.nn.attention import dot_product_attention_weights
from jaxtyping import Array, Bool, Float

from nssr_jax.data.batch import Batch
from nssr_jax.ops.device import stored, tuned
from nssr_jax.ops.layers import Dropout, Linear
from nssr_jax.ops.products import features_first, features_last, matmul, matmul_transposed, transpose

MIN_BAND = 64
MAX_BANDS = 4  # each is compiled separately


class Attention(nnx.Module):
    """`dropout` acts on the weights. With `record` set, the plain form keeps them, as [rows, heads, q, k]."""

    def __init__(self, heads: int, dropout: Dropout | None = None, causal: bool = True) -> None:
        self.heads, self.dropout, self.causal, self.record = heads, dropout, causal, False

    def project(self, to_query: Linear, y: Array, to_key: Linear, x: Array) -> tuple[Array, Array]:
        """Queries from `y` and keys from `x`. With one head, both matrices can act on the query, as one."""
        if self.heads > 1 or not tuned():
            return to_query(y), to_key(x)
        both = matmul_transposed(to_key.kernel[...], to_query.kernel[...])
        return features_last(matmul(both, features_first(y)), y), x

    def __call__(
        self,
        query: Float[Array, "rows length dim"],
        key: Float[Array, "rows length dim"],
        value: Float[Array, "rows length dim"],
        batch: Batch,
        slopes: Float[Array, " heads"] | None = None,
    ) -> Float[Array, "rows length dim"]:
        """With `slopes`, each head's weights are divided by (1 + distance)^slope, then normalised."""
        rows, length, _ = query.shape
        if tuned():
            q, k, v = (
                features_first(x).reshape(self.heads, -1, rows, length).swapaxes(1, 2)
                for x in (query, key, value)
            )
            attended = self._in_bands(q, k, v, batch.visible(self.causal), slopes)
            return features_last(stored(attended.swapaxes(1, 2).reshape(-1, rows * length)), value)

        q, k, v = (x.reshape(rows, length, self.heads, -1) for x in (query, key, value))
        mask = batch.visible(self.causal)[:, None]
        bias = None if slopes is None else _distance_bias(slopes, 0, length)[None]
        if not (self.record or (self.dropout and self.dropout.is_active)):
            return jax.nn.dot_product_attention(q, k, v, bias, mask).reshape(value.shape)
        weights = dot_product_attention_weights(q, k, bias, mask)  # the fused call does not expose them
        if self.record:
            self.weights = nnx.Intermediate(weights)
        weights = self.dropout(weights) if self.dropout else weights
        return jnp.einsum("rhqk,rkhd->rqhd", weights, v).reshape(value.shape)

    def _in_bands(
        self,
        query: Float[Array, "heads rows dim length"],
        key: Float[Array, "heads rows dim length"],
        value: Float[Array, "heads rows dim length"],
        visible: Bool[Array, "rows length length"],
        slopes: Float[Array, " heads"] | None,
    ) -> Float[Array, "heads rows dim length"]:
        """Queries go in bands, each against the keys up to its end, which skips most of what is masked."""
        heads, rows, dim, length = query.shape
        query, key, value = (x.reshape(-1, dim, length) for x in (query, key, value))
        query, visible, outputs = transpose(query * dim**-0.5), jnp.tile(visible, (heads, 1, 1)), []
        for first, end in bands(length) if self.causal else [(0, length)]:
            logits = matmul(query[:, first:end], key[..., :end])
            if slopes is not None:
                logits += _distance_bias(jnp.repeat(slopes, rows), first, end)
            logits = jnp.where(stored(visible[:, first:end, :end]), logits, -jnp.inf)
            weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(2, keepdims=True)))
            kept = self.dropout.hashed(weights) if self.dropout else weights
            # Normalising after the product touches dim x length numbers, not length x length.
            outputs.append(matmul_transposed(value[..., :end], kept) * (1 / weights.sum(2))[:, None])
        return jnp.concatenate(outputs, axis=2).reshape(heads, rows, dim, length)


def bands(length: int) -> list[tuple[int, int]]:
    band = MIN_BAND * -(-length // (MIN_BAND * MAX_BANDS))
    return list(pairwise([0, *range(band, length - band // 2, band), length]))


def _distance_bias(slopes: Float[Array, " n"], first: int, end: int) -> Float[Array, "n queries keys"]:
    distances = np.abs(np.arange(first, end)[:, None] - np.arange(end))
    return -slopes[:, None, None] * jnp.asarray(np.log1p(distances[None]), slopes.dtype)
