import pytest

import nssr_jax as nj
import streamgraph as sg
from nssr_jax.server.journal import Event
from nssr_jax.server.state import SNAPSHOT_FILE, State, prepare
from tests.helpers import as_dict, ring_csv

LATER = 1_710_000_000 * 10**9


@pytest.fixture
def log(tmp_path):
    (tmp_path / "ring.csv").write_text(ring_csv())
    return nj.read_log(tmp_path / "ring.csv")


@pytest.fixture
def opened(tmp_path, log):
    """Opens the state anew, as after a kill."""
    states = []

    def open_state(model=None, **caps):
        for state in states:
            state.journal.close()
        prepare(tmp_path / "state")
        states.append(State(tmp_path / "state", model or nj.fit(nj.MODELS["transitions"](), log), caps))
        return states[-1]

    yield open_state
    states[-1].journal.close()


def send(state, *pairs):
    first = state.journal.last_position()
    state.journal.append([[Event(*pair, LATER + n * 10**9) for n, pair in enumerate(pairs, first)]])
    while state.learn(2):
        pass


def test_a_new_graph_learns_the_models_own_events_once(opened, log, monkeypatch):
    taught = sg.Fused()
    for event in log.events():
        taught.learn(*event)
    graph = opened().live.graph
    assert graph.edges == taught.edges and {user: graph.history(user) for user in graph.users} == as_dict(log)
    monkeypatch.setattr("nssr_jax.server.state.FIRST_EVENTS", 300)
    graph = opened().live.graph
    assert graph.events == 300 and {user: graph.history(user) for user in graph.users} == as_dict(log)


def test_a_restart_equals_never_having_stopped(opened):
    state = opened()
    send(state, ("u1", "new"), ("x", "new"), ("x", "3"))
    state.save()
    send(state, ("x", "newer"), ("u2", "new"), ("u1", "9"))
    restarted = opened()
    assert (restarted.saved, restarted.position) == (3, 6)
    assert restarted.live.graph.state() == state.live.graph.state()
    assert restarted.live.trend.state() == state.live.trend.state()


@pytest.mark.parametrize("snapshot", ["none", "earlier", "damaged"])
def test_a_refitted_model_doubles_no_history(opened, log, tmp_path, snapshot):
    state = opened()
    if snapshot != "none":
        state.save()
    if snapshot == "damaged":
        (path := tmp_path / "state" / SNAPSHOT_FILE).write_bytes(path.read_bytes()[:99])
    send(state, ("u1", "new"), ("x", "new"), ("x", "new"))
    refitted = nj.fit(state.live.model.model, nj.read_log(tmp_path / "state"), warm_start=state.live.model)
    graph = opened(refitted).live.graph
    assert (graph.history("u1"), graph.history("x")) == ([*as_dict(log)["u1"], "new"], ["new", "new"])
    assert graph.events == len(log) + 3


def test_a_deletion_that_the_snapshot_missed_is_made_once(opened, tmp_path):
    state = opened()
    send(state, ("u1", "before"), ("u2", "before"))
    state.save()
    for user in ("u1", "u2"):
        state.journal.delete(user)
    send(state, ("u2", "after"))
    for stale in (True, False):
        state = opened()
        assert not state.live.knows("u1") and state.live.graph.history("u2") == ["after"]
        assert state.stale == stale
        state.save()
    assert "u1" not in sg.load(tmp_path / "state" / SNAPSHOT_FILE).users


def test_a_snapshot_that_is_ahead_of_the_journal_is_dropped(opened, tmp_path):
    state = opened()
    send(state, ("x", "lost"))
    state.save()
    state.journal.close()
    state.journal.path.write_bytes(b"")
    state = opened()
    send(state, ("x", "kept"))
    assert state.live.graph.history("x") == ["kept"]


def test_a_failed_snapshot_keeps_the_last_and_is_wanted_again(opened, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "full")

    (state := opened()).save()
    send(state, ("x", "new"))
    monkeypatch.setattr(sg.Fused, "save", full)
    with pytest.raises(OSError, match="No space"):
        state.save()
    assert (state.saved, state.stale) == (0, True)
    assert not sg.load(tmp_path / "state" / SNAPSHOT_FILE).knows("x")


def test_lower_caps_hold_for_an_earlier_snapshot(opened):
    opened().save()
    send(state := opened(max_users=5, max_edges=40), ("x", "1"))
    assert len(state.live.graph.users) == 5 and state.live.graph.edges <= 40 and state.live.knows("x")


def test_a_folder_of_other_files_is_refused(log, tmp_path):
    with pytest.raises(FileExistsError, match="not empty"):
        prepare(tmp_path)
