"""Matrix products, and the layout in which the CPU twins compute.

A few dozen features do not fill a CPU's vector registers, but hundreds of tokens do, so twins put features
first. The compiler cancels one twin's last transposition against the next one's first.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from nssr_jax.ops.device import stored, tuned

# The Gram terms nearly cancel the positive ones, so accelerators must not round them to TF32 or bfloat16.
EXACT = jax.lax.Precision.HIGHEST
FEW_ROWS = 8192


def features_first(x: Float[Array, "*tokens dim"]) -> Float[Array, "dim tokens"]:
    return jnp.moveaxis(x, -1, 0).reshape(x.shape[-1], -1)


def features_last(x: Float[Array, "dim tokens"], like: Array) -> Float[Array, "*tokens dim"]:
    return jnp.moveaxis(x.reshape(len(x), *like.shape[:-1]), 0, -1)


def transpose(x: Float[Array, "*batch m n"]) -> Float[Array, "*batch n m"]:
    """A real copy: XLA's fast CPU products do not take a left operand that is a transposed view."""
    return stored(x.mT)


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


def pairwise_scores(
    vectors: Float[Array, "n dim"], queries: Float[Array, "*tokens dim"]
) -> Float[Array, "n tokens"]:
    """Every vector's dot product with every query, row after row."""
    if not tuned():
        return vectors @ features_first(queries)
    return matmul(vectors, stored(features_first(queries)))


def rows_times(x: Float[Array, "*rows m"], kernel: Float[Array, "m n"]) -> Float[Array, "*rows n"]:
    if not tuned() or x[..., 0].size >= FEW_ROWS:  # a whole table is dearer to transpose than to multiply
        return x @ kernel
    return matmul(stored(x.reshape(-1, len(kernel))), kernel).reshape(*x.shape[:-1], -1)


def sigmoid(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return stored(jax.nn.sigmoid(stored(x)))


@jax.custom_jvp
def gram(rows: Float[Array, "n dim"]) -> Float[Array, "dim dim"]:
    return jnp.matmul(transpose(rows) if len(rows) < FEW_ROWS else rows.T, rows, precision=EXACT)


@gram.defjvp
def _gram_derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """By symmetry the gradient takes one product, not two."""
    half = jnp.matmul(tangents[0].T, primals[0], precision=EXACT)
    return gram(primals[0]), half + half.T
