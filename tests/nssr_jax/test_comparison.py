from dataclasses import replace

import numpy as np
import pytest

import nssr_jax as nj
from tests.helpers import SMALL, as_dict, make_log, ring_log


class Mine(nj.Pop):
    pass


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
def test_baselines_by_hand(name, history, expected):
    fitted = nj.fit(nj.MODELS[name](), LOG)
    assert fitted.recommend(list(history), k=len(expected)).items == list(expected)


def test_a_row_by_hand():
    holdout = nj.Holdout(make_log({"x": "a", "y": "c", "z": "c"}), make_log({"x": "ab", "y": "a", "z": "d"}))
    (row,) = nj.compare([nj.fit(nj.Pop(), LOG)], holdout, ks=[1]).rows
    assert (row["hit@1"], row["coverage@1"], row["repeat_share"]) == (2 / 3, 1 / 4, 1 / 4)
    assert (row["repeat_recall@1"], row["new_recall@1"]) == (1, 1 / 3)
    assert row["hit@1_ci"] == pytest.approx([0.2077, 0.9385], abs=1e-4)  # Wilson's, for 2 of 3
    assert row["recall@1_ci"] == pytest.approx([0, 1])


def test_new_items_and_repeats_are_ranked_apart_and_a_win_needs_both():
    def scoring(name, **bias):
        fitted = nj.fit(nj.MODELS[name](), make_log({"u": "abcd"}), exclude_seen=False)
        return replace(fitted, weights={"bias": np.array([bias[item] for item in "abcd"], np.float32)})

    users = [f"u{n}" for n in range(40)]
    holdout = nj.Holdout(make_log(dict.fromkeys(users, "ab")), make_log(dict.fromkeys(users, "ac")))
    mine, baseline = scoring("pop", a=4, d=3, c=2, b=1), scoring("pop", b=4, c=3, d=2, a=1)
    comparison = nj.compare({"mine": replace(mine, model=Mine()), "pop": baseline}, holdout)
    second = 1 / np.log2(3)
    assert [(row["new_ndcg@10"], row["repeat_ndcg@10"]) for row in comparison.rows] == [
        (pytest.approx(second), 1),
        (1, pytest.approx(second)),
    ]
    (verdict,) = comparison.verdicts
    assert verdict.score > verdict.rival_score + verdict.margin and not verdict.beats_rivals
    assert "does not beat the baselines on new items" in str(verdict)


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


def test_models_of_one_class_each_get_a_row_and_a_verdict_in_any_order():
    split = nj.leave_one_out(ring_log())
    model, pop = nj.NSSR(**SMALL, negative_weight=0.1), nj.fit(nj.Pop(), split.train)
    good, bad = (nj.fit(replace(model, learning_rate=rate), split.train, epochs=10) for rate in (0.01, 1e-9))
    for order in ([good, bad, pop], [pop, bad, good]):
        verdicts = {verdict.model: verdict.beats_rivals for verdict in nj.compare(order, split.test).verdicts}
        assert verdicts == {"nssr (learning_rate=0.01)": True, "nssr (learning_rate=1e-09)": False}
    assert [row["model"] for row in nj.compare([good, good], split.test).rows] == ["nssr #1", "nssr #2"]
    (verdict,) = nj.compare({"mine": good, "plain": pop}, split.test).verdicts
    assert (verdict.model, verdict.rival, verdict.users) == ("mine", "plain", 120)


def test_a_few_users_prove_no_win():
    split = nj.leave_one_out(ring_log())
    fitted = [
        nj.fit(model, split.train, epochs=10) for model in (nj.Pop(), nj.NSSR(**SMALL, negative_weight=0.1))
    ]
    few = replace(split.test, targets=split.test.targets.where(np.arange(120) < 20))
    (verdict,) = nj.compare(fitted, few).verdicts
    assert verdict.score - verdict.rival_score > verdict.margin and not verdict.beats_rivals
    assert "too few users" in str(verdict) and "20 users" in str(verdict)


def test_validation_takes_events_where_hardly_anyone_has_two_baskets():
    histories = as_dict(ring_log())
    days = {user: [0] * len(items) for user, items in histories.items()}
    days["u1"][-1] = days["u2"][-1] = 86_400
    delivery = nj.fit_final(nj.MODELS["transitions"](), make_log(histories, days))
    assert str(delivery.validation) == "each user's last event, for 120 of 120 users"
    assert delivery.verdict.users == 120
