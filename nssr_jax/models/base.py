"""What a model is: frozen settings that say how weights are found, and how they score the catalogue."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array

from nssr_jax.data.log import Log
from nssr_jax.data.sequences import Histories
from nssr_jax.ops.scores import Scores
from nssr_jax.registry import Registry

Weights = dict[str, Any]
Space = dict[str, tuple[float, float] | list[Any]]
Scorer = Callable[[Histories, bool], Scores]  # the flag says whether the histories' own items will be listed
MODELS = Registry("model", "define the subclass of nj.Model whose name is {!r}")


class NewItems(NamedTuple):
    """Items without events. `nearest` @ a table gives each the mean row of the items most like it."""

    features: Float[np.ndarray, "new features"]
    tf_idf: csr_array
    nearest: csr_array


@dataclass(frozen=True, kw_only=True)
class Model:
    """A frozen dataclass of settings. A subclass that needs no gradients defines `learn` and `score`.

    Each subclass is in `MODELS`, and is saved, under its `name`, which is by default that of the class.
    """

    name: ClassVar[str]
    reads_times = True  # else it is spared carrying them
    needs_histories: ClassVar[bool] = False  # whether its weights are the users' events themselves

    def __init_subclass__(cls, abstract: bool = False) -> None:
        if not abstract:
            cls.name = vars(cls).get("name", cls.__name__)
            MODELS.add(cls.name, cls)

    @classmethod
    def suited_to(cls, log: Log, *, exclude_seen: bool | None = None, **settings: Any) -> Self:
        """This model with settings chosen for a log.

        Args:
            log: The training events.
            exclude_seen: As it will be given to `fit`.
            settings: Fields to set, which are then not chosen.
        """
        return cls(**settings)

    def search_space(self) -> Space:
        """What `tune` tries: for each setting, a range `(low, high)` or a list of choices.

        Unless a model says otherwise, each positive number goes from a quarter to four times its value.
        """
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: (-(-value // 4) if isinstance(value, int) else value / 4, value * 4)
            for name, value in own.items()
            if type(value) in (int, float) and value > 0
        }

    def varied(self, **settings: Any) -> Self:
        """This model with some other `settings`."""
        return replace(self, **settings)

    def learn(self, log: Log) -> Weights:
        """Arrays by name, from the training events."""
        raise TypeError(f"{self.name} must define learn(log), which returns a dictionary of arrays")

    def score(self, weights: Weights, histories: Histories) -> Float[np.ndarray, "histories items"]:
        """Every item's score after each history. Some may be empty; their scores are not used."""
        raise TypeError(f"{self.name} must define score(weights, histories)")

    def parts(self, weights: Weights, n_items: int, history: Histories) -> dict[str, np.ndarray]:
        """One history's scores by the part that they come from, if the model has parts."""
        return {}

    def links_of(self, weights: Weights, n_items: int, item: int) -> Float[np.ndarray, " items"] | None:
        """The strength of an item's link to each other, if the model has links."""
        return None

    def scorer(self, weights: Weights, n_items: int) -> Scorer:
        def scores(histories: Histories, with_seen: bool) -> Scores:
            dense = np.asarray(self.score(weights, histories), np.float32)
            if dense.shape != (shape := (len(histories), n_items)):
                raise ValueError(
                    f"{self.name}'s scores must be [histories, items] = {shape}, not {dense.shape}"
                )
            return Scores(dense=dense)

        return scores
