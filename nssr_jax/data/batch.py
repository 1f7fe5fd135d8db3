"""The record that every encoder reads."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

Tokens = Int[Any, "*rows length"]  # NumPy's on the host, JAX's in an encoder


class Batch(NamedTuple):
    """Rows of histories, oldest event first. Padding comes last, and is 0 in every field.

    Args:
        items: Indices of items.
        positions: How many events of the same history follow in the row.
        segments: One positive number for each history.
        users: Rows among the training users, or -1.
        times: Seconds since the history's first event in the row; None if the log has no times.
        event_types: Indices of the events' types; None if the log has none.
    """

    items: Tokens
    positions: Tokens
    segments: Tokens
    users: Tokens
    times: Tokens | None = None
    event_types: Tokens | None = None

    @property
    def mask(self) -> Bool[Any, "*rows length"]:
        """False for padding."""
        return self.segments > 0

    def reaches_back(self, lag: int) -> Bool[Any, "rows length"]:
        """Whether the token `lag` to the left belongs to the same history."""
        xp = self.segments.__array_namespace__()
        earlier = xp.pad(self.segments, ((0, 0), (lag, 0)))[:, : self.segments.shape[1]]
        return (earlier == self.segments) & self.mask

    def visible(self, causal: bool = True) -> Bool[Any, "rows query key"]:
        """A token sees itself and the earlier tokens of its own history; unless `causal`, all of that."""
        column = self.segments.__array_namespace__().arange(self.segments.shape[-1], dtype=np.int32)
        same_history = self.segments[:, :, None] == self.segments[:, None, :]
        return same_history & (column[None, :, None] >= column[None, None, :]) if causal else same_history
