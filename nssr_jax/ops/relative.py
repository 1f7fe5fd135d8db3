"""Mixing a history's tokens by how far apart they are, in events or in time."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from nssr_jax.data.batch import Batch
from nssr_jax.ops.attention import Attention, bands
from nssr_jax.ops.device import stored, tuned
from nssr_jax.ops.products import features_first, features_last, matmul, matmul_transposed, transpose

GAP_BINS = 32  # one for each doubling of the seconds


def gap_bins(seconds: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
    return GAP_BINS - jax.lax.clz(seconds.clip(0))


def causal_filter(
    x: Float[Array, "rows length dim"], batch: Batch, taps: Float[Array, " lags"]
) -> Float[Array, "rows length dim"]:
    """At each token, the sum of its history's tokens so far, each times the tap for its distance."""
    rows, length, _ = x.shape
    weights = jnp.where(batch.visible(), _by_distance(taps.astype(x.dtype), length)[None], 0)
    if not tuned():
        return weights @ x
    by_row = stored(features_first(x).reshape(-1, rows, length).swapaxes(0, 1))
    filtered = matmul_transposed(by_row, stored(weights))
    return features_last(stored(filtered.swapaxes(0, 1).reshape(-1, rows * length)), x)


class PointwiseAttention(Attention):
    """HSTU's: a SiLU of each logit in place of the softmax, so that the weights' sum can tell intensity."""

    def __call__(  # type: ignore[override]
        self,
        query: Float[Array, "rows length dim"],
        key: Float[Array, "rows length dim"],
        value: Float[Array, "rows length dim"],
        batch: Batch,
        distance_bias: Float[Array, " max_len"],
        gap_bias: Float[Array, " bins"],
    ) -> Float[Array, "rows length dim"]:
        """The heads share the biases. That of the time between two events needs `batch.times`."""
        rows, length, _ = query.shape
        visible, by_distance, scale = batch.visible(), _by_distance(distance_bias, length), len(distance_bias)

        def weights_of(logits: Float[Array, "rows heads queries keys"], first: int, end: int) -> Array:
            bias = by_distance[None, first:end, :end]
            if batch.times is not None:
                gaps = batch.times[:, first:end, None] - batch.times[:, None, :end]
                bias += _look_up(gap_bias, gap_bins(gaps))
            # The SiLU of 0 is 0.
            return nnx.silu(jnp.where(stored(visible[:, None, first:end, :end]), logits + bias[:, None], 0))

        if not tuned():
            q, k, v = (x.reshape(rows, length, self.heads, -1) for x in (query, key, value))
            weights = weights_of(jnp.einsum("rqhd,rkhd->rhqk", q, k), 0, length) / scale
            if self.record:
                self.weights = nnx.Intermediate(weights)
            return jnp.einsum("rhqk,rkhd->rqhd", weights, v).reshape(value.shape)

        q, k, v = (
            features_first(x).reshape(-1, rows, length).swapaxes(0, 1).reshape(rows * self.heads, -1, length)
            for x in (query, key, value)
        )
        q, outputs = transpose(q), []
        for first, end in bands(length):
            logits = matmul(q[:, first:end], k[..., :end])
            weights = weights_of(logits.reshape(rows, self.heads, -1, end), first, end)
            outputs.append(matmul_transposed(v[..., :end], weights.reshape(logits.shape)))
        attended = jnp.concatenate(outputs, axis=2).reshape(rows, -1, length) / scale
        return features_last(stored(attended.swapaxes(0, 1).reshape(-1, rows * length)), value)


def _by_distance(values: Float[Array, " lags"], length: int) -> Float[Array, "query key"]:
    """`values[query - key]` on and below the diagonal. Rows cut one short of a period need no gather."""
    period = jnp.pad(values[:length], (0, length + 1 - len(values[:length])))
    return jnp.tile(period, length)[: length * length].reshape(length, length).T


def _look_up(table: Float[Array, " bins"], bins: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
    if tuned():
        return table.at[stored(bins)].get(mode="promise_in_bounds", wrap_negative_indices=False)
    # A gather's gradient would have all of an accelerator's threads queue to add to these few numbers.
    return jnp.where(
        jax.nn.one_hot(bins, len(table), dtype=bool), jnp.expand_dims(table, range(bins.ndim)), 0
    ).sum(-1)
