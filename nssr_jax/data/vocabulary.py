"""From a table of items to numbers: TF-IDF over its terms, and a few dense features that sum those up."""

import math
import re
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array

from nssr_jax.data.items import Items, is_given
from nssr_jax.data.log import as_id
from nssr_jax.data.sequences import Sequences

FEATURES = 256  # at most, for the terms and for each column of vectors
MAX_TERMS = 50_000
SAMPLE = 100_000  # items, which choose the terms and the axes
WORDS_A_VALUE = 200
FEWEST_PAIRS, MOST_PAIRS, STANDARD_ERRORS = 2000, 10_000, 3  # to tell a column from noise
BINS, BINS_A_GROUP = 16, 4
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese go by characters
WORD = re.compile(rf"[{UNSPACED}]|[^\s!-/:-@\[-`{{-~{UNSPACED}]+")


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """`edges` part each column of numbers into bins. `vector_axes` has a column's mean, then its axes.

    The `ignored` columns said nothing about which items follow each other.
    """

    terms: list[str]
    edges: dict[str, list[float]]
    idf: Float[np.ndarray, " terms"]
    axes: Float[np.ndarray, "terms features"]
    vector_axes: dict[str, Float[np.ndarray, "size 1+features"]]
    ignored: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, items: Items, histories: Sequences | None = None) -> "Vocabulary | None":
        """None if the items have nothing of use in common. `histories` hold rows of `items`."""
        ignored = [] if histories is None else _noise(items, histories)
        sample = _without(items, ignored).of(np.random.default_rng(0).permutation(items.ids)[:SAMPLE])
        if (bare := cls.without_axes(sample)) is None:
            return None
        return replace(bare, axes=_axes(bare.tf_idf(sample)) if bare.terms else bare.axes, ignored=ignored)

    @classmethod
    def without_axes(cls, items: Items) -> "Vocabulary | None":
        edges, vector_axes = {}, {}
        for name, values in items.columns.items():
            if values.dtype != object and len(given := values[is_given(values)]) > 1:
                if values.ndim == 1:
                    edges[name] = np.quantile(given, np.arange(1, BINS) / BINS).tolist()
                else:
                    vector_axes[name] = np.column_stack([given.mean(0), _axes(given - given.mean(0))])
        counts = Counter(term for terms in _terms(items, edges) for term in terms)
        shared = [(term, n) for term, n in counts.most_common(MAX_TERMS) if 1 < n < len(items)]
        if not shared and not vector_axes:
            return None
        idf = np.log((1 + len(items)) / np.array([1 + n for _, n in shared])).astype(np.float32)
        return cls([term for term, _ in shared], edges, idf, np.zeros((len(idf), 0), np.float32), vector_axes)

    def tf_idf(self, items: Items) -> csr_array:
        """Items by terms, in rows of length 1, or 0 for an item without a known term."""
        known, columns, ends = {term: n for n, term in enumerate(self.terms)}, array("i"), [0]
        for terms in _terms(_without(items, self.ignored), self.edges):
            columns.extend(known[term] for term in terms if term in known)
            ends.append(len(columns))
        owners, weights = np.arange(len(items)).repeat(np.diff(ends)), self.idf[columns]
        weights /= np.sqrt(np.bincount(owners, weights**2))[owners]
        return csr_array((weights, columns, np.array(ends, np.int32)), (len(items), len(self.terms)))

    def features(self, items: Items, tf_idf: csr_array) -> Float[np.ndarray, "items features"]:
        parts = [tf_idf @ self.axes]
        for name, axes in self.vector_axes.items():
            vectors = items.columns.get(name, np.full(len(items), np.nan))
            if vectors.shape[1:] == axes.shape[:1]:
                centred = vectors - axes[:, 0]
                centred[~is_given(vectors)] = 0
                parts.append(centred @ axes[:, 1:])
            elif vectors.ndim == 1 and not is_given(vectors).any():
                parts.append(np.zeros((len(items), axes.shape[1] - 1)))
            else:
                raise ValueError(f"the column {name!r} must hold vectors of {len(axes)} numbers, as it did")
        return np.hstack(
            [part / np.linalg.norm(part, axis=1, keepdims=True).clip(1e-6) for part in parts],
            dtype=np.float32,
        )


def _without(items: Items, names: Collection[str]) -> Items:
    return Items(items.ids, {name: values for name, values in items.columns.items() if name not in names})


def _noise(items: Items, histories: Sequences) -> list[str]:
    """The columns by which an item is no more and no less like the next one than like any other."""
    rng, values, followed = np.random.default_rng(0), histories.values, np.flatnonzero(histories.ages() > 0)
    followed = rng.choice(followed, min(len(followed), MOST_PAIRS), replace=False)
    pairs = np.unique(np.sort([values[followed], values[followed + 1]], 0), axis=1)
    if (pairs := pairs[:, pairs[0] != pairs[1]]).shape[1] < FEWEST_PAIRS:
        return []
    rows, places = np.unique(rng.permuted(pairs, axis=0), return_inverse=True)
    (firsts, nexts), noise = places.reshape(2, -1), []
    others = rng.permutation(nexts)
    others = np.where(others == firsts, nexts, others)
    for name, column in items.columns.items():
        if vocabulary := Vocabulary.without_axes(one := Items(items.ids[rows], {name: column[rows]})):
            parts = (tf_idf := vocabulary.tf_idf(one)), vocabulary.features(one, tf_idf)
            leads = np.sum([(part[firsts] * (part[nexts] - part[others])).sum(1) for part in parts], 0)
            noise += [name] * bool(abs(leads.mean()) < STANDARD_ERRORS * leads.std() / np.sqrt(len(leads)))
    return noise


def _axes(rows: Any) -> Float[np.ndarray, "size features"]:
    from sklearn.utils.extmath import randomized_svd  # slow to import, and only fitting needs it

    return randomized_svd(rows, min(FEATURES, *rows.shape), n_iter=3, random_state=0)[2].T.astype(np.float32)


def _terms(items: Items, edges: dict[str, list[float]]) -> Iterator[dict[str, None]]:
    """Each item's distinct terms, in a fixed order. Words are shared among the columns."""
    columns = {name: values.tolist() for name, values in items.columns.items() if values.ndim == 1}
    for row in range(len(items)):
        terms = []
        for name, values in columns.items():
            if isinstance(cell := values[row], str):
                for value in filter(None, map(str.strip, cell.casefold().split("|"))):
                    terms.append(f"{name}={value}")
                    terms += [] if value.isdigit() else WORD.findall(value)[:WORDS_A_VALUE]
            elif math.isfinite(cell):
                terms.append(f"{name}={as_id(cell)}")  # it may be a category's code
                if name in edges:
                    place = bisect_left(edges[name], cell)
                    terms += f"{name}<{place}", f"{name}<<{place // BINS_A_GROUP}"
        yield dict.fromkeys(terms)
