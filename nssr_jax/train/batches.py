"""Training windows packed into rows, and each epoch's deal of those rows into steps and microbatches."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, UInt32

from nssr_jax.data.log import Log
from nssr_jax.data.packing import lay_out, one_a_row, pack
from nssr_jax.data.sequences import Histories, ranges
from nssr_jax.models.sequential import LearnedModel
from nssr_jax.ops import sharding, threads
from nssr_jax.ops.microbatches import rows_at_once

MIN_STEPS = 16  # a small log gets smaller batches, or its epochs would hardly move the weights
MIN_TOKENS_A_THREAD = 1000
FEW_TOKENS = 2**22
UNTIMED_EVERY = 10  # windows; such a one has no gaps, as a history that is given without times has none
SAME_BASKET_SHARE = 0.5  # of targets under predict="both", where there is a choice


class Epoch(NamedTuple):
    """The targets of all rows; the `rows` of each microbatch; and `seeds` for its dropout and negatives."""

    targets: Int[np.ndarray, "all_rows length"]
    in_same_basket: Bool[np.ndarray, "all_rows length"] | None
    rows: Int[np.ndarray, "steps microbatches rows"]
    seeds: UInt32[np.ndarray, "steps microbatches"]


class _Wanted(NamedTuple):
    """The target events' `items`, and where among them the rest of each event's basket and the next lie."""

    items: Int[np.ndarray, " targets"]
    rest_start: Int[np.ndarray, " events"]
    next_start: Int[np.ndarray, " events"]
    next_end: Int[np.ndarray, " events"]

    @classmethod
    def of(cls, log: Log, by_basket: bool, lookahead: int) -> "_Wanted":
        targets, so_far = log.targeted(), np.cumsum(log.is_target(), dtype=np.int32)
        next_start, next_end = so_far, so_far + 1
        if by_basket:
            next_start, ends = so_far[_basket_ends(log) - 1], _basket_ends(targets)
            next_end = np.append(ends, len(targets))[next_start]
        next_end = np.maximum(next_end, next_start + min(lookahead, len(targets)))
        own_end = np.repeat(targets.histories.ends.astype(np.int32), log.histories.lengths)
        return cls(targets.histories.values, so_far, next_start, np.minimum(next_end, own_end))

    @classmethod
    def themselves(cls, log: Log) -> "_Wanted":
        """For the cloze task. An event of a type that is no target has -1."""
        events = np.arange(len(log), dtype=np.int32)
        return cls(np.where(log.is_target(), log.histories.values, -1), events, events, events + 1)

    @property
    def has_next(self) -> Bool[np.ndarray, " events"]:
        return self.next_start < self.next_end


def _basket_ends(log: Log) -> Int[np.ndarray, " events"]:
    opens = log.basket_starts()
    return np.append(np.flatnonzero(opens), len(log))[np.cumsum(opens)]


class Batches:
    """`tokens` has every row, and then an `empty_row` to fill steps up. Nothing here depends on the cores."""

    def __init__(self, model: LearnedModel, log: Log) -> None:
        histories, length, encoder = log.histories, model.max_len, model.network.encoder
        by_basket, lookahead = model.predict != "event", model.lookahead or 1
        wanted = _Wanted.themselves(log) if model.mask_share else _Wanted.of(log, by_basket, lookahead)
        has_target = wanted.rest_start < wanted.next_end if model.predict == "both" else wanted.has_next
        transitions = histories.where(has_target).lengths
        windows = -(-transitions // length) if model.history == "all" else np.minimum(transitions, 1)
        if not windows.any():
            if not log.is_target().all():
                raise ValueError("there is nothing to learn from: no target event follows another event")
            unit = "basket" if model.predict == "basket" else "event"
            raise ValueError(f"there is nothing to learn from: no user has two {unit}s")
        order = np.random.default_rng(0).permutation(windows.sum())  # or neighbouring ids would share rows
        users = np.repeat(np.arange(len(windows)), windows)[order]
        ends = transitions[users] - ranges(np.zeros_like(windows), windows)[order] * length
        lengths = np.minimum(ends, length)
        events = ranges(histories.starts[users] + ends - lengths, lengths)
        self.positions = len(events)

        length = min(length, -(-int(lengths.max()) // 8) * 8)
        starts, self.empty_row = (pack if encoder.packed else one_a_row)(lengths, length)
        times = log.times[events] if model.encodes_times and log.times is not None else None
        if times is not None and model.gaps:
            times = times * np.repeat(np.arange(len(lengths)) % UNTIMED_EVERY > 0, lengths)
        types = None if log.types is None else log.types[events]
        inputs = Histories(histories.values[events], lengths, users, times, types)
        # A small log gets spare rows, so that logs of about its size share a compiled step.
        spare = self.empty_row * length < FEW_TOKENS
        self.tokens = lay_out(
            inputs, starts, (1 << self.empty_row.bit_length() if spare else self.empty_row + 1, length)
        )

        self._items, self._targets = wanted.items, np.zeros_like(self.tokens.items)
        filled, self._both = ranges(starts, lengths), model.predict == "both"
        bounds = [each[events] for each in wanted[1:]]
        self._targets.reshape(-1)[filled] = wanted.items[bounds[0]]
        has_choice = lookahead > 1 or (by_basket and not log.basket_starts().all())
        self._choices = (filled, *bounds) if has_choice else None

        self.steps = min(self.empty_row, max(MIN_STEPS, -(-len(lengths) // model.batch_size)))
        rows_a_step = -(-self.empty_row // self.steps)
        self.most_threads = max(1, min(rows_a_step, rows_a_step * length // MIN_TOKENS_A_THREAD))
        halves = 2 if self.most_threads > 1 and threads.are_useful() else 1  # an even number shares out well
        microbatches = halves * -(-rows_a_step // (halves * rows_at_once(encoder, length)))
        self.shape = (
            self.steps,
            microbatches,
            sharding.size() * -(-rows_a_step // (microbatches * sharding.size())),
        )

    def epoch(self, rng: np.random.Generator) -> Epoch:
        targets, in_same_basket = self._targets, None
        if self._choices:
            filled, rest_start, next_start, next_end = self._choices
            same = (rng.random(len(filled)) < SAME_BASKET_SHARE) | (next_start == next_end)
            same &= (rest_start < next_start) & self._both
            drawn = rng.integers(np.where(same, rest_start, next_start), np.where(same, next_start, next_end))
            targets, in_same_basket = np.zeros_like(targets), np.zeros(targets.shape, bool)
            targets.reshape(-1)[filled], in_same_basket.reshape(-1)[filled] = self._items[drawn], same
        dealt = np.full(np.prod(self.shape), self.empty_row, np.int32)
        dealt[: self.empty_row] = rng.permutation(self.empty_row)
        seeds = rng.integers(2**32, size=self.shape[:2], dtype=np.uint32)
        return Epoch(targets, in_same_basket, dealt.reshape(-1, self.steps).T.reshape(self.shape), seeds)
