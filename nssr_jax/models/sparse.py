"""Sparse matrices of users or items by items, and their place among a model's weights."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array, vstack
from scipy.sparse._sparsetools import csc_matvec

from nssr_jax.data.sequences import Sequences
from nssr_jax.models.base import Weights


def by_item(histories: Sequences, weights: np.ndarray, n_items: int, *, summed: bool = False) -> csr_array:
    """A row a history, with the highest of each item's events' `weights`, or their sum."""
    return each_by_item(histories, [weights], n_items, summed=summed)[0]


def each_by_item(
    histories: Sequences, weightings: list[np.ndarray], n_items: int, *, summed: bool = False
) -> list[csr_array]:
    rows, items, events = histories.distinct()
    places = items.astype(np.int32), np.searchsorted(rows, np.arange(len(histories) + 1)).astype(np.int32)
    values = np.zeros((len(weightings), len(rows)), np.float32)
    for own, weights in zip(values, weightings, strict=True):
        (np.add if summed else np.maximum).at(own, events, weights.astype(np.float32))
    return [csr_array((own, *places), (len(histories), n_items)) for own in values]


def dense_product(left: csr_array, right: csr_array) -> Float[np.ndarray, "rows columns"]:
    """`(left @ right).toarray()`, 2.5 times as fast: SciPy's kernel adds up the rows where they lie.

    To it they are the even columns of a matrix. They come last first, so the odd ones end before they start.
    """
    left.sort_indices()
    rows, factors = left.indices[::-1], np.zeros(2 * left.nnz, right.dtype)
    spans, factors[::2] = np.empty(len(factors), right.indices.dtype), left.data[::-1]
    spans[::2], spans[1::2] = right.indptr[rows], right.indptr[rows + (factors[::2] != 0)]
    product = np.zeros((left.shape[0], right.shape[1]), right.dtype)
    for sums, (end, start) in zip(product, pairwise((2 * (left.nnz - left.indptr)).tolist()), strict=True):
        if end > start:
            part = slice(start, end)
            csc_matvec(
                len(sums), end - start - 1, spans[part], right.indices, right.data, factors[part], sums
            )
    return product


def strongest(blocks: Iterable[csr_array], count: int) -> csr_array:
    """The rows of all blocks, each with at most its `count` entries of the greatest size."""
    kept = []
    for block in blocks:
        lengths = np.diff(block.indptr)
        # Sizes order as their bits do, so one sort of integers orders every row.
        keys = np.repeat(np.arange(len(lengths)), lengths) << 32 | np.abs(block.data).view(np.int32)
        floors = np.full(len(lengths), -1)
        floors[lengths > count] = np.sort(keys)[block.indptr[1:][lengths > count] - count]
        above, level = (
            Sequences(test(keys, floors.repeat(lengths)), lengths) for test in (np.greater, np.equal)
        )
        room = count - above.where(above.values).lengths
        ties = level.where(level.values)
        level.values[level.values] = ties.ages() < room[ties.owners()]
        block.data[~(above.values | level.values)] = 0
        block.eliminate_zeros()
        kept.append(block.copy())  # or it would hold on to its whole buffers
    return vstack(kept, "csr")


def scaled(
    matrix: csr_array, rows: Float[np.ndarray, " rows"], columns: np.ndarray | None = None
) -> csr_array:
    factors = rows.repeat(np.diff(matrix.indptr)) * (1 if columns is None else columns[matrix.indices])
    return csr_array(
        ((matrix.data * factors).astype(np.float32), matrix.indices, matrix.indptr), matrix.shape
    )


def packed(matrix: csr_array) -> Weights:
    index = np.int32 if matrix.nnz < 2**31 else np.int64
    return {
        "data": matrix.data,
        "indices": matrix.indices.astype(index),
        "starts": matrix.indptr.astype(index),
    }


def unpacked(arrays: Weights, n_items: int) -> csr_array:
    return csr_array(
        (arrays["data"], arrays["indices"], arrays["starts"]), (len(arrays["starts"]) - 1, n_items)
    )
