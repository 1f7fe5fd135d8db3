from math import isnan, log2

import pytest

import streamgraph as sg
from tests.streamgraph.helpers import STRATEGIES


class Fixed:
    """Always lists a, b, c, and notes what it is asked."""

    def __init__(self):
        self.calls = []

    def learn(self, user, item, time):
        self.calls.append(item)

    def recommend(self, user, k):
        self.calls.append("?")
        return ["a", "b", "c"][:k]


EVENTS = [("u", "a", 0), ("u", "a", 1), ("v", "a", 2), ("u", "c", 3), ("v", "new", 1)]


@pytest.mark.parametrize(("events", "warmup"), [(list, 0.2), (iter, 0.2), (iter, 1)])
def test_by_hand(events, warmup):
    model = Fixed()
    report = sg.prequential(model, events(EVENTS), warmup=warmup, ks=(1, 3))
    assert model.calls == ["a", "?", "a", "a", "?", "c", "?", "new"]
    assert (report.events, report.scored, report.late_events) == (5, 3, 1)
    assert report.hit_rate == {1: 1 / 3, 3: 2 / 3}
    assert report.mrr[3] == pytest.approx((1 + 1 / 3) / 3)
    assert report.ndcg[3] == pytest.approx((1 + 1 / log2(4)) / 3)
    assert report.moving_average(3, window=2) == [1, 0.5]
    assert report.moving_average(1, window=2) == [0.5, 0]


def test_a_basket_is_scored_before_any_of_it_is_learned():
    model = Fixed()
    events = [("u", "x", 0), ("u", "y", 0), ("u", "a", 1), ("v", "z", 1), ("u", "b", 1)]
    report = sg.prequential(model, events, warmup=0, baskets=True)
    assert model.calls == ["x", "y", "?", "a", "b", "z"]
    assert list(report.ranks) == [1, 2]


def test_models_on_one_graph_score_as_they_do_alone():
    events = [(n % 7, n * n % 11, n) for n in range(300)]
    graph, names = sg.Graph(), STRATEGIES
    together = sg.prequential(
        {name: sg.create(name, graph=graph, exclude_seen=False) for name in names}, iter(events)
    )
    for name in names:
        alone = sg.prequential(sg.create(name, exclude_seen=False), events)
        assert together[name].ranks == alone.ranks and alone.hit_rate[10] > 0


def test_a_second_pass_knows_the_users_of_the_first():
    model = sg.InDegree()
    sg.prequential(model, EVENTS[:3], warmup=0)
    report = sg.prequential(model, EVENTS[3:], warmup=0)
    assert (report.scored, report.late_events) == (2, 1)


def test_timings_by_hand():
    assert sg.Timing.of([n * 10**6 for n in range(200, 0, -1)]) == (100.5, 100.5, 198)


def test_nothing_scored_is_not_a_score_of_zero():
    assert isnan(sg.prequential(Fixed(), []).hit_rate[10])


@pytest.mark.parametrize("options", [{"warmup": 1.0}, {"warmup": -1}, {"ks": []}, {"ks": [0]}])
def test_bad_options(options):
    with pytest.raises(ValueError, match="must be"):
        sg.prequential(Fixed(), EVENTS, **options)
