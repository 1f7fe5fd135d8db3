"""What a model is: frozen settings that say how weights score the catalogue."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Float

from nssr_jax.data.log import Log
from nssr_jax.data.sequences import Histories

Weights = dict[str, Any]


def require_number(name: str, value: object, *, below: float = math.inf, zero: bool = True) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < below or (value == 0 and not zero):
        bounds = ("at least 0" if zero else "above 0") + (f" and under {below}" if below < math.inf else "")
        raise ValueError(f"{name} must be a number {bounds}, not {value!r}")


def require_choice(name: str, value: object, choices: Iterable[str]) -> None:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    name: ClassVar[str]

    @classmethod
    def suited_to(cls, log: Log, **settings: Any) -> Self:
        """This model with settings chosen for the log, apart from those given."""
        return cls(**settings)

    @abstractmethod
    def queries(self, weights: Weights, histories: Histories) -> Float[np.ndarray, "histories dim"]:
        """Vectors to score the item table `weights["items"]` with; without a table, the scores themselves."""

    def own_scores(
        self, queries: Float[np.ndarray, "histories dim"], histories: Histories, n_items: int
    ) -> Float[np.ndarray, "histories items"] | None:
        """What to add for the items in each history, if anything. It may use the queries' last columns."""
        return None
