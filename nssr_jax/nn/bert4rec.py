"""BERT4Rec's encoder (Sun et al. 2019), whose layers BSARec has too."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from nssr_jax import ops
from nssr_jax.data.batch import Batch
from nssr_jax.data.sequences import MASKED
from nssr_jax.nn.towers import EMBEDDING_INIT

WIDENING = 4


class Embedding(nnx.Module):
    def __init__(self, dim: int, rngs: nnx.Rngs, max_len: int, dropout: ops.Dropout) -> None:
        self.positions = nnx.Param(EMBEDDING_INIT(rngs.params(), (max_len, dim)))
        self.norm, self.dropout = ops.LayerNorm(dim, rngs), dropout

    def __call__(self, x: Float[Array, "rows length dim"], batch: Batch) -> Float[Array, "rows length dim"]:
        return self.dropout(self.norm(x + self.positions[...][batch.positions]))


class SelfAttention(nnx.Module):
    """With its residual connection and the norm after it, as `FeedForward` is."""

    def __init__(self, dim: int, rngs: nnx.Rngs, heads: int, dropout: ops.Dropout, causal: bool) -> None:
        self.attention, self.dropout = ops.Attention(heads, dropout, causal), dropout
        self.query, self.key, self.value, self.output = (ops.Linear(dim, dim, rngs) for _ in range(4))
        self.norm = ops.LayerNorm(dim, rngs)

    def __call__(self, x: Float[Array, "rows length dim"], batch: Batch) -> Float[Array, "rows length dim"]:
        query, key = self.attention.project(self.query, x, self.key, x)
        return self.norm(x + self.dropout(self.output(self.attention(query, key, self.value(x), batch))))


class FeedForward(nnx.Module):
    def __init__(self, dim: int, rngs: nnx.Rngs, dropout: ops.Dropout) -> None:
        self.hidden = ops.Linear(dim, WIDENING * dim, rngs, bias=True)
        self.output = ops.Linear(WIDENING * dim, dim, rngs, bias=True)
        self.norm, self.dropout = ops.LayerNorm(dim, rngs), dropout

    def __call__(self, x: Float[Array, "rows length dim"]) -> Float[Array, "rows length dim"]:
        return self.norm(x + self.dropout(self.output(ops.gelu(self.hidden(x)))))


class BERT4RecEncoder(nnx.Module):
    """It reads both ways, so a query is for the token's own item, where that is `MASKED`."""

    packed = True

    def __init__(
        self, dim: int, rngs: nnx.Rngs, max_len: int, dropout: float, blocks: int, heads: int
    ) -> None:
        drop = ops.Dropout(dropout, rngs)
        self.mask_token = nnx.Param(EMBEDDING_INIT(rngs.params(), (dim,)))
        self.embedding = Embedding(dim, rngs, max_len, drop)
        self.attentions = nnx.List([SelfAttention(dim, rngs, heads, drop, False) for _ in range(blocks)])
        self.feed_forwards = nnx.List([FeedForward(dim, rngs, drop) for _ in range(blocks)])
        self.projection = ops.Linear(dim, dim, rngs, bias=True)

    def __call__(self, x: Float[Array, "rows length dim"], batch: Batch) -> Float[Array, "rows length dim"]:
        x = jnp.where(batch.items[..., None] == MASKED, self.mask_token[None, None], x)
        x = self.embedding(x, batch)
        for attention, feed_forward in zip(self.attentions, self.feed_forwards, strict=True):
            x = feed_forward(attention(x, batch))
        return ops.gelu(self.projection(x))
