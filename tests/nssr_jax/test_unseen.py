import jax
import numpy as np
import pytest

import nssr_jax as nj
from nssr_jax.train.unseen import Unseen
from tests.helpers import make_log


def test_draws_are_even_over_the_items_that_each_user_lacks():
    histories = {"u": "aacgh", "v": "abcdefg", "w": "d", "x": "hgfedcba"}
    unseen, given = Unseen.of(make_log(histories).histories), np.full((20_000, 4), 5, np.int32)
    drawn = jax.jit(unseen.redraw, static_argnums=2)(given, np.arange(4), 8, np.uint32(0))
    for user, items in enumerate(histories.values()):
        lacked = np.array([item not in items for item in "abcdefgh"])
        expected = lacked / lacked.sum() if lacked.any() else np.arange(8) == 5
        shares = np.bincount(np.asarray(drawn)[:, user], minlength=8) / len(given)
        np.testing.assert_allclose(shares, expected, rtol=0.07)


def test_training_spares_items_from_before_the_window():
    log = make_log({f"u{n}": ["early", "a", "b"] for n in range(8)}, catalogue=["never"])
    model = nj.BPRMF(dim=4, max_len=1, history="last", weight_decay=0, unseen_negatives=True)
    before, after = model.initial_weights(4, 8, 0)["items"], nj.fit(model, log, epochs=3).item_vectors
    assert log.item_ids[np.abs(after - before).max(1) > 1e-6].tolist() == ["b", "never"]


def test_shared_draws_refuse_it():
    with pytest.raises(ValueError, match="unseen_negatives applies to the bce and bpr losses"):
        nj.GRU4Rec(unseen_negatives=True)
