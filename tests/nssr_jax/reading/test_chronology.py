"""Which columns give the time or the order."""

import pandas as pd
import pytest

import nssr_jax as nj
from tests.helpers import as_dict
from tests.nssr_jax.reading.exports import EVENTS, HISTORIES, PLAIN, SECONDS, rows


def test_a_few_rows_without_a_time_are_left_out(read):
    log = read(PLAIN + "11,999,\n12,999,0000-00-00 00:00:00\n13,999,NULL\n")
    assert as_dict(log) == HISTORIES and log.reading.left_out == {"without a time": 3}


def test_a_unix_time_of_zero_is_none(read):
    assert read(rows("user,item,ts", "{u},{i},{s}") + "11,9,0\n").reading.left_out == {"without a time": 1}


def test_a_frame_may_have_its_times_in_the_index():
    frame = pd.DataFrame({"user": e["u"], "item": e["i"], "t": e["t"]} for e in EVENTS).set_index("t")
    assert as_dict(nj.read_log(frame)) == HISTORIES


def test_an_order_breaks_ties_in_time(read):
    assert as_dict(read(rows("user,item,date,position", "{u},{i},2024-01-01,{n}"))) == HISTORIES


@pytest.mark.parametrize(("column", "clock"), [("seconds", "00:25:00"), ("hms", "15:00:00")])
def test_the_name_of_a_number_beside_a_date_may_give_its_unit(read, column, clock):
    log = read(f"user,item,date,{column}\nu,a,2024-01-13,1500\n", time=["date", column])
    assert log.time_range()[0] == f"2024-01-13T{clock}Z"


def test_a_zone_beside_a_date_is_not_its_time_of_day(read):
    assert read("user,item,date,offset\nu,a,2024-01-13,-300\n").time_range()[0] == "2024-01-13T00:00:00Z"


def test_events_that_share_an_order_number_are_a_basket(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("user,item,order_number\nu,c,2\nv,a,1\nu,a,1\nu,b,1\nv,b,7\n")
    log = nj.read_log(path)
    assert as_dict(log) == {"u": list("abc"), "v": list("ab")}
    assert log.basket_starts().tolist() == [True, False, True, True, True]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_in_parquet_completes_a_date(read, unit):
    frame = pd.DataFrame({"user": e["u"], "item": e["i"], "date": e["t"].date()} for e in EVENTS)
    frame["time"] = pd.to_timedelta([e["ms"] for e in EVENTS], unit="ms").as_unit(unit)
    assert (read(frame.to_parquet()).times // 10**9).tolist() == SECONDS


def test_a_duration_under_an_unfamiliar_name_is_asked_about():
    frame = pd.DataFrame({"user": [1], "item": [2], "date": ["2024-01-13"], "heard": pd.Timedelta("3min")})
    with pytest.raises(ValueError, match="is 'heard' the time of day"):
        nj.read_log(frame)
