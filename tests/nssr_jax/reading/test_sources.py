"""Folders, archives and paths."""

import logging
import os

import pandas as pd
import pytest

import nssr_jax as nj
from nssr_jax.reading.sql import Workspace
from tests.helpers import as_dict
from tests.nssr_jax.reading.exports import (
    EVENTS,
    HISTORIES,
    PLAIN,
    SECONDS,
    flat,
    objects,
    parquet,
    per_user,
    zipped,
)


def test_a_folder_with_another_table_says_what_to_do(write):
    write(PLAIN, "shop/events.csv")
    with pytest.raises(ValueError, match=r"items\.csv.*glob"):
        nj.read_log(write("item,title\n701,Mug\n", "shop/items.csv").parent)


def test_a_folder_of_partitions_with_a_readme(tmp_path):
    frame = pd.DataFrame({"user": e["u"], "item": e["i"], "day": f"2024-01-0{e['n'] + 1}"} for e in EVENTS)
    frame.to_parquet(tmp_path / "log", partition_cols=["day"])
    (tmp_path / "log/README.md").write_text("# Events, by day\n")
    (tmp_path / "log/_SUCCESS").touch()
    for source in ("log", "log/*/*.parquet"):
        log = nj.read_log(tmp_path / source)
        assert as_dict(log) == HISTORIES and log.time_range() == (
            "2024-01-01T00:00:00Z",
            "2024-01-05T00:00:00Z",
        )
    one_day = next((tmp_path / "log/day=2024-01-02").iterdir())
    assert nj.read_log(one_day, like=log.reading.options).time_range() == ("2024-01-02T00:00:00Z",) * 2
    assert len(nj.read_log(tmp_path / "log", where="day >= 2024-01-04")) == 3
    frame.assign(seen=[e["t"] for e in EVENTS]).to_parquet(tmp_path / "finer", partition_cols=["day"])
    assert (nj.read_log(tmp_path / "finer").times // 10**9).tolist() == SECONDS


def test_a_zip_of_several_tables_is_refused(read):
    with pytest.raises(ValueError, match=r"2 tables.*ratings.*tags"):
        read(zipped(ratings=PLAIN, tags=PLAIN))


def test_daily_files_settle_day_and_month_together(write):
    write("user,item,date\nu,b,01/02/2024\n", "days/1.csv")
    folder = write("user,item,date\nu,a,13/01/2024\n", "days/2.csv").parent
    assert as_dict(nj.read_log(folder)) == {"u": ["a", "b"]}


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids these names")
@pytest.mark.parametrize(
    "name", ["a[1]", "b\\a[1]", "b\\*", 'it\'s "x"', "a?", "100%20 é漢", "{a,b}", "a.gz"]
)
def test_odd_paths_read_the_file_named(write, name):
    write("user,item\nwrong,file\n", "a1")
    for content in (PLAIN, parquet(list(map(flat, EVENTS))), objects(flat)):
        assert as_dict(nj.read_log(write(content, name))) == HISTORIES
        assert as_dict(nj.read_log(write(content, f"in/{name}/part").parent)) == HISTORIES


@pytest.mark.parametrize(
    "content", [PLAIN, PLAIN.replace("\n", "\r\n") + "\r\n", objects(flat), per_user("", "{u} {ordered}")]
)
def test_a_clean_file_is_not_copied(read, monkeypatch, content):
    monkeypatch.delattr(Workspace, "new_file")
    assert as_dict(read(content)) == HISTORIES


def test_the_reading_is_logged_unless_silenced(read, caplog):
    caplog.set_level(logging.INFO, "nssr_jax")
    read(PLAIN, progress=False)
    assert not caplog.messages
    read(PLAIN)
    assert caplog.messages[0].startswith("read 12 rows")
