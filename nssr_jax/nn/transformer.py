"""The self-attention encoder of NSSR and SASRec: equations 1 to 10 of Chen et al. (2022)."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from nssr_jax.nn.attention import causal_attention
from nssr_jax.nn.batch import Batch
from nssr_jax.nn.layers import LayerNorm, Linear, transpose
from nssr_jax.nn.noise import Noise, dropout

EMBEDDING_INIT = nnx.initializers.normal(0.02)


class Block(nnx.Module):
    """Masked multi-head attention (equations 2 to 5), then the feed-forward network (equation 7)."""

    def __init__(self, dim: int, heads: int, rate: float, rngs: nnx.Rngs) -> None:
        self.heads, self.rate = heads, rate
        self.query, self.key, self.value = (Linear(dim, rngs, bias=False) for _ in range(3))
        self.hidden, self.output = (Linear(dim, rngs, bias=True) for _ in range(2))
        self.attention_norm, self.feed_forward_norm = LayerNorm(dim), LayerNorm(dim)

    def __call__(
        self, x: Float[Array, "dim cells"], visible: Bool[Array, "rows width width"], noise: Noise | None
    ) -> tuple[Float[Array, "dim cells"], Float[Array, "heads rows width width"]]:
        """The output, and the attention weights."""
        rows, width, _ = visible.shape
        normed = self.attention_norm(x)
        query, key, value = (
            projected.reshape(self.heads, -1, rows, width)
            .swapaxes(1, 2)
            .reshape(self.heads * rows, -1, width)
            for projected in (self.query(normed), self.key(x), self.value(x))
        )
        attended, weights = causal_attention(query, key, value, visible, self.rate, noise)
        attended = attended.reshape(self.heads, rows, -1, width).swapaxes(1, 2).reshape(x.shape)

        x = self.feed_forward_norm(jax.lax.optimization_barrier(attended) + normed)
        hidden = dropout(jax.nn.relu(self.hidden(x)), self.rate, noise)
        x = x + dropout(self.output(hidden), self.rate, noise)
        return x, weights.reshape(self.heads, rows, width, width)


class Transformer(nnx.Module):
    def __init__(
        self, dim: int, max_len: int, blocks: int, heads: int, rate: float, initial_h: float, rngs: nnx.Rngs
    ) -> None:
        self.rate = rate
        self.positions = nnx.Param(EMBEDDING_INIT(rngs.params(), (max_len, dim)))
        self.blocks = nnx.Dict({f"block{index}": Block(dim, heads, rate, rngs) for index in range(blocks)})
        self.depth = blocks
        self.h = nnx.Param(jnp.full(dim, initial_h, float))

    def __call__(
        self, embedded: Float[Array, "rows width dim"], batch: Batch, noise: Noise | None = None
    ) -> Float[Array, "rows width dim"]:
        """`h * F` at every position: its dot product with an item's vector is equation 10."""
        return self.attend(embedded, batch, noise)[0]

    def attend(
        self, embedded: Float[Array, "rows width dim"], batch: Batch, noise: Noise | None = None
    ) -> tuple[Float[Array, "rows width dim"], Float[Array, "blocks heads rows width width"]]:
        """The queries, and every block's attention weights as [query, key]."""
        x = embedded + self.positions[...][batch.positions]
        x = dropout(transpose(x.reshape(-1, x.shape[-1])), self.rate, noise)
        visible, attention = batch.visible(), []
        for index in range(self.depth):
            x, weights = self.blocks[f"block{index}"](x, visible, noise)
            attention.append(weights)
        return transpose(x * self.h[...][:, None]).reshape(embedded.shape), jnp.stack(attention)
