import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from flax import nnx

import nssr_jax as nj
from nssr_jax.cli import main
from nssr_jax.evaluation import spaces
from nssr_jax.evaluation.search import Search
from tests.helpers import ring_csv, ring_log

SPLIT = nj.leave_one_out(ring_log())
LEARNED_FROM = []


@dataclass(frozen=True, kw_only=True)
class Stride(nj.Model):
    """Lists the items nearest to so many steps on along the ring, where one step is right."""

    steps: float = 3.1

    def learn(self, log):
        LEARNED_FROM.append((self, log))
        return {"places": log.item_ids.astype(float)}

    def score(self, weights, histories):
        aims = weights["places"][histories.values[histories.ends - 1], None] + self.steps
        return -np.abs((weights["places"][None] - aims + 15) % 30 - 15)


def test_a_users_model_is_tuned_from_its_own_settings_without_the_test_set():
    LEARNED_FROM.clear()
    found = nj.tune(Stride, replace(SPLIT, test=None), trials=15)
    assert found.trials[0]["settings"] == {"steps": 3.1} and found.trials[0]["score"] < 0.6
    assert found.model.steps < 1.5 and found.score == 1
    assert {log is SPLIT.train for _, log in LEARNED_FROM} == {True}


def test_a_killed_search_goes_on_as_if_it_had_not_been(tmp_path, monkeypatch):
    path, learn = tmp_path / "search.json", Stride.learn
    whole = nj.tune(Stride, SPLIT, trials=10)
    LEARNED_FROM.clear()
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Stride, "learn", lambda *given: learn(*given) if len(LEARNED_FROM) < 7 else sys.exit())
        nj.tune(Stride, SPLIT, trials=10, path=path)
    assert nj.tune(Stride, SPLIT, trials=10, path=path) == whole == nj.Tuning.load(path)
    assert len(LEARNED_FROM) == 10
    with pytest.raises(ValueError, match="other space, data"):
        nj.tune(Stride, nj.leave_one_out(ring_log(seed=1)), path=path, space={"steps": (1, 2)})
    path.write_text("notes")
    with pytest.raises(ValueError, match="holds no search"):
        nj.tune(Stride, SPLIT, path=path)


def test_poor_trials_stop_early_and_a_diverged_one_does_not_end_the_search():
    def score_of(model, on_epoch):
        if model.steps > 9:
            raise FloatingPointError("NaN")
        for epoch in range(1, 21):
            on_epoch(epoch, epoch / model.steps)
        return 20 / model.steps

    search, rows = Search(Stride(), {"steps": (1.0, 20.0)}, epochs=20, seed=0), []
    while len(rows) < 20:
        rows.append(search.next_trial(rows, score_of))
    assert {(row["state"], row["epochs"]) for row in rows} == {
        ("complete", 20),
        ("pruned", 5),
        ("failed", None),
    }
    assert min(rows, key=lambda row: row["settings"]["steps"])["state"] == "complete"


@pytest.mark.parametrize(
    ("values", "value", "end"),
    [
        ((0.001, 1.0), 0.0013, "low"),
        ((0.001, 1.0), 0.002, None),
        ((0.001, 1.0), 0.8, "high"),
        ((0.0, 0.7), 0.0, None),
        ((1, 8), 1, None),
        ((2, 8), 2, "low"),
        ([1, 2], 2, None),
    ],
)
def test_edges(values, value, end):
    assert spaces.edge(values, value) == end


def test_both_ends_of_every_default_space_are_settings_that_the_model_takes():
    for model in (kind() for kind in nj.MODELS.values() if kind.__module__.startswith("nssr_jax")):
        for end in (0, -1):
            model.varied(**{name: values[end] for name, values in model.search_space().items()})
    assert nj.NSSR().search_space()["negative_weight"] == (0.0001, 0.1)
    assert nj.Best().varied(loss="bpr") == nj.Best(loss="bpr")


def test_an_encoder_adds_its_own_settings():
    class Lagged(nnx.Module):
        search_space = {"lag": (1, 4)}  # noqa: RUF012

        def __init__(self, dim, rngs, lag=1): ...

    model = nj.Sequential(encoder=Lagged)
    assert list(model.search_space()) == ["learning_rate", "weight_decay", "lag"]
    assert model.varied(lag=3, dim=8) == nj.Sequential(encoder=Lagged, dim=8, encoder_settings={"lag": 3})


@pytest.mark.parametrize(
    ("model", "space", "message"),
    [
        (nj.Pop, None, "no settings to search"),
        (nj.NSSR, {"droput": (0.0, 0.5)}, "no setting 'droput'"),
        (nj.NSSR, {"dropout": (0.5, 0.1)}, "needs a range"),
        (nj.NSSR, {"dropout": (1.0, 2.0)}, "no trial could be trained: dropout must be"),
    ],
)
def test_a_bad_space_is_explained(model, space, message):
    with pytest.raises(ValueError, match=message):
        nj.tune(model, SPLIT, trials=2, space=space)


def test_the_command_keeps_out_the_test_events_and_hands_its_winner_on(tmp_path, monkeypatch, capsys):
    def nssr(words):
        assert main([*words.split(), "--each-event"]) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    Path("ring.csv").write_text(ring_csv())
    LEARNED_FROM.clear()
    assert "steps is at the low end" in nssr("tune ring.csv --model Stride --search steps=3.4:9 --out found")
    assert {len(log) for _, log in LEARNED_FROM} == {len(SPLIT.train)}
    assert json.loads(nssr("fit ring.csv --tuned found --out model --json"))["settings"] == {
        "steps": nj.Tuning.load("found").model.steps
    }
