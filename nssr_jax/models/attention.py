"""NSSR and SASRec: one encoder, two losses."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from nssr_jax import losses
from nssr_jax.data.log import Log
from nssr_jax.devices import jit_model
from nssr_jax.models.base import Weights, require_number
from nssr_jax.models.learned import LearnedModel
from nssr_jax.nn.batch import Batch
from nssr_jax.nn.noise import Noise
from nssr_jax.nn.transformer import Transformer


@dataclass(frozen=True, kw_only=True)
class AttentionModel(LearnedModel):
    blocks: int = 2
    heads: int = 1
    initial_h: ClassVar[float]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dim % self.heads:
            raise ValueError(f"dim ({self.dim}) must be a multiple of heads ({self.heads})")

    def new_encoder(self, rngs: nnx.Rngs) -> Transformer:
        return Transformer(
            self.dim, self.max_len, self.blocks, self.heads, self.dropout, self.initial_h, rngs
        )

    def attention(
        self, weights: Weights, history: Int[np.ndarray, " length"]
    ) -> Float[np.ndarray, "blocks heads n n"]:
        recent = history[-self.max_len :]
        padding = self.max_len - len(recent)
        items = np.pad(recent, (padding, 0), constant_values=-1)
        return np.asarray(_attention(self, weights, items[None]))[:, :, 0, padding:, padding:]


@jit_model
def _attention(
    model: AttentionModel, weights: Weights, items: Int[Array, "1 width"]
) -> Float[Array, "blocks heads 1 width width"]:
    batch = Batch.padded(items)
    return model.encoder(weights["encoder"]).attend(weights["items"][batch.items], batch)[1]


@dataclass(frozen=True, kw_only=True)
class NSSR(AttentionModel):
    """Chen et al. (2022): every other item is a negative, of weight `negative_weight` (the paper's c)."""

    name = "nssr"
    initial_h = 0.1
    negative_weight: float = 0.001

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("negative_weight", self.negative_weight, zero=False)

    @classmethod
    def suited_to(cls, log: Log, **settings: Any) -> Self:
        # The paper's weight suits thousands of items; among fewer, the negatives would weigh next to nothing.
        weight = round(min(0.5, max(cls.negative_weight, 3 / log.n_items)), 4)
        return super().suited_to(log, **{"negative_weight": weight} | settings)

    def prepare(self, item_table: Float[Array, "items dim"]) -> Float[Array, "dim dim"]:
        return losses.item_gram(item_table, float(self.negative_weight))

    def loss(
        self,
        queries: Float[Array, "rows width dim"],
        candidates: Float[Array, "1 rows width dim"],
        mask: Bool[Array, "rows width"],
        prepared: Float[Array, "dim dim"],
    ) -> Float[Array, ""]:
        return losses.gram_loss(queries, prepared, candidates[0], mask, float(self.negative_weight))


@dataclass(frozen=True, kw_only=True)
class SASRec(AttentionModel):
    """Kang and McAuley (2018): each target against `negatives` items drawn evenly from all the others."""

    name = "sasrec"
    initial_h = 1.0
    negatives: int = 1

    def candidates(
        self, targets: Int[Array, "rows width"], n_items: Int[Array, ""], noise: Noise
    ) -> Int[Array, "candidates rows width"]:
        offsets = 1 + noise.bits(self.negatives * targets.size) % jnp.uint32(jnp.maximum(n_items - 1, 1))
        negatives = (targets[None] + offsets.astype(targets.dtype).reshape(-1, *targets.shape)) % n_items
        return jnp.concatenate([targets[None], negatives])

    def loss(
        self,
        queries: Float[Array, "rows width dim"],
        candidates: Float[Array, "candidates rows width dim"],
        mask: Bool[Array, "rows width"],
        prepared: None,
    ) -> Float[Array, ""]:
        return losses.sampled_bce_loss(queries, candidates[0], candidates[1:], mask)
