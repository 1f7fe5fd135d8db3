"""Caser's horizontal and vertical convolutions, at every position of packed rows at once."""

from functools import reduce

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from nssr_jax.devices import fence
from nssr_jax.nn.batch import Batch
from nssr_jax.nn.layers import Linear, transpose
from nssr_jax.nn.noise import Noise, dropout


class Convolutions(nnx.Module):
    """Zero vectors stand before the start of a history. Filters of height h read the latest item first."""

    def __init__(
        self, dim: int, window: int, horizontal: int, vertical: int, rate: float, rngs: nnx.Rngs
    ) -> None:
        self.window, self.rate = window, rate
        self.horizontal = nnx.Dict(
            {f"height{h}": Linear(h * dim, horizontal, rngs, bias=False) for h in range(1, window + 1)}
        )
        self.horizontal_bias = nnx.Param(jnp.zeros(window * horizontal))
        self.vertical = Linear(window, vertical, rngs, bias=False)
        self.hidden = Linear(window * horizontal + vertical * dim, dim, rngs, bias=True)

    def __call__(
        self, embedded: Float[Array, "rows width dim"], batch: Batch, noise: Noise | None = None
    ) -> Float[Array, "rows width dim"]:
        dim = embedded.shape[-1]
        reaches = fence([batch.reaches_back(lag).reshape(1, -1) for lag in range(self.window)])

        def earlier(x: Float[Array, "features cells"], lag: int) -> Float[Array, "features cells"]:
            return jnp.where(reaches[lag], jax.lax.pad(x, x.dtype.type(0), [(0, 0, 0), (lag, -lag, 0)]), 0)

        x = transpose(embedded.reshape(-1, dim))
        image = fence(jnp.concatenate([earlier(x, lag) for lag in range(self.window)]))
        pooled = []
        for height in range(1, self.window + 1):
            # A filter's value where it ends on each item; earlier places in the window are earlier values.
            values = self.horizontal[f"height{height}"](image[: height * dim])
            pooled.append(
                reduce(jnp.maximum, fence([earlier(values, lag) for lag in range(self.window - height + 1)]))
            )
        horizontal = jax.nn.relu(jnp.concatenate(pooled) + self.horizontal_bias[...][:, None])
        vertical = self.vertical(image.reshape(self.window, -1)).reshape(-1, x.shape[1])
        features = dropout(jnp.concatenate([horizontal, vertical]), self.rate, noise)
        return transpose(jax.nn.relu(self.hidden(features))).reshape(embedded.shape)
