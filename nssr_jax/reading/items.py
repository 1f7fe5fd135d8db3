"""`read_items`: a table by item id, whose columns become text, numbers or vectors."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nssr_jax.data.items import Items
from nssr_jax.reading.columns import KEY, THINGS, VAGUE, called, usual_fields
from nssr_jax.reading.ids import ID_FAULTS, NO_VALUE, UNDECODED, id_sql, ids_by_code, is_gap, number_ids
from nssr_jax.reading.nested import flattened
from nssr_jax.reading.options import Column, ReadOptions, several
from nssr_jax.reading.sources import open_tables
from nssr_jax.reading.sql import Workspace, aliased, excerpt, literal, trimmed, workspace
from nssr_jax.reading.table import Field, Table, is_called
from nssr_jax.reading.times import decimal_sql

NAMES = (f"({THINGS}|prod|display)?(name|title)", f"({THINGS})?(description|label)")
# Leading zeros, or more digits than a float holds, make a code.
NUMBER = r"[-+]?(0|[1-9]\d{0,14})?([.,]\d+)?([eE][-+]\d+)?"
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
    options = ReadOptions(item=item, line_per_user=False, like={"item": [*likely, "id"]}, **text)
    with workspace() as space:
        names, keys, label = dict[str, str](), list[str](), ""
        space.run("CREATE TABLE staged (item VARCHAR)")
        for table in open_tables(source, options, space):
            table, label = _with_objects_flattened(table), label or table.label
            key = table.find(item) if item else _id_field(table, likely)
            kept = table.fields if columns is None else map(table.find, several(columns) or ())
            _stage(table, key, [field for field in kept if field != key], names, space)
            keys += [key.name] * table.has_header
        notes = number_ids(space, "item", keys, [], max(len(keys), 1))
        ids, rows = _ids(space, label)
        values = {name: _values(space, alias, f"{label}: {name!r}", notes) for name, alias in names.items()}
        ids_of_rows = ids_by_code(space, "item")
        (total,) = space.row("SELECT count(*) FROM staged")
    notes += [f"left out: {total - len(rows):,} rows without an item"] * (total > len(rows))
    last = np.zeros(len(ids_of_rows), int)
    np.maximum.at(last, ids, rows)
    earlier = rows != last[ids]
    if differing := len(set(ids[earlier][_differ(values.values(), rows[earlier], last[ids[earlier]])])):
        notes.append(f"{differing:,} items are listed again with other values: the last row of each counts")
    return Items(ids_of_rows[ids[~earlier]], {name: values[name][rows[~earlier]] for name in values}, notes)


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


def _ids(space: Workspace, label: str) -> tuple[np.ndarray, np.ndarray]:
    """The codes of the staged rows that have an id, and those rows."""
    for text, fault in space.rows("SELECT id, fault FROM items WHERE fault IS NOT NULL ORDER BY id LIMIT 1"):
        raise ValueError(f"{label}: the item {excerpt(text)} {list(ID_FAULTS.values())[fault]}")
    joined = "FROM staged JOIN items ON item = raw WHERE NOT is_heading"
    found = space.arrays(f"SELECT code, staged.rowid AS row {joined} ORDER BY row")
    if not len(found["row"]):
        raise ValueError(f"{label} lists no items")
    return found["code"], found["row"]


def _values(space: Workspace, column: str, label: str, notes: list[str]) -> np.ndarray:
    """A staged column as vectors, or else numbers, or else text."""
    is_native = space.row(f"SELECT typeof({column}) FROM staged") == ("FLOAT[]",)
    texts = f"(SELECT {trimmed(f'({column}::VARCHAR)')} AS t, item FROM staged)"
    # A repeated header, or a row without an id, has no say in what a column holds.
    listed = "item IN (SELECT raw FROM items WHERE NOT is_heading)"

    def first(test: str) -> tuple:
        return space.row(f"SELECT t FROM {texts} WHERE NOT {is_gap('t')} AND ({test}) AND {listed} LIMIT 1")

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
    number = f"CASE WHEN regexp_full_match(t, {literal(NUMBER)}) THEN "
    number += f"coalesce(try_cast(t AS DOUBLE), ({decimal_sql('t')})::DOUBLE) END"
    if not (word := first(f"{number} IS NULL")) and first("true"):
        return space.arrays(f"SELECT coalesce({number}, 'NaN') AS n FROM {texts}")["n"]
    (share,) = space.row(f"SELECT count({number}) / count(t) FROM (FROM {texts} LIMIT 10000)")
    if word and share > 0.5 and not word[0].isdecimal():
        notes.append(f"{label} is kept as text, since {excerpt(word[0])} is not a plain number")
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
