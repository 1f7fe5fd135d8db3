"""Ways to hold events out of training."""

from dataclasses import dataclass
from datetime import date

import numpy as np
from jaxtyping import Bool

from nssr_jax.data.log import Log, nanoseconds

VALIDATION_USERS = 10_000


@dataclass(frozen=True)
class Holdout:
    """What each user did next (`targets`), and all that they did before it (`history`).

    `cold_users` had later events but no history, and are not scored.
    """

    history: Log
    targets: Log
    cold_users: int = 0


@dataclass(frozen=True)
class Split:
    """`test.history` is `train` plus the validation targets."""

    train: Log
    valid: Holdout
    test: Holdout


def leave_one_out(log: Log) -> Split:
    """Test on each user's last event and validate on the one before.

    Users with under three events train but are not scored.
    """
    return _last_two(log, np.ones(len(log), bool))


def last_basket(log: Log) -> Split:
    """Like `leave_one_out`, but a user's events of one time are held out, and scored, together."""
    return _last_two(log, log.basket_starts())


def temporal_split(log: Log, at: str | date) -> Split:
    """Test on all events from the ISO date or time `at` on (UTC unless it has a zone).

    Validation takes users' last baskets before it.
    """
    if log.times is None:
        raise ValueError("the log has no times, so it cannot be split at a date")
    later = log.times >= nanoseconds(at)
    if later.all() or not later.any():
        first, last = log.time_range() or ("", "")
        raise ValueError(f"{at} does not split the log, which runs from {first} to {last}")
    past, future = log.where(~later), log.where(later)
    warm = past.histories.lengths > 0
    targets = future.where(np.repeat(warm, future.histories.lengths))
    valid = latest_baskets(past)
    return Split(
        valid.history,
        valid,
        Holdout(past, targets, int(np.count_nonzero(~warm & (future.histories.lengths > 0)))),
    )


def latest_baskets(log: Log, after: int | None = None) -> Holdout:
    """A validation set: the last baskets of up to 10,000 users who have two events before theirs.

    With `after` (nanoseconds), only baskets later than that. If no user has two baskets, last events.
    """
    for starts in (log.basket_starts(), np.ones(len(log), bool)):
        last = _basket_ages(log, starts) == 0
        eligible = log.histories.where(~last).lengths >= 2
        if eligible.any():
            break
    if after is not None:
        last &= log.times is not None and log.times > after
    users = np.flatnonzero(eligible & (log.histories.where(last).lengths > 0))
    held = last & np.isin(
        log.histories.owners(), np.random.default_rng(0).permutation(users)[:VALIDATION_USERS]
    )
    return Holdout(log.where(~held), log.where(held))


def _basket_ages(log: Log, starts: Bool[np.ndarray, " events"]) -> np.ndarray:
    """How many of the same user's baskets come after each event's."""
    return log.histories.where(starts).ages()[np.cumsum(starts) - 1]


def _last_two(log: Log, starts: Bool[np.ndarray, " events"]) -> Split:
    ages = _basket_ages(log, starts)
    scored = np.repeat(log.histories.where(starts).lengths >= 3, log.histories.lengths)
    valid, test = scored & (ages == 1), scored & (ages == 0)
    train = log.where(~valid & ~test)
    return Split(train, Holdout(train, log.where(valid)), Holdout(log.where(~test), log.where(test)))
