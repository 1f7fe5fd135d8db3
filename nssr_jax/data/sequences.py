"""Many integer sequences in two flat arrays, so that nothing loops over users in Python."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Int, Shaped

MASKED = -1  # in place of an item that a model is to fill in


def ranges(starts: Int[np.ndarray, " n"], lengths: Int[np.ndarray, " n"]) -> Int[np.ndarray, " total"]:
    """`arange(start, start + length)` for every pair, joined."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def stable_order(keys: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """A stable argsort, several times faster than NumPy's: it sorts keys and positions as one integer."""
    if keys.dtype.itemsize > 4:
        order = keys.argsort()
        ordered, keys = keys[order], np.zeros(len(keys), np.uint32)
        keys[order[1:]] = np.cumsum(ordered[1:] != ordered[:-1], dtype=np.uint32)
    packed = keys.astype(np.int64) << 32
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= 2**32 - 1
    return packed


class Entries(NamedTuple):
    """A few values of a [histories, items] array that is otherwise zero."""

    rows: Int[np.ndarray, " n"]
    items: Int[np.ndarray, " n"]
    values: Shaped[np.ndarray, " n"]


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequence `i` is the next `lengths[i]` entries of `values`."""

    values: Int[np.ndarray, " events"]
    lengths: Int[np.ndarray, " sequences"]

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> Int[np.ndarray, " length"]:
        return self.values[self.starts[index] : self.ends[index]]

    @cached_property
    def ends(self) -> Int[np.ndarray, " sequences"]:
        return np.cumsum(self.lengths)

    @cached_property
    def starts(self) -> Int[np.ndarray, " sequences"]:
        return self.ends - self.lengths

    def owners(self) -> Int[np.ndarray, " events"]:
        """The sequence that each value belongs to."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    def ages(self) -> Int[np.ndarray, " events"]:
        """How many values follow each one in its sequence."""
        return np.repeat(self.ends - 1, self.lengths) - np.arange(len(self.values))

    def distinct(self) -> tuple[Int[np.ndarray, " n"], Int[np.ndarray, " n"], Int[np.ndarray, " events"]]:
        """The sequence and the value of each distinct pair of those, and the pair that each entry is."""
        pairs, entries = np.unique(self.owners().astype(np.int64) << 32 | self.values, return_inverse=True)
        return pairs >> 32, pairs & (2**32 - 1), entries

    def has(self, sequences: Int[np.ndarray, "*n"], values: Int[np.ndarray, "*n"]) -> Bool[np.ndarray, "*n"]:
        """Whether each of those sequences holds the value that goes with it."""
        pairs = self.owners().astype(np.int64) << 32 | self.values
        return np.isin(sequences.astype(np.int64) << 32 | values, pairs)

    def take(self, indices: Int[np.ndarray, " n"]) -> Self:
        lengths = self.lengths[indices]
        return self._part(ranges(self.starts[indices], lengths), lengths, indices)

    def where(self, keep: Bool[np.ndarray, " events"]) -> Self:
        """The same sequences with only some of their values."""
        return self._part(keep, np.bincount(self.owners()[keep], minlength=len(self)), slice(None))

    def last(self, count: int) -> Self:
        """The last `count` values of each sequence."""
        lengths = np.minimum(self.lengths, count)
        return self._part(ranges(self.ends - lengths, lengths), lengths, slice(None))

    def _part(self, events: np.ndarray, lengths: np.ndarray, sequences: np.ndarray | slice) -> Self:
        return type(self)(self.values[events], lengths)


@dataclass(frozen=True, eq=False)
class Histories(Sequences):
    """What a model reads: sequences of item indices, oldest first; `histories[i]` is one of them.

    Args:
        values: All the items, one history after another.
        lengths: How many each history has.
        users: Each history's row among the training users, or -1 for an unknown user.
        times: Each event's, in nanoseconds since 1970, where they are known.
        types: Each event's, as an index into the log's `event_types.names`, if it has any.
    """

    users: Int[np.ndarray, " sequences"]
    times: Int[np.ndarray, " events"] | None = None
    types: Int[np.ndarray, " events"] | None = None

    @classmethod
    def anonymous(
        cls, items: Sequences, times: np.ndarray | None = None, types: np.ndarray | None = None
    ) -> Self:
        return cls(items.values, items.lengths, np.full(len(items), -1), times, types)

    @classmethod
    def of_all_users(
        cls, items: Sequences, times: np.ndarray | None = None, types: np.ndarray | None = None
    ) -> Self:
        return cls(items.values, items.lengths, np.arange(len(items)), times, types)

    def of_types(self, wanted: Bool[np.ndarray, " types"] | None) -> Self:
        """Only the events of some types, or all if there are no types."""
        return self if wanted is None or self.types is None else self.where(wanted[self.types])

    def followed_by(self, later: Self) -> Self:
        """One history, and then the events of another that has the same fields."""
        times, types = (
            None if own is None or other is None else np.append(own, other)
            for own, other in ((self.times, later.times), (self.types, later.types))
        )
        values, lengths = np.append(self.values, later.values), self.lengths + later.lengths
        return type(self)(values, lengths, self.users, times, types)

    def with_masked_next(self) -> Self:
        """Each that is not empty, followed by a `MASKED` item with the time and type of its last."""
        filled = self.lengths > 0
        events = np.insert(np.arange(len(self.values)), self.ends[filled], self.ends[filled] - 1)
        longer = self._part(events, self.lengths + filled, slice(None))
        return replace(longer, values=np.where(longer.ages() == 0, MASKED, longer.values))

    def padded(self, count: int) -> Self:
        """Followed by empty histories, up to `count` in all."""
        if count == len(self):
            return self
        zeros = np.zeros(count - len(self), int)
        return replace(self, lengths=np.append(self.lengths, zeros), users=np.append(self.users, zeros - 1))

    def _part(self, events: np.ndarray, lengths: np.ndarray, sequences: np.ndarray | slice) -> Self:
        times, types = (None if each is None else each[events] for each in (self.times, self.types))
        return type(self)(self.values[events], lengths, self.users[sequences], times, types)
