import csv
import json
import re

import pytest
from typer.testing import CliRunner

import nssr_jax as nj
from experiments import claims, datasets, results, runs
from experiments.command import Request, application
from experiments.nssr_paper import curves, equal_search, tuning
from experiments.nssr_paper.published import ACCURACY
from experiments.reproduce import TARGETS
from tests.experiments.helpers import RATINGS
from tests.helpers import ring_csv


def test_the_demo_table_is_labelled_and_models_beat_pop(reproduce, tmp_path):
    rows = json.loads(reproduce("table3", "--dataset", "demo", "--models", "pop,nssr", "--json").stdout)
    hits = {row["model"]: row["hit@10"] for row in rows if row["exclude_seen"]}
    assert len(rows) == 4 and hits["nssr"] > 10 * hits["pop"]
    table = (tmp_path / "out" / "table3-demo.md").read_text()
    assert "synthetic" in table and "paper" not in table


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


def test_a_users_model_joins_a_table_as_csv(reproduce, tmp_path):
    log, plugin = tmp_path / "log.dat", tmp_path / "mine.py"
    log.write_text(RATINGS)
    plugin.write_text("import nssr_jax as nj\nclass Plugged(nj.Pop): ...")
    words = [
        "--dataset",
        str(log),
        "--plugin",
        str(plugin),
        "--models",
        "plugged,ease,pop",
        "--format",
        "csv",
    ]
    rows = list(csv.DictReader(reproduce("table3", *words).stdout.splitlines()))
    assert [row["model"] for row in rows] == ["pop", "ease", "Plugged"] * 2
    assert rows[0]["ndcg@100"] == rows[2]["ndcg@100"] == "1.0"
    assert "varies history, which pop does not have" in reproduce("table9", *words).stderr
    del nj.MODELS["Plugged"]


@pytest.mark.parametrize(
    "words",
    [
        ["table99"],
        ["table3", "--models", "x"],
        ["table3", "--dataset", "x"],
        ["table3", "--dataset", "demo", "--record"],
        ["table3", "--seeds", "0"],
        ["table3", "--unknown"],
        [],
    ],
)
def test_a_mistake_is_one_line(reproduce, words):
    result = reproduce(*words)
    assert result.exit_code and result.stderr.startswith("error: ") and len(result.stderr.splitlines()) == 1


def test_benchmarks_match_the_recorded_results():
    for page in results.pages():
        assert results.with_recorded_tables(page) == page.read_text("utf-8"), page.name
    assert [path.stem for path in results.RESULTS.glob("*.json") if not results.is_shown(path.stem)] == []


def test_the_verdicts_follow_from_the_recorded_results():
    assert claims.claims(Request()).rows == results.recorded("claims").rows


@pytest.mark.parametrize(
    ("dataset", "claimed"), [("ml-1m", 0.293), ("beauty", 0.257), ("foursquare-tky", 0.421)]
)
def test_our_measure_of_gain_gives_the_papers_from_its_own_tables(dataset, claimed):
    *baselines, nssr = (dict(zip(claims.METRICS, row, strict=True)) for row in ACCURACY[dataset].values())
    assert claims.gain(nssr, baselines) == pytest.approx(claimed, abs=0.001)


def test_a_gain_is_judged_under_each_protocol(tmp_path, monkeypatch):
    scores = {"nssr": (0.65, 0.42), "sasrec": (0.4, 0.4), "caser": (0.5, 0.3)}
    rows = [
        {"model": model, "exclude_seen": exclude_seen} | dict.fromkeys(claims.METRICS, score)
        for model, both in scores.items()
        for exclude_seen, score in zip((True, False), both, strict=True)
    ]
    results.Result("", {}, rows).write(tmp_path / "table3.json")
    monkeypatch.setattr(results, "RESULTS", tmp_path)
    leads, gain, *others = claims.claims(Request()).rows
    assert [leads["verdict"], gain["verdict"]] == ["holds", "holds in part"]
    assert re.findall(r"\+(.*?)%", gain["evidence"]) == ["30.0", "5.0", "62.5", "5.0", "62.5"]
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
    targets = {
        name: target
        for name, target in TARGETS.items()
        if not name.startswith(
            ("stream", "records", "next", "last", "best", "cold", "event", "lead", "equal", "cited")
        )
    }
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


def test_the_leaderboard_and_the_equal_search_rank_a_model_that_learns_first(
    reproduce, tmp_path, monkeypatch
):
    (log := tmp_path / "ring.csv").write_text(ring_csv())
    monkeypatch.setattr(equal_search, "TRIALS", 2)
    words = ["--dataset", str(log), "--json", "--models"]
    fpmc, pop = json.loads(reproduce("leaderboard", *words, "pop,fpmc").stdout)
    assert fpmc["ndcg@10"] > 0.9 > pop["ndcg@10"] and fpmc["s/epoch"] > 0 and "s/epoch" not in pop
    assert (tmp_path / "out" / "leaderboard-ring.csv.png").exists()
    pop, knn = json.loads(reproduce("equal-search", *words, "recent-pop,item-knn").stdout)
    assert knn["p_against_best"] is None and pop["p_against_best"] < 0.01 and "trend" in knn["winner"]


def test_the_listing_gives_times(reproduce):
    assert re.search(r"table4 +\d+ min .*beauty", reproduce("--help").stdout)
