"""An epoch of training data, packed and cut into steps, lanes and pieces of one shape."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt32

from nssr_jax import devices, sharding
from nssr_jax.data.log import Log
from nssr_jax.data.packing import lay_out, pack
from nssr_jax.data.sequences import Sequences, ranges
from nssr_jax.models.learned import LearnedModel

MIN_STEPS = 16  # a small log gets smaller batches, or its epochs would hardly move the weights
MIN_PIECES_A_LANE = 4


class Epoch(NamedTuple):
    """`cells` holds the items, positions, segments and targets; `seeds` feed each piece's noise."""

    cells: Int[np.ndarray, "4 steps lanes pieces rows width"]
    seeds: UInt32[np.ndarray, "steps lanes pieces"]


class Batches:
    def __init__(self, model: LearnedModel, log: Log) -> None:
        histories, width = log.histories, model.max_len
        transitions = np.maximum(histories.lengths - 1, 0)
        windows = -(-transitions // width) if model.history == "all" else np.minimum(transitions, 1)
        if not windows.any():
            raise ValueError("there is nothing to learn from: no user has two events")
        skipped = ranges(np.zeros_like(windows), windows) * width
        self._items = histories.values
        self._lengths = np.minimum(np.repeat(transitions, windows) - skipped, width)
        self._firsts = np.repeat(histories.ends - 1, windows) - skipped - self._lengths
        self.positions = int(self._lengths.sum())

        width = min(width, -(-int(self._lengths.max()) // 8) * 8)
        self._rows = pack(self._lengths, width).rows
        self.steps = min(self._rows, max(MIN_STEPS, -(-len(self._lengths) // model.batch_size)))
        rows_a_step = -(-self._rows // self.steps)
        pieces = -(-rows_a_step // devices.piece_rows(width))
        lanes = max(1, min(devices.lanes(), pieces // MIN_PIECES_A_LANE))
        pieces = -(-pieces // lanes)
        rows_a_device = -(-rows_a_step // (lanes * pieces * sharding.size()))
        self.shape = (lanes, pieces, rows_a_device * sharding.size(), width)

    def epoch(self, rng: np.random.Generator) -> Epoch:
        """Shuffle which windows share a row, and which rows share a step."""
        lanes, pieces, rows, width = self.shape
        order = rng.permutation(len(self._lengths))
        lengths = self._lengths[order]
        row, column = np.divmod(pack(lengths, width).starts, width)
        slot, step = np.divmod(rng.permutation(self._rows)[row], self.steps)
        starts = (step * lanes * pieces * rows + slot) * width + column

        events = ranges(self._firsts[order], lengths)
        cells = np.zeros((4, self.steps * np.prod(self.shape)), np.int32)
        cells[:3] = lay_out(Sequences(self._items[events], lengths), starts, cells.shape[1])
        cells[3, ranges(starts, lengths)] = self._items[events + 1]
        seeds = rng.integers(2**32, size=(self.steps, lanes, pieces), dtype=np.uint32)
        return Epoch(cells.reshape(4, self.steps, *self.shape), seeds)
