"""The item-item models and TIFU-KNN against their dense formulas."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import nssr_jax as nj
from nssr_jax.models import linear, sparse
from tests.helpers import make_log

START = 1_700_000_000
RNG = np.random.default_rng(0)
ITEMS = RNG.integers(9, size=(30, 5))
TIMES = np.sort(RNG.permutation(150).reshape(30, 5), 1)
LOG = make_log(
    *(
        {f"u{n:02}": row for n, row in enumerate(table.tolist())}
        for table in (ITEMS.astype(str), START + TIMES)
    )
)


def faded(half_life):
    matrix = np.zeros((30, 9))
    np.maximum.at(matrix, (np.arange(30)[:, None], ITEMS), 0.5 ** ((149 - TIMES) / 150 / half_life))
    return matrix


def scores(model, history):
    result = nj.fit(model, LOG).recommend(history, k=9, exclude_seen=False)
    return np.array(result.scores)[np.argsort(result.items)]


@pytest.mark.parametrize("max_items", [9, 4])
def test_ease_is_a_ridge_regression_of_each_item_on_the_others(max_items, monkeypatch):
    monkeypatch.setattr(linear, "BLOCK_LINKS", 20)
    events, links = faded(0.5), np.zeros((9, 9))
    popular = np.argsort(-events.sum(0))[:max_items]
    for item in popular:
        x = events[:, (others := popular[popular != item])]
        links[others, item] = np.linalg.solve(x.T @ x + 0.1 * 10 * np.eye(len(others)), x.T @ events[:, item])
    model = nj.EASE(half_life=0.5, history_half_life=1, trend=0, regularization=0.1, max_items=max_items)
    np.testing.assert_allclose(
        scores(model, popular[:2]), links[popular[0]] / 2 + links[popular[1]], atol=1e-5
    )


def test_item_knn_is_a_shrunk_cosine_times_the_trend(monkeypatch):
    monkeypatch.setattr(linear, "BLOCK_LINKS", 20)
    events = faded(np.inf)
    norms = np.sqrt(events.sum(0)) + 1
    links = (
        events.T @ (events / np.sqrt(events.sum(1, keepdims=True))) / np.outer(norms, norms) * (1 - np.eye(9))
    )
    recent = np.bincount(ITEMS.ravel(), 0.5 ** ((149 - TIMES.ravel()) / 150 / 0.03))
    np.testing.assert_allclose(
        scores(nj.ItemKNN(trend=0.5), [3]), links[3] * np.sqrt(recent + 0.3), atol=1e-5
    )
    assert nj.fit(nj.ItemKNN(), LOG).similar_items(3, 2).items == [str(n) for n in np.argsort(-links[3])[:2]]


def test_a_row_keeps_its_strongest_links_even_among_ties():
    matrix = csr_array(np.array([[1, -5, 2, 0], [3, 3, 3, 4], [0, 0, 0, 0], [0, 7, 0, 0]], np.float32))
    assert sparse.strongest([matrix], 2).toarray().tolist() == [
        [0, -5, 2, 0],
        [0, 0, 3, 4],
        [0] * 4,
        [0, 7, 0, 0],
    ]


def test_tifu_by_hand(tmp_path):
    log = make_log({"u": "abac", "near": "cd", "far": "e"}, {"u": [1, 2, 2, 3], "near": [1, 1], "far": [1]})
    model = nj.TIFUKNN(neighbours=1, groups=2, basket_decay=0.5, group_decay=0.25, own_share=0.8)
    fitted = nj.fit(model, log, exclude_seen=False)
    # u's groups are [a] and [ab, c]. By squares, far is 1 + |u|^2 away, and near 2 - 2 x 0.25 + |u|^2.
    own = {"a": (0.25 + 0.5 / 2) / 2, "b": 0.5 / 2 / 2, "c": 1 / 2 / 2}
    result = fitted.recommend(user="u", k=4)
    expected = {item: 0.8 * share for item, share in own.items()} | {"e": 0.2}
    assert dict(zip(result.items, result.scores, strict=True)) == pytest.approx(expected)
    with pytest.raises(ValueError, match="without them"):
        fitted.save(tmp_path, histories=False)


@pytest.mark.parametrize(("dtype", "index"), [(np.float32, np.int32), (np.float64, np.int64)])
def test_a_dense_product_equals_numpys(dtype, index):
    rng = np.random.default_rng(0)
    left, right = (rng.normal(size=shape) * (rng.random(shape) < 0.15) for shape in ((30, 12), (12, 9)))
    first, second = csr_array(left.astype(np.float32)), csr_array(right.astype(dtype))
    second.indices, second.indptr = second.indices.astype(index), second.indptr.astype(index)
    first.data[::5] = 0
    assert not left.any(1).all() and not right.any(1).all()
    np.testing.assert_allclose(sparse.dense_product(first, second), first.toarray() @ right, atol=1e-5)
