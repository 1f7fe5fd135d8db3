import bz2
import gzip
import json
import lzma

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nssr_jax as nj
from nssr_jax.reading import files
from tests.helpers import as_dict

ROWS = [("007", "b", 1700000002), ("7", "é", 1700000001), ("007", "0", 1700000001), ("007", "a", 1700000002)]
EXPECTED = {"007": ["0", "b", "a"], "7": ["é"]}
COLUMNS = dict(zip(("user", "item", "time"), map(list, zip(*ROWS, strict=True)), strict=True))


def lines(form, header=None, end="\n"):
    return end.join([*([header] if header else []), *(form.format(*row) for row in ROWS)]) + end


CLEAN = lines("{},{},{}", "user,item,time")


SAME_LOG = {
    "clean": CLEAN,
    "no header": lines("{},{},{}"),
    "no last newline": CLEAN.rstrip(),
    "tabs": lines("{}\t{}\t{}", "userId\tmovieId\ttimestamp"),
    "semicolons": lines("{};{};4,5;{}", "Customer ID;StockCode;Price;InvoiceDate"),
    "pipes": lines("{}|{}|{}", "session_id|asin|ts"),
    "movielens": lines("{}::{}::5::{}"),
    "recbole": lines("{}\t{}\t{}", "user_id:token\titem_id:token\ttimestamp:float"),
    "spaces": lines(" {}   {} {} "),
    "reordered": lines("{2},x,{1},{0}", "TIME,product,Product_ID,USER"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "mixed ends": CLEAN.replace("\n", "\r\n", 2).replace("2\n", "2\r", 1),
    "as many of each end": CLEAN.replace("\n", "\r\n").replace("\r", "", 1).replace("\r", "\r\r", 1),
    "padded": lines(' {} ,  "{}" ,\u00a0{} ', "user , item , time"),
    "quoted": lines('"{}","{}","{}"', '"user","item","time"'),
    "blank lines": "\n" + lines("{},{},{}", "user,item,time", "\n \n\n"),
    "empty rows": CLEAN + ",,\n,,\n",
    "title": "Sales export,,\nMade,2024-01-01,\n\n" + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing in rows": lines("{},{},{},", "user,item,time"),
    "trailing in header": lines("{},{},{}", "user,item,time,"),
    "header again": CLEAN + "user,item,time\n",
    "bad byte unused": lines("{},{},{},caf?", "user,item,time,note").encode().replace(b"?", b"\xe9"),
    "note over lines": lines('{},{},"one,\ntwo ""2""",{}', "user,item,note,time"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": files.zstd.compress(CLEAN.encode()),
    "json lines": lines('{{"reviewerID": "{}", "asin": "{}", "unixReviewTime": {}, "reviewTime": "x"}}'),
    "json array": json.dumps([dict(zip(COLUMNS, row, strict=True)) for row in ROWS], indent=1),
}


@pytest.mark.parametrize("content", SAME_LOG.values(), ids=SAME_LOG)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content):
    log = read(content)
    assert as_dict(log) == EXPECTED
    assert log.times.tolist() == [
        second * 10**9 for second in (1700000001, 1700000002, 1700000002, 1700000001)
    ]
    assert log.reading.rows == len(log) + sum(log.reading.left_out.values())


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_data_frames(table):
    assert as_dict(nj.read_log(table(COLUMNS))) == EXPECTED


def test_float_ids_are_whole_numbers_and_nan_is_nobody(read):
    frame = pd.DataFrame({"CustomerID": [17850.0, float("nan"), 3.0], "item": [1, 2, 3]})
    for log in (nj.read_log(frame), read(frame.to_csv(index=False)), read(frame.to_csv(na_rep="NaN"))):
        assert as_dict(log) == {"17850": ["1"], "3": ["3"]}
        assert log.reading.left_out == {"without a user": 1}
    with pytest.raises(ValueError, match=r"row 1.*rounded"):
        nj.read_log(pd.DataFrame({"user": [2.0**60], "item": [1]}))


def test_floats_in_one_file_match_integers_in_another(tmp_path, read):
    assert as_dict(read("user,item\n1,a\n1.0,b\n")) == {"1": ["a"], "1.0": ["b"]}
    read("user,item\n10,a\n", "parts/1.csv")
    read("user,item\n10.0,b\n,c\n", "parts/2.csv")
    assert as_dict(nj.read_log(tmp_path / "parts")) == {"10": ["a", "b"]}


def test_a_quote_is_the_same_after_a_backslash_or_doubled(read):
    content = "user,item\n" + 'u,"5"" nail"\n' * 300 + 'v,"5\\" nail"\n'
    assert read(content).item_ids.tolist() == ['5" nail']


def test_null_is_a_name_among_names(read):
    assert as_dict(read("user,item\nNA,a\nbob,None\n")) == {"NA": ["a"], "bob": ["None"]}


def test_long_json_numbers_stay_distinct(read):
    ids = [10**20 + 1, 10**20 + 2]
    log = read("".join(f'{{"user": 0, "item": {item}}}\n' for item in ids))
    assert as_dict(log) == {"0": list(map(str, ids))}


def test_without_header_or_time_no_row_is_lost_and_the_order_is_the_files(read):
    log = read("ann pear\nbob fig\nann apple\n")
    assert as_dict(log) == {"ann": ["pear", "apple"], "bob": ["fig"]}
    assert log.times is None and "order of the rows" in str(log.reading)


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("{}::{}::5::978300760\n", {}),
        (
            "{},{},5,2001-01-01 00:00:00\n",
            {"names": 2, "where": "3 in 1,2,3,4,5,6", "drop_items": list("abcdef")},
        ),
        ('{{"user": {}, "items": [{}], "step": 1}}\n', {"order": "step"}),
    ],
    ids=["plain", "with conditions", "lists"],
)
def test_ties_keep_file_order_through_parallel_reading(read, monkeypatch, form, options):
    monkeypatch.setattr("nssr_jax.reading.staging.FETCH_ROWS", 100_000)
    items = [str(number * 7919 % 300_007) for number in range(300_000)]
    log = read("".join(form.format(index % 2, item) for index, item in enumerate(items)), **options)
    assert as_dict(log) == {"0": items[::2], "1": items[1::2]}


def test_paths_are_taken_literally(tmp_path, read):
    folder = tmp_path / "user=zzz"
    read("user,item\nwrong,file\n", "user=zzz/a1.csv")
    assert as_dict(read(CLEAN, "user=zzz/a[1].csv")) == EXPECTED
    pd.DataFrame({"user": ["wrong"], "item": ["file"]}).to_parquet(folder / "it's1.parquet")
    pd.DataFrame(COLUMNS).to_parquet(folder / "it's[1].parquet")
    assert as_dict(nj.read_log(folder / "it's[1].parquet")) == EXPECTED


def test_a_glob_reads_each_file_by_its_own_header_in_natural_order(tmp_path, read):
    read("item,user\nsecond,u\n", "parts/p10.csv")
    read("user,item\nu,first\n", "parts/p2.csv")
    for source in ("parts/p*.csv", "parts"):
        assert as_dict(nj.read_log(tmp_path / source)) == {"u": ["first", "second"]}


def test_ratings_in_sections_in_one_file_or_many(tmp_path, read, monkeypatch):
    movies = ["1:\n10,5,2005-09-06\n11,3,2005-01-01\n12,3,2005-01-01\n", "2:\n10,4,2004-02-03\n"]
    for number, content in enumerate(movies):
        read(content, f"training_set/mv_{number}.txt")
    expected = {"10": ["2", "1"], "11": ["1"], "12": ["1"]}
    assert as_dict(nj.read_log(tmp_path / "training_set")) == expected
    monkeypatch.setattr(files, "MAX_LINE", 23)  # so that a movie spans chunks
    assert as_dict(read("".join(movies))) == expected
    with pytest.raises(ValueError, match="line 6"):
        read("".join(movies).replace("2004-02-03", "never"))


NOON = 1_706_702_400 * 10**9  # 2024-01-31 12:00 UTC


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        ("1706702400", NOON),
        ("1706702400.25", NOON + 250_000_000),
        ("1706702400001", NOON + 10**6),
        ("1706702400000001", NOON + 1000),
        ("1706702400000000001", NOON + 1),
        ("20240131120000", NOON),
        ("2024013112", NOON),
        ("45322,500694444", NOON + 60 * 10**9),
        ("1/31/2024 12:00\u202fPM", NOON),
        ("2024-01-31T14:00:00.000000001+02:00", NOON + 1),
        ("2024-01-31 14:00:00 +0200", NOON),
        ("2024-01-31T12:00Z", NOON),
        ("Wed Jan 31 21:00:00 +0900 2024", NOON),
        ("31/01/2024 12:00", NOON),
        ("31.01.24 12:00:00", NOON),
        ("1/31/2024 1:00:00 PM", NOON + 3600 * 10**9),
        ("1/31/2024, 12:00 PM", NOON),
        ("31 January 2024 12:00", NOON),
        ("Jan 31, 2024 12:00", NOON),
        ("31-Jan-24", NOON - 12 * 3600 * 10**9),
    ],
)
def test_time_spellings(read, spelling, expected):
    assert read(f"user;item;time\nu;a;{spelling}\n").times.tolist() == [expected]


def test_a_date_and_a_time_column_are_joined(read):
    assert read("user,item,Time,Date\nu,a,12:00,2024-01-31\n").times.tolist() == [NOON]


def test_the_order_of_day_and_month_is_proved_or_asked_for(read):
    dates = "user,item,date\nu,a,01/02/2024\nu,b,02/01/2024 09:00\n"
    with pytest.raises(ValueError, match=r"line 2.*--day-first"):
        read(dates)
    assert as_dict(read(dates, day_first=True)) == {"u": ["b", "a"]}
    assert as_dict(read(dates + "v,a,01/13/2024\n"))["u"] == ["a", "b"]
    with pytest.raises(ValueError, match="one order"):
        read(dates + "v,a,01/13/2024\nv,a,13/01/2024\n")


SHOP = """user,item,"a"";--",qty,event,time
u,a,Apple,2,buy,2024-01-01
u,b,Pear,-1,buy,2024-01-02
u,POST,Postage,1,buy,2024-01-03
,a,apple?,1,buy,unreadable but unused
u,,,1,cart,2024-01-04
u,a,Apple,1.0,view,2024-01-05
"""


def test_every_row_is_accounted_for(read):
    log = read(SHOP, where=["qty > 0", "event in buy, cart"], drop_items=["POST"], names='a";--')
    assert as_dict(log) == {"u": ["a"]} and log.item_names == {"a": "Apple"}
    assert log.reading.rows == 6
    assert log.reading.left_out == dict.fromkeys(
        [
            "failing 'qty > 0'",
            "failing 'event in buy, cart'",
            "without a user",
            "without an item",
            "of dropped items",
        ],
        1,
    )


@pytest.mark.parametrize(
    ("condition", "items"),
    [
        ("qty = 1", ["POST", "a"]),
        ("Event != 'buy'", ["a"]),
        ("item not in (a, b)", ["POST"]),
        ('a";-- = Pear', ["b"]),
        ("time >= 2024-01-03", ["POST", "a"]),
        ("event != x'); DROP TABLE staged; --", ["a", "b", "POST", "a"]),
    ],
)
def test_conditions(read, condition, items):
    assert as_dict(read(SHOP.replace("unreadable but unused", ""), where=condition)) == {"u": items}


def test_columns_by_name_or_number(read):
    content = "who,what,when\nu,b,2\nu,a,1\n"
    for options in ({"user": "who", "item": "WHAT", "time": "when"}, {"user": 1, "item": "2", "time": 3}):
        assert as_dict(read(content, **options)) == {"u": ["a", "b"]}


GOOD = "user,item,time\n" + "u,a,1\n" * 300


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("user,item\n", {}, "has no events"),
        ("just\nwords\n", {}, "does not look like a table"),
        (GOOD + "u,a,1,extra\nu,a,1\n", {}, "line 302: 4 field"),
        (GOOD + "\nu,a\n", {}, "line 303: 2 field"),
        (GOOD + "\nu,a,soon\n", {}, "line 303: cannot read the time 'soon'"),
        (GOOD + "u,a,\n" * 100, {}, "time is missing in 100 of 400 rows"),
        (GOOD + 'u,a,"1,000"\n', {}, "line 302: cannot read the time"),
        (GOOD + "u,a,1e30\n", {}, "line 302: cannot read the time"),
        (GOOD + 'u,"a,1\nu,b,1\nu,c",1\n', {}, "line 302: a quote runs on to line 304"),
        (GOOD + 'u,"a" b,1\n', {}, "line 302: a quote is not closed"),
        (GOOD + "u,1.23457E+11,1\n", {}, "line 302.*rounded"),
        (GOOD.encode() + b"u,caf\xe9,1\n", {}, "line 302.*--encoding"),
        (GOOD + f"u,{'x' * 1001},1\n", {}, "line 302.*limit of 1,000"),
        (GOOD + "x" * 3_000_000, {}, "line of over 1,000,000"),
        (gzip.compress(GOOD.encode())[:-9], {}, "is damaged"),
        (b"PK\x03\x04 and so on", {}, "is damaged"),
        (b"PAR1 and nothing more", {}, "cannot be read"),
        ('{"user": 1, "item": 2}\n{"user": 1\n', {}, "line 2: this is not a JSON object"),
        ("user_id,customer_id,item\n1,2,3\n", {}, "--user-column.*'user_id', 'customer_id'$"),
        ("user,item,born\n1,2,1990-01-01\n", {}, "--time-column.*'born'"),
        ("2024-01-01,u,a\n", {}, "--user-column"),
        (GOOD, {"item": "sku"}, "no column called 'sku'"),
        (GOOD, {"item": "user"}, "both the user and the item"),
        (GOOD, {"where": "item > 3"}, "line 2: .*not a number"),
        (GOOD, {"where": "time > 1 and time < 3"}, "one comparison"),
        (GOOD, {"where": "time > 1"}, "no events; 300 rows failing"),
        (GOOD, {"encoding": "klingon"}, "no text encoding"),
        (GOOD, {"encoding": "utf-16"}, "not utf-16.*--encoding"),
        ("<!DOCTYPE html>\n<p>Not found</p>\n", {}, "a web page"),
        ("{'user': 1, 'item': 2}\n", {}, "not JSON"),
        (b"SQLite format 3\0", {}, "binary format"),
        ("user,history\nu,5:1700000001 6:1700000000\n", {}, "an item and a time"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and len(value) < 60 else "",
)
def test_bad_input_gets_one_line_that_names_the_cause(read, content, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(content, **options)
    assert "\n" not in str(caught.value)


def test_the_options_that_messages_suggest_work(read):
    assert as_dict(read(b"user,item\nu,caf\xe9\n", encoding="cp1252")) == {"u": ["café"]}
    assert as_dict(read('user,item\nu,"a" b\n', quotes=False)) == {"u": ['"a" b']}
    assert as_dict(read("user,item,born\nu,a,1990-01-01\n", file_order=True)) == {"u": ["a"]}
    assert as_dict(read("who~what\nu~a\n", separator="~", header=True, user=1, item=2)) == {"u": ["a"]}


@pytest.mark.parametrize(
    "content",
    ["007::Café (1995)::Drama\n7::Up, Up::Comedy\n", 'price,Title,sku\n1,Café (1995),007\n2,"Up, Up",7\n'],
)
def test_names_from_a_file(tmp_path, content):
    (tmp_path / "names").write_bytes(content.encode("latin-1"))
    assert nj.read_names(tmp_path / "names", encoding="latin-1") == {"007": "Café (1995)", "7": "Up, Up"}
    with pytest.raises(ValueError, match="--encoding"):
        nj.read_names(tmp_path / "names")


def test_ids_from_a_file(tmp_path):
    (tmp_path / "ids").write_bytes('007\r\n\r\n a b \r\n"x,y"\r\n'.encode("utf-16"))
    assert nj.read_ids(tmp_path / "ids") == ["007", "a b", "x,y"]
