"""The users that a recommender knows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Int, Shaped

from nssr_jax.data.log import Log, as_id
from nssr_jax.data.sequences import Histories


@dataclass(frozen=True, eq=False)
class Users:
    """The training histories. Their times up to `estimated_until` are upper bounds, not the true ones."""

    ids: Shaped[np.ndarray, " users"]
    histories: Histories
    estimated_until: int | None = None

    @classmethod
    def of(cls, log: Log, estimated_until: int | None = None) -> "Users":
        return cls(log.user_ids, Histories.of_all_users(log.histories, log.times, log.types), estimated_until)

    def history_of(self, user: Any) -> Histories:
        """A batch of one history, which is empty for an unknown user."""
        rows = self.index_of([as_id(user)])
        return self.histories.take(rows[rows >= 0]).padded(1)

    def index_of(self, ids: Iterable[str]) -> Int[np.ndarray, " n"]:
        return np.array([self._indices.get(user, -1) for user in ids], int)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {user: index for index, user in enumerate(self.ids)}
