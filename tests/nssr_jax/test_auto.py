from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import nssr_jax as nj
from nssr_jax.data.log import DAY
from nssr_jax.evaluation import trial
from nssr_jax.models import blend
from nssr_jax.train import blending
from nssr_jax.train.coefficients import Candidates, likeliest
from tests.helpers import SMALL, as_dict, make_log, same_weights

START, DAYS, GROUPS = 19_723 * DAY, 200, 10  # from 2024-01-01
MODEL = nj.Auto(**SMALL, blocks=1)


def shop(users=400, events=20):
    """Users keep to a group of 20 items, a quarter of which are in season, and each has one staple."""
    rng = np.random.default_rng(0)
    owners, days = np.arange(users).repeat(events), rng.uniform(0, DAYS, users * events)
    items = owners % GROUPS * 20 + (days // 70).astype(int) * 5 + rng.integers(5, size=len(days))
    items = np.where(rng.random(len(days)) < 0.3, owners % GROUPS * 20 + 15 + owners // GROUPS % 5, items)
    ids = (np.array([f"{n:03}" for n in range(count)], object) for count in (users, GROUPS * 20))
    return nj.Log.from_indices(*ids, owners, items, START + (days * DAY).astype(np.int64))


LOG = shop()


@cache
def delivered():
    return nj.fit_final(MODEL, LOG, epochs=4, progress=False)


def test_the_latest_period_is_held_out_whatever_a_stray_row_says():
    times = LOG.times.copy()
    times[19] = 47_000 * DAY
    for log in (LOG, replace(LOG, times=times)):
        # With under 500 users, it grows to a fifth of the events.
        assert nj.temporal_split(log).test.description.startswith("all events from 2024-06-")
        assert len(nj.temporal_split(log).test.targets) == pytest.approx(len(LOG) / 5, abs=2)
    assert nj.temporal_split(shop(users=900)).test.description == "all events from 2024-06-19 on"
    assert delivered().validation.description.startswith("all events from")


def test_only_a_period_sets_a_lookahead_and_the_delivered_model_keeps_it():
    past = make_log({"u": "ab", "v": "ab"}, {"u": [1, 2], "v": [1, 2]})
    period, basket = (
        nj.Holdout(past, make_log({"u": "cde", "v": "c"}, {"u": times, "v": [3]}))
        for times in ([3, 4, 4], [3] * 3)
    )
    assert [nj.Auto().looking_ahead(valid, None).lookahead for valid in (period, basket)] == [3, None]
    assert nj.Auto(lookahead=1).looking_ahead(period, None).lookahead == 1
    valid = delivered().validation
    assert delivered().recommender.model.lookahead == round(1.5 * len(valid.targets) / valid.users)


def test_it_beats_every_baseline_in_a_later_period():
    test, comparison = trial.trial(
        LOG, {nj.Auto: SMALL | {"blocks": 1}}, [], None, "2024-06-28", [10], None, 4, range(1)
    )
    (verdict,) = comparison.verdicts
    assert verdict.score - verdict.rival_score > verdict.margin and set(verdict.kinds) == {"new", "repeat"}
    assert all(part.score > part.rival_score - part.margin for part in verdict.kinds.values())
    assert verdict.kinds["new"].users == test.first_time().users == comparison.rows[-1]["new_users"]


def test_no_event_after_the_cut_reaches_training_the_trend_or_the_blend(monkeypatch):
    later, fitted = LOG.times >= START + 179 * DAY, []
    other = replace(LOG, histories=replace(LOG.histories, values=np.where(later, 7, LOG.histories.values)))
    other = replace(other, times=np.where(later, LOG.times + 9 * DAY, LOG.times))
    monkeypatch.setattr(trial, "compare", lambda runs, *_: fitted.append([only for (only,) in runs]))
    for log in (LOG, other):
        trial.trial(log, {nj.Auto: SMALL | {"blocks": 1}}, [], None, "2024-06-28", [10], None, 2, range(1))
    assert {"counts", "coefficients", "item-knn"} <= set(fitted[0][-1].weights["blend"])
    assert all(map(same_weights, *fitted))


def test_parts_that_earn_nothing_are_dropped_and_the_best_part_is_a_floor():
    rng = np.random.default_rng(0)
    prior = {name: np.full(1, 0.3) for name in ("transformer", "ease", "item-knn", "trend")}
    features = rng.normal(size=(2000, 30, 4)).astype(np.float32)
    logits = features @ [0, 2, 1, -1]
    taken = np.eye(30, dtype=bool)[(logits + rng.gumbel(size=logits.shape)).argmax(1)]
    features[..., 0] = 1  # the same for every item
    candidates = Candidates(features, 0 * features[..., 0], np.ones_like(taken), taken, np.ones(2000, int))
    alone = [{name: values} for name, values in prior.items()]
    found = likeliest(candidates, prior, False, alone)
    assert found["ease"][0] / found["item-knn"][0] == pytest.approx(2, abs=0.2)
    assert not found["transformer"].any()
    assert not found["trend"].any()  # it would help here, but only as a negative weight

    # Nearly always right, and now and then so wrong that likelihood rejects it.
    features[..., 0] = taken * np.where(np.arange(2000) % 100, 1e-4, -1e4)[:, None]
    found = likeliest(candidates, prior, False, alone)
    assert found["transformer"][0] > 0 and not found["ease"].any()


def test_the_lists_use_the_features_that_were_fitted():
    fitted, valid, rng = delivered().recommender, delivered().validation, np.random.default_rng(0)
    weights = blend.learn(LOG, None, blend.SHARED)
    drawn = {name: rng.random(len(usual), "f") for name, usual in blend.usual_coefficients(LOG).items()}
    fitted = replace(fitted, weights=fitted.weights | {"blend": weights | {"coefficients": drawn}})
    one = replace(valid, targets=valid.targets.where(valid.targets.histories.owners() == 3))
    shared, own_features, own, *_ = blending._proposals(fitted, weights, one)
    expected = shared @ np.concatenate([drawn[name] for name in blend.SHARED])
    own_features[:, -1] = expected[own]
    expected[own] += own_features @ drawn["repeats"]
    scores = fitted.ranker.all_scores(fitted.histories_of(one.history).take(np.array([3])))
    np.testing.assert_allclose(np.sort(expected), np.sort(scores), atol=1e-4)


def test_it_saves_resumes_filters_explains_and_has_vectors(tmp_path):
    fitted = delivered().recommender

    def interrupt(report):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nj.fit_final(MODEL, LOG, epochs=4, checkpoint=tmp_path, on_epoch=interrupt)
    nj.fit_final(MODEL, LOG, epochs=4, checkpoint=tmp_path, resume=True).save(tmp_path)
    loaded, own = nj.load(tmp_path), set(as_dict(LOG)["003"])
    assert same_weights(loaded, fitted) and loaded.recommend(user="003") == fitted.recommend(user="003")
    assert len(own & set(loaded.recommend(user="003", max_repeats=1).items)) == 1
    assert all(60 <= int(item) < 80 for item in loaded.similar_items("061", 5).items)
    assert loaded.item_vectors.shape == (200, 16) and loaded.query_vectors([["061"]]).any()

    history = ["001", "070", "071"]
    reason, scores = loaded.explain("072", history), loaded.recommend(history, 200)
    lead = scores.scores[scores.items.index("072")] - np.mean(scores.scores)
    assert sum(reason.parts.values()) == pytest.approx(lead, abs=1e-3) and list(reason.parts) == loaded.parts
    assert set(list(reason.because)[:2]) == {"070", "071"}


@pytest.mark.parametrize("histories", [True, False])
def test_the_trend_moves_with_a_warm_start_and_old_links_stay(tmp_path, histories):
    delivered().save(tmp_path, histories=histories)
    earlier, users = nj.load(tmp_path), np.arange(300)
    times = np.full(600, START + (DAYS + 1) * DAY)
    day = nj.Log.from_indices(
        users.astype(str).astype(object) + "x",
        np.array(["000", "001"], object),
        users.repeat(2),
        np.tile([0, 1], 300),
        times,
    )
    later = nj.fit_final(MODEL, day, epochs=1, warm_start=earlier, progress=False).recommender
    before, after = (each.weights["blend"]["counts"] for each in (earlier, later))
    assert after[-1].sum() == len(LOG) + 600 and after[1, 0] == pytest.approx(300, abs=1)
    assert after[1, 70] / before[1, 70] == pytest.approx(0.5 ** (600 / 0.03 / len(LOG)), rel=0.25)
    assert later.similar_items("061", 3).items == earlier.similar_items("061", 3).items


def test_live_events_move_the_trend_as_counting_them_would(tmp_path):
    fitted = delivered().recommender
    usual = fitted.weights["blend"]["coefficients"] | {"trend": np.array(blend.SHARED["trend"], "f")}
    fitted = replace(
        fitted, weights=fitted.weights | {"blend": fitted.weights["blend"] | {"coefficients": usual}}
    )
    live, parts = nj.LiveRecommender(fitted), fitted.weights["blend"]
    for user in range(100):
        live.learn(f"new {user}", "000" if user % 2 else "unknown")
    half_lives = np.array([[0.003], [0.03], [0.2], [np.inf]]) * len(LOG)
    counts = parts["counts"] * 0.5 ** (100 / half_lives)
    counts[:, 0] += (0.5 ** (np.arange(0, 100, 2) / half_lives)).sum(1)
    floors = np.array([[0.1], [0.3], [0.3], [0.3]])
    expected = parts["coefficients"]["trend"] @ np.log((counts + floors) / (parts["counts"] + floors))
    live.save(tmp_path)
    np.testing.assert_allclose(nj.LiveRecommender.load(tmp_path).trend.shift(), expected, atol=1e-4)
    lifted, plain = (
        each.candidates(nj.Query(history=["003"], allow=["000"])).terms[-1]
        for each in (live, nj.LiveRecommender(fitted))
    )
    assert expected[0] > 0 and lifted > plain


def test_dense_and_sparse_sums_of_links_agree(monkeypatch):
    weights = delivered().recommender.weights["blend"] | blend.learn(LOG, None, blend.LINKED)
    histories, found = delivered().recommender.histories_of(LOG).take(np.arange(20)).padded(21), []
    for most in (0, LOG.n_items):
        monkeypatch.setattr(blend, "DENSE_ITEMS", most)
        found.append(np.zeros((5, 21 * LOG.n_items)))
        for row, linked in zip(
            found[-1], blend.Features(weights).linked(blend.LINKED, histories), strict=True
        ):
            row[linked.places] = linked.values
    assert found[0].any(1).all()
    np.testing.assert_allclose(*found, atol=1e-4)
