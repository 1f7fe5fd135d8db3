"""The recommended model."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from nssr_jax.data.log import Log
from nssr_jax.data.sequences import Histories
from nssr_jax.models.attention import AttentionModel
from nssr_jax.models.base import require_choice
from nssr_jax.nn import own_items
from nssr_jax.nn.batch import Batch
from nssr_jax.nn.modern import ModernTransformer
from nssr_jax.objectives import Piece, SharedNegatives

LARGE_BASKET = 3  # events, on average
LEAST_TARGETS = 0.1  # as a share of all baskets


@dataclass(frozen=True, kw_only=True)
class Best(AttentionModel):
    """A modern transformer under a sampled softmax, with a learned term for the history's `own_items`.

    That term knows whether an item was "seen", or has it "counted" by how often and how lately too. It is
    "ignored" under a loss whose positions do not share their negatives.
    """

    name = "best"
    loss_defaults: ClassVar[dict[str, dict[str, Any]]] = {"sampled-softmax": {"negatives": 512}}
    loss: str = "sampled-softmax"
    history: Literal["last", "all"] = "all"
    dim: int = 64
    dropout: float = 0.1
    batch_size: int = 32
    own_items: Literal["ignored", "seen", "counted"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        shared = isinstance(self.objective, SharedNegatives)
        if self.own_items is None:
            object.__setattr__(self, "own_items", "counted" if shared else "ignored")
        require_choice("own_items", self.own_items, own_items.TERMS)
        if self._terms and not shared:
            raise ValueError(f"own_items must be ignored under the {self.loss} loss")

    @classmethod
    def suited_to(cls, log: Log, **settings: Any) -> Self:
        chosen: dict[str, Any] = {}
        baskets = log.histories.where(log.basket_starts()).lengths
        # Of a user's baskets, the first is no target and the last may be held out.
        targets = np.maximum(baskets - 2, 0).sum()
        if len(log) >= LARGE_BASKET * baskets.sum() and targets >= LEAST_TARGETS * baskets.sum():
            chosen["predict"] = "basket"
        if log.excludes_seen and cls(**settings)._terms:
            chosen["own_items"] = "seen"
        return super().suited_to(log, **chosen | settings)

    @property
    def output_dim(self) -> int:
        return self.dim + self._terms

    def new_encoder(self, rngs: nnx.Rngs) -> ModernTransformer:
        return ModernTransformer(self.dim, self.heads, self.blocks, self.dropout, self._terms, rngs)

    def piece_loss(self, piece: Piece, batch: Batch) -> Float[Array, ""]:
        if self._terms:
            queries, weights = jnp.split(piece.queries, [self.dim], axis=1)
            bonus = own_items.in_rows(weights.T, batch, piece.ids["targets"], piece.ids["negatives"])
            piece = piece._replace(queries=queries, target_bonus=bonus[0], negative_bonus=bonus[1])
        return self.objective.total(piece)

    def own_scores(
        self, queries: Float[np.ndarray, "histories output_dim"], histories: Histories, n_items: int
    ) -> Float[np.ndarray, "histories items"] | None:
        if not self._terms:
            return None
        return own_items.at_ends(queries[:, self.dim :], histories.last(self.max_len), n_items)

    @property
    def _terms(self) -> int:
        return own_items.TERMS[str(self.own_items)]
