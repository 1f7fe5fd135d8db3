"""BSARec's encoder (Shin et al. 2024): attention beside a filter that rescales high frequencies."""

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from nssr_jax import ops
from nssr_jax.data.batch import Batch
from nssr_jax.nn.bert4rec import Embedding, FeedForward, SelfAttention


class Rescaler(nnx.Module):
    """Each token gets what the paper's Fourier filter gives at the end of a window that ends with it.

    Filtering the whole window at once, as the paper does, would show every other token its target.
    """

    def __init__(
        self, dim: int, rngs: nnx.Rngs, max_len: int, frequencies: int, dropout: ops.Dropout
    ) -> None:
        self.max_len, self.frequencies, self.dropout = max_len, frequencies, dropout
        self.root_of_beta = nnx.Param(rngs.params.normal((dim,)))
        self.norm = ops.LayerNorm(dim, rngs)

    def __call__(self, x: Float[Array, "rows length dim"], batch: Batch) -> Float[Array, "rows length dim"]:
        taps = np.fft.irfft(np.ones(self.frequencies), self.max_len)
        low = ops.causal_filter(x, batch, jnp.asarray(taps))
        return self.norm(x + self.dropout(low + self.root_of_beta[None, None] ** 2 * (x - low)))


class BSARecEncoder(nnx.Module):
    packed = True

    def __init__(
        self,
        dim: int,
        rngs: nnx.Rngs,
        max_len: int,
        dropout: float,
        blocks: int = 2,
        heads: int = 1,
        alpha: float = 0.7,
        frequencies: int = 3,
    ) -> None:
        self.alpha, drop = alpha, ops.Dropout(dropout, rngs)
        self.embedding = Embedding(dim, rngs, max_len, drop)
        self.rescalers = nnx.List([Rescaler(dim, rngs, max_len, frequencies, drop) for _ in range(blocks)])
        self.attentions = nnx.List([SelfAttention(dim, rngs, heads, drop, True) for _ in range(blocks)])
        self.feed_forwards = nnx.List([FeedForward(dim, rngs, drop) for _ in range(blocks)])

    def __call__(self, x: Float[Array, "rows length dim"], batch: Batch) -> Float[Array, "rows length dim"]:
        x = self.embedding(x, batch)
        for rescaler, attention, feed_forward in zip(
            self.rescalers, self.attentions, self.feed_forwards, strict=True
        ):
            x = feed_forward(self.alpha * rescaler(x, batch) + (1 - self.alpha) * attention(x, batch))
        return x
