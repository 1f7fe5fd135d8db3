"""What every learned model must do."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import nssr_jax as nj
from nssr_jax.cli import main
from tests.helpers import LEARNED, SMALL, TRANSFORMERS, as_dict, make_log, ring_csv, ring_log, same_weights

SPLIT = nj.leave_one_out(ring_log())
every_model = pytest.mark.parametrize("model", LEARNED, ids=lambda model: model.name)
personal_models = pytest.mark.parametrize(
    "model", [model for model in LEARNED if model.personal], ids=lambda model: model.name
)


@cache
def trained(model):
    return nj.fit(model, SPLIT.train, epochs=25, progress=False)


def test_the_suite_covers_every_learned_model():
    models = (
        *LEARNED,
        *TRANSFORMERS,
        *nj.BASELINES,
        nj.Sequential(),
        nj.Auto(),
        nj.TIFUKNN(),
        nj.MODELS["in-cart"](),
    )
    assert {type(model) for model in models} == {
        kind for kind in nj.MODELS.values() if kind.__module__.startswith("nssr_jax")
    }


@pytest.mark.parametrize(
    "model",
    [*LEARNED, *TRANSFORMERS, *nj.BASELINES, nj.TIFUKNN(neighbours=10), nj.Auto(**SMALL)],
    ids=lambda model: model.name,
)
def test_passes_the_public_checks(model):
    nj.check_model(model)


@every_model
def test_learns_a_planted_pattern(model):
    # A mean of the history blurs its end, and Caser aims at the next three items.
    k = 3 if model.name in ("bpr-mf", "caser") else 1
    assert nj.evaluate(trained(model), SPLIT.test, ks=[k])[f"hit@{k}"] > 0.9
    assert "6" in trained(model).recommend(["3", "4", "5"], k=k).items


@every_model
def test_the_seed_decides_the_result(model):
    first, again, other = (nj.fit(model, SPLIT.train, epochs=1, seed=seed) for seed in (1, 1, 2))
    assert same_weights(first, again)
    assert not same_weights(first, other)


@every_model
def test_a_loaded_model_is_the_saved_one_and_knows_what_to_do_with_unknown_users(model, tmp_path):
    fitted = trained(model)
    fitted.save(tmp_path)
    loaded = nj.load(tmp_path)
    assert loaded.model == model
    assert loaded.recommend(user="u5") == fitted.recommend(user="u5")
    assert nj.evaluate(loaded, SPLIT.test) == nj.evaluate(fitted, SPLIT.test)
    assert loaded.recommend(user="nobody").fallback
    unknown_users = nj.leave_one_out(
        make_log({f"new {user}": items for user, items in as_dict(ring_log()).items()})
    )
    assert nj.evaluate(loaded, unknown_users.test, ks=[3])["hit@3"] > 0.9


@every_model
def test_a_warm_start_follows_ids_not_rows(model, tmp_path):
    trained(model).save(tmp_path)
    # The new ids sort first, so every row moves.
    newer = make_log(as_dict(SPLIT.train) | {"a newcomer": ["1", "!new"]})
    later = nj.fit(replace(model, learning_rate=1e-9), newer, epochs=1, warm_start=nj.load(tmp_path))
    before, after = trained(model).recommend(user="u5", k=3), later.recommend(user="u5", k=3, deny=["!new"])
    assert after.items == before.items


@personal_models
def test_user_vectors_tell_users_with_one_history_apart_and_stay_out_of_a_model_without_histories(
    model, tmp_path
):
    log = make_log({f"u{n}": ["hub"] * 6 + [str(n % 4)] for n in range(40)})
    log = make_log({user: items * 2 + items[:6] for user, items in as_dict(log).items()})
    fitted = nj.fit(model, log, epochs=40, exclude_seen=False, progress=False)
    assert [fitted.recommend(user=f"u{n}", k=1, deny=["hub"]).items for n in range(4)] == [
        [str(n)] for n in range(4)
    ]
    fitted.save(tmp_path, histories=False)
    loaded = nj.load(tmp_path)
    assert not loaded.weights["users"].any()
    assert loaded.recommend(["hub"]) == fitted.recommend(["hub"])


@every_model
def test_the_exported_encoder_gives_the_query_vectors(model):
    fitted, rows = trained(model), np.full((2, model.max_len), -1, np.int32)
    rows[0, -2:], rows[1, -1:] = fitted.catalogue.index_of(["3", "4"]), fitted.catalogue.index_of(["9"])
    np.testing.assert_allclose(
        fitted.export_encoder().call(rows), fitted.query_vectors([["3", "4"], ["9"]]), atol=1e-4
    )


def test_a_baseline_goes_through_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ring.csv").write_text(ring_csv())
    sizes = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in SMALL.items())
    assert main(f"fit ring.csv --model fpmc --out model --epochs 10 --no-histories {sizes}".split()) == 0
    assert all(path.name.startswith(("nssr-model", "nssr-write")) for path in (tmp_path / "model").iterdir())
    assert main(["recommend", "model", "--history", "4", "-k", "1", "--json"]) == 0
    assert '"items": ["5"]' in capsys.readouterr().out
