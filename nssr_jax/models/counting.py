"""Models that count events and need no training."""

from abc import abstractmethod
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from nssr_jax.data.log import Log
from nssr_jax.data.sequences import Sequences
from nssr_jax.models.base import Model, Weights


@dataclass(frozen=True, kw_only=True)
class CountingModel(Model):
    @abstractmethod
    def count(self, log: Log) -> Weights: ...


@dataclass(frozen=True, kw_only=True)
class Pop(CountingModel):
    """The items with the most events, the same for everyone."""

    name = "pop"

    def count(self, log: Log) -> Weights:
        return {"bias": log.item_counts().astype(np.float32)}

    def scores(self, weights: Weights, histories: Sequences) -> Float[Array, "histories items"]:
        return jnp.tile(weights["bias"], (len(histories), 1))
