"""The record that every encoder reads."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int


class Batch(NamedTuple):
    """Rows of packed histories.

    `positions` count back from 0 at the end of each history. `segments` has one positive number for each
    history, and 0 for padding. `users` are rows of the user table, or -1.
    """

    items: Int[Array, "*rows width"]
    positions: Int[Array, "*rows width"]
    segments: Int[Array, "*rows width"]
    users: Int[Array, "*rows width"]

    @classmethod
    def padded(cls, items: Int[Array, "rows width"]) -> "Batch":
        """From one stranger's history a row, padded on the left with -1."""
        positions = jnp.broadcast_to(jnp.arange(items.shape[1])[::-1], items.shape)
        return cls(
            jnp.maximum(items, 0),
            positions,
            (items >= 0).astype(int),
            jnp.full_like(items, -1),
        )

    def reaches_back(self, lag: int) -> Bool[Array, "rows width"]:
        """Whether the cell `lag` to the left belongs to the same history."""
        earlier = jnp.pad(self.segments, ((0, 0), (lag, 0)))[:, : self.segments.shape[1]]
        return (earlier == self.segments) & (self.segments > 0)

    def visible(self) -> Bool[Array, "rows query key"]:
        """A position sees itself and the earlier positions of its own history."""
        column = jnp.arange(self.segments.shape[-1])
        same_history = self.segments[:, :, None] == self.segments[:, None, :]
        return same_history & (column[None, :, None] >= column[None, None, :])
