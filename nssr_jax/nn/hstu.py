"""HSTU's encoder: equations 1 to 3 of Zhai et al. (2024)."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from nssr_jax import ops
from nssr_jax.data.batch import Batch
from nssr_jax.nn.towers import EMBEDDING_INIT, unit_length


class HSTUBlock(nnx.Module):
    def __init__(self, dim: int, rngs: nnx.Rngs, max_len: int, heads: int, dropout: ops.Dropout) -> None:
        self.attention, self.dropout = ops.PointwiseAttention(heads), dropout
        self.gate, self.query, self.key, self.value = (ops.Linear(dim, dim, rngs) for _ in range(4))
        self.output = ops.Linear(dim, dim, rngs, bias=True)
        self.input_norm, self.attention_norm = ops.LayerNorm(dim, rngs), ops.LayerNorm(dim, rngs)
        self.distance_bias = nnx.Param(jnp.zeros(max_len))
        self.gap_bias = nnx.Param(jnp.zeros(ops.GAP_BINS))

    def __call__(self, x: Float[Array, "rows length dim"], batch: Batch) -> Float[Array, "rows length dim"]:
        y = self.input_norm(x)
        query, key, value = (ops.silu(layer(y)) for layer in (self.query, self.key, self.value))  # 1
        attended = self.attention(query, key, value, batch, self.distance_bias[...], self.gap_bias[...])  # 2
        return x + self.output(self.dropout(ops.swiglu(self.gate(y), self.attention_norm(attended))))  # 3


class HSTUEncoder(nnx.Module):
    """Queries have the length 1 / `temperature`."""

    packed = True

    def __init__(
        self,
        dim: int,
        rngs: nnx.Rngs,
        max_len: int,
        dropout: float,
        blocks: int = 2,
        heads: int = 1,
        temperature: float = 0.05,
    ) -> None:
        self.dropout, self.temperature = ops.Dropout(dropout, rngs), temperature
        self.positions = nnx.Param(EMBEDDING_INIT(rngs.params(), (max_len, dim)))
        self.blocks = nnx.List([HSTUBlock(dim, rngs, max_len, heads, self.dropout) for _ in range(blocks)])

    def __call__(self, x: Float[Array, "rows length dim"], batch: Batch) -> Float[Array, "rows length dim"]:
        x = self.dropout((x + self.positions[...][batch.positions]) * x.shape[-1] ** 0.5)
        for block in self.blocks:
            x = block(x, batch)
        return unit_length(x) / self.temperature
