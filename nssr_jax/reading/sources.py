"""From files or a data frame to tables."""

import csv
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from typing import Any

import duckdb
from python_calamine import CalamineError, CalamineWorkbook

from nssr_jax.reading.columns import named_roles, usual_names
from nssr_jax.reading.delimited import HEADER_SEARCH_ROWS, delimited_table
from nssr_jax.reading.files import MAX_LINE, File, chunks, clean_lines, decode, find_files, unpack
from nssr_jax.reading.nested import as_object
from nssr_jax.reading.options import ReadOptions
from nssr_jax.reading.sql import BLANKS, Workspace, literal
from nssr_jax.reading.table import SAMPLE_ROWS, Field, Table, has_digit

# By a file's first bytes. Any other is text.
PARQUET, WORKBOOKS = b"PAR1", (b"PK\3\4", b"\xd0\xcf\x11\xe0")
NOT_READ = {
    rb"(?s).{257}ustar|7z\xbc\xaf|Rar!\x1a": "a tar, 7z or RAR archive: unpack it first",
    rb"SQLite format|ARROW1|Obj\x01|\x80[\x02-\x05]|\x93NUMPY": "in a binary format: export CSV or Parquet",
    rb"(?i)\s*<(!doctype|html|\?xml)|version https://git-lfs": "a web page or a link, not a table",
    rb"\[?\{u?'\w+':": "Python's spelling of rows, not JSON: write them with json.dumps",
}
JSON = re.compile(r'[\s\ufeff]*(?P<array>\[\s*)?\{\s*["}]')
FLOATS = re.compile(r"(FLOAT|DOUBLE)\[\d*\]")
SECTIONS, HEADING = re.compile(r"\s*\d+:\s*\n\d+,\d,"), re.compile(r"\n(\d+):[ \t]*(?=\n)")


def open_tables(source: Any, options: ReadOptions, space: Workspace) -> Iterator[Table]:
    if not isinstance(source, str | os.PathLike):
        yield _frame_table(source, space)
        return
    found = find_files(os.fspath(source))
    advice = "; if this file is not part of the log, name the others with a glob" * (len(found) > 1)
    files = (unpack(file, space) for file in found)
    for in_sections, group in groupby(files, lambda file: bool(SECTIONS.match(_head(file, options)))):
        if in_sections:
            yield _sections_table(group, str(source), options, space)
            continue
        for file in group:
            for table in _tables(file, options, space):
                yield replace(table, fields=table.fields + _partition_fields(table, file), advice=advice)


def _head(file: File, options: ReadOptions) -> str:
    """The start of a file of text."""
    with file.path.open("rb") as source:
        is_text = not source.peek().startswith((PARQUET, *WORKBOOKS))
        return decode(source, options.encoding).read(1000) if is_text else ""


def _tables(file: File, options: ReadOptions, space: Workspace) -> Iterator[Table]:
    start = file.start()
    for mark, what in NOT_READ.items():
        if re.match(mark, start):
            raise ValueError(f"{file.label} is {what}")
    if start.startswith(PARQUET):
        sql = f"FROM read_parquet({space.path_sql(file.path)}, hive_partitioning = false)"
        yield _typed_table(Table(file.label, sql), space)
    elif start.startswith(WORKBOOKS):
        yield from _sheet_tables(file, options, space)
    elif opening := JSON.match(_head(file, options)):
        yield _json_table(file, bool(opening["array"]), options, space)
    else:
        yield delimited_table(file.path, file.label, options, space)


def _partition_fields(table: Table, file: File) -> list[Field]:
    rows, names = len(table.fields[0].sample), [field.name for field in table.fields]
    added = {key: value for key, value in file.partitions.items() if key not in names}
    return [Field(key, literal(value), [value] * rows, partition=True) for key, value in added.items()]


def _frame_table(frame: Any, space: Workspace) -> Table:
    index = getattr(frame, "index", None)  # which DuckDB ignores
    name = getattr(index, "name", None) or "index_time" * (type(index).__name__ == "DatetimeIndex")
    if name and name not in frame:
        frame = frame.assign(**{str(name): index})
    try:
        space.connection.register("frame", frame)
    except duckdb.Error:
        kind = type(frame).__name__
        raise TypeError(f"expected a path or a pandas, Polars or Arrow table, not this {kind}") from None
    return _typed_table(Table("the table", "FROM frame"), space)


def _typed_table(table: Table, space: Workspace) -> Table:
    """`table` with the fields that DuckDB finds in it. Nested values become JSON."""
    with table.explaining():
        relation = space.connection.sql(table.sql)
        fields = [
            Field(name, f"to_json(s{n})::VARCHAR", [], floats=f"s{n}" * bool(FLOATS.fullmatch(str(kind))))
            if kind.id in ("struct", "list", "array", "map")
            else Field(name, f"s{n}", [], str(kind))
            for n, (name, kind) in enumerate(zip(relation.columns, relation.types, strict=True))
        ]
        sql = f"FROM ({table.sql}) AS source({', '.join(f's{n}' for n in range(len(fields)))})"
        texts = ", ".join(f"coalesce({field.text(field.sql)}, '')" for field in fields)
        for row in space.rows(f"SELECT {texts} FROM ({sql} LIMIT {SAMPLE_ROWS})"):
            for field, cell in zip(fields, row, strict=True):
                field.sample.append(cell.strip(BLANKS))
    return replace(table, sql=sql, fields=fields)


def _sheet_tables(file: File, options: ReadOptions, space: Workspace) -> Iterator[Table]:
    """The sheets whose headers name the most of user, item and time, or else the first."""
    try:
        with file.path.open("rb") as source:
            book = CalamineWorkbook.from_filelike(source)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise ValueError(f"{file.label} is damaged or locked: {error}") from None
    merits = {
        name: max(
            (named_roles(list(map(str, row)), options) for row in rows[:HEADER_SEARCH_ROWS]), default=-1
        )
        for name, rows in sheets.items()
    }
    best, as_written = max(merits.values()), replace(options, separator=",", encoding="utf-8", quotes=True)
    for name in [name for name in merits if merits[name] == best][: None if best > 1 else 1]:
        with (path := space.new_file()).open("w", encoding="utf-8", newline="") as out:
            # Workbooks hold every number as a float of 15 digits.
            csv.writer(out, lineterminator="\n").writerows(
                [f"{cell:.15g}" if isinstance(cell, float) else cell for cell in row] for row in sheets[name]
            )
        table = delimited_table(path, f"{file.label}, sheet {name!r}", as_written, space)
        yield replace(table, layout={"header": table.has_header}, notes=[f"read {table.label}", *table.notes])


def _sections_table(files: Iterable[File], label: str, options: ReadOptions, space: Workspace) -> Table:
    """A line `item:`, then its `user,rating,date` lines. One table, since there may be thousands of files."""
    with (path := space.new_file()).open("w", encoding="utf-8") as out:
        item = ""
        out.write("movie,user,rating,date")  # in place of the first heading; the others become blank lines
        for chunk in (chunk for file in files for chunk in chunks(file.path, file.label, options.encoding)):
            parts = [item, *HEADING.split("\n" + chunk)]
            blocks, item = zip(parts[::2], parts[1::2], strict=True), parts[-2]
            out.write("\n".join(re.sub(r"\n(?=\S)", f"\n{key},", block) for key, block in blocks)[1:])
    return delimited_table(path, label, ReadOptions(separator=","), space)


def _json_table(file: File, is_array: bool, options: ReadOptions, space: Workspace) -> Table:
    path, notes = file.path, list[str]()
    with path.open("rb") as source, decode(source, options.encoding) as text:
        if text.encoding == "utf-8-sig" or clean_lines(path, options.encoding, lambda _: False) is None:
            with (path := space.new_file()).open("w", encoding="utf-8") as out:
                shutil.copyfileobj(text, out)
    with path.open(encoding="utf-8") as text:
        by_line = re.match(r"\s*\{.*\}\s*\n\s*\S", text.read(MAX_LINE))
    if not is_array and not by_line and (found := _wrapped(path.read_text("utf-8"), file.label, options)):
        is_array, notes = True, [f"read the rows {found[0]}"]
        (path := space.new_file()).write_text(json.dumps(found[1]))

    def lines() -> Iterator[tuple[int, str]]:
        with path.open(encoding="utf-8") as text:
            yield from ((number, line) for number, line in enumerate(text, 1) if line.strip())

    def audit(rows: int | None) -> None:
        for number, line in lines() if rows is None else ():
            if as_object(line) is None:
                raise ValueError(f"{file.label}, line {number}: this is not a JSON object")

    form = "array" if is_array else "newline_delimited" if by_line else "unstructured"
    reader = f"read_json({space.path_sql(path)}, format = '{form}', records = true, compression = 'none'"
    table = Table(file.label, f"FROM {reader}, maximum_depth = 1, map_inference_threshold = -1)", notes=notes)
    if form == "newline_delimited":
        table = replace(table, audit=audit, place=lambda row: f"line {next(islice(lines(), row, None))[0]}")
    with table.explaining():
        keys = space.connection.sql(table.sql).columns
    # As text, so that long numbers keep their digits.
    columns = ", ".join(f"{literal(key)}: 'VARCHAR'" for key in keys)
    sql = f"FROM {reader}, columns = {{{columns}}}, hive_partitioning = false)"
    return _typed_table(replace(table, sql=sql), space)


def _wrapped(text: str, label: str, options: ReadOptions) -> tuple[str, list[Any]] | None:
    """Where the rows of a document such as `{"data": [...]}` are, and those; None if it is itself a row."""
    document = as_object(text) or {}
    if len(document) > 1 and all(has_digit(key) and isinstance(one, list) for key, one in document.items()):
        return "of each user", [{"user": user, "items": items} for user, items in document.items()]
    if len(document) > 1 and all(one and isinstance(one, dict) for one in document.values()):
        # As pandas writes a frame by default, or by its index.
        index = list(next(iter(document.values())))
        if not all(map(has_digit, document)) and all(map(has_digit, index)):
            return "across its columns", [{name: document[name].get(n) for name in document} for n in index]
        if all(map(has_digit, document)):
            return "under its keys", [{"index": key} | row for key, row in document.items()]
    match document:
        case {"columns": [str(), *_] as names, "data": list(rows)} if all(isinstance(r, list) for r in rows):
            if any(len(row) != len(names) for row in rows):
                raise ValueError(f"{label} has rows that do not fit its {len(names)} columns")
            return "under 'data'", [dict(zip(map(str, names), row, strict=True)) for row in rows]
    pending, lists = list(document.items()), {}
    for key, value in pending:
        if isinstance(value, dict):
            pending += [(f"{key}.{name}", inner) for name, inner in value.items()]
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            lists[key] = value
    if options.user in document or usual_names(document, "user"):
        lists = {key: rows for key, rows in lists.items() if usual_names(rows[0], "user")}
    merits = {key: named_roles(list(rows[0]), options) for key, rows in lists.items()}
    best = [key for key in lists if merits[key] == max(merits.values())]
    if len(best) > 1:
        raise ValueError(f"{label} has several lists of rows, {best[:9]}: keep only one in the file")
    return (f"under {best[0]!r}", lists[best[0]]) if best else None
