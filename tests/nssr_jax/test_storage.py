import json
import resource
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import nssr_jax as nj
from nssr_jax.train import loop
from tests.helpers import SMALL, as_dict, make_log, ring_log, same_weights

NSSR = nj.NSSR(**SMALL)
STORED = Path(__file__).parent / "stored"


@pytest.fixture
def saved(tmp_path):
    nj.fit(nj.Pop(), make_log({"u": ["old"]})).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("model", [NSSR, *nj.RIVALS], ids=lambda model: model.name)
def test_a_loaded_model_is_the_saved_one(tmp_path, model):
    fitted = nj.fit(model, replace(ring_log(), item_names={"3": "three"}), epochs=1, exclude_seen=False)
    for _ in range(2):
        fitted.save(tmp_path)
    loaded = nj.load(tmp_path)
    assert (loaded.model, loaded.exclude_seen, loaded.catalogue.names) == (model, False, {"3": "three"})
    assert loaded.recommend(user="u5") == fitted.recommend(user="u5")
    assert sum(path.is_dir() for path in tmp_path.iterdir()) == 1


def test_a_model_without_any_transition_is_saved_too(tmp_path):
    nj.fit(nj.MODELS["transitions"](), make_log({"u": "a", "v": "b", "w": "b"})).save(tmp_path)
    assert nj.load(tmp_path).recommend(["a"]).items == ["b"]


def test_histories_can_be_left_out(tmp_path):
    fitted = nj.fit(nj.Pop(), make_log({"secret-user": "ab"}))
    fitted.save(tmp_path)
    fitted.save(tmp_path, histories=False)
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    with pytest.raises(ValueError, match="without users' histories"):
        nj.load(tmp_path).recommend(user="secret-user")


def test_format_1_still_opens(tmp_path):
    shutil.unpack_archive(STORED / "model-and-checkpoint.v1.tar.gz", tmp_path, filter="data")
    expected, fitted = json.loads((STORED / "expected.v1.json").read_text()), nj.load(tmp_path)
    result = fitted.recommend(user="u", active_days=1)
    assert result.items == expected["items"] and result.scores == pytest.approx(expected["scores"], abs=1e-5)
    log = make_log({"u": "abc", "v": "bcdef"}, {"u": [1, 2, 3], "v": [1, 2, 3, 4, 5]})
    assert same_weights(fitted, nj.fit(fitted.model, log, epochs=2, checkpoint=tmp_path, resume=True))


@pytest.mark.parametrize("name", ["bpr-mf", "fpmc", "gru4rec", "caser"])
def test_released_baselines_open(tmp_path, name):
    shutil.unpack_archive(STORED / "baselines.v1.tar.gz", tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text())[name]
    result = nj.load(tmp_path / name).recommend(user="u")
    assert result.items == expected["items"] and result.scores == pytest.approx(expected["scores"], abs=1e-5)


def test_a_released_live_recommender_opens_with_its_model_and_graph(tmp_path):
    shutil.unpack_archive(STORED / "live.v1.tar.gz", tmp_path, filter="data")
    expected, live = (
        json.loads((tmp_path / "expected.json").read_text()),
        nj.LiveRecommender.load(tmp_path / "live"),
    )
    assert live.model.recommend(user="u").scores == pytest.approx(expected["model"], abs=1e-5)
    assert live.graph.scores("u") == pytest.approx(expected["graph"])
    assert (live.recommend("u"), live.merits) == (expected["list"], expected["merits"])


def test_other_folders_are_left_alone(tmp_path, saved):
    (tmp_path / "thesis.txt").write_text("precious")
    (saved / "notes").mkdir()
    with pytest.raises(FileExistsError):
        nj.load(saved).save(tmp_path)
    nj.load(saved).save(saved)
    assert (tmp_path / "thesis.txt").exists() and (saved / "notes").exists()


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_any_damage_is_noticed_or_harmless(saved):
    noticed = 0
    for path in [path for path in saved.rglob("*") if path.is_file() and path.stat().st_size]:
        whole = path.read_bytes()
        for damaged in (whole[: len(whole) // 2], whole.replace(b"old", b"odd")):
            path.write_bytes(damaged)
            try:
                assert nj.load(saved).recommend([]) == nj.Recommendation(["old"], [1], [], True)
            except ValueError as error:
                assert "is damaged" in str(error)
                noticed += 1
        path.write_bytes(whole)
    assert noticed >= 3


def test_a_newer_format_says_to_upgrade(saved):
    (saved / "nssr-model.json").write_text('{"version": 2}')
    with pytest.raises(ValueError, match="upgrade"):
        nj.load(saved)


@pytest.mark.parametrize("room", [10, 20_000], ids=["in the arrays", "in the manifest"])
def test_a_full_disk_leaves_the_previous_model(saved, room):
    larger = nj.fit(nj.Pop(), make_log({"u": [f"{number:0500}" for number in range(100)]}))
    limits, before = resource.getrlimit(resource.RLIMIT_FSIZE), set(saved.iterdir())
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match="intact"):
            larger.save(saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(nj.load(saved).item_ids) == ["old"] and set(saved.iterdir()) == before


@pytest.mark.parametrize(
    ("moment", "survivor"),
    [("os.rename = die", "old"), ("os.replace = die", "old"), ("shutil.rmtree = die", "new")],
    ids=["writing arrays", "before the manifest", "cleaning up"],
)
def test_a_kill_while_saving_leaves_a_whole_model(saved, moment, survivor):
    program = (
        "import os, shutil, sys, nssr_jax as nj, orbax.checkpoint; from tests.helpers import make_log\n"
        "fitted = nj.fit(nj.Pop(), make_log({'u': ['new']}))\n"
        f"die = lambda *_, **__: os.kill(os.getpid(), 9); {moment}; fitted.save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", program, saved], cwd=STORED.parents[2]).returncode == -9
    assert list(nj.load(saved).item_ids) == [survivor]
    nj.load(saved).save(saved)
    assert sum(path.is_dir() for path in saved.iterdir()) == 1


def test_resuming_gives_exactly_the_uninterrupted_result(tmp_path):
    split, reports = nj.leave_one_out(ring_log()), []

    def run(**options):
        return nj.fit(NSSR, split.train, valid=split.valid, epochs=6, **options)

    def interrupt(report):
        if report.epoch == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path, resume=True, on_epoch=interrupt)
    assert same_weights(run(checkpoint=tmp_path, resume=True, on_epoch=reports.append), run())
    assert [report.epoch for report in reports] == [3, 4, 5, 6]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "other seed"),
        ({"model": replace(NSSR, history="all")}, "other history"),
        ({"train": ring_log(seed=1)}, "other data"),
        ({"epochs": 1}, "past the 1"),
    ],
)
def test_resuming_another_run_is_refused(tmp_path, change, message):
    run = {"model": NSSR, "train": ring_log(), "epochs": 2, "checkpoint": tmp_path}
    nj.fit(**run)
    with pytest.raises(ValueError, match=message):
        nj.fit(**run | change, resume=True)


def test_a_nan_keeps_the_last_good_state(tmp_path, monkeypatch):
    run_epoch = loop.Trainer.run_epoch

    def poisoned(trainer, state, number):
        table = state.weights["items"] * (np.nan if number == 4 else 1)
        return run_epoch(trainer, state._replace(weights=state.weights | {"items": table}), number)

    with (
        monkeypatch.context() as patch,
        pytest.raises(nj.Diverged, match=r"epoch 4.*learning rate") as caught,
    ):
        patch.setattr(loop.Trainer, "run_epoch", poisoned)
        nj.fit(NSSR, ring_log(), epochs=9, checkpoint=tmp_path)
    assert same_weights(caught.value.recommender, nj.fit(NSSR, ring_log(), epochs=3))
    assert json.loads((tmp_path / "nssr-checkpoint.json").read_text())["facts"]["epoch"] == 3


def test_a_warm_start_keeps_what_was_learned_and_takes_new_items():
    earlier = nj.fit(NSSR, ring_log(), epochs=15)
    newer = make_log(as_dict(ring_log()) | {"x": ["1", "!first in order"]})
    later = nj.fit(replace(NSSR, learning_rate=1e-6), newer, epochs=1, warm_start=earlier)
    np.testing.assert_allclose(later.item_vectors[1:], earlier.item_vectors, atol=1e-4)
    assert later.recommend(["3", "4"], k=1).items == earlier.recommend(["3", "4"], k=1).items
    with pytest.raises(ValueError, match="same model and sizes"):
        nj.fit(replace(NSSR, dim=8), newer, warm_start=earlier)
