"""The self-attention encoder of NSSR and SASRec: equations 1 to 10 of Chen et al. (2022)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from nssr_jax.nn.attention import multi_head
from nssr_jax.nn.batch import Batch
from nssr_jax.nn.layers import EMBEDDING_INIT, LayerNorm, Linear, matmul, transpose
from nssr_jax.nn.noise import Noise, dropout


class BlockShape(NamedTuple):
    dim: int
    heads: int
    rate: float
    residual: bool
    layer_norm: bool


class Block(nnx.Module):
    """Masked multi-head attention (equations 2 to 5), then the feed-forward network (equation 7)."""

    def __init__(self, shape: BlockShape, rngs: nnx.Rngs) -> None:
        dim, self.heads, self.rate, self.residual, layer_norm = shape
        self.query, self.key, self.value = (Linear(dim, dim, rngs, bias=False) for _ in range(3))
        self.hidden, self.output = (Linear(dim, dim, rngs, bias=True) for _ in range(2))
        self.attention_norm, self.feed_forward_norm = (
            LayerNorm(dim) if layer_norm else nnx.identity for _ in range(2)
        )

    def __call__(
        self, x: Float[Array, "dim cells"], visible: Bool[Array, "rows width width"], noise: Noise | None
    ) -> tuple[Float[Array, "dim cells"], Float[Array, "heads rows width width"]]:
        """The output, and the attention weights."""
        normed = self.attention_norm(x)
        if self.heads == 1:  # then both projections can act on the query, as one matrix
            query, key = matmul(matmul(transpose(self.key.weight[...]), self.query.weight[...]), normed), x
        else:
            query, key = self.query(normed), self.key(x)
        attended, weights = multi_head(query, key, self.value(x), self.heads, visible, self.rate, noise)
        x = self.feed_forward_norm(attended + normed if self.residual else attended)
        hidden = dropout(jax.nn.relu(self.hidden(x)), self.rate, noise)
        output = dropout(self.output(hidden), self.rate, noise)
        return x + output if self.residual else output, weights


class Transformer(nnx.Module):
    def __init__(
        self, shape: BlockShape, blocks: int, positions: int, initial_h: float, rngs: nnx.Rngs
    ) -> None:
        self.rate, self.depth = shape.rate, blocks
        self.positions = (
            nnx.Param(EMBEDDING_INIT(rngs.params(), (positions, shape.dim))) if positions else None
        )
        self.blocks = nnx.Dict({f"block{index}": Block(shape, rngs) for index in range(blocks)})
        self.h = nnx.Param(jnp.full(shape.dim, initial_h, float))

    def __call__(
        self, embedded: Float[Array, "rows width dim"], batch: Batch, noise: Noise | None = None
    ) -> Float[Array, "rows width dim"]:
        """`h * F` at every position: its dot product with an item's vector is equation 10."""
        return self.attend(embedded, batch, noise)[0]

    def attend(
        self, embedded: Float[Array, "rows width dim"], batch: Batch, noise: Noise | None = None
    ) -> tuple[Float[Array, "rows width dim"], Float[Array, "blocks heads rows width width"]]:
        """The queries, and every block's attention weights as [query, key]."""
        x = embedded if self.positions is None else embedded + self.positions[...][batch.positions]
        x = dropout(transpose(x.reshape(-1, x.shape[-1])), self.rate, noise)
        visible, attention = batch.visible(), []
        for index in range(self.depth):
            x, weights = self.blocks[f"block{index}"](x, visible, noise)
            attention.append(weights)
        return transpose(x * self.h[...][:, None]).reshape(embedded.shape), jnp.stack(attention)
