import gzip
import hashlib
import json
import re
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from typer.testing import CliRunner

import nssr_jax as nj
from experiments import claims, datasets, results, runs
from experiments.command import Request, application
from experiments.nssr_paper import curves, tuning
from experiments.reproduce import TARGETS, app
from tests.helpers import as_dict, make_log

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
    rows = json.loads(reproduce("table3", "--dataset", "demo", "--models", "pop,nssr", "--json").stdout)
    hits = {row["model"]: row["hit@10"] for row in rows if row["exclude_seen"]}
    assert len(rows) == 4 and hits["nssr"] > 10 * hits["pop"]
    table = (tmp_path / "out" / "table3-demo.md").read_text()
    assert "synthetic" in table and "paper" not in table


def test_downloads_once_and_prints_the_paper_beside_ours(reproduce, published):
    printed = reproduce("table3", "--models", "pop").stdout
    assert "0.1747" in printed and "differs from the published 6,040 users and 3,416 items" in printed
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


def test_the_verdicts_follow_from_the_recorded_results():
    assert claims.claims(Request()).rows == results.recorded("claims").rows


def test_a_gain_is_judged_under_each_protocol(tmp_path, monkeypatch):
    scores = {("nssr", True): 0.65, ("sasrec", True): 0.5, ("nssr", False): 0.42, ("sasrec", False): 0.4}
    rows = [
        {"model": m, "exclude_seen": e} | dict.fromkeys(claims.METRICS, s) for (m, e), s in scores.items()
    ]
    results.Result("", {}, rows).write(tmp_path / "table3.json")
    monkeypatch.setattr(results, "RESULTS", tmp_path)
    leads, gain, *others = claims.claims(Request()).rows
    assert [leads["verdict"], gain["verdict"]] == ["holds", "holds in part"]
    assert gain["evidence"] == "+30.0% with seen items excluded, +5.0% kept; +62.5% if only NSSR excludes"
    assert {row["verdict"] for row in others} == {"not run"}


@pytest.mark.parametrize("search", sorted(results.RESULTS.glob("tuning*.json")), ids=lambda path: path.stem)
def test_every_model_had_its_four_tries_and_the_winner_is_used(search):
    dataset = datasets.Dataset(search.stem.removeprefix("tuning-"), "", None)
    for name, tries in tuning.SEARCH.items():
        rows = [row for row in results.recorded(search.stem).rows if row["model"] == name]
        assert len(tries) == 4 and [{key: row[key] for key in tries[0]} for row in rows] == tries
        used = {key: getattr(tuning.chosen(name, dataset), key) for key in tries[0]}
        assert rows[tries.index(used)]["ndcg@100"] == max(row["ndcg@100"] for row in rows)


def test_all_targets_run_on_a_log_of_ones_own_and_share_runs(reproduce, tmp_path, monkeypatch):
    """Every setting trains as one small model, which is fitted once."""
    log, asked = tmp_path / "own.dat", []
    log.write_text(
        "".join(f"{user}::{(user + n) % 40}::5::{978300000 + n}\n" for user in range(60) for n in range(24))
    )
    reports, split = [], nj.leave_one_out(datasets.load(str(log)).log)
    fitted = nj.fit(
        nj.NSSR(dim=8, max_len=20), split.train, valid=split.valid, epochs=2, on_epoch=reports.append
    )

    def fit(model, train, on_epoch=lambda report: None, **options):
        asked.append((model, options.get("epochs"), options.get("seed")))
        list(map(on_epoch, reports))
        return fitted

    monkeypatch.setattr(nj, "fit", fit)
    targets = {name: target for name, target in TARGETS.items() if not name.startswith(("stream", "records"))}
    words = ["all", "--dataset", str(log), "--out", str(tmp_path), "--fresh", "--json"]
    rows = json.loads(CliRunner().invoke(application(targets), words, catch_exceptions=False).stdout)
    assert {row["target"] for row in rows} == set(targets)
    assert not any(key.startswith("paper") and value for row in rows for key, value in row.items())
    assert [row["negatives"] for row in rows if "negatives" in row] == list(curves.NEGATIVES)
    assert sorted(path.name for path in tmp_path.glob("*.png")) == [
        f"figure{n}-own.dat.png" for n in range(2, 6)
    ]
    final = [call for call in asked if call[1] == 200]
    assert len(final) == len(set(final)) == 7
    assert all(row["later_positions"] == 0 for row in rows if row["target"] == "figure5")


def test_the_listing_gives_times(reproduce):
    assert re.search(r"table4 +\d+ min .*beauty", reproduce("--help").stdout)


def test_tokyo_keeps_each_users_latest_visit_of_a_venue():
    assert as_dict(datasets.latest_visits(make_log({"u": "abacb", "v": "bb"}))) == {
        "u": list("acb"),
        "v": ["b"],
    }


def test_the_5_core_of_beauty_is_unpacked_and_checked(published, tmp_path, monkeypatch):
    reviews = b'{"reviewerID": "A1", "asin": "007", "overall": 5.0, "unixReviewTime": 1391040000}\n'
    (tmp_path / "reviews.json.gz").write_bytes(gzip.compress(reviews))
    url = datasets.MOVIELENS.url.replace("ml-1m.zip", "reviews.json.gz")
    download = replace(datasets.BEAUTY_5CORE, url=url, sha256=hashlib.sha256(reviews).hexdigest())
    monkeypatch.setattr(datasets, "BEAUTY_5CORE", download)
    assert as_dict(datasets.load("beauty-5core").log) == {"A1": ["007"]}


def test_tokyo_is_read_as_published_and_filtered_to_its_5_core(tmp_path):
    visits = [(user, venue) for user in range(5) for venue in [0, *range(5)]] + [(9, 0)] * 5
    row = "{}\t4f0fd5a8e4b03856eeb6c8c{}\t4bf58dd8d48988d10c951735\tCaf\xe9\t35.7\t139.6\t540\t"
    row += "Tue Apr 03 18:17:{:02} +0000 2012\n"
    path = tmp_path / "data" / datasets.TOKYO.path
    path.parent.mkdir(parents=True)
    path.write_text("".join(row.format(*visit, second) for second, visit in enumerate(visits)), "latin-1")
    described = datasets.load("foursquare-tky").describe()
    assert "5 users, 5 items, 25 events. This differs from the published 2,292 users" in described
