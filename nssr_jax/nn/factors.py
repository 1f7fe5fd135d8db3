"""The encoders of BPR-MF and FPMC, which have no parameters but their item vectors."""

from flax import nnx
from jaxtyping import Array, Float

from nssr_jax.devices import fence
from nssr_jax.nn.batch import Batch
from nssr_jax.nn.layers import matmul
from nssr_jax.nn.noise import Noise, dropout


class LastItem(nnx.Module):
    def __init__(self, rate: float) -> None:
        self.rate = rate

    def __call__(
        self, embedded: Float[Array, "rows width dim"], batch: Batch, noise: Noise | None = None
    ) -> Float[Array, "rows width dim"]:
        return dropout(embedded, self.rate, noise)


class MeanItem(LastItem):
    """The mean of the items so far."""

    def __call__(
        self, embedded: Float[Array, "rows width dim"], batch: Batch, noise: Noise | None = None
    ) -> Float[Array, "rows width dim"]:
        visible = fence(fence(batch.visible()).astype(embedded.dtype))
        return matmul(visible, dropout(embedded, self.rate, noise)) / visible.sum(2, keepdims=True)
