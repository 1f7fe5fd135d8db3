"""Random numbers hashed from a counter: on a CPU, `jax.random` masks cost more than the model."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32

from nssr_jax.devices import fence

GOLDEN = np.uint32(0x9E3779B1)


def _scramble(x: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    # The multipliers of Wellons's lowbias32 hash.
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return x ^ (x >> 16)


class Noise:
    """A stream of draws from one seed. Make it inside the traced function that uses it."""

    def __init__(self, seed: UInt32[Array, ""]) -> None:
        self._seed = seed
        self._draws = 0

    def bits(self, count: int) -> UInt32[Array, " count"]:
        self._draws += 1
        key = _scramble(self._seed + GOLDEN * jnp.uint32(self._draws))
        return _scramble(jnp.arange(count, dtype=jnp.uint32) * GOLDEN + key)


def dropout(x: Float[Array, "*shape"], rate: float, noise: Noise | None) -> Float[Array, "*shape"]:
    """Zero a share `rate` of `x` and scale up the rest. Without noise, `x` itself."""
    if noise is None or rate == 0:
        return x
    # One hash a row and one a column, combined by a multiplication. The barrier stops the compiler
    # from hashing again for every element.
    rows = math.prod(x.shape[:-1])
    bits = noise.bits(rows + x.shape[-1])
    by_row, by_column = fence((bits[:rows].reshape(*x.shape[:-1], 1), bits[rows:]))
    draws = (by_row ^ jnp.broadcast_to(by_column, x.shape)) * GOLDEN
    return jnp.where(draws >= np.uint32(rate * 2**32), x * (1 / (1 - rate)), 0)
