"""What the events since a model was fitted say of its items: which are active, and the trend of `auto`."""

from typing import Any

import numpy as np
from jaxtyping import Float

from nssr_jax.models import blend
from nssr_jax.serving.recommender import Recommender

ITEMS_AN_EVENT = 200  # counting passes over all items, so it waits for one event for every so many


class LiveTrend:
    """`state` continues an earlier one, if that was of the same model."""

    def __init__(self, model: Recommender, state: dict[str, Any] | None = None) -> None:
        self._catalogue, self._weights = model.catalogue, model.weights.get("blend")
        self._mark = [int(model.catalogue.counts.sum()), model.catalogue.latest, len(model.catalogue)]
        self.active = np.zeros(len(model.catalogue), bool)
        self._events, self._waiting = 0, list[int]()
        self._shift: Float[np.ndarray, " items"] | float | None = None
        state = state if state and state["model"] == self._mark else {}
        self.active[state.get("active", [])] = True
        if self._weights is not None:
            self._as_fitted = self._weights["coefficients"]["trend"] @ blend.trend(self._weights["counts"])
            self._counts = np.zeros(self._weights["counts"].shape, np.float32)
        if self._weights is not None and "counts" in state:
            self._events, self._counts[:, state["items"]] = state["events"], state["counts"]
            self._waiting = list(state.get("waiting", ()))

    def note(self, item: str) -> None:
        if (row := int(self._catalogue.index_of([item])[0])) >= 0:
            self.active[row] = True
        if self._weights is not None:
            self._waiting.append(row)
            if len(self._waiting) >= len(self.active) // ITEMS_AN_EVENT:
                self._count()

    def shift(self) -> Float[np.ndarray, " items"] | float:
        """What to add to the model's scores."""
        if self._weights is None or not self._events:
            return 0.0
        if self._shift is None:
            counts = self._weights["counts"] * self._fadings(self._events) + self._counts
            self._shift = self._weights["coefficients"]["trend"] @ blend.trend(counts) - self._as_fitted
        return self._shift

    def state(self) -> dict[str, Any]:
        state = {"model": self._mark, "active": np.flatnonzero(self.active).tolist()}
        if self._weights is None:
            return state
        items = np.flatnonzero(self._counts[-1])
        counted = {"events": self._events, "items": items.tolist(), "counts": self._counts[:, items].tolist()}
        return state | counted | {"waiting": list(self._waiting)}

    def _count(self) -> None:
        rows = np.array(self._waiting)
        self._counts *= self._fadings(len(rows))
        np.add.at(self._counts.T, rows[rows >= 0], self._fadings(np.arange(len(rows))[::-1][rows >= 0]).T)
        self._events, self._waiting, self._shift = self._events + len(rows), [], None

    def _fadings(self, ages: Any) -> Float[np.ndarray, "half_lives n"]:
        return blend.fadings(self._mark[0], ages).astype(np.float32)
