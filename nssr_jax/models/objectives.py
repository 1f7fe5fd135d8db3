"""The losses that a model can name: which items each needs, and how it is called on a microbatch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt32

from nssr_jax import losses, ops
from nssr_jax.ops import noise
from nssr_jax.registry import Registry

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


class Predictions(NamedTuple):
    """A microbatch's queries. `ids` and `vectors` go by role: "targets", and "negatives" if any are drawn."""

    queries: Float[Array, "rows length dim"]
    mask: Bool[Array, "rows length"]
    ids: dict[str, Int[Array, "..."]]
    vectors: dict[str, Float[Array, "... dim"]]
    prepared: Any
    popularity: Popularity
    repeat_terms: tuple[Any, Any] = (0.0, 0.0)  # of the targets, and of shared negatives

    def shared_scores(self) -> tuple[Array, Array, Array]:
        """The targets' scores; the negatives', which are minus infinity at the target; and the mask."""
        targets = (self.queries * self.vectors["targets"]).sum(-1).ravel() + self.repeat_terms[0]
        negatives = ops.pairwise_scores(self.vectors["negatives"], self.queries) + self.repeat_terms[1]
        is_target = self.ids["negatives"][:, None] == self.ids["targets"].reshape(1, -1)
        return targets, jnp.where(is_target, -jnp.inf, negatives), self.mask.ravel()


@dataclass(frozen=True)
class Objective:
    """A `function` of the whole item table. Fields after it are settings that the model can replace."""

    function: Callable[..., Any]

    def prepare(self, item_table: Float[Array, "items dim"]) -> Any:
        """What the loss needs of the whole item table. It is computed once a step."""
        return item_table

    def draw(self, targets: Array, popularity: Popularity, seed: Array) -> dict[str, Array]:
        """The ids of the vectors that the loss needs."""
        return {"targets": targets}

    def total(self, p: Predictions) -> Float[Array, ""]:
        return self.function(p.queries, p.prepared, p.ids["targets"], p.mask)


@dataclass(frozen=True)
class NonSampling(Objective):
    negative_weight: float = 0.001

    def prepare(self, item_table: Float[Array, "items dim"]) -> Float[Array, "dim dim"]:
        return losses.item_gram(item_table, float(self.negative_weight))

    def total(self, p: Predictions) -> Float[Array, ""]:
        return self.function(p.queries, p.prepared, p.vectors["targets"], p.mask, float(self.negative_weight))


@dataclass(frozen=True)
class OwnNegatives(Objective):
    """Each position has negatives of its own, drawn evenly from all items but its target."""

    negatives: int = 1

    def prepare(self, item_table: Float[Array, "items dim"]) -> None:
        return None

    def draw(self, targets: Array, popularity: Popularity, seed: Array) -> dict[str, Array]:
        offsets = 1 + noise.bits(seed, 0, self.negatives * targets.size) % max(popularity.n_items - 1, 1)
        negatives = targets[None] + offsets.astype(targets.dtype).reshape(-1, *targets.shape)
        return {"targets": targets, "negatives": negatives % popularity.n_items}

    def total(self, p: Predictions) -> Float[Array, ""]:
        return self.function(p.queries, p.vectors["targets"], p.vectors["negatives"], p.mask)


@dataclass(frozen=True)
class SharedNegatives(OwnNegatives):
    """A microbatch shares one draw by popularity, so scoring it is one matrix product."""

    negatives: int = 256

    def draw(self, targets: Array, popularity: Popularity, seed: Array) -> dict[str, Array]:
        ends = jnp.asarray(popularity.last_tickets)
        tickets = noise.bits(seed, 0, self.negatives) % ends[-1]
        return {
            "targets": targets,
            "negatives": jnp.searchsorted(ends, tickets, "right", method="scan_unrolled"),
        }

    def total(self, p: Predictions) -> Float[Array, ""]:
        return self.function(*p.shared_scores())


class SampledSoftmax(SharedNegatives):
    def total(self, p: Predictions) -> Float[Array, ""]:
        return self.function(*p.shared_scores(), jnp.asarray(p.popularity.log_chances)[p.ids["negatives"]])


class GBCE(SharedNegatives):
    def draw(self, targets: Array, popularity: Popularity, seed: Array) -> dict[str, Array]:
        evenly = noise.bits(seed, 0, self.negatives) % popularity.n_items
        return {"targets": targets, "negatives": evenly.astype(targets.dtype)}

    def total(self, p: Predictions) -> Float[Array, ""]:
        sampled_share = self.negatives / max(p.popularity.n_items - 1, 1)
        return self.function(*p.shared_scores(), 1 - CALIBRATION * (1 - sampled_share))


def register_loss[Loss: Callable[..., Any]](name: str) -> Callable[[Loss], Loss]:
    """A decorator for a function of `(queries, item_table, targets, mask)` that returns one summed number.

    Args:
        name: What a model's `loss=` and a saved model call it.
    """
    LOSSES.require_free(name)
    return lambda function: LOSSES.add(name, Objective(function)).function  # type: ignore[return-value]


LOSSES = Registry("loss", "register it with @nj.register_loss({!r})")
LOSSES |= {
    "non-sampling": NonSampling(losses.gram_loss),
    "bce": OwnNegatives(losses.sampled_bce_loss),
    "bpr": OwnNegatives(losses.bpr_loss),
    "top1": SharedNegatives(losses.top1_loss),
    "gbce": GBCE(losses.gbce_loss),
    "sampled-softmax": SampledSoftmax(losses.sampled_softmax_loss),
}
register_loss("softmax")(losses.softmax_loss)
LOSSES.protect()
