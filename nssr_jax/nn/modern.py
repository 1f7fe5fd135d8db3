"""A transformer as they are built now: pre-norm, relative positions and a gated feed-forward network."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from nssr_jax.nn.attention import multi_head
from nssr_jax.nn.batch import Batch
from nssr_jax.nn.layers import Linear, RMSNorm, matmul, transpose
from nssr_jax.nn.noise import Noise, dropout

WIDENING = 2
QUERY_SCALE = 0.5


class ModernBlock(nnx.Module):
    def __init__(self, dim: int, heads: int, rate: float, rngs: nnx.Rngs) -> None:
        self.heads, self.rate = heads, rate
        self.query, self.value = (Linear(dim, dim, rngs, bias=False) for _ in range(2))
        # With one head, the query's matrix can do all that the key's would.
        self.key = Linear(dim, dim, rngs, bias=False) if heads > 1 else nnx.identity
        self.slopes = nnx.Param(jnp.linspace(1, 0.3, heads))
        self.gate, self.hidden = (Linear(dim, WIDENING * dim, rngs, bias=False) for _ in range(2))
        self.output = Linear(WIDENING * dim, dim, rngs, bias=False)
        self.attention_norm, self.feed_forward_norm = RMSNorm(dim), RMSNorm(dim)

    def __call__(
        self, x: Float[Array, "dim cells"], visible: Bool[Array, "rows width width"], noise: Noise | None
    ) -> tuple[Float[Array, "dim cells"], Float[Array, "heads rows width width"]]:
        """The output, and the attention weights."""
        normed = self.attention_norm(x)
        projected = self.query(normed), self.key(normed), self.value(normed)
        attended, weights = multi_head(*projected, self.heads, visible, 0.0, None, self.slopes[...])
        x = x + dropout(attended, self.rate, noise)
        normed = self.feed_forward_norm(x)
        output = self.output(jax.nn.silu(self.gate(normed)) * self.hidden(normed))
        return x + dropout(output, self.rate, noise), weights


class ModernTransformer(nnx.Module):
    """Its output at each position is a query, followed by `extra` numbers that are linear in it."""

    def __init__(self, dim: int, heads: int, blocks: int, rate: float, extra: int, rngs: nnx.Rngs) -> None:
        self.rate, self.depth = rate, blocks
        self.blocks = nnx.Dict(
            {f"block{index}": ModernBlock(dim, heads, rate, rngs) for index in range(blocks)}
        )
        self.norm = RMSNorm(dim)
        self.extra = nnx.Param(jnp.zeros((extra, dim))) if extra else None
        self.extra_bias = nnx.Param(jnp.zeros(extra)) if extra else None

    def __call__(
        self, embedded: Float[Array, "rows width dim"], batch: Batch, noise: Noise | None = None
    ) -> Float[Array, "rows width outputs"]:
        return self.attend(embedded, batch, noise)[0]

    def attend(
        self, embedded: Float[Array, "rows width dim"], batch: Batch, noise: Noise | None = None
    ) -> tuple[Float[Array, "rows width outputs"], Float[Array, "blocks heads rows width width"]]:
        """The outputs, and every block's attention weights as [query, key]."""
        rows, width, dim = embedded.shape
        x = dropout(transpose(embedded.reshape(-1, dim) * dim**0.5), self.rate, noise)
        visible, attention = batch.visible(), []
        for index in range(self.depth):
            x, weights = self.blocks[f"block{index}"](x, visible, noise)
            attention.append(weights)
        x = self.norm(x) * QUERY_SCALE
        if self.extra is not None and self.extra_bias is not None:
            x = jnp.concatenate([x, matmul(self.extra[...], x) + self.extra_bias[...][:, None]])
        return transpose(x).reshape(rows, width, -1), jnp.stack(attention)
