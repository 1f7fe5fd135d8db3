"""Negatives drawn evenly from the items that a user has not had."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int, UInt32

from nssr_jax.data.sequences import Sequences, ranges
from nssr_jax.ops import noise


class Unseen(NamedTuple):
    """For each distinct item of each user, in order, how many unseen items are `below` it."""

    below: Int[ArrayLike, " pairs"]
    starts: Int[ArrayLike, " users_and_one"]

    @classmethod
    def of(cls, histories: Sequences) -> "Unseen":
        users, items, _ = histories.distinct()
        counts = np.bincount(users, minlength=len(histories))
        below = items - ranges(np.zeros_like(counts), counts)
        return cls(below.astype(np.int32), np.append(0, np.cumsum(counts)).astype(np.int32))

    def redraw(
        self,
        negatives: Int[Array, "n *tokens"],
        users: Int[Array, "*tokens"],
        n_items: int,
        seed: UInt32[Array, ""],
    ) -> Int[Array, "n *tokens"]:
        """Only a user who has had every item keeps these `negatives`.

        It draws a rank among the unseen, and bisects for how many seen items come before that one.
        """
        below, starts = jnp.asarray(self.below), jnp.asarray(self.starts)
        first, end = (jnp.broadcast_to(starts[users + n], negatives.shape) for n in (0, 1))
        choices = n_items - (end - first)
        draws = noise.bits(seed, 0, negatives.size).reshape(negatives.shape)
        ranks = (draws % choices.clip(1).astype(draws.dtype)).astype(negatives.dtype)

        def halve(step: Int[Array, ""], place: Array) -> Array:
            further = place + (1 << (steps - 1 - step))
            return jnp.where((further <= end) & (below[further - 1] <= ranks), further, place)

        steps = n_items.bit_length()
        return jnp.where(choices > 0, ranks + jax.lax.fori_loop(0, steps, halve, first) - first, negatives)
