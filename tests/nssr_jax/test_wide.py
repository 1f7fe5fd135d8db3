"""Ranking a large catalogue, against sorting all its scores."""

import jax.numpy as jnp
import numpy as np
import pytest

from nssr_jax.data.sequences import Entries, Histories, Sequences
from nssr_jax.evaluation.ranks import Ranker
from nssr_jax.ops import scores, wide

ITEMS, USERS, RNG = wide.FEWEST_ITEMS + 5, 21, np.random.default_rng(0)
# Small whole numbers give exact sums, and many ties.
TABLE, QUERIES = (RNG.integers(-9, 10, (n, 6)).astype(np.float32) for n in (ITEMS, USERS))
TABLE[-1] = 9
PRODUCTS = QUERIES @ TABLE.T
SEEN = np.argsort(-PRODUCTS, 1)[:, [0, 2, 2, 7, 500]]
HISTORIES = Histories(SEEN.ravel().astype(np.int32), np.full(USERS, 5), np.arange(USERS))
IS_SEEN = np.zeros(PRODUCTS.shape, bool)
IS_SEEN[np.arange(USERS)[:, None], SEEN] = True
TRUTH = PRODUCTS + 3 * IS_SEEN


def ranker(table=TABLE):
    def scorer(histories, with_seen):
        rows, items, _ = histories.distinct()
        own = Entries(rows, items, np.full(len(rows), 3, np.float32))
        return scores.Scores(QUERIES[histories.users], jnp.asarray(table), sparse=own)

    return Ranker(scorer, jnp.arange(ITEMS, dtype=float))


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_lists(exclude_seen):
    allowed = np.arange(ITEMS) % 3 != 2
    expected = np.where(allowed & ~(IS_SEEN & exclude_seen), TRUTH, -np.inf)
    items, values = ranker().top_items(HISTORIES, 10, exclude_seen, allowed)
    np.testing.assert_array_equal(items, np.argsort(-expected, 1, kind="stable")[:, :10])
    np.testing.assert_array_equal(values, np.take_along_axis(expected, items, 1))


@pytest.mark.parametrize("each", [1, 3, 12])
def test_ranks(each):
    targets = np.argsort(-PRODUCTS, 1)[np.arange(USERS)[:, None], np.arange(USERS)[:, None] + np.arange(each)]
    found = ranker().target_ranks(HISTORIES, Sequences(targets.ravel(), np.full(USERS, each)))
    for (user, _), target, *ranks in zip(np.ndindex(targets.shape), targets.ravel(), *found, strict=True):
        ahead = (TRUTH[user] >= TRUTH[user, target]) & (np.arange(ITEMS) != target)
        new, own = (ahead & ~IS_SEEN[user]).sum(), (ahead & IS_SEEN[user]).sum()
        assert ranks == [ahead.sum(), *([scores.MISS, own] if IS_SEEN[user, target] else [new, scores.MISS])]


def test_an_empty_history_gets_the_fallback_and_one_bad_item_is_an_error():
    everything, others = np.ones(ITEMS, bool), HISTORIES.where(HISTORIES.owners() != 4)
    assert ranker().top_items(others, 2, True, everything)[0][4].tolist() == [ITEMS - 1, ITEMS - 2]
    with pytest.raises(FloatingPointError):
        ranker(np.where(np.arange(ITEMS)[:, None] == 777, np.nan, TABLE)).top_items(
            HISTORIES, 2, True, everything
        )
