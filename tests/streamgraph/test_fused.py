import statistics
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

import streamgraph as sg
from streamgraph import fading
from tests.streamgraph.helpers import counted_share, random_events, taught

SETTINGS = {"recent": 4, "width": 5, "half_life": 40, "trend_half_life": 15, "exclude_seen": False}


class Literal:
    """The documented formula under SETTINGS: every weight fades at every event, and every read sorts."""

    def __init__(self, width):
        self.width = width
        self.edges, self.latest, self.histories = defaultdict(Counter), Counter(), defaultdict(list)
        self.gaps, self.hits = [], np.zeros(2)

    def recent(self, user, now):
        span = 2.5 * statistics.geometric_mean(self.gaps or [1])
        for age, (item, time) in enumerate(self.histories[user][::-1][:4]):
            if (closeness := 1 / (1 + ((now - time) / span) ** 2)) >= 0.05:
                yield item, 0.9**age * closeness

    def learn(self, user, item, now):
        history = self.histories[user]
        if history and now > history[-1][1]:
            self.gaps.append(now - history[-1][1])
            leaders = self.latest.most_common(32), self.edges[history[-1][0]].most_common(self.width)
            self.hits += ([item in dict(some) for some in leaders] - self.hits) / 2000
        for weights, half_life in [(self.latest, 15), *((edges, 40) for edges in self.edges.values())]:
            for target in weights:
                weights[target] *= 0.5 ** (1 / half_life)
        surprise = (1 + self.edges[item].total() / 50) ** -0.35
        for source, pull in self.recent(user, now):
            if source != item:
                self.edges[source][item] += surprise * pull
                self.edges[item][source] += surprise * pull * 0.25
        self.latest[item] += 1
        history.append((item, now))

    def scores(self, user):
        scores, merit = Counter(), (self.hits[0] + 0.01) / (self.hits[1] + 0.01)
        for source, pull in self.recent(user, self.histories[user][-1][1]):
            for item, weight in self.edges[source].most_common(self.width):
                scores[item] += pull * weight**0.7 / (self.edges[source].total() + 50) ** 0.65
        for item, weight in self.latest.most_common(32):
            scores[item] += 5 * merit**2 * weight / self.latest.total()
        pairs = [(name, item) for name, history in self.histories.items() for item, _ in history]
        habit = min(1, min(1 - len(set(pairs)) / len(pairs), 4 * counted_share(pairs)) / 0.2) ** 4
        for item, _ in self.histories[user]:
            scores[item] += 5 * habit * (self.latest[item] / self.latest.total() + 1e-5) ** (1 / 3)
        return dict(scores)


# A basket makes edges of equal weight, of which a narrow model may read either.
@pytest.mark.parametrize(("width", "baskets"), [(5, False), (50, True)])
def test_scores_equal_the_formula(monkeypatch, width, baskets):
    monkeypatch.setattr(fading, "LARGEST_UNIT", 4.0)  # so that weights are rescaled on the way
    model, literal = sg.Fused(**SETTINGS | {"width": width}), Literal(width)
    for position, (user, item, time) in enumerate(random_events(400, 5, 50)):
        time += 0 if baskets else position
        model.learn(user, item, time)
        literal.learn(user, item, time)
        scores = model.scores(user)
        assert scores == pytest.approx(literal.scores(user))
        assert model.recommend(user, 7) == sorted(scores, key=scores.get, reverse=True)[:7]


def test_by_hand():
    model = taught(sg.Fused(half_life=None, trend=0), "ax", "by", "zb", "ab")
    # x and y were new, so the edges to them weigh 1. By then b had edges, so z to b is 1.02^-0.35 = 0.99309
    # and a to b 1.02497^-0.35 = 0.99141. A quarter of each leads back: a's edges weigh 1.99141, b's 1.49612.
    a, b = 51.99141**-0.65, 51.49612**-0.65
    assert model.scores(3) == pytest.approx({"x": 0.9 * a, "y": b, "z": (0.99309 / 4) ** 0.7 * b}, rel=1e-5)
    assert model.recommend(3) == ["y", "x", "z"] and model.scores("unknown") == {}


@pytest.mark.parametrize(
    "clock",
    [
        lambda days: 10**18 + days * 10**9,
        lambda days: date(2020, 1, 1) + timedelta(days),
        lambda days: datetime(2020, 1, 1) + timedelta(days),
        lambda days: datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days),
        lambda days: np.datetime64("2020-01-01") + days,
    ],
)
def test_the_unit_of_time_does_not_matter(clock):
    plain, other = sg.Fused(**SETTINGS), sg.Fused(**SETTINGS)
    for user, item, time in random_events(100, 5, 50):
        plain.learn(user, item, time)
        other.learn(user, item, clock(time))
    assert other.scores(0) == pytest.approx(plain.scores(0))


@pytest.mark.parametrize(("time", "error"), [("2024-01-01", TypeError), (float("nan"), ValueError)])
def test_a_time_that_cannot_be_measured_is_refused(time, error):
    model = sg.Fused()
    with pytest.raises(error, match="a time must be"):
        model.learn("u", "a", time)
    assert model.state() == sg.Fused().state()


def test_the_caps_hold_after_every_event_and_through_a_snapshot(tmp_path):
    caps = SETTINGS | {"max_edges": 60, "max_users": 4, "max_history": 8, "exclude_seen": None}
    steady, resumed = sg.Fused(**caps), sg.Fused(**caps)
    for position, (user, item, time) in enumerate(random_events(600, 5, 50)):
        if position % 50 == 0:
            resumed.save(tmp_path / "state")
            resumed = sg.load(tmp_path / "state")
        for model in (steady, resumed):
            model.learn(user, item, time - 900 * (item % 4 == 3))  # some are late
        users, nodes = steady.histories.users, steady.state()["graph"]["nodes"]
        assert sum(len(targets) for _, targets, _ in nodes) == steady.edges <= 60
        assert len(users) <= 4 and max(len(users[user].sequence), len(users[user].seen)) <= 8
        assert resumed.scores(user) == steady.scores(user)
    assert resumed.state() == steady.state()


def test_the_lightest_edges_and_the_idlest_user_are_forgotten():
    model = sg.Fused(max_edges=4, max_users=2, backward=0, trend=0, recent=1)
    taught(model, "ab", "ab", "ac", "ad", "ae", "af")
    for user in (4, "new"):
        model.learn(user, "f" if user == 4 else "a")
    assert set(model.histories.users) == {4, "new"}
    assert model.recommend("new") == ["b", "f", "e"]


def test_a_late_event_is_seen_but_makes_no_edge():
    model = sg.Fused(backward=0)
    for item, time in [("a", 1), ("b", 5), ("late", 3)]:
        model.learn("u", item, time)
    assert (model.edges, model.recommend("u")) == (1, [])


def test_an_introduced_past_counts_as_history_but_teaches_nothing_and_evicts_nobody():
    model = sg.Fused(max_users=3)
    model.introduce("ann", ["jam", "tea"])
    assert model.recommend("ann") == [] and model.edges == model.histories.events == 0
    for user, item in [("bob", "tea"), ("bob", "jam"), ("bob", "milk"), ("cy", "milk")]:
        model.learn(user, item)
    assert model.recommend("ann") == ["milk"]
    for _ in range(2):
        model.introduce("cy", ["tea", "milk"])
    assert [model.histories.items[index] for index in model.histories.users["cy"].sequence] == ["tea", "milk"]
    model.introduce("dee", ["tea"])
    assert set(model.histories.users) == {"ann", "bob", "cy"}


def test_a_past_with_times_keeps_its_repeats_and_goes_before_the_stream():
    model = sg.Fused()
    model.learn("ann", "tea", 30)
    for _ in range(2):
        model.introduce("ann", ["tea", "jam", "tea"], [10 * 10**9, 20 * 10**9, 30 * 10**9])
    assert model.history("ann") == ["tea", "jam", "tea"]
    assert list(model.trail("ann").times) == [1e10, 2e10, 3e10]


def test_an_event_that_is_not_seen_links_but_hides_nothing(tmp_path):
    model = sg.Fused(trend=0, max_history=20)
    model.introduce("bob", ["jam", "tea"], types=["buy", "view"], seen=[True, False])
    for item, type in [("jam", "view"), ("tea", "view"), ("tea", "buy"), ("milk", None)]:
        model.learn("ann", item, type=type, seen=type != "view")
    model.save(tmp_path / "state")
    for each in (model, sg.load(tmp_path / "state")):
        assert each.excludes_seen() and each.trail("ann").types == ["view", "view", "buy", None]
        assert (each.recommend("ann"), set(each.recommend("bob"))) == (["jam"], {"tea", "milk"})
    for item in range(17):
        model.learn("ann", item, type=item, seen=item % 2 == 0)
    assert model.trail("ann").types == model.history("ann") == list(range(7, 17))
    assert sorted(model.seen("ann")) == list(range(8, 17, 2))


def test_a_forgotten_user_is_in_no_snapshot():
    model = taught(sg.Fused(), "ab", "a")
    model.learn("someone", "a", type="view")
    model.forget("someone")
    assert "someone" not in repr(model.state()) and model.recommend(1) == ["b"]
