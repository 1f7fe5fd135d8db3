import logging
from dataclasses import replace

import jax
import numpy as np
import pytest

import nssr_jax as nj
from nssr_jax import devices
from nssr_jax.objectives import Popularity
from nssr_jax.train import step
from nssr_jax.train.batches import Batches
from tests.helpers import SMALL, as_dict, make_log, ring_log, same_weights

NSSR = nj.NSSR(**SMALL)


def test_test_items_change_nothing_learned():
    histories = as_dict(ring_log())
    altered = {user: [*items[:-1], "0"] for user, items in histories.items()}
    splits = [nj.leave_one_out(make_log(log)) for log in (histories, altered)]
    assert same_weights(*(nj.fit(NSSR, split.train, valid=split.valid, epochs=3) for split in splits))


def test_stops_early_and_keeps_the_best_weights(capsys):
    split, reports = nj.leave_one_out(ring_log()), []
    # Validation rewards the opposite of what training teaches, so it soon gets worse.
    backwards = nj.leave_one_out(make_log({user: items[::-1] for user, items in as_dict(ring_log()).items()}))
    fitted = nj.fit(NSSR, split.train, valid=backwards.valid, epochs=100, patience=3, on_epoch=reports.append)
    scores = [report.metrics["ndcg@100"] for report in reports]
    assert fitted.epochs == np.argmax(scores) + 1 == len(reports) - 3
    assert nj.evaluate(fitted, backwards.valid, ks=[100])["ndcg@100"] == max(scores)
    assert same_weights(fitted, nj.fit(NSSR, split.train, epochs=fitted.epochs, progress=False))
    assert len(capsys.readouterr().err.splitlines()) == len(reports)


def test_a_configuration_compiles_once(caplog):
    model = replace(NSSR, dropout=0.123)
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        for seed in (0, 1):
            nj.fit(model, ring_log(), epochs=3, seed=seed)
    assert sum(message.startswith("Compiling jit(steps)") for message in caplog.messages) == 1


def test_lanes_and_pieces_do_not_change_the_result(monkeypatch):
    model, log = replace(NSSR, dropout=0.0, learning_rate=0.001), ring_log(users=400)
    whole = nj.fit(model, log, epochs=1)
    monkeypatch.setattr(devices, "piece_rows", lambda width, cells: 1)
    monkeypatch.setattr("nssr_jax.train.batches.MIN_CELLS_A_LANE", 1)
    monkeypatch.setattr(devices, "lanes", lambda: 3)
    assert Batches(model, log).shape[0] == 3
    cut = nj.fit(model, log, epochs=1)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), whole.weights, cut.weights)


@pytest.mark.parametrize(
    ("history", "expected"),
    [("last", ["efgh", "xy"]), ("all", ["ab", "bcde", "efgh", "xy"])],
)
def test_an_epoch_holds_each_window_once(history, expected):
    log = make_log({"long": "abcdefgh", "short": "xy", "single": "z"})
    epoch = Batches(nj.NSSR(max_len=3, history=history), log).epoch(np.random.default_rng(0))
    items, positions, segments, users, targets = epoch.cells.reshape(5, -1)
    windows = []
    for segment in range(1, segments.max() + 1):
        cells = np.flatnonzero(segments == segment)
        assert positions[cells].tolist() == list(range(len(cells)))[::-1]
        assert items[cells[1:]].tolist() == targets[cells[:-1]].tolist()
        windows.append("".join(log.item_ids[[*items[cells], targets[cells[-1]]]]))
        assert set(log.user_ids[users[cells]]) == {"short" if windows[-1] == "xy" else "long"}
    assert sorted(windows) == expected


def test_no_array_has_positions_times_items():
    n_items, cells = 5003, np.ones((5, 1, 8, 30, 12), np.int32)
    weights = NSSR.initial_weights(n_items, 0, 0)
    point = step.Point(weights, step.optimizer(NSSR).init(weights), NSSR.objective.prepare(weights["items"]))
    lowered = jax.jit(step.steps, static_argnums=0).lower(
        NSSR, point, cells, np.zeros((1, 8), np.uint32), 1, Popularity.of(np.ones(n_items))
    )
    assert lowered.compile().memory_analysis().temp_size_in_bytes < 4 * cells[0, 0, 0].size * n_items / 2


@pytest.mark.parametrize(
    "settings",
    [
        {"dim": 0},
        {"dim": 2.5},
        {"dim": 10**6},
        {"blocks": 0},
        {"heads": 3},
        {"dropout": 1},
        {"learning_rate": float("nan")},
        {"history": "x"},
        {"loss": "x"},
        {"residual": "no"},
        {"negatives": 2},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        nj.NSSR(**settings)


def test_a_log_without_transitions_is_refused():
    with pytest.raises(ValueError, match="no user has two events"):
        nj.fit(NSSR, make_log({"u": "a", "v": "b"}))
