import pytest

import nssr_jax as nj
from nssr_jax.train import automatic
from tests.helpers import SMALL, as_dict, make_log, ring_log

LOG = make_log(
    {"u": "aaab", "v": "abac", "w": "dbcd"}, {"u": [0, 1, 2, 3], "v": [0, 1, 2, 95], "w": [0, 1, 99, 100]}
)


@pytest.mark.parametrize(
    ("name", "history", "expected"),
    [
        ("pop", "d", "ab"),
        ("recent-pop", "d", "cdab"),
        ("buy-again", "dcdb", "dbca"),
        ("transitions", "db", "acbd"),
        ("transitions", "c", "dabc"),
    ],
)
def test_rivals_by_hand(name, history, expected):
    fitted = nj.fit(nj.MODELS[name](), LOG)
    assert fitted.recommend(list(history), k=len(expected)).items == list(expected)


def test_a_row_by_hand():
    holdout = nj.Holdout(make_log({"x": "a", "y": "c", "z": "c"}), make_log({"x": "ab", "y": "a", "z": "d"}))
    (row,) = nj.compare([nj.fit(nj.Pop(), LOG)], holdout, ks=[1]).rows
    assert (row["hit@1"], row["coverage@1"], row["repeat_share"]) == (2 / 3, 1 / 4, 1 / 4)
    assert (row["repeat_recall@1"], row["new_recall@1"]) == (1, 1 / 3)
    assert row["hit@1_ci"] == pytest.approx([0.2077, 0.9385], abs=1e-4)  # Wilson's, for 2 of 3
    assert row["recall@1_ci"] == pytest.approx([0, 1])


def test_the_verdict_tells_a_win_from_a_loss():
    split = nj.leave_one_out(ring_log())
    good = nj.fit(nj.NSSR(**SMALL, negative_weight=0.1), split.train, epochs=10)
    pop, transitions = (nj.fit(nj.MODELS[name](), split.train) for name in ("pop", "transitions"))
    (win,) = nj.compare([pop, good], split.test).verdicts
    (loss,) = nj.compare([pop, transitions, good], split.test).verdicts
    assert win.beats_rivals and "nssr beats" in str(win)
    assert not loss.beats_rivals and loss.rival_score == 1 and "does not beat transitions" in str(loss)


def test_the_delivered_model_has_learned_the_latest_and_the_oldest_events():
    histories = as_dict(ring_log())
    for number in range(20):
        histories[f"long{number}"] = ["old", "older", *map(str, range(20)), "later", "latest"]
    log = make_log(histories)
    fitted = nj.fit_final(nj.NSSR.suited_to(log, **SMALL), log, epochs=15).recommender
    assert fitted.recommend(["old"], k=1).items == ["older"]
    assert fitted.recommend([*range(5, 20), "later"], k=1).items == ["latest"]


def test_a_warm_start_is_not_validated_on_what_it_has_learned(monkeypatch):
    histories = as_dict(ring_log())
    times = {user: range(len(items)) for user, items in histories.items()}
    earlier = nj.fit(nj.NSSR(**SMALL), make_log(histories, times), epochs=1)
    validated, fit = [], automatic.fit
    monkeypatch.setattr(automatic, "fit", lambda *a, **k: validated.append(k.get("valid")) or fit(*a, **k))
    newer = make_log(histories | {"new": ["1", "2", "fresh"]}, times | {"new": [0, 1, 99]})
    nj.fit_final(earlier.model, newer, epochs=1, warm_start=earlier)
    assert as_dict(validated[0].targets) == {"new": ["fresh"]}
