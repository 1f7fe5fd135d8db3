import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nssr_jax as nj
from nssr_jax.data.packing import pack
from nssr_jax.data.sequences import stable_order
from tests.helpers import as_dict, make_log


def test_one_pass_counts_before_dropping_and_iterating_reaches_the_core():
    log = make_log({"u": "ab", "v": "abc", "w": "cd", "x": "e"})
    assert as_dict(log.filter(2)) == {"u": ["a", "b"], "v": ["a", "b", "c"], "w": ["c"]}
    core = log.filter(2, iterate=True)
    assert as_dict(core) == {"u": ["a", "b"], "v": ["a", "b"]}
    assert (core.n_users, core.n_items, len(core)) == (2, 2, 4)
    with pytest.raises(ValueError, match="no events are left"):
        log.filter(9)


def test_leave_one_out_trains_on_short_histories_but_does_not_score_them():
    split = nj.leave_one_out(make_log({"u": "abcd", "v": "ab"}))
    assert as_dict(split.train) == as_dict(split.valid.history) == {"u": ["a", "b"], "v": ["a", "b"]}
    assert as_dict(split.valid.targets) == {"u": ["c"]}
    assert as_dict(split.test.history) == {"u": ["a", "b", "c"], "v": ["a", "b"]}
    assert as_dict(split.test.targets) == {"u": ["d"]}


def test_seen_items_are_excluded_unless_people_repeat():
    assert make_log({"u": "abc", "v": "abc"}).excludes_seen
    assert make_log({"u": "abab", "v": "abca"}).repeat_share == 3 / 8
    assert not make_log({"u": "abab"}).excludes_seen


def test_the_demo_log_is_seeded():
    assert nj.demo_log().fingerprint() == nj.demo_log().fingerprint() != nj.demo_log(seed=1).fingerprint()


@given(st.integers(1, 30).flatmap(lambda w: st.tuples(st.just(w), st.lists(st.integers(1, w), max_size=80))))
def test_packed_sequences_neither_overlap_nor_cross_rows(case):
    width, lengths = case
    starts, rows = pack(np.array(lengths, int), width)
    cells = [cell for start, n in zip(starts, lengths, strict=True) for cell in range(start, start + n)]
    assert len(set(cells)) == len(cells) and all(0 <= cell < rows * width for cell in cells)
    assert all(start % width + n <= width for start, n in zip(starts, lengths, strict=True))


def test_packing_fills_its_rows():
    lengths = np.minimum(np.random.default_rng(0).geometric(0.01, 5000), 200)
    assert lengths.sum() / (200 * pack(lengths, 200).rows) > 0.99


BASKETS = make_log(
    {"u": "abcdef", "v": "abc", "w": "ab"},
    {"u": [1, 1, 2, 2, 86400, 86400], "v": [1, 1, 2], "w": [86400, 86401]},
)


def test_last_basket_holds_ties_out_together():
    split = nj.last_basket(BASKETS)
    assert as_dict(split.test.targets) == {"u": ["e", "f"]}
    assert as_dict(split.valid.targets) == {"u": ["c", "d"]}
    assert as_dict(split.train) == {"u": ["a", "b"], "v": ["a", "b", "c"], "w": ["a", "b"]}


def test_without_ties_last_basket_is_leave_one_out():
    first, second = (split(nj.demo_log()) for split in (nj.last_basket, nj.leave_one_out))
    assert first.train.fingerprint() == second.train.fingerprint()
    assert first.test.targets.fingerprint() == second.test.targets.fingerprint()


def test_a_date_split_counts_cold_users_and_validates_before_the_date():
    split = nj.temporal_split(BASKETS, "1970-01-02")
    assert as_dict(split.test.targets) == {"u": ["e", "f"]} and split.test.cold_users == 1
    assert as_dict(split.valid.targets) == {"u": ["c", "d"], "v": ["c"]}
    assert as_dict(split.train) == {"u": ["a", "b"], "v": ["a", "b"]}
    with pytest.raises(ValueError, match="runs from 1970-01-01T00:00:01Z"):
        nj.temporal_split(BASKETS, "2024-01-01")


@given(st.lists(st.sampled_from([-(2**63), -1, 0, 1, 2**32, 2**63 - 1])), st.sampled_from(["i8", "i4", "u1"]))
def test_stable_order_is_a_stable_argsort(keys, dtype):
    keys = np.array(keys, "i8").astype(dtype)
    assert stable_order(keys).tolist() == sorted(range(len(keys)), key=keys.__getitem__)
