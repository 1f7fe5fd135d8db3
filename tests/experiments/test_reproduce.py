import hashlib
import json
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from typer.testing import CliRunner

import nssr_jax as nj
from experiments import datasets, nssr_paper, results, runs
from experiments.reproduce import app

RATINGS = "".join(f"{user}::{item}::5::{978300000 + item}\n" for user in range(6) for item in range(6))


@pytest.fixture
def reproduce(tmp_path):
    return lambda *words: CliRunner().invoke(app, [*words, "--out", str(tmp_path / "out")])


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A small stand-in for MovieLens on a local server."""
    archive = tmp_path / "ml-1m.zip"
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("ml-1m/ratings.dat", RATINGS)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        download = replace(
            datasets.MOVIELENS,
            url=f"http://127.0.0.1:{server.server_port}/ml-1m.zip",
            sha256=hashlib.sha256(RATINGS.encode()).hexdigest(),
            archive_hash=hashlib.sha256(archive.read_bytes()).hexdigest(),
        )
        monkeypatch.setattr(datasets, "MOVIELENS", download)
        monkeypatch.setattr(datasets, "cache_folder", lambda: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield archive
        server.shutdown()


def test_the_demo_table_is_labelled_and_models_beat_pop(reproduce, tmp_path):
    rows = json.loads(reproduce("table3", "--dataset", "demo", "--json").stdout)
    hits = {row["model"]: row["hit@10"] for row in rows if row["exclude_seen"]}
    assert len(rows) == 6 and min(hits["nssr"], hits["sasrec"]) > 10 * hits["pop"]
    table = (tmp_path / "out" / "table3-demo.md").read_text()
    assert "synthetic" in table and "paper" not in table


def test_downloads_once_and_prints_the_paper_beside_ours(reproduce, published):
    assert "0.1747" in reproduce("table3", "--models", "pop").stdout
    published.unlink()
    assert reproduce("table3", "--models", "pop").exit_code == 0


@pytest.mark.parametrize("served", [None, b"something else"])
def test_a_failed_download_says_which_file_to_put_where(reproduce, published, tmp_path, served):
    published.write_bytes(served) if served else published.unlink()
    result = reproduce("table3")
    assert result.exit_code == 1 and not result.stdout
    assert f"{tmp_path}/data/ml-1m/ratings.dat is missing" in result.stderr


def test_other_data_under_the_same_name_is_refused(reproduce, tmp_path):
    (tmp_path / "data" / "ml-1m").mkdir(parents=True)
    (tmp_path / "data" / "ml-1m" / "ratings.dat").write_text(RATINGS)
    assert "checksum differs" in reproduce("table3").stderr


def test_runs_are_cached_by_data_and_results_version(reproduce, tmp_path, monkeypatch):
    fits, fit = [], nj.fit
    monkeypatch.setattr(nj, "fit", lambda *args, **kwargs: fits.append(1) or fit(*args, **kwargs))
    log = tmp_path / "log.dat"

    def trains(*extra):
        fits.clear()
        assert reproduce("table3", "--dataset", str(log), "--models", "pop", *extra).exit_code == 0
        return bool(fits)

    log.write_text(RATINGS)
    assert [trains(), trains(), trains("--fresh")] == [True, False, True]
    monkeypatch.setattr(results, "_commit", lambda: "another")
    assert not trains()
    log.write_text(RATINGS + "0::1::5::978400000\n")
    assert trains()
    monkeypatch.setattr(runs, "RESULTS_VERSION", runs.RESULTS_VERSION + 1)
    assert trains()


@pytest.mark.parametrize(
    "words",
    [
        ["table99"],
        ["table3", "--models", "x"],
        ["table3", "--dataset", "x"],
        ["table3", "--dataset", "demo", "--record"],
    ],
)
def test_a_mistake_is_one_line(reproduce, words):
    result = reproduce(*words)
    assert result.exit_code == 1 and len(result.stderr.splitlines()) == 1


def test_benchmarks_match_the_recorded_results():
    document = results.BENCHMARKS.read_text("utf-8")
    assert results.with_recorded_tables(document) == document
    assert all(f"<!-- {path.stem} -->" in document for path in results.RESULTS.glob("*.json"))


@pytest.mark.parametrize("model", nssr_paper.CHOSEN)
def test_the_chosen_settings_won_on_validation(model):
    rows = json.loads((results.RESULTS / "tuning.json").read_text())["rows"]
    best = max((row for row in rows if row["model"] == model), key=lambda row: row["ndcg@100"])
    assert nssr_paper.CHOSEN[model].items() <= best.items()
