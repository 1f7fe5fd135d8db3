import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nssr_jax as nj
from nssr_jax.cli import main
from nssr_jax.data.conditions import matching
from nssr_jax.reading.items import name_column

RECORDS = [
    {"title": "Mug, é", "sku": "007", "tags": ["a", "b c"], "price": 1.5, "zip": "01", "v": [0.5, -1.0]},
    {"title": "[REC]", "sku": "7", "tags": [], "price": None, "zip": "20", "v": None},
    {"title": None, "sku": "x", "tags": ["é, b", "a"], "price": 20.0, "zip": "3", "v": [1e-8, 2.0]},
]
FRAME = pd.DataFrame(RECORDS)
FORMS = {
    "pandas": lambda write: FRAME,
    "polars": lambda write: pl.DataFrame(RECORDS),
    "parquet": lambda write: write(FRAME.to_parquet()),
    "json lines": lambda write: write("\n".join(map(json.dumps, RECORDS))),
    "csv": lambda write: write(FRAME.to_csv(index=False)),
    "decimal commas": lambda write: write(FRAME.to_csv(index=False, sep=";", decimal=",", na_rep="N/A")),
    "parts": lambda write: [write(FRAME[n : n + 2].to_csv(index=False), f"in/{n}") for n in (0, 2)][0].parent,  # noqa: RUF015
}


@pytest.mark.parametrize("form", FORMS)
def test_columns_become_text_numbers_or_vectors(write, form):
    items = nj.read_items(FORMS[form](write))
    assert items.ids.tolist() == ["007", "7", "x"] and not items.notes and name_column(items) == "title"
    assert {name: items.columns[name].tolist() for name in ("title", "tags", "zip")} == {
        "title": ["Mug, é", "[REC]", ""],
        "tags": ["a|b c", "", "é, b|a"],
        "zip": ["01", "20", "3"],
    }
    np.testing.assert_array_equal(items.columns["price"], np.array([1.5, np.nan, 20]), strict=True)
    vectors = np.array([[0.5, -1], [np.nan, np.nan], [1e-8, 2]], np.float32)
    np.testing.assert_array_equal(items.columns["v"], vectors, strict=True)


def test_ids_are_a_logs_and_the_last_row_counts(write):
    items = nj.read_items(write("id,price\n7.0,1\n8.0,\n,5\nid,price\n9.0,3\n8.0,\n7.0,2\n"))
    assert items.ids.tolist() == ["9", "8", "7"] and items.columns["price"][2] == 2
    assert "2 rows without an item" in items.notes[1] and items.notes[2].startswith(
        "1 items are listed again"
    )


def test_rows_stay_together_through_parallel_reading(write):
    numbers = np.arange(300_000) * 7919 % 300_007
    items = nj.read_items(write("id,title,price,v\n" + "".join(f"{n},t{n},{n},[{n} 1]\n" for n in numbers)))
    assert items.ids.tolist() == [title[1:] for title in items.columns["title"]] == list(map(str, numbers))
    assert (items.columns["price"] == numbers).all() and (items.columns["v"][:, 0] == numbers).all()


def test_objects_become_columns(write):
    rows = [
        {"id": n, "about": {"colour": "red"}, "path": [["a", "b"], ["c"]], "ids": [1] * n} for n in (1, 2)
    ]
    columns = nj.read_items(write(json.dumps(rows))).columns
    assert {name: values[1] for name, values in columns.items()} == {
        "about.colour": "red",
        "path": "a|b|c",
        "ids": "1|1",
    }


def test_lists_in_a_column_do_not_hide_the_separator(write):
    items = nj.read_items(write("id,tags\n" + "".join(f"{n},a|b|c|d\n" for n in range(20))))
    assert len(items) == 20 and name_column(items) is None


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        ("1.500 2 #DIV/0!", [1.5, 2, np.nan]),
        ("$1,299 $0.50 -", [1299, 0.5, np.nan]),
        ("1.299€ 0,5€ 1\u00a0000", [1299, 0.5, 1000]),
        ("1,299 5 6", None),
        ("$5 $6 €7", None),
        ("5 6 few", None),
    ],
)
def test_numbers_are_read_by_their_whole_column_or_a_note_says_why_not(write, cells, numbers):
    items = nj.read_items(
        write("item;price\n" + "".join(f"a{n};{c}\n" for n, c in enumerate(cells.split(" "))))
    )
    np.testing.assert_array_equal(items.columns["price"], numbers or cells.split(" "))
    assert ("kept as text" in str(items.notes)) == (numbers is None)


@pytest.mark.parametrize("row", ["a;0.5;1,200", "a;0,5;1.200"])
def test_another_column_tells_the_decimal_mark(write, row):
    assert nj.read_items(write(f"item;price;stock\n{row}\n")).columns["stock"].tolist() == [1200]


def test_an_index_holds_ids_or_nothing(write):
    by_sku = FRAME.set_index("sku")
    above = ",About,,Money,,,\n" + FRAME.to_csv().replace("\n", ",\n")
    for source in (
        by_sku,
        write(by_sku.to_json(orient="index").replace('"x"', '"x1"'), "json"),
        write(above),
    ):
        items = nj.read_items(source)
        assert items.ids[:2].tolist() == ["007", "7"] and list(items.columns) == list(by_sku.columns)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("item,title\n", "no items"),
        (b"item,title\na,caf\xe9\n", "--encoding"),
        ("id,x\n1.2E+11,a\n", "rounded"),
    ],
)
def test_bad_tables_are_refused(write, content, message):
    with pytest.raises(ValueError, match=message):
        nj.read_items(write(content))


@pytest.fixture(scope="module")
def items():
    return nj.read_items(FRAME.assign(new=["2024-01-01", "2024-03-01", ""]))


@pytest.mark.parametrize(
    ("conditions", "ids"),
    [
        ("tags = a", ["007", "x"]),
        ("Tags not in 'b c', z", ["7", "x"]),
        ("tags = b", []),
        ("title = ''", ["x"]),
        ("price < 20", ["007"]),
        ("price != 20", ["007", "7"]),
        ("zip in 1,3.0", ["x"]),
        ("new > 2024-02-01", ["7"]),
        (["tags = a", "price >= 2"], ["x"]),
    ],
)
def test_conditions_on_items(items, conditions, ids):
    assert items.ids[matching(items, conditions)].tolist() == ids


@pytest.mark.parametrize("condition", ["size = 1", "v = 1", "title < 3", "price = low", "price < 2024-01-01"])
def test_a_condition_that_cannot_hold_names_its_column(items, condition):
    with pytest.raises(ValueError, match=f"column.*'{condition.split()[0]}'"):
        matching(items, condition)


def test_inspect_counts_unlisted_items_and_missing_values(write, capsys):
    log, table = write("user,ean\nu,7\nu,x\nu,new\n"), write("sku,ean,brand\n1,7,\n2,x,Acme\n3,y,\n", "items")
    assert main(["inspect", str(log), "--items", str(table), "--json"]) == 0
    shown = json.loads(capsys.readouterr().out)["item_table"]
    assert shown == {"rows": 3, "unlisted": 1, "missing": {"sku": 0, "brand": 1}}
