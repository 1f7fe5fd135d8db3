"""Lay sequences end to end in rows of one width, so that almost no work goes to padding."""

from bisect import bisect_right
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from nssr_jax.data.batch import Batch
from nssr_jax.data.log import SECOND
from nssr_jax.data.sequences import Histories, ranges


class Packing(NamedTuple):
    """Where each sequence starts, counted through all rows."""

    starts: Int[np.ndarray, " sequences"]
    rows: int


def pack(lengths: Int[np.ndarray, " sequences"], width: int) -> Packing:
    """Fill each row with the longest sequences that still fit. Lengths run from 1 to `width`.

    A row's pattern is repeated for as long as its lengths last, so the loop runs about once for each
    distinct length, however many sequences there are.
    """
    if len(lengths) == 1:
        return one_a_row(lengths, width)
    distinct, counts = np.unique(lengths, return_counts=True)
    available = distinct.tolist()
    left = dict(zip(available, counts.tolist(), strict=True))
    runs, rows = [], 0
    while available:
        pattern, room, limit = [], width, width
        while fits := bisect_right(available, min(room, limit)):
            length = available[fits - 1]
            copies = min(room // length, left[length])
            pattern.append((length, copies, width - room))
            room, limit = room - copies * length, length - 1
        repeats = min(left[length] // copies for length, copies, _ in pattern)
        for length, copies, column in pattern:
            runs.append((length, copies, rows * width + column, copies * repeats))
            left[length] -= copies * repeats
            if not left[length]:
                available.remove(length)
        rows += repeats
    table = np.array(sorted(runs), int).reshape(-1, 4)
    length, copies, first, _ = np.repeat(table, table[:, 3], axis=0).T
    row, copy = np.divmod(ranges(np.zeros(len(table), int), table[:, 3]), copies)
    starts = np.empty(len(lengths), int)
    starts[np.argsort(lengths, kind="stable")] = first + row * width + copy * length
    return Packing(starts, rows)


def one_a_row(lengths: Int[np.ndarray, " sequences"], width: int) -> Packing:
    return Packing(np.arange(len(lengths)) * width, len(lengths))


def lay_out(histories: Histories, starts: Int[np.ndarray, " histories"], shape: tuple[int, ...]) -> Batch:
    """A batch of NumPy arrays, in which padding is all zeros."""
    owners, filled = histories.owners(), ranges(starts, histories.lengths)

    def placed(values: np.ndarray) -> Any:
        tokens = np.zeros(shape, np.int32)
        tokens.reshape(-1)[filled] = values
        return tokens

    batch = Batch(*map(placed, (histories.values, histories.ages(), owners + 1, histories.users[owners])))
    if histories.types is not None:
        batch = batch._replace(event_types=placed(histories.types))
    if (times := histories.times) is None:
        return batch
    seconds = times // SECOND - times[histories.starts[owners]] // SECOND
    return batch._replace(times=placed(seconds.clip(0, np.iinfo(np.int32).max)))
