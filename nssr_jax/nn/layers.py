"""Layers that hold features first and positions last.

A few dozen features do not fill a CPU's vector registers, but hundreds of positions do.
"""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from nssr_jax.devices import fence

EMBEDDING_INIT = nnx.initializers.normal(0.02)


def transpose(x: Float[Array, "*batch m n"]) -> Float[Array, "*batch n m"]:
    """A real copy: XLA's fast CPU products do not take a left operand that is a transposed view."""
    return fence(x.mT)


@jax.custom_vjp
def matmul(a: Float[Array, "*batch m k"], b: Float[Array, "*batch k n"]) -> Float[Array, "*batch m n"]:
    """`a @ b`, with a gradient that also stays on the fast products."""
    return a @ b


matmul.defvjp(
    lambda a, b: (a @ b, (a, b)),
    lambda operands, grad: (grad @ operands[1].mT, transpose(operands[0]) @ grad),
)


@jax.custom_vjp
def matmul_transposed(
    a: Float[Array, "*batch m k"], b: Float[Array, "*batch n k"]
) -> Float[Array, "*batch m n"]:
    """`a @ b.mT`, likewise."""
    return a @ b.mT


matmul_transposed.defvjp(
    lambda a, b: (a @ b.mT, (a, b)),
    lambda operands, grad: (grad @ operands[1], transpose(grad) @ operands[0]),
)


class Linear(nnx.Module):
    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs, *, bias: bool) -> None:
        self.weight = nnx.Param(nnx.initializers.glorot_uniform()(rngs.params(), (outputs, inputs)))
        self.bias = nnx.Param(jnp.zeros(outputs)) if bias else None

    def __call__(self, x: Float[Array, "inputs cells"]) -> Float[Array, "outputs cells"]:
        y = matmul(self.weight[...], x)
        return y if self.bias is None else y + self.bias[...][:, None]


class LayerNorm(nnx.Module):
    """Equation 6."""

    def __init__(self, dim: int) -> None:
        self.scale = nnx.Param(jnp.ones(dim))
        self.bias = nnx.Param(jnp.zeros(dim))

    def __call__(self, x: Float[Array, "dim cells"]) -> Float[Array, "dim cells"]:
        x = x - x.mean(0, keepdims=True)
        x = x * jax.lax.rsqrt((x * x).mean(0, keepdims=True) + 1e-8)
        return x * self.scale[...][:, None] + self.bias[...][:, None]


class RMSNorm(nnx.Module):
    def __init__(self, dim: int) -> None:
        self.scale = nnx.Param(jnp.ones(dim))

    def __call__(self, x: Float[Array, "dim cells"]) -> Float[Array, "dim cells"]:
        return x * jax.lax.rsqrt((x * x).mean(0, keepdims=True) + 1e-6) * self.scale[...][:, None]
