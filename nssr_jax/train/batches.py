"""An epoch of training data, packed and cut into steps, lanes and pieces of one shape."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt32

from nssr_jax import devices, sharding
from nssr_jax.data.log import Log
from nssr_jax.data.packing import lay_out, pack
from nssr_jax.data.sequences import Histories, ranges
from nssr_jax.models.learned import LearnedModel

MIN_STEPS = 16  # a small log gets smaller batches, or its epochs would hardly move the weights
MIN_CELLS_A_LANE = 1000


class Epoch(NamedTuple):
    """The planes of `cells` are a batch's fields and then the targets; `seeds` feed each piece's noise."""

    cells: Int[np.ndarray, "planes steps lanes pieces rows width"]
    seeds: UInt32[np.ndarray, "steps lanes pieces"]


class Batches:
    """Windows are packed into rows once, and each epoch deals the rows out anew."""

    def __init__(self, model: LearnedModel, log: Log) -> None:
        histories, width = log.histories, model.max_len
        # An event's targets are the basket after its own, so a user's last basket has none.
        opens = log.basket_starts() if model.predict == "basket" else np.ones(len(log), bool)
        firsts = np.append(np.flatnonzero(opens), len(log))
        following = np.cumsum(opens, dtype=np.int32)
        transitions = histories.where(histories.where(opens).ages()[following - 1] > 0).lengths
        windows = -(-transitions // width) if model.history == "all" else np.minimum(transitions, 1)
        if not windows.any():
            raise ValueError(f"there is nothing to learn from: no user has two {model.predict}s")
        order = np.random.default_rng(0).permutation(windows.sum())  # or neighbouring ids would share rows
        users = np.repeat(np.arange(len(windows)), windows)[order]
        ends = transitions[users] - ranges(np.zeros_like(windows), windows)[order] * width
        lengths = np.minimum(ends, width)
        events = ranges(histories.starts[users] + ends - lengths, lengths)
        self.positions = len(events)

        width = min(width, -(-int(lengths.max()) // 8) * 8)
        starts, self._rows = pack(lengths, width)
        size = (self._rows + 1) * width  # the last row stays empty, to fill steps up
        inputs = Histories(histories.values[events], lengths, users)
        targets = np.zeros((1, size), np.int32)
        filled, first_targets = ranges(starts, lengths), firsts[following[events]]
        targets[0, filled] = histories.values[first_targets]
        sizes = firsts[following[events] + 1] - first_targets
        self._items, self._choices = (
            histories.values,
            [part[sizes > 1] for part in (filled, first_targets, sizes)],
        )
        self._cells = np.concatenate([lay_out(inputs, starts, size), targets]).reshape(
            -1, self._rows + 1, width
        )

        self.steps = min(self._rows, max(MIN_STEPS, -(-len(lengths) // model.batch_size)))
        rows_a_step = -(-self._rows // self.steps)
        lanes = max(1, min(devices.lanes(), rows_a_step, rows_a_step * width // MIN_CELLS_A_LANE))
        pieces = -(-rows_a_step // (lanes * devices.piece_rows(width, model.piece_cells)))
        rows_a_device = -(-rows_a_step // (lanes * pieces * sharding.size()))
        self.shape = (lanes, pieces, rows_a_device * sharding.size(), width)

    def epoch(self, rng: np.random.Generator) -> Epoch:
        lanes, pieces, rows, _ = self.shape
        filled, first_targets, sizes = self._choices
        self._cells[-1].flat[filled] = self._items[first_targets + rng.integers(sizes)]
        dealt = np.full(self.steps * lanes * pieces * rows, self._rows)
        dealt[: self._rows] = rng.permutation(self._rows)
        cells = self._cells.take(dealt.reshape(-1, self.steps).T, axis=1)
        seeds = rng.integers(2**32, size=(self.steps, lanes, pieces), dtype=np.uint32)
        return Epoch(cells.reshape(-1, self.steps, *self.shape), seeds)
