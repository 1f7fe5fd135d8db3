"""Models that count events and need no training."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from nssr_jax.checks import require_number
from nssr_jax.data.log import DAY, Log
from nssr_jax.data.present import present
from nssr_jax.data.sequences import Histories, Sequences, ranges
from nssr_jax.models.base import Model, Space, Weights


@dataclass(frozen=True, kw_only=True)
class Pop(Model):
    """The items with the most events, the same for everyone."""

    name = "pop"

    def learn(self, log: Log) -> Weights:
        return {"bias": log.targeted().item_counts().astype(np.float32)}

    def score(self, weights: Weights, histories: Sequences) -> Float[np.ndarray, "histories items"]:
        return _biases(weights, histories)


@dataclass(frozen=True, kw_only=True)
class RecentPop(Pop):
    """The most popular items of the last `days`: by default 30, or a tenth of the log if that is less."""

    name = "recent-pop"
    days: float | None = None

    def __post_init__(self) -> None:
        if self.days is not None:
            require_number("days", self.days, below=100_000, zero=False)

    def search_space(self) -> Space:
        return {"days": (1, 365)}

    def learn(self, log: Log) -> Weights:
        log = log.targeted()
        times = log.rows if log.times is None else log.times
        now = present(times)
        span = (now - int(times.min())) // 10
        if log.times is not None:
            span = min(span, 30 * DAY) if self.days is None else int(self.days * DAY)
        recent = log.where(times >= now - span)
        return {"bias": recent.item_counts().astype(np.float32) + _tie_breaks(log)}


@dataclass(frozen=True, kw_only=True)
class BuyAgain(Model):
    """The user's own items, the most frequent and then the latest first; after them, popular ones."""

    name = "buy-again"

    def learn(self, log: Log) -> Weights:
        return {"bias": _tie_breaks(log)} | (
            {"targeted": log.event_types.targeted} if log.event_types else {}
        )

    def score(self, weights: Weights, histories: Histories) -> Float[np.ndarray, "histories items"]:
        scores, histories = _biases(weights, histories), histories.of_types(weights.get("targeted"))
        own = histories.owners(), histories.values
        scores[own] = 0
        np.maximum.at(
            scores, own, (1 - (histories.ages() + 1) / (histories.lengths[own[0]] + 1)).astype(np.float32)
        )
        np.add.at(scores, own, 1)
        return scores


@dataclass(frozen=True, kw_only=True)
class InCart(Model):
    """The items that the user has had an event with, but no target event since; after them, popular ones.

    The type that most often led to a target event comes first, such as a cart before a view, then the latest.
    """

    name = "in-cart"

    def learn(self, log: Log) -> Weights:
        if log.event_types is None or log.types is None or log.is_target().all():
            raise ValueError("in-cart needs event types, of which only some are targets")
        targeted = log.event_types.targeted
        taken = np.bincount(log.types, ~is_open(log.histories, log.is_target()), len(targeted))
        rates = taken / np.bincount(log.types, minlength=len(targeted)).clip(1)
        return {"bias": _tie_breaks(log), "targeted": targeted, "standing": rates.argsort().argsort()}

    def score(self, weights: Weights, histories: Histories) -> Float[np.ndarray, "histories items"]:
        scores = _biases(weights, histories)
        waiting = histories.where(is_open(histories, weights["targeted"][histories.types]))
        standing = 1 + weights["standing"][waiting.types] + 1 / (waiting.ages() + 2)
        np.maximum.at(scores, (waiting.owners(), waiting.values), standing.astype(np.float32))
        return scores


def is_open(histories: Sequences, is_target: Bool[np.ndarray, " events"]) -> Bool[np.ndarray, " events"]:
    """Whether each event comes after its history's last target event with its item."""
    rows, _, pairs = histories.distinct()
    last = np.full(len(rows), -1)
    np.maximum.at(last, pairs[is_target], np.flatnonzero(is_target))
    return np.arange(len(pairs)) > last[pairs]


@dataclass(frozen=True, kw_only=True)
class Transitions(Model):
    """What most often came straight after the user's last item; after that, popular items."""

    name = "transitions"

    def learn(self, log: Log) -> Weights:
        items = log.histories.values.astype(np.int64)
        followed = np.flatnonzero(log.histories.ages() > 0)
        edges, counts = np.unique(items[followed] * log.n_items + items[followed + 1], return_counts=True)
        sources, targets = np.divmod(edges, log.n_items)
        offsets = np.searchsorted(sources, np.arange(log.n_items + 1))
        return {"bias": _tie_breaks(log), "offsets": offsets, "targets": targets, "counts": counts}

    def score(self, weights: Weights, histories: Sequences) -> Float[np.ndarray, "histories items"]:
        offsets, targets, counts = (np.asarray(weights[name]) for name in ("offsets", "targets", "counts"))
        scores, last = _biases(weights, histories), histories.last(1)
        degrees = offsets[last.values + 1] - offsets[last.values]
        edges = ranges(offsets[last.values], degrees)
        scores[np.repeat(last.owners(), degrees), targets[edges]] += counts[edges]
        return scores


def _biases(weights: Weights, histories: Sequences) -> Float[np.ndarray, "histories items"]:
    return np.asarray(weights["bias"])[None].repeat(len(histories), 0)


def _tie_breaks(log: Log) -> Float[np.ndarray, " items"]:
    """Under 1 and rising with popularity. Ties count against a target, so a fair baseline has none."""
    return (np.argsort(np.argsort(log.targeted().item_counts(), kind="stable")) / log.n_items).astype(
        np.float32
    )
