"""The settings that suit a log."""

from typing import Any

import numpy as np

from nssr_jax.data.log import Log

LARGE_BASKET = 3  # events, on average
LEAST_TARGETS = 0.1  # as a share of all baskets


def sizes(model: Any, log: Log, given: dict[str, Any]) -> dict[str, Any]:
    """For a learned `model`, which has the `given` settings and otherwise its defaults."""
    lengths = log.histories.lengths
    longer = np.quantile(lengths, 0.9)
    max_len = given.get("max_len", next((length for length in (20, 50, 100) if length >= longer), 200))
    # A step passes over the whole item table, so it should train on enough positions to be worth that.
    window = np.clip(lengths - 1, 1, max_len).mean()
    batch_size = max(model.batch_size, int(max(4096, log.n_items / 8) / window))
    chosen = {"history": "all", "max_len": max_len, "batch_size": batch_size}
    if model.dropout and len(log) < 50 * log.n_items:
        chosen["dropout"] = 0.5
    if model.negative_weight:
        # The paper's weight suits thousands of items; among fewer, negatives would weigh next to nothing.
        chosen["negative_weight"] = round(min(0.5, max(model.negative_weight, 3 / log.n_items)), 4)
    return chosen


def has_baskets(log: Log) -> bool:
    log = log.targeted()
    baskets = log.histories.where(log.basket_starts()).lengths
    # Of a user's baskets, the first is no target and the last may be held out.
    targets = np.maximum(baskets - 2, 0).sum()
    return len(log) >= LARGE_BASKET * baskets.sum() and targets >= LEAST_TARGETS * baskets.sum()
