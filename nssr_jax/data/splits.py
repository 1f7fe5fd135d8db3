"""Ways to hold events out of training."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool

from nssr_jax.data.log import Log


@dataclass(frozen=True)
class Holdout:
    """What each user did next (`targets`), and all that they did before it (`history`)."""

    history: Log
    targets: Log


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
    ages, lengths = log.histories.ages(), log.histories.lengths
    scored = np.repeat(lengths >= 3, lengths)
    return _split(log, valid=scored & (ages == 1), test=scored & (ages == 0))


def _split(log: Log, valid: Bool[np.ndarray, " events"], test: Bool[np.ndarray, " events"]) -> Split:
    train = log.where(~valid & ~test)
    return Split(train, Holdout(train, log.where(valid)), Holdout(log.where(~test), log.where(test)))
