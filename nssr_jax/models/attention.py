"""Models with attention. NSSR and SASRec are one encoder under two losses."""

from dataclasses import dataclass

import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from nssr_jax.devices import jit_model
from nssr_jax.models.base import Weights
from nssr_jax.models.learned import LearnedModel
from nssr_jax.nn.batch import Batch
from nssr_jax.nn.transformer import BlockShape, Transformer


@dataclass(frozen=True, kw_only=True)
class AttentionModel(LearnedModel):
    """Its encoder has `attend`."""

    blocks: int = 2
    heads: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dim % self.heads:
            raise ValueError(f"dim ({self.dim}) must be a multiple of heads ({self.heads})")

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
class PaperModel(AttentionModel):
    """`positions`, `residual` and `layer_norm` switch those parts off, as the paper's table 7 does."""

    positions: bool = True
    residual: bool = True
    layer_norm: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("positions", "residual", "layer_norm"):
            if not isinstance(getattr(self, name), bool):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}")

    def new_encoder(self, rngs: nnx.Rngs) -> Transformer:
        shape = BlockShape(self.dim, self.heads, self.dropout, self.residual, self.layer_norm)
        initial_h = 0.1 if self.loss == "non-sampling" else 1.0  # squared error punishes large first scores
        return Transformer(shape, self.blocks, self.max_len * self.positions, initial_h, rngs)


@dataclass(frozen=True, kw_only=True)
class NSSR(PaperModel):
    """Chen et al. (2022): every other item is a negative, of weight `negative_weight` (the paper's c)."""

    name = "nssr"


@dataclass(frozen=True, kw_only=True)
class SASRec(PaperModel):
    """Kang and McAuley (2018): each target against `negatives` items drawn evenly from all the others."""

    name = "sasrec"
    loss: str = "bce"
