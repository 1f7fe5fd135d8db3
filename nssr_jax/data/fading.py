"""How old events are, by clocks that need no unit of time."""

import numpy as np
from jaxtyping import Float, Int

from nssr_jax.data.log import Log
from nssr_jax.data.present import is_dated, present
from nssr_jax.data.sequences import Histories, Sequences


def ages(log: Log) -> Float[np.ndarray, " events"]:
    """The share of the log's events that came after each; 0 throughout if nothing tells."""
    later = np.zeros(len(log), np.float32)
    if log.times is not None and is_dated(log):
        clock = np.minimum(log.times, present(log.times))
    elif log.in_order:
        clock = log.rows
    else:
        return later
    order = np.argsort(clock)
    later[order] = 1 - np.searchsorted(clock[order], clock[order], "right") / len(log)
    return later


def weights(log: Log, half_life: float | None) -> Float[np.ndarray, " events"]:
    return np.ones(len(log), np.float32) if half_life is None else np.exp2(-ages(log) / half_life)


def basket_ages(histories: Histories) -> Int[np.ndarray, " events"]:
    """How many of its history's baskets follow each event's. Without times, every event is a basket."""
    starts = np.ones(len(histories.values), bool)
    if histories.times is not None:
        starts[1:] = (np.diff(histories.times) != 0) | (np.diff(histories.owners()) != 0)
    return Sequences(histories.values, histories.lengths).where(starts).ages()[np.cumsum(starts) - 1]
