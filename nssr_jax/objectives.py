"""The losses that a model can train with: which items each looks up, and what a piece of a batch adds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt32

from nssr_jax import losses
from nssr_jax.devices import fence
from nssr_jax.nn.layers import matmul, transpose
from nssr_jax.nn.noise import Noise

POPULARITY_POWER = 0.75
CALIBRATION = 0.75  # gBCE's t


class Popularity(NamedTuple):
    """Chances of drawing each item, as whole tickets: float32 could not tell a million items apart."""

    last_tickets: UInt32[ArrayLike, " items"]
    log_chances: Float[ArrayLike, " items"]

    @classmethod
    def of(cls, counts: Int[np.ndarray, " items"]) -> "Popularity":
        weights = (counts + 1.0) ** POPULARITY_POWER
        tickets = 1 + (weights / weights.sum() * (2**32 - 1 - len(counts))).astype(np.int64)
        return cls(np.cumsum(tickets).astype(np.uint32), np.log(tickets / tickets.sum()).astype(np.float32))

    @property
    def n_items(self) -> int:
        return np.shape(self.log_chances)[0]

    def draw(self, count: int, noise: Noise) -> Int[Array, " count"]:
        ends = jnp.asarray(self.last_tickets)
        return jnp.searchsorted(ends, noise.bits(count) % ends[-1], side="right", method="scan_unrolled")


class Piece(NamedTuple):
    """`ids` and their `vectors` go by role: "targets", and "negatives" where they are drawn.

    A model may add a bonus to the scores, if the negatives are shared.
    """

    queries: Float[Array, "cells dim"]
    mask: Bool[Array, " cells"]
    ids: dict[str, Int[Array, "..."]]
    vectors: dict[str, Float[Array, "... dim"]]
    prepared: Any
    popularity: Popularity
    target_bonus: Float[Array, " cells"] | float = 0.0
    negative_bonus: Float[Array, "negatives cells"] | float = 0.0

    def target_scores(self) -> Float[Array, " cells"]:
        return (self.queries * self.vectors["targets"]).sum(-1) + self.target_bonus


@dataclass(frozen=True)
class Objective(ABC):
    """Its fields are the settings that it takes from the model, with their defaults."""

    name: ClassVar[str]

    def prepare(self, item_table: Float[Array, "items dim"]) -> Any:
        """What the loss needs of the whole item table. It is computed outside the loop over pieces."""
        return None

    def draw(self, targets: Int[Array, " cells"], popularity: Popularity, noise: Noise) -> Array | None:
        """The negatives, if any are sampled."""
        return None

    @abstractmethod
    def total(self, piece: Piece) -> Float[Array, ""]: ...


@dataclass(frozen=True)
class NonSampling(Objective):
    name = "non-sampling"
    negative_weight: float = 0.001

    def prepare(self, item_table: Float[Array, "items dim"]) -> Float[Array, "dim dim"]:
        return losses.item_gram(item_table, float(self.negative_weight))

    def total(self, piece: Piece) -> Float[Array, ""]:
        weight = float(self.negative_weight)
        return losses.gram_loss(piece.queries, piece.prepared, piece.vectors["targets"], piece.mask, weight)


@dataclass(frozen=True)
class BCE(Objective):
    """Each position has negatives of its own, drawn evenly from all items but its target."""

    name = "bce"
    negatives: int = 1

    def draw(
        self, targets: Int[Array, " cells"], popularity: Popularity, noise: Noise
    ) -> Int[Array, "negatives cells"]:
        offsets = 1 + noise.bits(self.negatives * targets.size) % max(popularity.n_items - 1, 1)
        return (
            targets[None] + offsets.astype(targets.dtype).reshape(-1, *targets.shape)
        ) % popularity.n_items

    def total(self, piece: Piece) -> Float[Array, ""]:
        vectors = piece.vectors
        return losses.sampled_bce_loss(piece.queries, vectors["targets"], vectors["negatives"], piece.mask)


@dataclass(frozen=True)
class BPR(BCE):
    """Rendle et al. (2009): the target should outscore each negative."""

    name = "bpr"

    def total(self, piece: Piece) -> Float[Array, ""]:
        drawn = jnp.einsum("cd,ncd->nc", piece.queries, piece.vectors["negatives"])
        leads = piece.target_scores()[None] - drawn
        return jnp.where(piece.mask, jax.nn.softplus(-leads).mean(0), 0).sum()


@dataclass(frozen=True)
class ByPosition(Objective):
    @abstractmethod
    def each(self, piece: Piece) -> Float[Array, " cells"]: ...

    def total(self, piece: Piece) -> Float[Array, ""]:
        return jnp.where(piece.mask, self.each(piece), 0).sum()


@dataclass(frozen=True)
class Softmax(ByPosition):
    name = "softmax"

    def prepare(self, item_table: Float[Array, "items dim"]) -> Float[Array, "items dim"]:
        return item_table

    def each(self, piece: Piece) -> Float[Array, " cells"]:
        return losses.log_partition(piece.queries, piece.prepared) - piece.target_scores()


@dataclass(frozen=True)
class SharedNegatives(ByPosition):
    """The positions of a piece share one draw by popularity, so scoring it is one matrix product."""

    negatives: int = 256

    def draw(
        self, targets: Int[Array, " cells"], popularity: Popularity, noise: Noise
    ) -> Int[Array, " negatives"]:
        return popularity.draw(self.negatives, noise)

    def negative_scores(self, piece: Piece) -> Float[Array, "negatives cells"]:
        """Minus infinity where the draw is the position's own target."""
        scores = matmul(piece.vectors["negatives"], transpose(piece.queries)) + piece.negative_bonus
        return jnp.where(piece.ids["negatives"][:, None] == piece.ids["targets"][None], -jnp.inf, scores)


@dataclass(frozen=True)
class SampledSoftmax(SharedNegatives):
    """Dividing each draw by its chance (the logQ correction) estimates the sum over all other items."""

    name = "sampled-softmax"

    def each(self, piece: Piece) -> Float[Array, " cells"]:
        log_draws = jnp.asarray(piece.popularity.log_chances)[piece.ids["negatives"]] + np.log(self.negatives)
        leads = self.negative_scores(piece) - log_draws[:, None] - piece.target_scores()[None]
        highest = jax.lax.stop_gradient(jnp.maximum(leads.max(0), 0))
        return highest + jnp.log(jnp.exp(-highest) + jnp.exp(leads - highest[None]).sum(0))


@dataclass(frozen=True)
class TOP1(SharedNegatives):
    """Hidasi et al. (2016): a smooth rank of the target, and a pull of the negatives' scores to zero."""

    name = "top1"

    def each(self, piece: Piece) -> Float[Array, " cells"]:
        drawn = self.negative_scores(piece)
        others, scores = fence((jnp.where(drawn > -jnp.inf, 1.0, 0), jnp.where(drawn > -jnp.inf, drawn, 0)))
        terms = fence(jax.nn.sigmoid(scores - piece.target_scores()[None]) + jax.nn.sigmoid(scores**2))
        return fence(others * terms).mean(0)


@dataclass(frozen=True)
class GBCE(SharedNegatives):
    """Petrov and Macdonald (2023): BCE with the target's term scaled down, as few negatives overrate it."""

    name = "gbce"

    def draw(
        self, targets: Int[Array, " cells"], popularity: Popularity, noise: Noise
    ) -> Int[Array, " negatives"]:
        return (noise.bits(self.negatives) % popularity.n_items).astype(targets.dtype)

    def each(self, piece: Piece) -> Float[Array, " cells"]:
        sampled_share = self.negatives / max(piece.popularity.n_items - 1, 1)
        beta = 1 - CALIBRATION * (1 - sampled_share)
        positives = beta * jax.nn.softplus(-piece.target_scores())
        return positives + jax.nn.softplus(self.negative_scores(piece)).sum(0)


OBJECTIVES: dict[str, type[Objective]] = {
    kind.name: kind for kind in (NonSampling, BCE, BPR, TOP1, GBCE, Softmax, SampledSoftmax)
}
