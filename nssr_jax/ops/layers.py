"""Stock NNX layers, each with a twin that computes features first."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from nssr_jax.ops import noise
from nssr_jax.ops.device import stored, tuned
from nssr_jax.ops.products import features_first, features_last, matmul, transpose


class Linear(nnx.Linear):
    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs, *, bias: bool = False) -> None:
        glorot = nnx.initializers.glorot_uniform()
        super().__init__(inputs, outputs, use_bias=bias, kernel_init=glorot, rngs=rngs)

    def __call__(self, x: Float[Array, "*tokens inputs"]) -> Float[Array, "*tokens outputs"]:  # type: ignore[override]
        if not tuned():
            return super().__call__(x)
        y = matmul(transpose(self.kernel[...]), features_first(x))
        return features_last(y if self.bias is None else y + self.bias[...][:, None], x)


class LayerNorm(nnx.LayerNorm):
    def __init__(self, dim: int, rngs: nnx.Rngs) -> None:
        super().__init__(dim, epsilon=1e-8, use_fast_variance=False, rngs=rngs)

    def __call__(self, x: Float[Array, "*tokens dim"]) -> Float[Array, "*tokens dim"]:  # type: ignore[override]
        if not tuned() or self.scale is None or self.bias is None:
            return super().__call__(x)
        y = features_first(x)
        y = _normalised(y - y.mean(0, keepdims=True), self.epsilon, self.scale[...])
        return features_last(y + self.bias[...][:, None], x)


class RMSNorm(nnx.RMSNorm):
    def __init__(self, dim: int, rngs: nnx.Rngs) -> None:
        super().__init__(dim, rngs=rngs)

    def __call__(self, x: Float[Array, "*tokens dim"]) -> Float[Array, "*tokens dim"]:  # type: ignore[override]
        if not tuned() or self.scale is None:
            return super().__call__(x)
        return features_last(_normalised(features_first(x), self.epsilon, self.scale[...]), x)


def _normalised(
    x: Float[Array, "dim tokens"], epsilon: float, scale: Float[Array, " dim"]
) -> Float[Array, "dim tokens"]:
    return x * jax.lax.rsqrt((x * x).mean(0, keepdims=True) + epsilon) * scale[:, None]


def _elementwise(function: Callable[..., Array]) -> Callable[..., Array]:
    def twin(*arrays: Array) -> Array:
        return (
            features_last(function(*map(features_first, arrays)), arrays[0]) if tuned() else function(*arrays)
        )

    return twin


relu = _elementwise(nnx.relu)
gelu = _elementwise(nnx.gelu)
silu = _elementwise(nnx.silu)
swiglu = _elementwise(lambda gate, hidden: nnx.silu(gate) * hidden)


def joined(*arrays: Float[Array, "*tokens _"]) -> Float[Array, "*tokens features"]:
    if not tuned():
        return jnp.concatenate(arrays, -1)
    return features_last(jnp.concatenate([*map(features_first, arrays)]), arrays[0])


class Dropout(nnx.Dropout):
    """The twin hashes its masks, so it drops other elements than the plain form does."""

    def __init__(self, rate: float, rngs: nnx.Rngs) -> None:
        super().__init__(rate, rngs=rngs)

    @property
    def is_active(self) -> bool:
        return self.rate > 0 and not self.deterministic

    def __call__(self, x: Float[Array, "*tokens dim"]) -> Float[Array, "*tokens dim"]:  # type: ignore[override]
        if not tuned() or not self.is_active:
            return super().__call__(x)
        return features_last(self.hashed(features_first(x)), x)

    def hashed(self, x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        if not self.is_active or self.rngs is None:
            return x
        # One hash a row and one a column, combined by a multiplication. Storing them stops the compiler
        # from hashing again for every element.
        rows, seed = math.prod(x.shape[:-1]), jax.random.key_data(self.rngs.key[...])[0]
        self.rngs.count[...] += 1
        bits = noise.bits(seed, self.rngs.count[...], rows + x.shape[-1])
        by_row, by_column = stored((bits[:rows].reshape(*x.shape[:-1], 1), bits[rows:]))
        draws = (by_row ^ jnp.broadcast_to(by_column, x.shape)) * noise.GOLDEN
        return jnp.where(draws >= np.uint32(self.rate * 2**32), x * (1 / (1 - self.rate)), 0)
