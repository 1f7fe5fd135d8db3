import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import nssr_jax as nj
import streamgraph as sg
from nssr_jax.cli import main
from tests.helpers import SMALL, as_dict, make_log, ring_csv, ring_log
from tests.streamgraph.helpers import random_events


@cache
def trained():
    return nj.fit(nj.Best(**SMALL), ring_log(), epochs=15, progress=False)


def walks(step, users=150, prefix="w"):
    """Events along the ring, `step` items at a time."""
    firsts = np.random.default_rng(0).integers(30, size=users)
    return [
        (f"{prefix}{user}", str((first + step * n) % 30), n)
        for user, first in enumerate(firsts)
        for n in range(4)
    ]


def test_it_starts_as_the_model_with_the_users_that_it_holds():
    live = nj.LiveRecommender(trained())
    assert live.recommend("u5") == trained().recommend(user="u5").items
    assert live.recommend("nobody", 1) == trained().recommend([], k=1).items
    following = live.recommend("u5", 1)[0]
    live.learn("u5", int(following))
    listed = live.recommend("u5", 99)
    assert listed[0] == str((int(following) + 1) % 30)
    assert sorted(listed) == sorted(set(trained().item_ids) - {following, *as_dict(ring_log())["u5"]})


def test_a_new_item_is_listed_from_its_first_transition():
    live = nj.LiveRecommender(trained())
    for event in walks(1):
        live.learn(*event)
    live.learn("second", "7")
    assert "new" not in live.recommend("second", 99)
    places = []
    for user in range(30):
        live.learn(user, "7")
        live.learn(user, "new")
        places.append(live.recommend("second", 99).index("new"))
    assert places[0] > 1 >= places[-1]


def test_the_weight_goes_to_the_part_that_is_right():
    stale, fresh = nj.LiveRecommender(trained()), nj.LiveRecommender(trained())
    first = stale.model_weight
    assert (
        sg.prequential(stale, [*walks(7, 401), ("odd", "1", 0), *walks(7, 400, "x")], 0.5).hit_rate[1] > 0.9
    )
    assert stale.model_weight <= first
    # Now the graph has been misled, and the model is right.
    for event in walks(7, 400):
        fresh.graph.learn(*event)
    fresh.learn("odd", "1")
    assert sg.prequential(fresh, walks(1, 30, "x"), 0.5).hit_rate[1] > 0.9
    assert fresh.model_weight > first


def shop(exclude_seen=False):
    """Half of whose items are new to the model, and whose users repeat."""
    live = nj.LiveRecommender(trained(), sg.Fused(exclude_seen=exclude_seen, trend_half_life=0.3))
    for user, item, when in random_events(400, 8, 60):
        live.learn(f"u{user}", item, when)
    return live


@pytest.mark.parametrize("exclude_seen", [False, True])
def test_the_terms_are_the_graphs_and_the_models_own_scores(exclude_seen):
    live = shop(exclude_seen)
    edges = sg.Fused.restored(live.graph.settings() | {"trend": 0, "repeat": 0}, live.graph.state())
    for user in ("u0", "u1", "u2", "u99"):
        found = live.candidates(nj.Query(user))
        ids = [live.graph.item_ids[index] for index in found.items]
        assert len(set(ids)) == len(ids) and found.known.tolist() == [int(item) < 30 for item in ids]
        for term, graph in zip(found.terms, (live.graph, edges), strict=False):
            scores = graph.scores(user)
            assert {*scores} <= {*ids}
            assert term**2 == pytest.approx([scores.get(item, 0) / max(scores.values()) for item in ids])
        own = trained().recommend(live.graph.history(user), 30, exclude_seen=False)
        standard = dict(zip(own.items, (own.scores - np.mean(own.scores)) / np.std(own.scores), strict=True))
        expected = [standard[item] for item in ids if item in standard]
        assert found.terms[3, found.known] == pytest.approx(expected, abs=1e-4)
    live.learn("u0", "59")
    found = live.candidates(nj.Query("u1", exclude_seen=False))
    assert live.graph.item_ids[found.items[found.terms[2].argmax()]] == "59"


def test_filters_only_strike_items_from_the_whole_list():
    live, some = shop(), [str(item) for item in range(0, 70, 3)]
    whole, seen = live.recommend("u1", 99), set(live.graph.seen("u1"))
    assert live.recommend("u1", 5, allow=some) == [item for item in whole if item in some][:5]
    assert live.recommend("u1", 99, deny=some) == [item for item in whole if item not in some]
    third = [item for item in whole if item in seen][2]
    few = [item for place, item in enumerate(whole) if item not in seen or place < whole.index(third)]
    assert live.recommend("u1", 9, max_repeats=2) == few[:9] != whole[:9]
    assert {*live.recommend("u1", 99, exclude_seen=True)} == {*whole} - seen
    assert live.recommend("u1", allow=[]) == []

    live.unavailable = [*some, "not yet"]
    assert live.recommend("u1", 99) == [item for item in whole if item not in some]
    for item in ("not yet", "now"):
        live.learn("u1", item)
    for listed in (live.recommend("u1", 99), live.recommend(k=99), live.similar_items("1", 99).items):
        assert listed and not {*listed} & live.unavailable
    assert live.recommend("u1", allow=["now", "not yet"]) == ["now"]


def test_filters_reach_past_the_models_best_hundred():
    log = make_log({"u": [str(item) for item in range(300) for _ in range(300 - item)], "v": ["299"]})
    live = nj.LiveRecommender(nj.fit(nj.Pop(), log, exclude_seen=False))
    assert live.recommend("v", allow=["250", "200"]) == ["200", "250"]
    assert live.recommend(history=range(150), k=2, max_repeats=1) == ["0", "150"]


def test_an_anonymous_history_is_read_as_a_users_own():
    live = shop()
    live.graph.introduce("known", ["3", "45", "4"])
    anonymous, known = live.answer_batch([nj.Query(history=[3, 45, "what", 4]), nj.Query("known")])
    assert (anonymous.items, anonymous.unknown, anonymous.fallback) == (known.items, ["what"], False)
    assert live.answer(nj.Query("nobody", history=["what"])) == trained().recommend(["what"])


def test_an_item_is_active_by_the_log_or_by_a_later_event():
    log = make_log({"u": ["old", "older", "fresh"]}, {"u": [1, 0, 10**6]})
    live = nj.LiveRecommender(nj.fit(nj.Pop(), log))
    for item in ("old", "new"):
        live.learn("v", item)
    assert {*live.recommend("u", exclude_seen=False, active_days=1)} == {"old", "fresh", "new"}


def test_threads_get_what_one_thread_would():
    def work(number):
        for step in range(60):
            live.learn(f"t{number}", f"{number}-{step}")
            assert f"{number}-{step}" not in live.recommend(f"t{number}", 99)
            if step % 20 == number:
                live.use(model)

    live, usual = nj.LiveRecommender(model := nj.fit(nj.Pop(), ring_log())), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(usual)
    assert [live.graph.history(f"t{n}") for n in range(4)] == [
        [f"{n}-{step}" for step in range(60)] for n in range(4)
    ]


def test_a_forgotten_user_does_not_come_back_with_a_model(tmp_path):
    live = nj.LiveRecommender(trained())
    live.learn("u5", "3")
    assert not live.answer(nj.Query("u5")).fallback
    live.forget("u5")
    assert live.answer(nj.Query("u5")).fallback
    live.save(tmp_path)
    (live := nj.LiveRecommender.load(tmp_path)).use(trained())
    assert not live.knows("u5") and live.knows("u6") and "u5" not in repr(live.state())


@pytest.mark.parametrize(("last", "graph_weight"), [("c", 0), ("own", 1)])
def test_the_graphs_repeats_count_only_if_they_add_to_the_model(last, graph_weight):
    model = nj.fit(nj.MODELS["transitions"](), make_log({"u": "abc"}), exclude_seen=False)
    live = nj.LiveRecommender(model)
    for user in map(str, range(200)):
        for item in [f"own {user}"] * 4 + ["a", "b"]:
            live.graph.learn(user, item)
        live.learn(user, f"own {user}" if last == "own" else last)
    assert (live.weights["graph"], live.weights["edges"]) == (graph_weight, 1 - graph_weight)
    assert ("own 1" if last == "own" else last) in live.recommend(history=["own 1"] * 4 + ["a", "b"], k=3)


def test_a_refitted_model_keeps_the_graph_and_doubles_no_history():
    live = nj.LiveRecommender(trained())
    live.learn("u5", "new")
    live.learn("other", "new")
    before = live.graph.edges, live.graph.history("u5")
    histories = as_dict(ring_log())
    newer = make_log(histories | {"u5": [*histories["u5"], "new"], "late": ["new", "newer"]})
    live.use(nj.fit(nj.MODELS["transitions"](), newer))
    assert (live.graph.edges, live.graph.history("u5")) == before
    assert "newer" in live.recommend("other", 99) and "new" not in live.recommend("late", 99)


def test_continuing_from_a_save_equals_never_having_stopped_and_reading_changes_nothing(tmp_path):
    steady, events = nj.LiveRecommender(trained()), [("odd", "new", 0), *walks(7, 60)]
    sg.prequential(steady, events[:150], 0)
    steady.save(tmp_path)
    loaded = nj.LiveRecommender.load(tmp_path)
    sg.prequential(steady, events[150:], 0)
    for event in events[150:]:
        loaded.learn(*event)
    assert any(steady.state()["merits"]) and loaded.state() == steady.state()
    assert loaded.graph.state() == steady.graph.state()
    assert all(loaded.recommend(user) == steady.recommend(user) for user in ("u5", "w3", "w59"))


def test_integer_ids_score_as_text_ids_do():
    text = [(user[1:], item, when) for user, item, when in walks(1, 20)]
    numbers = [(int(user), int(item), when) for user, item, when in text]
    reports = []
    for events in (text, numbers):
        live = nj.LiveRecommender(trained())
        sg.prequential(live, events[::4], 0)
        reports.append(sg.prequential(live, [event for event in events if event[2]], 0))
    assert reports[0].ranks == reports[1].ranks
    assert reports[1].scored == 60 and reports[1].hit_rate[5] > 0.9


def test_the_clock_goes_on_from_a_logs_own_times(tmp_path):
    (tmp_path / "log.csv").write_text(ring_csv())
    graph = sg.Fused()
    for event in nj.read_log(tmp_path / "log.csv").events():
        graph.learn(*event)
    live = nj.LiveRecommender(trained(), graph)
    for item, when in [("a", time.time() - 9), ("b", datetime.now(UTC)), ("late", datetime(2024, 6, 1))]:
        live.learn("u5", item, when)
    live.learn("other", "a")
    assert live.late_events == 1 and graph.history("u5")[-2:] == ["a", "b"] and "b" in graph.scores("other")


def test_a_load_during_a_save_gets_the_model_and_the_graph_of_one_save(tmp_path, monkeypatch):
    def live(item):
        result = nj.LiveRecommender(nj.fit(nj.Pop(), make_log({"u": [item]})))
        result.learn("v", item)
        return result

    def load_then_save(graph, *arguments):
        loads.append(pool.submit(nj.LiveRecommender.load, tmp_path))
        time.sleep(0.3)  # room for a load that does not wait
        sg.StreamModel.save(graph, *arguments)

    live("old").save(tmp_path)
    loads = []
    monkeypatch.setattr(sg.Fused, "save", load_then_save)
    with ThreadPoolExecutor() as pool:
        live("new").save(tmp_path)
    assert [*loads[0].result().graph.items] == [*loads[0].result().model.item_ids] == ["new"]


def test_mistakes_are_named_and_change_nothing(tmp_path):
    live, numbered = nj.LiveRecommender(trained()), sg.Fused()
    with pytest.raises(TypeError, match="a time must be"):
        live.learn("u5", "3", "noon")
    assert not any(live.state()["merits"]) and not live.graph.events
    numbered.learn("u", 3)
    with pytest.raises(ValueError, match="ids as text"):
        nj.LiveRecommender(trained(), numbered)
    with pytest.raises(FileNotFoundError, match="no saved live"):
        nj.LiveRecommender.load(tmp_path)


def test_the_command_scores_only_what_the_model_has_not_seen(tmp_path, monkeypatch, capsys):
    def stream(words, status=0):
        capsys.readouterr()
        assert main(f"stream {words} --warmup 0 --json".split()) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out)[0]

    monkeypatch.chdir(tmp_path)
    later = "".join(
        f"{user},{(int(items[-1]) + 1) % 30},2024-02-01\n" for user, items in as_dict(ring_log()).items()
    )
    files = {
        "old": ring_csv(),
        "all": ring_csv() + later,
        "new": "user,item,time\n" + later,
        "untimed": "user,item\nu,1\n",
    }
    for name, text in files.items():
        Path(f"{name}.csv").write_text(text)
    nj.fit(nj.MODELS["transitions"](), nj.read_log("old.csv")).save("model")

    assert stream("old.csv --model model --state state")["scored"] == 0
    whole = stream("all.csv --model model")
    assert stream("all.csv --model model --state state") == whole
    for row in (whole, stream("new.csv --model model")):
        assert (row["model"], row["scored"]) == ("live", 120) and row["hit@5"] > 0.9
    assert stream("all.csv --model model --algorithm fused,pop") == whole
    assert "--model" in stream("all.csv --state state", 1)
    assert "needs times" in stream("untimed.csv --model model", 1)
    assert "not with isgd" in stream("all.csv --model model --algorithm isgd", 1)

    Path("stray.csv").write_text(ring_csv() + "u5,7,2100-01-01\n")
    nj.fit(nj.MODELS["transitions"](), nj.read_log("stray.csv")).save("model")
    stream("stray.csv --model model --state after-stray")
    row = stream("new.csv --model model --state after-stray")
    assert row["scored"] >= 120 and row["late_events"] == 0 and row["hit@5"] > 0.9
