import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import nssr_jax as nj
from experiments import datasets, live_records, records, results, streams
from experiments.command import Request
from experiments.reproduce import app
from tests.helpers import SMALL, ring_csv


@pytest.fixture
def ring(tmp_path, monkeypatch):
    monkeypatch.setattr(nj.Best, "suited_to", classmethod(lambda kind, log, **_: kind(**SMALL)))
    monkeypatch.setattr("nssr_jax.train.final.MAX_EPOCHS", 2)
    monkeypatch.setattr(live_records, "REFIT_EVENTS", 1)
    monkeypatch.setattr(live_records, "FITS", 2)
    monkeypatch.setattr("experiments.best.EPOCHS", 10)
    (tmp_path / "ring.csv").write_text(ring_csv())
    return str(tmp_path / "ring.csv")


def rows(target, ring, tmp_path):
    result = CliRunner().invoke(app, [target, "--dataset", ring, "--json", "--out", str(tmp_path)])
    return {row["model"]: row for row in json.loads(result.stdout)}


def test_records_put_best_beside_the_best_baseline(ring, tmp_path):
    best, baseline = (table := rows("best", ring, tmp_path)).values()
    assert list(table) == ["best", "transitions"] and best["hit@10"] > 0.9
    assert np.mean(baseline["best_leads_by"]) == pytest.approx(best["ndcg@10"] - baseline["ndcg@10"])


def test_no_later_event_reaches_a_live_list(ring, tmp_path, monkeypatch):
    monkeypatch.setattr(streams.Stream, "exclude_seen", True)
    stream = streams.load(ring)
    log = stream.data.log
    cut = np.sort(log.times)[int(0.7 * len(log))]  # inside the last stretch
    items = np.where(
        log.times > cut, np.random.default_rng(0).integers(30, size=len(log)), log.histories.values
    )
    other = replace(log, histories=replace(log.histories, values=items.astype(np.int32)))
    changed = replace(stream, data=datasets.Dataset("other", "", other), events=list(other.events()))
    first, second = (live_records.scored(Request(out=tmp_path), each) for each in (stream, changed))

    later = np.count_nonzero(log.times > cut)
    assert first["ranks"][:-later] == second["ranks"][:-later]
    assert first["ranks"][-later:] != second["ranks"][-later:]
    assert sum(first["events"]) == len(first["ranks"])
    assert sum(first["hits"]["live"]) == np.count_nonzero(first["ranks"])


def test_each_model_is_fitted_on_exactly_the_events_before_its_stretch(ring, tmp_path):
    stream = streams.load(ring)
    for start, _, fitted in live_records.fits(Request(out=tmp_path), stream):
        assert fitted.catalogue.counts.sum() == start and fitted.catalogue.latest < stream.events[start][2]


def test_live_records_give_paired_leads(ring, tmp_path):
    table = rows("live-records", ring, tmp_path)
    for part in ("fused", "auto"):
        assert np.mean(table[part]["live_leads_by"]) == pytest.approx(
            table["live"]["hit@10"] - table[part]["hit@10"]
        )


def test_the_recorded_table_quotes_the_cited_figures():
    recorded = results.recorded("records")
    cited = [row for log in records.PUBLISHED for row in records.published(log)]
    assert [row for row in recorded.rows if "published" in row["model"]] == cited
    assert all(row["source"] in recorded.markdown() for row in cited)
