import json
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import nssr_jax as nj
from nssr_jax import storage
from nssr_jax.train import loop
from tests.helpers import SMALL, make_log, ring_log, same_weights

NSSR = nj.NSSR(**SMALL)
STORED = Path(__file__).parent / "stored"


@pytest.fixture
def saved(tmp_path):
    nj.fit(nj.Pop(), make_log({"u": ["old"]})).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("model", [NSSR, *nj.BASELINES], ids=lambda model: model.name)
def test_a_loaded_model_is_the_saved_one(tmp_path, model):
    fitted = nj.fit(model, replace(ring_log(), item_names={"3": "three"}), epochs=1, exclude_seen=False)
    for _ in range(2):
        fitted.save(tmp_path)
    loaded = nj.load(tmp_path)
    assert (loaded.model, loaded.exclude_seen, loaded.catalogue.names) == (model, False, {"3": "three"})
    assert loaded.recommend(user="u5") == fitted.recommend(user="u5")
    assert len([*tmp_path.glob("nssr-model-*")]) == 1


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
    assert (live.recommend("u"), live.state()["merits"][:7]) == (expected["list"], expected["merits"])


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
    (saved / "nssr-model.json").write_text('{"version": 3}')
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
    [("os.fsync = die", "old"), ("os.replace = die", "old"), ("storage._remove_arrays = die", "new")],
    ids=["writing arrays", "before the manifest", "cleaning up"],
)
def test_a_kill_while_saving_leaves_a_whole_model(saved, moment, survivor):
    program = (
        "import os, sys, nssr_jax as nj; from nssr_jax import storage; from tests.helpers import *\n"
        "fitted = nj.fit(nj.Pop(), make_log({'u': ['new']}))\n"
        f"die = lambda *_, **__: os.kill(os.getpid(), 9); {moment}; fitted.save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", program, saved], cwd=STORED.parents[2]).returncode == -9
    assert list(nj.load(saved).item_ids) == [survivor]
    nj.load(saved).save(saved)
    assert len([*saved.glob("nssr-model-*")]) == 1 and not [*saved.glob("*unfinished")]


def test_resuming_gives_exactly_the_uninterrupted_result(tmp_path, monkeypatch):
    monkeypatch.setattr("nssr_jax.train.checkpoints.TRAINING_A_SAVE", 0)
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


@pytest.mark.parametrize(
    "name", ["Shop [2027]", "a\\b", "it's 100% *?{x}", "caf\u00e9 \u5e97", "a#b:c=d", "gs:/x"]
)
def test_any_path_holds_what_we_write(tmp_path, name):
    folder = tmp_path / name
    fitted = nj.fit(NSSR, ring_log(), epochs=1, checkpoint=folder)
    fitted.save(folder)
    assert same_weights(nj.load(folder), nj.fit(NSSR, ring_log(), epochs=1, checkpoint=folder, resume=True))
    for lists in [folder / "lists [1].csv", folder / "lists [1].parquet"] * 2:
        assert nj.write_recommendations(fitted, lists, k=1) == 120 and lists.stat().st_size
    shutil.unpack_archive(STORED / "model-and-checkpoint.v1.tar.gz", folder / "released", filter="data")
    assert nj.load(folder / "released").epochs == 2


def test_arrays_that_do_not_read_back_replace_nothing(saved, monkeypatch):
    savez = np.savez
    monkeypatch.setattr(np, "savez", lambda file, **arrays: savez(file, **arrays | {"item_counts": [9]}))
    with pytest.raises(OSError, match="intact"):
        nj.fit(nj.Pop(), make_log({"u": ["new"]})).save(saved)
    assert list(nj.load(saved).item_ids) == ["old"]


def test_a_reader_gets_the_old_model_or_the_new_one(saved, monkeypatch):
    newer, digest = nj.fit(nj.Pop(), make_log({"u": ["new"]})), storage._digest
    with ThreadPoolExecutor() as pool:
        saves = pool.submit(lambda: [newer.save(saved) for _ in range(40)])
        while not saves.done():
            assert list(nj.load(saved).item_ids) in (["old"], ["new"])
        saves.result()

    def after_a_save(*arguments):  # the worst moment: the manifest has been read, and its arrays go
        monkeypatch.undo()
        nj.fit(nj.Pop(), make_log({"u": ["newest"]})).save(saved)
        return digest(*arguments)

    monkeypatch.setattr(storage, "_digest", after_a_save)
    assert list(nj.load(saved).item_ids) == ["newest"]


def test_a_released_checkpoint_of_best_goes_on(tmp_path):
    shutil.unpack_archive(STORED / "best.v1.tar.gz", tmp_path, filter="data")
    fitted, expected = nj.load(tmp_path), json.loads((tmp_path / "expected.json").read_text())
    result = fitted.recommend(user="u")
    assert result.items == expected["items"] and result.scores == pytest.approx(expected["scores"], abs=1e-5)
    log = make_log({"u": "abcab", "v": "bcdef"}, {"u": [1, 2, 3, 4, 5], "v": [1, 2, 3, 4, 5]})
    resumed = nj.fit_final(fitted.model, log, hold_out="basket", epochs=3, checkpoint=tmp_path, resume=True)
    assert same_weights(resumed.recommender, fitted)
    assert (
        nj.fit(fitted.model, log, epochs=9, checkpoint=tmp_path, checkpoint_name="refit", resume=True).epochs
        == 9
    )
