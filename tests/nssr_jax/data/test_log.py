import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nssr_jax as nj
from nssr_jax.data.packing import pack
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
