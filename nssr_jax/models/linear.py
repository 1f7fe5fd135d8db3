"""Item-item models: a history's score for an item is a weighted sum of its items' links to it."""

__lazy_modules__ = ["scipy.linalg"]  # only fitting needs it

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import lapack
from scipy.sparse import coo_array, csr_array

from nssr_jax.checks import require_number, require_sizes
from nssr_jax.data import fading
from nssr_jax.data.log import Log
from nssr_jax.data.sequences import Histories
from nssr_jax.models import sparse
from nssr_jax.models.base import Model, Space, Weights

MAX_LINKS = 20_000_000  # in all, so a large catalogue has fewer neighbours an item
LINKED_EVENTS = 500  # of each user, the latest: the work grows with their square
BLOCK_LINKS = 2**23
TREND_HALF_LIFE = 0.03
SUCCESSORS = 10


@dataclass(frozen=True, kw_only=True)
class ItemItem(Model, abstract=True):
    """The settings that `EASE` and `ItemKNN` share.

    Args:
        half_life: Training events fade by half over this share of the log; None keeps them whole.
        history_half_life: Likewise for the history that a list is made for, in its events.
        trend: Scores are multiplied by each item's recent count to this power.
        neighbours: How many links each item keeps.
    """

    half_life: float | None = None
    history_half_life: float | None = 20
    trend: float = 0.25
    neighbours: int = 500

    def __post_init__(self) -> None:
        require_sizes(self, "neighbours")
        require_number("trend", self.trend, below=8)
        for name in ("half_life", "history_half_life"):
            if getattr(self, name) is not None:
                require_number(name, getattr(self, name), zero=False)

    def search_space(self) -> Space:
        """A larger `max_items` is only a matter of memory."""
        space = {name: values for name, values in super().search_space().items() if name != "max_items"}
        return space | {"half_life": (0.02, 5.0), "trend": (0.0, 1.0)}

    def learn(self, log: Log) -> Weights:
        recent = np.bincount(log.histories.values, fading.weights(log, TREND_HALF_LIFE), log.n_items)
        return {"links": sparse.packed(self.links(log)), "recent": recent.astype(np.float32)}

    def links(self, log: Log) -> csr_array:
        raise NotImplementedError

    def score(self, weights: Weights, histories: Histories) -> Float[np.ndarray, "histories items"]:
        recent = weights["recent"]
        sums = self.sums(sparse.unpacked(weights["links"], len(recent)), histories)
        # Unlinked items follow by their recent counts.
        return sums * (recent[None] + 0.3) ** self.trend + (1e-9 * np.log1p(recent))[None]

    def links_of(self, weights: Weights, n_items: int, item: int) -> Float[np.ndarray, " items"]:
        return sparse.unpacked(weights["links"], n_items)[[item]].toarray()[0]

    def sums(self, links: csr_array, histories: Histories) -> Float[np.ndarray, "histories items"]:
        weights = np.exp2(-histories.ages() / (self.history_half_life or np.inf))
        return sparse.dense_product(sparse.by_item(histories, weights, links.shape[0]), links)

    def events(self, log: Log) -> csr_array:
        """Users by items."""
        latest = log.histories.ages() < LINKED_EVENTS
        return sparse.by_item(
            log.histories.where(latest), fading.weights(log, self.half_life)[latest], log.n_items
        )

    def merged(
        self, links: csr_array, earlier: csr_array, rows: Int[np.ndarray, " items"], share: float
    ) -> csr_array:
        """A mean of links and an `earlier` model's, which has a `share` in it and the items at `rows`."""
        known = np.flatnonzero(rows >= 0)
        moves = csr_array(
            (np.ones(len(known), np.float32), (known, rows[known])), (len(rows), earlier.shape[0])
        )
        mean = (links * (1 - share) + moves @ earlier @ moves.T * share).astype(np.float32).tocsr()
        return sparse.strongest([mean], self.most_links(len(rows)))

    def most_links(self, n_items: int) -> int:
        return max(1, min(self.neighbours, MAX_LINKS // n_items))


@dataclass(frozen=True, kw_only=True)
class ItemKNN(ItemItem):
    """Links by the cosine of two items' users, in which a user with more items counts for less."""

    name = "item-knn"

    def links(self, log: Log) -> csr_array:
        events = self.events(log)
        sizes = np.diff(events.indptr).clip(1)
        shrunk = 1 / (np.sqrt(np.bincount(events.indices, events.data**2, log.n_items)) + 1)
        left = sparse.scaled(events, sizes**-0.5, shrunk).T.tocsr()
        right = sparse.scaled(events, np.ones(len(sizes)), shrunk)
        work = np.bincount(events.indices, sizes.repeat(np.diff(events.indptr)), log.n_items).clip(
            1, log.n_items
        )
        ends = np.flatnonzero(np.diff(work.cumsum() // BLOCK_LINKS)) + 1

        def blocks() -> Iterator[csr_array]:
            for first, end in pairwise([0, *ends, log.n_items]):
                block = left[first:end] @ right
                block.data[block.indices == np.arange(first, end).repeat(np.diff(block.indptr))] = 0
                yield block

        return sparse.strongest(blocks(), self.most_links(log.n_items))


@dataclass(frozen=True, kw_only=True)
class Successors(ItemItem, abstract=True):
    """Links to the items that came soon after, by 1 / their distance, shrunk as `ItemKNN`'s are."""

    neighbours: int = 200

    def links(self, log: Log) -> csr_array:
        histories, shape = log.histories.last(LINKED_EVENTS), (log.n_items, log.n_items)
        items, ages, total = histories.values, histories.ages(), csr_array(shape, dtype=np.float32)
        for lag in range(1, SUCCESSORS + 1):
            firsts = np.flatnonzero(ages >= lag)
            firsts = firsts[items[firsts] != items[firsts + lag]]
            weights = np.full(len(firsts), 1 / lag, np.float32)
            total += csr_array((weights, (items[firsts], items[firsts + lag])), shape)
        shrunk = 1 / (np.sqrt(np.bincount(items, minlength=log.n_items)) + 1)
        return sparse.strongest([sparse.scaled(total, shrunk, shrunk)], self.most_links(log.n_items))


@dataclass(frozen=True, kw_only=True)
class EASE(ItemItem):
    """Steck (2019): each item's users, regressed on all the other items'. See `ItemItem` for more settings.

    Args:
        regularization: The ridge penalty, as a multiple of an item's mean squared events, or of 10.
        max_items: Only this many are linked, the most popular after fading. It takes 8 x max_items^2 bytes.
    """

    name = "ease"
    half_life: float | None = 0.2
    history_half_life: float | None = 50
    regularization: float = 12
    max_items: int = 4096

    def __post_init__(self) -> None:
        super().__post_init__()
        require_sizes(self, "max_items")
        require_number("regularization", self.regularization, zero=False)

    def links(self, log: Log) -> csr_array:
        events = self.events(log)
        popular = np.sort(np.argsort(-events.sum(0), kind="stable")[: self.max_items])
        events, size = events[:, popular], len(popular)
        gram, by_items = np.empty((size, size), np.float32), events.T.tocsr()
        parts = [slice(first, first + BLOCK_LINKS // size) for first in range(0, size, BLOCK_LINKS // size)]
        for part in parts:
            gram[part] = (by_items[part] @ events).toarray()
        gram[np.diag_indices(size)] += self.regularization * max(float(gram.trace()) / size, 10)
        factor, failed = lapack.spotrf(gram.T, overwrite_a=True)
        if failed:
            raise ValueError("the items' Gram matrix cannot be inverted: raise the regularization")
        inverse = lapack.spotri(factor, overwrite_c=True)[0]  # its upper triangle
        scale = -1 / inverse.diagonal()
        np.fill_diagonal(inverse, 0)
        blocks = (csr_array((inverse[part] + inverse[:, part].T) * scale[None]) for part in parts)
        links = sparse.strongest(blocks, self.most_links(size)).tocoo()
        return coo_array((links.data, (popular[links.row], popular[links.col])), (log.n_items,) * 2).tocsr()
