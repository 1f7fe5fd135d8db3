import json

import pytest
from typer.testing import CliRunner

import nssr_jax as nj
from experiments import next_period
from experiments.reproduce import app
from tests.helpers import make_log, ring_csv


def test_the_search_finds_the_window_that_predicts():
    day = 86_400
    histories = {f"old{n}": ["seen", "old"] for n in range(9)} | {"new": ["seen", "new"]}
    days = {user: [20_000 * day, (20_100 if user == "new" else 20_098) * day] for user in histories}
    valid = nj.Holdout(
        make_log(histories | {"z": ["seen"]}, days | {"z": [20_000 * day]}),
        make_log(dict.fromkeys(histories, ()) | {"z": ["new"]}),
    )
    assert next_period.tuned("recent-pop", next_period.SEARCH["recent-pop"], valid, True).days < 2


@pytest.mark.parametrize(
    ("target", "models"), [("next-period", "auto,transitions,ease"), ("last-baskets", "tifu-knn")]
)
def test_the_targets_run_on_a_log_of_ones_own(tmp_path, monkeypatch, target, models):
    monkeypatch.setattr("nssr_jax.train.final.MAX_EPOCHS", 2)
    (tmp_path / "ring.csv").write_text(ring_csv())
    words = [
        target,
        "--dataset",
        str(tmp_path / "ring.csv"),
        "--models",
        models,
        "--json",
        "--out",
        str(tmp_path),
    ]
    first, *others = rows = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)
    assert [row["model"] for row in rows] == models.split(",")
    if others:
        assert first["lead"] == pytest.approx(
            first["new_ndcg@10"] / max(row["new_ndcg@10"] for row in others) - 1
        )
