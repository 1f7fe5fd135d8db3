import math

import pytest

import streamgraph as sg
from tests.streamgraph.helpers import random_events, taught


def literal_scores(pairs, user, neighbours, normalize):
    users = {item: {u for u, i in pairs if i == item} for _, item in pairs}
    scores = {}
    for i in users:
        cosines = {j: len(users[i] & users[j]) / math.sqrt(len(users[i]) * len(users[j])) for j in users}
        ranked = sorted((j for j in users if j != i and cosines[j]), key=cosines.get, reverse=True)
        nearest = ranked[:neighbours]
        tied = [j for j in ranked if math.isclose(cosines[j], cosines[nearest[-1]])]
        # Equal cosines, such as 1 / sqrt(2) and 2 / sqrt(8), may round either way.
        if not {*tied} <= {*nearest} and len({len(users[j]) for j in tied}) > 1:
            scores[i] = None
        elif had := sum(cosines[j] for j in nearest if user in users[j]):
            scores[i] = had / sum(map(cosines.get, nearest)) if normalize else had
    return scores


@pytest.mark.parametrize(("neighbours", "normalize"), [(1, False), (3, True), (3, False), (50, True)])
def test_lists_equal_those_computed_afresh(neighbours, normalize):
    model, pairs = sg.ItemKNN(neighbours=neighbours, normalize=normalize, exclude_seen=False), []
    for user, item, time in random_events(250, 40, 14):
        model.learn(user, item, time)
        pairs.append((user, item))
        scores = literal_scores(pairs, user, neighbours, normalize)
        listed = [scores[item] for item in model.recommend(user, 99) if scores[item]]
        assert listed == pytest.approx(sorted(filter(None, scores.values()), reverse=True))


def test_by_hand():
    # x's one neighbour is a, at 1 / sqrt(5); y has a at 3 / sqrt(20), and b at 1 / 2.
    histories = ["ax", "ay", "ay", "ay", "by", "a"]
    assert taught(sg.ItemKNN(), *histories).recommend(5) == ["x", "y"]
    assert taught(sg.ItemKNN(normalize=False), *histories).recommend(5) == ["y", "x"]
