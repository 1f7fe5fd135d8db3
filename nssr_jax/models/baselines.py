"""The NSSR paper's other learned baselines, each with the loss of its own paper. All train on every event."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from nssr_jax.models.learned import LearnedModel
from nssr_jax.nn.batch import Batch
from nssr_jax.nn.convolution import Convolutions
from nssr_jax.nn.factors import LastItem, MeanItem
from nssr_jax.nn.recurrent import GRU
from nssr_jax.objectives import Piece


@dataclass(frozen=True, kw_only=True)
class Baseline(LearnedModel):
    own_inputs = True
    history: Literal["last", "all"] = "all"


@dataclass(frozen=True, kw_only=True)
class BPRMF(Baseline):
    """Rendle et al. (2009), with the mean of the history's item vectors as the user's factors."""

    name = "bpr-mf"
    loss: str = "bpr"
    dropout: float = 0.0

    def new_encoder(self, rngs: nnx.Rngs) -> MeanItem:
        return MeanItem(self.dropout)


@dataclass(frozen=True, kw_only=True)
class FPMC(Baseline):
    """Rendle et al. (2010): one factorisation of last item by next item, plus one of user by next item."""

    name = "fpmc"
    personal = True
    loss: str = "bpr"
    dropout: float = 0.0

    def new_encoder(self, rngs: nnx.Rngs) -> LastItem:
        return LastItem(self.dropout)


@dataclass(frozen=True, kw_only=True)
class GRU4Rec(Baseline):
    """Hidasi et al. (2016): one GRU layer, against negatives drawn by popularity."""

    name = "gru4rec"
    biased = True
    piece_cells = 2**13  # the rows of a piece are all that one time step has to work on
    loss_defaults: ClassVar[dict[str, dict[str, Any]]] = {
        name: {"negatives": 128} for name in ("sampled-softmax", "top1")
    }
    loss: str = "sampled-softmax"

    def new_encoder(self, rngs: nnx.Rngs) -> GRU:
        return GRU(self.dim, self.dropout, rngs)


@dataclass(frozen=True, kw_only=True)
class Caser(Baseline):
    """Tang and Wang (2018): convolutions over the last `window` items predict the next `horizon`."""

    name = "caser"
    personal = biased = True
    loss_defaults: ClassVar[dict[str, dict[str, Any]]] = {"bce": {"negatives": 3}}
    loss: str = "bce"
    window: int = 5
    horizon: int = 3
    horizontal_filters: int = 16
    vertical_filters: int = 4

    def new_encoder(self, rngs: nnx.Rngs) -> Convolutions:
        filters = self.horizontal_filters, self.vertical_filters
        return Convolutions(self.dim, self.window, *filters, self.dropout, rngs)

    def piece_loss(self, piece: Piece, batch: Batch) -> Float[Array, ""]:
        # Moving the queries to the targets, not the reverse, looks each target and negative up once.
        earlier = (
            piece._replace(queries=jnp.roll(piece.queries, lag, 0), mask=batch.reaches_back(lag).ravel())
            for lag in range(self.horizon)
        )
        return jnp.stack([self.objective.total(moved) for moved in earlier]).sum()
