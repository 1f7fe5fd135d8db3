"""Clickstreams, whose users do not come back; and the gaps between events."""

from dataclasses import replace

import numpy as np
import pytest

import nssr_jax as nj
from nssr_jax.data.splits import held_out_for_test
from tests.helpers import SMALL, as_dict, make_log

DAY, START = 86_400, 19_723 * 86_400  # 2024-01-01


def clicks(dated=True):
    """Sessions of two events, ten a day, each a step along a ring."""
    histories = {f"s{n:03}": [str(n % 13), str((n + 1) % 13)] for n in range(600)}
    times = {name: [START + n * DAY // 10, START + n * DAY // 10 + 5] for n, name in enumerate(histories)}
    return make_log(histories, times if dated else None)


def test_every_prefix_of_a_later_session_is_scored_and_none_is_learned():
    histories = {"early": [*"ab"], "across": [*"bcd"], "late": [*"acab"], "single": ["d"]}
    days = {"early": [0, 0], "across": [1, 2, 2], "late": [3] * 4, "single": [4]}
    log = make_log(histories, {name: [START + day * DAY for day in days[name]] for name in days})
    test = nj.session_split(log, "2024-01-03").test
    assert as_dict(test.history) == {"across": ["b"], "early": ["a", "b"]}
    prefixes = {"across#1": "b", "across#2": "bc", "late#1": "a", "late#2": "ac", "late#3": "aca"}
    assert as_dict(test.given) == {name: [*items] for name, items in prefixes.items()}
    assert as_dict(test.targets) == {name: [item] for name, item in zip(prefixes, "cdcab", strict=True)}
    assert test.first_time().users == 4
    assert nj.evaluate_lists({name: ["c"] for name in prefixes}, test)["hit@10"] == 2 / 5
    assert as_dict(nj.session_split(log, test=["early"]).test.targets) == {"early#1": ["b"]}


def test_sessions_are_found_where_users_do_not_span_the_cut():
    split = nj.temporal_split(clicks(), "2024-02-20")
    assert (split.test.users, split.valid.users, len(split.train)) == (100, 100, 801)
    assert split.train.times.max() < split.valid.targets.times.min() < split.test.targets.times.min()
    assert held_out_for_test(clicks(), None).users == pytest.approx(120, abs=1)
    undated = held_out_for_test(clicks(dated=False), None)
    assert [*as_dict(undated.targets)] == [f"s{n}#1" for n in range(480, 600)]


def test_sessions_of_two_events_train_and_validate():
    log = clicks()
    delivery = nj.fit_final(nj.Auto.suited_to(log, **SMALL, blocks=1), log, epochs=3, progress=False)
    assert delivery.validation.users == 120 and delivery.verdict.score > 0.9
    assert delivery.recommender.recommend(["4"], 1).items == ["5"]


def test_the_order_of_undated_sessions_is_the_trends_clock():
    log = make_log({f"s{n:03}": ["a", "old" if n < 400 else "new"] for n in range(600)})
    model = nj.Auto(**SMALL, blocks=1)
    fitted = nj.fit_final(model, log, hold_out="session", epochs=1, progress=False).recommender
    _, new, old = fitted.weights["blend"]["counts"].T
    assert new[1] > 100 * old[1] and (new[-1], old[-1]) == (200, 400)
    assert fitted.recommend(["a"], 1).items == ["new"]


def test_gaps_between_past_events_are_read_and_the_targets_is_not():
    # After a long pause users take one item, and after a short one another.
    histories = {f"u{n}": ["a", "b", "long" if n % 2 else "short"] for n in range(200)}
    times = {f"u{n}": [START, START + (DAY if n % 2 else 9), START + 2 * DAY] for n in range(200)}
    test = nj.leave_one_out(log := make_log(histories, times)).test
    hits = [
        nj.evaluate(nj.fit(nj.Best(**SMALL, blocks=1, gaps=gaps), log, epochs=15, progress=False), test, [1])
        for gaps in (False, True)
    ]
    assert [each["hit@1"] for each in hits] == [0.5, 1]

    late = replace(log, times=log.times + (log.histories.ages() == 0) * 10**15)
    model = nj.Best(**SMALL, blocks=1, gaps=True)
    first, second = (nj.fit(model, each, epochs=1, progress=False).weights["gaps"] for each in (log, late))
    assert np.any(first) and np.array_equal(first, second)
