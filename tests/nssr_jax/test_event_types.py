"""Views, carts and purchases."""

import asyncio
import json
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nssr_jax as nj
import streamgraph as sg
from nssr_jax.cli import main
from nssr_jax.server.journal import Event
from nssr_jax.server.service import Service
from nssr_jax.server.state import State
from nssr_jax.train.batches import Batches
from tests.helpers import SMALL, as_dict


def typed(histories, times=None, target="buy"):
    """From {user: "a b+ c$"}: a view, a cart and a purchase."""
    kinds = {"+": "cart", "$": "buy"}
    rows = [
        (user, word.rstrip("+$"), kinds.get(word[-1], "view"), 1_700_000_000 + (times[n] if times else n))
        for user, words in histories.items()
        for n, word in enumerate(words.split())
    ]
    frame = pd.DataFrame(rows, columns=["user", "item", "type", "time"])
    return nj.read_log(frame, event="type", target_event=target, progress=False)


def shop():
    """Of three items that a user meets, the one in the cart is bought, wherever it stands."""
    rng, histories = np.random.default_rng(0), {}
    for user in range(300):
        visits = zip(rng.permutation(30)[:9].reshape(3, 3), rng.integers(3, size=3), strict=True)
        histories[f"u{user}"] = " ".join(
            " ".join(f"{item}{'+' * (n == chosen)}" for n, item in enumerate(met)) + f" {met[chosen]}$"
            for met, chosen in ((met, int(chosen)) for met, chosen in visits)
        )
    return typed(histories)


@cache
def delivered():
    split = nj.leave_one_out(shop())
    model = nj.Auto.suited_to(split.test.history, **SMALL, blocks=1)
    return split, nj.fit_final(model, split.test.history, hold_out="event", epochs=2, progress=False)


def test_splits_score_purchases_and_hide_all_that_follows_them():
    log = typed({"u": "a b$ c d+ d$ e", "v": "a b$", "w": "a b"})
    split, others = nj.leave_one_out(log), {"v": ["a", "b"], "w": ["a", "b"]}
    assert (as_dict(split.test.targets), as_dict(split.valid.targets)) == ({"u": ["d"]}, {"u": ["b"]})
    assert as_dict(split.test.history) == {"u": [*"abcd"]} | others
    assert as_dict(split.train) == {"u": ["a"]} | others
    assert split.test.first_time().users == 1  # a cart is no earlier purchase
    # A cart of the same moment as the purchase would give it away.
    together = nj.last_basket(typed({"u": "a b$ d+ d$ e"}, [0, 1, 2, 2, 3])).test
    assert (as_dict(together.history), as_dict(together.targets)) == ({"u": ["a", "b"]}, {"u": ["d"]})
    assert as_dict(nj.temporal_split(log, "2023-11-14T22:13:22").test.targets) == {"u": ["d"]}


@pytest.mark.parametrize(
    ("predict", "expected"),
    [
        ("event", ["c", "c", "d", "f", "f"]),
        ("basket", ["cd", "f", "f", "f", "f"]),
        ("both", ["cd", "cdf", "df", "f", "f"]),
    ],
)
def test_each_event_is_trained_toward_a_later_purchase(predict, expected):
    log = typed({"u": "a b+ c$ d$ e f$ g", "v": "a b"}, [0, 1, 1, 1, 2, 3, 4])
    batches, rng = Batches(nj.Best(**SMALL, predict=predict), log), np.random.default_rng(0)
    mask = np.asarray(batches.tokens.mask)
    drawn = np.stack([log.item_ids[batches.epoch(rng).targets[mask]] for _ in range(40)], 1)
    assert ["".join(sorted(set(targets))) for targets in drawn] == expected
    kinds = np.array(log.event_types.names)[batches.tokens.event_types[mask]]
    assert kinds.tolist() == ["view", "cart", "buy", "buy", "view"]


def test_only_a_purchase_makes_an_item_seen():
    log = typed({"u": "a a+ a$ b c+", "v": "a$ b$ c$ d$"})
    fitted = nj.fit(nj.Pop(), log)
    assert log.repeat_share == 0 and fitted.exclude_seen
    assert sorted(fitted.recommend(user="u").items) == ["b", "c", "d"]
    assert sorted(fitted.recommend(["b", "c"], user="u", types=["buy", "view"]).items) == ["c", "d"]
    assert sorted(fitted.recommend(["b"]).items) == ["a", "c", "d"]  # an untyped event is a purchase
    assert len(fitted.recommend(user="u", exclude_seen=False, max_repeats=0).items) == 3
    for types, message in ((["sold"], "no event type 'sold'"), (["buy"] * 2, "one event type for each")):
        with pytest.raises(ValueError, match=message):
            fitted.recommend(["a"], types=types)


def test_the_cart_baseline_lists_carts_then_views_then_what_sells():
    fitted = nj.fit(nj.MODELS["in-cart"](), typed({"u": "a+ a$ b c d$", "v": "d+ d$ e"}), exclude_seen=False)
    history, types = ["e", "a", "a", "b", "c"], ["cart", "cart", "buy", "view", "view"]
    assert fitted.recommend(history, types=types).items == ["e", "c", "b", "d", "a"]


def test_auto_tells_a_cart_from_a_view_after_saving(tmp_path):
    split, delivery = delivered()
    delivery.save(tmp_path)
    fitted = nj.load(tmp_path)
    assert nj.evaluate(fitted, split.test, [1])["hit@1"] > 0.95 and delivery.verdict.rival == "in-cart"
    for place, item in enumerate(history := ["3", "4", "5"]):
        types = ["cart" if n == place else "view" for n in range(3)]
        assert fitted.recommend(history, 1, types=types).items == [item]
        parts = fitted.explain(item, history, types=types).parts
        assert max(parts, key=parts.get) in ("types", "repeats")


def test_an_encoder_reads_types():
    # The same first item leads to one purchase after a view, and to another after a cart.
    log = typed({f"u{n}": f"{n % 5}{'+' * (n % 2)} {10 + n % 2}$" for n in range(200)})
    fitted = nj.fit(nj.GRU4Rec(**SMALL), log, epochs=15, progress=False)
    assert [fitted.recommend(["1"], 1, types=[kind]).items for kind in ("view", "cart")] == [["10"], ["11"]]


def test_a_warm_start_keeps_the_indices_of_types_when_another_comes():
    earlier = delivered()[1].recommender
    day = typed({"x": "3 4+ 4$"})
    day = replace(day, event_types=replace(day.event_types, names=("buy", "cart", "ask")))
    later = nj.fit(earlier.model, day, warm_start=earlier, epochs=1, progress=False)
    assert later.event_types.names == ("buy", "cart", "view", "ask")
    assert later.users.history_of("x").types.tolist() == [3, 1, 0]
    assert later.users.history_of("u7").types.tolist() == earlier.users.history_of("u7").types.tolist()


def test_a_live_recommender_reads_types_and_only_a_purchase_makes_an_item_seen(tmp_path):
    fitted = delivered()[1].recommender
    live, events = nj.LiveRecommender(fitted), [("1", None), ("2", "view"), ("3", "cart"), ("4", "view")]
    assert live.recommend("u5", 30) == fitted.recommend(user="u5", k=30).items
    history, types = zip(*events, strict=True)
    expected = fitted.recommend(history, 30, types=types, exclude_seen=True).items
    assert live.recommend(history=history, types=types, k=30, exclude_seen=True) == expected
    for item, type in events:
        live.learn("ann", item, None, type)
    with pytest.raises(ValueError, match="no event type 'wish'"):
        live.learn("ann", "5", None, "wish")
    live.save(tmp_path)
    found = (live := nj.LiveRecommender.load(tmp_path)).candidates(nj.Query("ann", exclude_seen=True))
    assert [live.graph.item_ids[index] for index in found.items[np.argsort(-found.terms[-1])]] == expected
    assert len(expected) == 29 and live.graph.seen("ann") == ["1"]


def test_a_server_keeps_types_through_a_restart_and_into_the_next_fit(tmp_path):
    fitted, later = delivered()[1].recommender, 1_800_000_000 * 10**9
    with closing((state := State(tmp_path, fitted, {})).journal):
        events = [
            Event("ann", "1", later, "view"),
            Event("ann", "2", later),
            Event("ann", "3", later, "wish"),
        ]
        with pytest.raises(ValueError, match="no event type 'wish'"):
            asyncio.run(Service(state).record(events))
        assert asyncio.run(Service(state).record(events[:2])) == 2
    with closing((restarted := State(tmp_path, fitted, {})).journal):
        for graph in (state.live.graph, restarted.live.graph):
            assert (graph.trail("ann").types, graph.seen("ann")) == (["view", None], ["2"])
            assert (len(graph.trail("u5").types), len(graph.seen("u5"))) == (11, 2)
    log = nj.read_log(tmp_path, like=fitted.reading)
    assert [event[3] for event in log.typed_events()] == ["view", "buy"]


@pytest.mark.parametrize("options", ["", "--algorithm pop", "--algorithm pop,fused", "--model model"])
def test_a_stream_scores_only_the_target_events(tmp_path, monkeypatch, capsys, options):
    monkeypatch.chdir(tmp_path)
    if "--model" in options:
        delivered()[1].save("model")
    day = [("1", "buy"), ("2", "view"), ("3", "wish"), ("2", "buy")]
    rows = [f"{user},{item},{type},2025-01-0{n}\n" for user in "abc" for n, (item, type) in enumerate(day, 1)]
    Path("log.csv").write_text("".join(["user,item,type,time\n", *rows]))
    words = f"stream log.csv --event-column type --warmup 0 --json --state state {options}".split()
    assert main(words + ["--target-event", "buy"] * ("--model" not in options)) == 0
    for row in json.loads(capsys.readouterr().out):
        assert (row["scored"], row["events"]) == (3, 6 if row["model"] == "pop" else 12)
        assert row["hit@10"] == (pytest.approx(2 / 3) if row["model"] == "pop" else 1)
    assert sorted(sg.load("state").seen("a")) == ["1", "2"]
    assert main([*words, "--target-event", "view"]) == 1
