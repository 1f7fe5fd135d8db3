"""`read_items`: a table by item id, whose columns become text, numbers or vectors."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nssr_jax.data.items import Items
from nssr_jax.reading.columns import KEY, THINGS, VAGUE, called, usual_fields
from nssr_jax.reading.ids import ID_FAULTS, NO_VALUE, UNDECODED, id_sql, ids_by_code, is_gap, number_ids
from nssr_jax.reading.nested import flattened, unwrapped_sql
from nssr_jax.reading.options import Column, ReadOptions, several
from nssr_jax.reading.sources import open_tables
from nssr_jax.reading.sql import BLANKS, Workspace, aliased, excerpt, literal, trimmed, workspace
from nssr_jax.reading.table import Field, Table, is_called

NAMES = (f"({THINGS}|prod|display)?(name|title)", f"({THINGS})?(description|label)")
USUAL_COLUMNS = ("title", "name", "description", "brand", "category", "categories", "genres", "price")
# Leading zeros, or more digits than a float holds, make a code.
NUMBER = r"[-+]?(0|[1-9]\d{0,14}|[1-9]\d{0,2}([GROUP\x{a0}\x{202f}]\d{3})+)?([MARK]\d+)?([eE][-+]\d+)?"
DECIMAL = re.compile(r"\W?\d+([.,])\d\d?\s?\W?")
NO_NUMBER = "#[A-Z/0]+[!?]|-?(inf|Infinity)"
NUMBER_LIST, TEXT_LIST = r"\[[-+\deE.,\s]*\]", r"""(?s)\[\s*(['"].*['"]|null\b.*|.*\bnull)\s*\]"""


def read_items(
    source: Any,
    *,
    item: Column | None = None,
    columns: Column | Sequence[Column] | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    quotes: bool | None = None,
    like: Mapping[str, Any] | None = None,
) -> Items:
    """Read what is known about items, a row each, for `Log.with_items`.

    Args:
        source: a path, glob or folder, or a pandas, Polars or Arrow table.
        item: the column of ids, by its name or its number from 1. By default one with a usual name, or
            else the first.
        columns: the other columns to keep. By default all.
        encoding, separator, header, quotes: how delimited text is written.
        like: a log's `reading.options`; a column named like its items holds the ids.
    """
    likely = [name for name in [(like or {}).get("item")] if isinstance(name, str)]
    text: dict[str, Any] = {"encoding": encoding, "separator": separator, "header": header, "quotes": quotes}
    # A header is known by naming two roles. Here a usual column stands in for the user.
    options = ReadOptions(
        item=item, line_per_user=False, like={"item": [*likely, "id"], "user": USUAL_COLUMNS}, **text
    )
    with workspace() as space, space.keeping_order():
        names, keys, marks, label = dict[str, str](), list[str](), set[str](), ""
        space.run("CREATE TABLE staged (item VARCHAR)")
        for table in open_tables(source, options, space):
            table, label = _with_objects_flattened(table), label or table.label
            key = table.find(item) if item else _id_field(table, likely)
            titled = [field for field in table.fields if not _is_untitled(field, table)]
            kept = titled if columns is None else map(table.find, several(columns) or ())
            _stage(table, key, [field for field in kept if field != key], names, space)
            keys += [key.name] * table.has_header
            marks |= {found[1] for one in titled for found in map(DECIMAL.fullmatch, one.sample) if found}
        notes = number_ids(space, "item", keys, [], max(len(keys), 1))
        listed = "SELECT raw FROM items WHERE NOT is_heading"
        (unlisted,) = space.row(f"DELETE FROM staged WHERE item IS NULL OR item NOT IN ({listed})")
        notes += [f"left out: {unlisted:,} rows without an item"] * bool(unlisted)
        codes, ids = _codes(space, label), ids_by_code(space, "item")
        values = {
            name: _values(space, alias, f"{label}: {name!r}", marks, notes) for name, alias in names.items()
        }
    rows, last = np.arange(len(codes)), np.zeros(len(ids), int)
    np.maximum.at(last, codes, rows)
    earlier = rows != last[codes]
    if differing := len(set(codes[earlier][_differ(values.values(), rows[earlier], last[codes[earlier]])])):
        notes.append(f"{differing:,} items are listed again with other values: the last row of each counts")
    found = Items(ids[codes[~earlier]], {name: values[name][~earlier] for name in values}, notes)
    return replace(found, name_column=name_column(found))


def name_column(items: Items) -> str | None:
    """The column that names the items: one with a usual header, or else the first of mostly distinct text."""
    texts = [name for name, values in items.columns.items() if values.dtype == object and values.any()]
    named = [name for pattern in NAMES for name in texts if "." not in name and is_called(name, pattern)]
    samples = {name: list(filter(None, items.columns[name][:1000])) for name in texts}
    return next(
        iter(named + [name for name in texts if 2 * len({*samples[name]}) > len(samples[name])]), None
    )


def _with_objects_flattened(table: Table) -> Table:
    """Lists of plain values stay whole, since they may be vectors."""
    fields = []
    for field in table.fields:
        is_nested = any(re.match(r'[\[\s]*\{\s*"|\[\s*\[', cell) for cell in field.sample)
        fields += flattened(replace(table, fields=[field]), []).fields if is_nested else [field]
    return replace(table, fields=[replace(field, number=n) for n, field in enumerate(fields, 1)])


def _is_untitled(field: Field, table: Table) -> bool:
    """As a frame's saved index is, or what follows a trailing separator."""
    return table.has_header and bool(
        re.fullmatch(rf"{field.number}|Unnamed: \d+|__index_level_\d+__", field.name)
    )


def _id_field(table: Table, likely: list[str]) -> Field:
    fields = [field for field in table.fields if not field.depth] or table.fields
    plain = [
        field for field in fields if not called([field], "|".join([VAGUE, *NAMES, "artist", "unnamed0"]))
    ]
    found = [field for name in likely for field in table.matching(name)]
    for pattern in (f"({THINGS}){KEY}|item", "id|(product|item)?sku(id)?|asin|isbn|iid"):
        found += [field for field in called(fields, pattern) if not field.parent or field.name[:4] == "_id."]
    return next(iter(found + usual_fields(plain, "item") + plain + fields))


def _stage(table: Table, key: Field, fields: list[Field], names: dict[str, str], space: Workspace) -> None:
    """Add a table's rows to `staged`, and its columns to `names`, which maps them to those of `staged`."""
    cells, seen = {"item": id_sql(key, key.sql)}, set()
    for field in fields:
        name = f"{field.name} ({field.number})" if field.name in seen else field.name
        seen.add(name)
        value = "flatten(" * (field.depth - 1) + field.sql + ")" * (field.depth - 1)
        alias = names.setdefault(name, f"c{len(names)}")
        cells[alias] = field.floats or (f"to_json({value})" if field.depth else field.text(value))
        space.run(f"ALTER TABLE staged ADD IF NOT EXISTS {alias} {'FLOAT[]' if field.floats else 'VARCHAR'}")
    with table.explaining():
        table.audit(*space.row(f"INSERT INTO staged BY NAME SELECT {aliased(cells)} FROM ({table.sql})"))


def _codes(space: Workspace, label: str) -> np.ndarray:
    """Of each staged row's id."""
    for text, fault in space.rows("SELECT id, fault FROM items WHERE fault IS NOT NULL ORDER BY id LIMIT 1"):
        raise ValueError(f"{label}: the item {excerpt(text)} {list(ID_FAULTS.values())[fault]}")
    codes = space.arrays("SELECT code FROM staged JOIN items ON item = raw ORDER BY staged.rowid")["code"]
    if not len(codes):
        raise ValueError(f"{label} lists no items")
    return codes


def _values(space: Workspace, column: str, label: str, marks: set[str], notes: list[str]) -> np.ndarray:
    """A staged column as vectors, or else numbers, or else text."""
    is_native = space.row(f"SELECT typeof({column}) FROM staged") == ("FLOAT[]",)
    cell = trimmed(f"({column}::VARCHAR)")
    texts = f"(SELECT if(prefix(t, '['), {unwrapped_sql('t')}, t) AS t FROM (SELECT {cell} AS t FROM staged))"
    first = partial(_first, space, texts)
    are_numbers = f"regexp_full_match(t, {literal(NUMBER_LIST)})"
    entries = r"regexp_extract_all(t, '[^\[\],\s]+')"
    if is_native or (first("true") and not first(f"NOT {are_numbers}")):
        spaced = f"WHEN prefix(t, '[') THEN try_cast({entries} AS FLOAT[])"
        floats = f"CASE WHEN contains(t, ',') THEN try_cast(t AS FLOAT[]) {spaced} END"
        vectors = _vectors(
            space, f"{column} AS v FROM staged" if is_native else f"{floats} AS v FROM {texts}"
        )
        if vectors is not None:
            return vectors
        notes += [f"{label} is kept as text, since its lists differ in length"] * bool(first("'.' IN t"))
    if first("true") and (numbers := _numbers(space, texts, label, marks, notes)) is not None:
        return numbers
    parts = "coalesce(try(json_extract_string(t, '$[*]')), try_cast(t AS VARCHAR[]), [t])"
    text = (
        f"CASE WHEN list_contains([{', '.join(map(literal, NO_VALUE))}], t) THEN '' "
        "WHEN NOT prefix(t, '[') THEN t "
        f"WHEN {are_numbers} THEN array_to_string({entries}, '|') "
        f"WHEN regexp_full_match(t, {literal(TEXT_LIST)}) THEN array_to_string({parts}, '|') ELSE t END"
    )
    for undecoded in first("contains(t, '\ufffd')"):
        raise ValueError(f"{label} has {excerpt(undecoded)}, which {UNDECODED}")
    return space.arrays(f"SELECT coalesce({text}, '') AS t FROM {texts}")["t"]


def _first(space: Workspace, texts: str, test: str) -> tuple:
    return space.row(f"SELECT t FROM {texts} WHERE ({test}) AND NOT {is_gap('t')} LIMIT 1")


def _numbers(
    space: Workspace, texts: str, label: str, marks: set[str], notes: list[str]
) -> np.ndarray | None:
    """None unless all the texts `t` are numbers with one decimal mark, and at most one currency.

    `marks` are the decimal marks seen in the table, which tell what 1,299 or 1.299 is.
    """
    (sign,) = space.row(
        f"SELECT min(nullif(regexp_extract(t, '[$€£¥₹]'), '')) FROM (FROM {texts} LIMIT 1000)"
    )
    bare = f"trim(t, {literal(sign + BLANKS)})" if sign else "t"
    readings = [
        f"CASE WHEN regexp_full_match({bare}, '{NUMBER.replace('GROUP', group).replace('MARK', mark)}') "
        f"THEN try_cast(translate({bare}, '{mark}{group}\u00a0\u202f', '.') AS DOUBLE) END"
        for mark, group in ((",.", ".,") if marks == {","} else (".,", ",."))
    ]
    words = {
        one: _first(space, texts, f"{one} IS NULL AND NOT regexp_full_match(t, '{NO_NUMBER}')")
        for one in readings
    }
    fitting = [one for one in readings if not words[one]]
    ambiguous = _first(space, texts, "contains(t, ',')") if len(fitting) > 1 and len(marks) != 1 else ()
    if fitting and not ambiguous:
        return space.arrays(f"SELECT coalesce({fitting[0]}, 'NaN') AS n FROM {texts}")["n"]
    shares = space.row(
        f"SELECT {', '.join(f'count({one}) / count(t)' for one in readings)} FROM (FROM {texts} LIMIT 1000)"
    )
    (word,) = ambiguous or words[readings[shares[1] > shares[0]]]
    if max(shares) > 0.5 and not word.isdecimal():
        notes.append(f"{label} is kept as text, since {excerpt(word)} is not a plain number")
    return None


def _vectors(space: Workspace, lists: str) -> np.ndarray | None:
    """None unless all the lists `v` that are not empty are equally long."""
    lengths = space.arrays(f"SELECT coalesce(len(v), 0) AS n FROM (SELECT {lists})")["n"]
    if len(np.unique(lengths[lengths > 0])) != 1:
        return None
    numbers = space.arrays(
        f"SELECT coalesce(x, 'NaN') AS x FROM (SELECT unnest(v) AS x FROM (SELECT {lists}))"
    )
    vectors = np.full((len(lengths), lengths.max()), np.nan, np.float32)
    vectors[lengths > 0] = numbers["x"].reshape(-1, lengths.max())
    return vectors


def _differ(columns: Iterable[np.ndarray], rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    differ = np.zeros(len(rows), bool)
    for values in columns:
        a, b = values[rows], values[others]
        unequal = (a != b) & ((a == a) | (b == b))  # NaN is not itself
        differ |= unequal if values.ndim == 1 else unequal.any(axis=1)
    return differ
