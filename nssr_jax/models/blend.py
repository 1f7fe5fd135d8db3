"""The parts of `auto` as features of a history and an item, which a few coefficients add up."""

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import matmul
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array, eye_array, vstack

from nssr_jax.data import fading
from nssr_jax.data.log import Log
from nssr_jax.data.sequences import Histories
from nssr_jax.models import sparse
from nssr_jax.models.base import NewItems, Weights
from nssr_jax.models.counting import is_open
from nssr_jax.models.linear import EASE, ItemItem, ItemKNN, Successors

LINKED: dict[str, ItemItem] = {"item-knn": ItemKNN(), "ease": EASE(), "successors": Successors()}
# Each feature's half-life in the history's events, and whether it is a logarithm.
SUMS: dict[str, list[tuple[float, bool]]] = {
    "item-knn": [(4, True), (np.inf, True)],
    "ease": [(np.inf, True), (np.inf, False)],
    "successors": [(1, True)],
    "words": [(4, False)],
}
FAINT = 2**-16  # an event that has faded further has no links
DENSE_ITEMS = 2**14  # up to so many, a history links to most, and dense sums are faster
LINK_FLOOR = 0.1  # of a history's strongest link to a new item: weaker ones hardly count
MOST_SHARE = 10  # for the history's own items
TREND_HALF_LIVES = (0.003, 0.03, 0.2, np.inf)  # as shares of the log's events
TREND_FLOORS = np.array([[0.1], [0.3], [0.3], [0.3]], np.float32)
AGE_FLOOR = 0.01
# The coefficients without validation, and where the search for them starts.
SHARED = {
    "transformer": [0.3],
    "item-knn": [0.3, 0.4],
    "ease": [0.3, 0.2],
    "successors": [0.1],
    "words": [0.5],
    "trend": [0.15, 0.6, 0.0, -0.3],
    "age": [0.0],
}
REPEATS = [1.0, 0.5, 0.5, 0.5] + [0.0] * 9
TYPE_FEATURES = 3

Coefficients = dict[str, Float[np.ndarray, " features"]]
Dense = Float[np.ndarray, "histories items"]


class Linked(NamedTuple):
    """One feature of a part, at `places` in a flattened [histories, items] array that is otherwise zero."""

    part: str
    number: int
    places: Int[np.ndarray, " n"] | slice
    values: Float[np.ndarray, " n"]


class Own(NamedTuple):
    """The features of each history's own items, by part."""

    rows: Int[np.ndarray, " n"]
    items: Int[np.ndarray, " n"]
    features: dict[str, Float[np.ndarray, "n features"]]


def usual_coefficients(log: Log) -> Coefficients:
    types = [0.0] * TYPE_FEATURES * (len(log.event_types.names) if log.event_types else 0)
    usual = SHARED | {"repeats": REPEATS, "types": types}
    return {name: np.array(values, np.float32) for name, values in usual.items()}


def kept(coefficients: Coefficients) -> list[str]:
    """The names of the parts that count."""
    return [name for name in (*SHARED, "repeats", "types") if coefficients[name].any()]


def learn(log: Log, tf_idf: csr_array | None, wanted: Iterable[str]) -> Weights:
    """What the parts need that are not trained by gradients. Item-knn also gives the similar items."""
    links = {name: LINKED[name].links(log) for name in LINKED.keys() & {"item-knn", *wanted}}
    matrices = links | ({} if tf_idf is None else {"words": tf_idf})
    ages, targets = np.zeros(log.n_items, np.float32), log.targeted()
    np.maximum.at(ages, log.histories.values, fading.ages(log))
    again = np.bincount(targets.histories.values, targets.repeats(), log.n_items)
    rates = (again + 10 * targets.repeat_share + 0.01) / (targets.item_counts() + 10)
    weights = {"counts": counts(log), "ages": ages, "repeat_rates": rates.astype(np.float32)}
    weights |= {} if log.event_types is None else {"targeted": log.event_types.targeted}
    return weights | {name: sparse.packed(matrix) for name, matrix in matrices.items()}


def with_items(weights: Weights, new: NewItems) -> Weights:
    """A new item is as popular as its nearest. In a history, their links stand in for its own."""
    known, total = new.nearest.shape[1], sum(new.nearest.shape)
    grown: Weights = {
        name: np.hstack([weights[name], np.expm1(np.log1p(weights[name]) @ new.nearest.T)])
        for name in ("counts", "ages", "repeat_rates")
    }
    for name in LINKED.keys() & weights:
        grown[name] = weights[name] | {"starts": np.pad(weights[name]["starts"], (0, total - known), "edge")}
    before = sparse.unpacked(weights["stand_ins"], known) if "stand_ins" in weights else eye_array(known)
    grown["stand_ins"] = sparse.packed(vstack([before, new.nearest], "csr", np.float32))
    words = sparse.unpacked(weights["words"], new.tf_idf.shape[1])
    return weights | grown | {"words": sparse.packed(vstack([words, new.tf_idf], "csr"))}


def counts(log: Log, events: Any = None) -> Float[np.ndarray, "half_lives items"]:
    """`events` is the size of the log that this one follows, whose half-lives then hold."""
    ages, items = fading.ages(log) * len(log), log.histories.values
    half_lives = _half_lives(events or len(log))
    return np.stack(
        [np.bincount(items, np.exp2(-ages / life), log.n_items) for life in half_lives], dtype=np.float32
    )


def trend(counts: Float[np.ndarray, "half_lives items"]) -> Float[np.ndarray, "half_lives items"]:
    return np.log(counts + TREND_FLOORS)


def fadings(events: Any, ages: int | Int[np.ndarray, " n"]) -> Float[np.ndarray, "half_lives n"]:
    """What is left of a count after `ages` more events, in a log of so many `events`."""
    half_lives: Any = _half_lives(events)[:, None]
    return np.exp2(-np.asarray(ages).reshape(1, -1) / half_lives)


def _half_lives(events: Any) -> Float[np.ndarray, " half_lives"]:
    return np.array(TREND_HALF_LIVES) * events


def _shares(
    faded: csr_array, links: csr_array, is_new: Bool[np.ndarray, " places"]
) -> tuple[Any, np.ndarray]:
    """The places of the summed links, and each as a share of its history's highest for a new item."""
    sums = faded @ links
    lengths = np.diff(sums.indptr)
    places = np.repeat(np.arange(len(lengths)) * sums.shape[1], lengths) + sums.indices
    highest = np.maximum.reduceat(sums.data * is_new[places], sums.indptr[:-1][lengths > 0])
    scales = np.divide(1, highest, out=np.zeros_like(highest), where=highest > 1e-20)
    return places, np.minimum(sums.data * scales.repeat(lengths[lengths > 0]), MOST_SHARE)


def _dense_shares(
    faded: csr_array, links: csr_array, is_new: Bool[np.ndarray, " places"]
) -> tuple[Any, np.ndarray]:
    sums = sparse.dense_product(faded, links)
    highest = (sums * is_new.reshape(sums.shape)).max(1, keepdims=True)
    sums *= np.divide(1, highest, out=np.zeros_like(highest), where=highest > 1e-20)
    return slice(None), np.minimum(sums, MOST_SHARE, out=sums).reshape(-1)


class Features:
    """`of_items` has the parts that are the same for every history."""

    def __init__(self, weights: Weights) -> None:
        self.n_items, self.targeted = len(weights["ages"]), weights.get("targeted")
        self.of_items = {"trend": trend(weights["counts"]), "age": np.log(weights["ages"] + AGE_FLOOR)[None]}
        self._of_own = np.vstack([self.of_items["trend"][1:], np.log(weights["repeat_rates"])]).T.copy()
        first = [sparse.unpacked(weights["stand_ins"], self.n_items)] if "stand_ins" in weights else []
        self.links = {
            name: [*first, sparse.unpacked(weights[name], self.n_items)] for name in LINKED.keys() & weights
        }
        if "words" in weights:
            tf_idf = sparse.unpacked(weights["words"], int(weights["words"]["indices"].max(initial=0)) + 1)
            self.links["words"] = [tf_idf, tf_idf.T.tocsr()]

    def linked(self, names: Iterable[str], histories: Histories) -> Iterator[Linked]:
        """The features of those parts that go by the history's items, in the order of `SUMS`."""
        names = [name for name in names if name in self.links]
        half_lives = [*{half_life for name in names for half_life, _ in SUMS[name]}]
        weightings = [np.exp2(-histories.ages() / half_life) for half_life in half_lives]
        weightings = [weights * (weights >= FAINT) for weights in weightings]
        faded = dict(zip(half_lives, sparse.each_by_item(histories, weightings, self.n_items), strict=True))
        is_new = np.ones(len(histories) * self.n_items, bool)
        is_new[histories.owners().astype(int) * self.n_items + histories.values] = False
        for name in names:
            *first, last = self.links[name]
            shares_of = _dense_shares if self.n_items <= DENSE_ITEMS else _shares
            sums = {
                life: shares_of(reduce(matmul, first, faded[life]), last, is_new) for life in dict(SUMS[name])
            }
            for number, (half_life, logged) in enumerate(SUMS[name]):
                places, shares = sums[half_life]
                values = np.log1p(np.maximum(shares, 0) * (1 / LINK_FLOOR)) if logged else shares
                yield Linked(name, number, places, values)

    def own(self, histories: Histories) -> Own:
        """Having had it; how often and how lately; the history's size; the item's trend and repeat rate.

        The last feature of "repeats", which is left for the caller, is the sum of the shared parts.
        """
        rows, items, events = histories.distinct()
        baskets, lately = fading.basket_ages(histories), np.exp2(-histories.ages() / 3)
        fadings = None, np.exp2(-baskets / 4), lately, np.exp2(-baskets / 16), baskets == 0
        counts = [np.log1p(np.bincount(events, weights)) for weights in fadings]
        sizes = np.log([baskets[histories.starts[rows]] + 1, histories.lengths[rows]])
        columns = [np.ones(len(rows)), *counts, *sizes, *self._of_own[items].T, np.zeros(len(rows))]
        features = {"repeats": np.stack(columns, 1), "types": np.zeros((len(rows), 0))}
        if self.targeted is not None and histories.types is not None:
            counted = self.targeted[histories.types]
            counted |= is_open(histories, counted)  # a purchase empties the cart
            by_type = np.zeros((len(rows), len(self.targeted), TYPE_FEATURES))
            values = np.stack([counted, counted * lately, counted * (histories.ages() == 0)], 1)
            np.maximum.at(by_type, (events, histories.types), values)
            features["types"] = by_type.reshape(len(rows), len(self.targeted) * TYPE_FEATURES)
        return Own(rows, items, features)
