"""Item towers: from items' ids, and their rows of the table, to their vectors."""

import jax
from flax import nnx
from jaxtyping import Array, Float, Int

EMBEDDING_SCALE = 0.02
EMBEDDING_INIT = nnx.initializers.normal(EMBEDDING_SCALE)


class IdTower(nnx.Module):
    def __init__(self, dim: int, rngs: nnx.Rngs) -> None:
        pass

    def __call__(
        self, rows: Float[Array, "*items dim"], ids: Int[Array, "*items"]
    ) -> Float[Array, "*items dim"]:
        return rows


class UnitTower(IdTower):
    def __call__(
        self, rows: Float[Array, "*items dim"], ids: Int[Array, "*items"]
    ) -> Float[Array, "*items dim"]:
        return unit_length(rows)


def unit_length(x: Float[Array, "*vectors dim"]) -> Float[Array, "*vectors dim"]:
    return x * jax.lax.rsqrt((x * x).sum(-1, keepdims=True) + 1e-12)
