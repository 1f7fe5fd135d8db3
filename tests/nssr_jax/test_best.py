import math
from collections import Counter
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest

import nssr_jax as nj
from nssr_jax import Batch, Histories
from nssr_jax.data.sequences import Sequences
from nssr_jax.nn import repeats
from nssr_jax.train.batches import Batches
from tests.helpers import SMALL, last_queries, make_log, random_weights, ring_log


def literal_term(weights, history, item):
    ages = [age for age, had in enumerate(reversed(history)) if had == item]
    counts = [len(ages), sum(0.5 ** (age / 32) for age in ages), sum(0.5 ** (age / 2) for age in ages)]
    return float(np.dot(weights, [bool(ages), *map(math.log1p, counts)][: len(weights)]))


def shop(users=150, seed=0):
    """Everyone keeps three staples of their own among 200 items, and adds a stray to each basket."""
    rng = np.random.default_rng(seed)
    staples = {f"u{user}": rng.permutation(200)[:3] for user in range(users)}
    histories = {
        user: [str(item) for _ in range(5) for item in rng.permutation([*own, rng.integers(200)])]
        for user, own in staples.items()
    }
    return make_log(histories, dict.fromkeys(histories, np.repeat(range(5), 4).tolist()))


@pytest.mark.parametrize("terms", [1, 4])
def test_the_own_item_term_equals_its_definition_in_training_and_in_lists(terms):
    rng, histories = np.random.default_rng(0), [[0, 2, 0, 0], [2, 1], [3, 3, 1, 3, 2]]
    items = jnp.array([[0, 2, 0, 0, 2, 1], [3, 3, 1, 3, 2, 0]])
    segments = jnp.array([[1, 1, 1, 1, 2, 2], [3, 3, 3, 3, 3, 0]])
    weights, targets = rng.normal(size=(12, terms)).astype(np.float32), rng.integers(4, size=12)
    pasts = [history[: end + 1] for history in histories for end in range(len(history))]
    expected = np.array(
        [[literal_term(weights[n], past, item) for item in range(5)] for n, past in enumerate(pasts)]
    )

    batch = Batch(items, items, segments, segments)
    of_targets, of_all = repeats.in_rows(
        jnp.asarray(weights.T), batch, jnp.asarray(targets).reshape(2, 6), jnp.arange(5)
    )
    np.testing.assert_allclose(of_all.T[:11], expected, atol=1e-5)
    np.testing.assert_allclose(of_targets[:11], expected[range(11), targets[:11]], atol=1e-5)
    ends = Sequences(np.concatenate(pasts), np.array([len(past) for past in pasts]))
    entries, at_ends = repeats.at_ends(weights[:11], ends), np.zeros((11, 5))
    at_ends[entries.rows, entries.items] = entries.values
    np.testing.assert_allclose(at_ends, expected, atol=1e-5)


@pytest.mark.parametrize("heads", [1, 2])
def test_the_encoder_equals_a_literal_one(heads):
    model = nj.Best(dim=8, max_len=6, blocks=1, heads=heads, own_items="ignored")
    weights, history = random_weights(model), [3, 7, 3, 1]
    block = weights["encoder"]["blocks"]["0"]

    def norm(x, part):
        return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6) * np.asarray(part["scale"])[None]

    def through(name, x):
        return x @ np.asarray(block[name]["kernel"]) if name in block else x

    x = np.asarray(weights["items"])[history] * 8**0.5
    q, k, v = (
        np.split(through(name, norm(x, block["attention_norm"])), heads, 1)
        for name in ("query", "key", "value")
    )
    attended = []
    for head in range(heads):
        shares = np.exp(k[head] @ q[head][-1] / (8 / heads) ** 0.5) / np.array([4, 3, 2, 1]) ** float(
            block["slopes"][head]
        )
        attended += list(shares @ v[head] / shares.sum())
    x = x[-1:] + attended
    gate, hidden = (through(name, norm(x, block["feed_forward_norm"])) for name in ("gate", "hidden"))
    x += through("output", gate / (1 + np.exp(-gate)) * hidden)
    query = last_queries(model, weights, Histories(np.array(history), np.array([4]), np.array([-1])))
    np.testing.assert_allclose(query, norm(x, weights["encoder"]["norm"]) / 2, atol=1e-4)


def test_basket_targets_come_evenly_from_the_next_basket_alone():
    log = make_log({"u": [*"abcdef"], "v": [*"ab"]}, {"u": [1, 1, 2, 3, 3, 3], "v": [5, 5]})
    batches, pairs = Batches(nj.Best(predict="basket"), log), []
    for seed in range(300):
        targets = batches.epoch(np.random.default_rng(seed)).targets
        pairs += (log.item_ids[batches.tokens.items] + log.item_ids[targets])[batches.tokens.mask].tolist()
    kinds, counts = np.unique(pairs, return_counts=True)
    assert kinds.tolist() == ["ac", "bc", "cd", "ce", "cf"]
    np.testing.assert_allclose(counts, [300, 300, 100, 100, 100], atol=25)
    with pytest.raises(ValueError, match="no user has two baskets"):
        Batches(nj.Best(predict="basket"), make_log({"v": [*"ab"]}, {"v": [5, 5]}))


def test_a_lookahead_draws_evenly_from_the_users_next_events():
    log = make_log({"u": [*"abcde"], "v": [*"fg"]})
    batches, pairs = Batches(nj.Best(lookahead=3), log), Counter()
    for seed in range(300):
        targets = batches.epoch(np.random.default_rng(seed)).targets
        pairs.update((log.item_ids[batches.tokens.items] + log.item_ids[targets])[batches.tokens.mask])
    expected = dict.fromkeys(["ab", "ac", "ad", "bc", "bd", "be"], 100) | {"cd": 150, "ce": 150}
    assert pairs == pytest.approx(expected | {"de": 300, "fg": 300}, abs=25)


def test_both_baskets_give_half_of_the_targets_each():
    batches, pairs = Batches(nj.Best(predict="both"), make_log({"u": [*"abcd"]}, {"u": [1, 1, 2, 2]})), []
    for seed in range(400):
        targets, same, *_ = batches.epoch(np.random.default_rng(seed))
        pairs += zip(
            *(each[batches.tokens.mask].tolist() for each in (batches.tokens.items, targets, same)),
            strict=True,
        )
    expected = {
        (0, 1, True): 200,
        (0, 2, False): 100,
        (0, 3, False): 100,
        (1, 2, False): 200,
        (1, 3, False): 200,
    }
    assert Counter(pairs) == pytest.approx(expected | {(2, 3, True): 400}, abs=30)


def test_it_learns_to_buy_again_even_for_unknown_users():
    log = shop()
    model = nj.Best.suited_to(log, **SMALL)
    assert (model.predict, model.own_items) == ("both", "counted")
    unknown_users = nj.last_basket(shop(seed=1)).test
    fitted = nj.fit(model, log, epochs=6, progress=False)
    assert nj.evaluate(fitted, unknown_users, ks=[3])["precision@3"] > 0.95

    # Lists and ranks add the same term, and the vectors leave it out.
    history = ["5", "9", "5", "9", "5"]
    listed = fitted.recommend(history, k=200)
    dots = fitted.item_vectors[fitted.catalogue.index_of(listed.items)] @ fitted.query_vectors([history])[0]
    assert listed.items[:2] == ["5", "9"]
    assert np.isclose(listed.scores, dots, atol=1e-4).tolist() == [False] * 2 + [True] * (len(dots) - 2)


def test_settings_follow_the_log_and_the_loss():
    films = nj.Best.suited_to(ring_log())
    assert (films.predict, films.own_items) == ("event", "seen")
    assert nj.Best.suited_to(ring_log(), exclude_seen=False).own_items == "counted"
    two_baskets = shop().where(shop().times < 2 * 10**9)  # with one held out, none would follow another
    assert nj.Best.suited_to(two_baskets).predict == "event"
    assert nj.Best.suited_to(ring_log(), loss="softmax").own_items == "ignored"
    with pytest.raises(ValueError, match="own_items must be ignored under the bce loss"):
        replace(films, loss="bce")
