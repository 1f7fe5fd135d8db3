"""Delimited text as a table: its layout is guessed from the first lines, and every line is accounted for."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from nssr_jax.reading.columns import named_roles
from nssr_jax.reading.files import MAX_LINE, chunks, clean_lines
from nssr_jax.reading.options import ReadOptions
from nssr_jax.reading.sql import BLANKS, Workspace, excerpt, literal
from nssr_jax.reading.table import SAMPLE_ROWS, TIMES, Field, Table, has_digit, value_kind

SEPARATORS = ("::", "\t", ";", "|", ",", " ")
UNIT_SEPARATOR = "\x1f"  # stands in for a separator of several characters
HEADER_SEARCH_ROWS = 30
QUOTE_ADVICE = "mend it, or use --no-quotes (quotes=False) if quotes are ordinary characters here"
ESCAPED_QUOTE = re.compile(r'(?<!\\)((?:\\\\)*)\\"')
BLANK_LINE = re.compile(r"\n[ \t]*(?=\n)")


class Record(NamedTuple):
    """A row's cells, and the lines (from 1) on which it starts and ends."""

    cells: list[str]
    line: int
    last_line: int


class Layout(NamedTuple):
    """Rows start after `skip` lines, `titles` of which are text above the table."""

    separator: str
    quotes: bool
    names: list[str]
    header: bool
    skip: int
    titles: int
    sample: list[list[str]]
    line_per_user: bool = False

    def misfit(self, cells: list[str]) -> str | None:
        """What is wrong with a row, if it has too few or too many fields."""
        width = len(self.names)
        if self.line_per_user or (len(cells) >= width and not any(cells[width:])):
            return None
        return f"{len(cells)} field(s) where {width} are expected, in {excerpt(self.separator.join(cells))}"

    def table(self, label: str, sql: str) -> Table:
        """`sql` selects columns s0, s1 and so on; or, with a line a user, whole lines as s0."""
        rows = [cells for cells in self.sample if not self.misfit(cells)]
        if self.line_per_user:
            split = literal(r"\s+" if self.separator.isspace() else re.escape(self.separator))
            parts = f"list_filter(regexp_split_to_array(s0, {split}), lambda part: part <> '')"
            fields = [
                Field("user", f"{parts}[1]", [row[0] for row in rows]),
                Field("item", f"{parts}[2:]", [item for row in rows for item in row[1:]], depth=1),
            ]
            notes = ["each line is a user followed by their items"]
        else:
            fields = [Field(name, f"s{n}", [row[n] for row in rows]) for n, name in enumerate(self.names)]
            notes = [] if self.header else ["there is no header, so columns go by their order"]
        notes += [f"skipped {self.titles} line(s) above the table"] if self.titles else []
        told = {"separator": self.separator, "header": self.header, "line_per_user": self.line_per_user}
        return Table(label, sql, fields, told, notes)


def records(
    lines: Iterable[str], label: str, separator: str, quotes: bool, first_line: int = 1, strict: bool = False
) -> Iterator[Record]:
    """The rows of some lines, without the blank ones."""
    if quotes:
        lines = (_without_escapes(line, separator) for line in lines)
    if len(separator) > 1:
        lines = (line.replace(separator, UNIT_SEPARATOR) for line in lines)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    reader = csv.reader(
        (line.strip(" \n") + "\n" if line.strip(" \t\n") else "\n" for line in lines),
        delimiter=separator if len(separator) == 1 else UNIT_SEPARATOR,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    line = first_line
    try:
        for cells in reader:
            if cells:
                yield Record([cell.strip(BLANKS) for cell in cells], line, first_line + reader.line_num - 1)
            line = first_line + reader.line_num
    except csv.Error:
        raise ValueError(f"{label}, line {line}: a quote is not closed properly; {QUOTE_ADVICE}") from None


def _without_escapes(line: str, separator: str) -> str:
    """With a quote in quotes written `""`, if the line makes sense only with `\\"` for that."""
    if '\\"' not in line:
        return line
    start, end = f'(?<![^{re.escape(separator)}])"', f'"(?![^{re.escape(separator)}\n])'
    if '"' not in re.sub(f'{start}(?:[^"]|"")*+{end}', "", line):
        return line
    return re.sub(rf'{start}(?:[^"\\]|\\.)*+{end}', lambda field: ESCAPED_QUOTE.sub(r'\1""', field[0]), line)


def guess_layout(lines: list[str], label: str, options: ReadOptions) -> Layout:
    if options.separator is not None and (not options.separator or set(options.separator) & set('"\r\n')):
        raise ValueError(f"{options.separator!r} cannot be a separator")
    if not any(line.strip() for line in lines):
        raise ValueError(f"{label} is empty")
    usual = (options.like.get("separator", SEPARATORS[0]), *SEPARATORS)
    separators = [options.separator.replace("\\t", "\t")] if options.separator else dict.fromkeys(usual)
    _, layout = max((_try(lines, label, one, options) for one in separators), key=lambda tried: tried[0])
    if len(layout.names) < 2:
        raise ValueError(f"{label} does not look like a table of users and items: is --separator needed?")
    return layout


def _try(lines: list[str], label: str, separator: str, options: ReadOptions) -> tuple[tuple, Layout]:
    """The layout under one separator, and how convincing it is."""
    quotes = separator != "::" if options.quotes is None else options.quotes
    rows = list(islice(records(lines, label, separator, quotes), SAMPLE_ROWS))
    search = enumerate(rows[: 0 if options.header is False else HEADER_SEARCH_ROWS])
    first = next((index for index, row in search if named_roles(row.cells, options) > 1), -1)
    if not (named := first >= 0):
        first = next((index for index, row in enumerate(rows) if not _is_title(row.cells)), 0)
    top, below = rows[first], [row.cells for row in rows[first + 1 :]]
    header = (named or _is_header(top.cells, below, options)) if options.header is None else options.header
    sample, skip = (below, top.last_line) if header else ([top.cells, *below], top.line - 1)

    width = Counter(map(len, sample or [top.cells])).most_common(1)[0][0]
    if header:
        width = max(min(width, len(top.cells)), _filled_width(top.cells))
    else:
        width = min(width, max(map(_filled_width, sample)))
    names = [(header and cell) or str(n + 1) for n, cell in enumerate([*top.cells, *[""] * width][:width])]
    layout = Layout(separator, quotes, names, header, skip, first, sample)
    if options.line_per_user or (options.line_per_user is None and _are_histories(layout, options)):
        width = max(map(len, sample), default=1)
        layout = layout._replace(names=["user", "item"], quotes=False, line_per_user=True)
    fitting = sum(not layout.misfit(cells) for cells in sample) / max(len(sample), 1)
    titled = header and named_roles(top.cells, options) > 0
    return (width > 1, named, fitting >= 0.5, separator != " ", fitting >= 0.9, titled, width), layout


def _is_header(first: list[str], rows: list[list[str]], options: ReadOptions) -> bool:
    """Whether `first` is all words, and has a usual name or stands above numbers, dates or codes."""
    if named_roles(first, options) and not any(cell[:1].isdigit() for cell in first):
        return True
    if any(value_kind(cell) != "text" for cell in first):
        return False
    columns = [[row[n] for row in rows if n < len(row) and row[n]] for n, cell in enumerate(first) if cell]
    coded = len(rows) > 2 and not has_digit("".join(first))
    return any(
        values and all(value_kind(value) != "text" or (coded and has_digit(value)) for value in values)
        for values in columns
    )


def _are_histories(layout: Layout, options: ReadOptions) -> bool:
    """Lines of many lengths that hold only codes, and each start with another."""
    rows = [list(filter(None, cells)) or [""] for cells in layout.sample]
    lengths = Counter(map(len, rows))
    if not rows or (layout.header and len(layout.names) > 2):
        return False
    usual, count = lengths.most_common(1)[0]
    ragged_table = usual < 9 and len(rows) > 10 and count > 0.9 * len(rows)
    varied = len(lengths) > (1 if min(lengths) > 3 else 2) and not ragged_table
    if not (varied or (options.like.get("line_per_user") and not layout.header)):
        return False
    codes = all(re.fullmatch(r"[\w-]*\d[\w-]*", cell) for row in rows for cell in row)
    timed = 2 * sum(sum(value_kind(cell) in TIMES for cell in row[1:9]) == 1 for row in rows) > len(rows)
    return codes and not timed and len({row[0] for row in rows}) == len(rows)


def _filled_width(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _is_title(cells: list[str]) -> bool:
    return sum(map(bool, cells)) < 2 or bool(re.match("[#%]( |$)", cells[0]))


def delimited_table(path: Path, label: str, options: ReadOptions, space: Workspace) -> Table:
    """DuckDB reads a clean file where it lies, and any other from a tidied copy."""
    text = chunks(path, label, options.encoding)
    head = next(text, "")
    layout = guess_layout([line + "\n" for line in head.split("\n", 10 * SAMPLE_ROWS)[:-1]], label, options)
    separator = UNIT_SEPARATOR if layout.line_per_user else layout.separator
    file, skip = path, layout.skip

    def untidy(block: bytes) -> bool:
        padded = separator == " " and b"  " in b" " + block.replace(b"\n", b" ")
        return padded or (b'"' in block and (b'  "' in block or b'\\"' in block))

    if skip <= 1 and len(separator.encode()) <= 2 and (lines := clean_lines(path, options.encoding, untidy)):
        lines -= skip
    else:
        body = "".join(head.split("\n", skip)[skip:])
        file, skip, wide = space.new_file(), 0, separator
        separator = separator if len(separator.encode()) == 1 else UNIT_SEPARATOR
        lines = _write_tidily(chain([body], text), file, wide, separator, layout.quotes)

    def reread(strict: bool = False) -> Iterator[Record]:
        """Slow, so only for when something must be explained."""
        every = (line for chunk in chunks(path, label, options.encoding) for line in chunk.split("\n")[:-1])
        body = islice(every, layout.skip, None)
        return records(body, label, layout.separator, layout.quotes, layout.skip + 1, strict)

    def audit(rows: int | None) -> None:
        if rows == lines:
            return
        found = 0
        for record in reread():
            _check(record, layout, label, bool(options.quotes))
            found += 1
        if rows is None:
            deque(reread(strict=True), maxlen=0)
        elif rows != found:
            raise ValueError(
                f"{label} has {found:,} rows, but {rows:,} were read; if by a quote, {QUOTE_ADVICE}"
            )

    columns = ", ".join(f"s{n}: 'VARCHAR'" for n in range(1 if layout.line_per_user else len(layout.names)))
    quote = literal('"' if layout.quotes else "")
    sql = (
        f"FROM read_csv({space.path_sql(file)}, auto_detect = false, header = false, skip = {skip}, "
        f"columns = {{{columns}}}, delim = {literal(separator)}, quote = {quote}, escape = {quote}, "
        f"max_line_size = {4 * MAX_LINE}, buffer_size = {16 * MAX_LINE}, compression = 'none', "
        "hive_partitioning = false)"
    ) + " WHERE s0 IS NOT NULL" * layout.line_per_user  # in a single column, a blank line is a row
    table = layout.table(label, sql)
    return replace(table, audit=audit, place=lambda row: f"line {next(islice(reread(), row, None)).line}")


def _check(record: Record, layout: Layout, label: str, trust_quotes: bool) -> None:
    if record.last_line > record.line and not trust_quotes:
        lines = [line for line in layout.separator.join(record.cells).split("\n") if line.strip()]
        if all(line.count(layout.separator) >= len(layout.names) - 1 for line in lines):
            raise ValueError(
                f"{label}, line {record.line}: a quote runs on to line {record.last_line}, "
                f"over what look like rows; {QUOTE_ADVICE}, or --quotes (quotes=True) if it is meant"
            )
    if misfit := layout.misfit(record.cells):
        raise ValueError(f"{label}, line {record.line}: {misfit}")


def _write_tidily(text: Iterable[str], copy: Path, separator: str, new_separator: str, quotes: bool) -> int:
    """Returns the number of lines that are not blank."""
    lines = 0
    with copy.open("w", encoding="utf-8", newline="") as out:
        for chunk in text:
            chunk, blanks = BLANK_LINE.subn("\n", "\n" + chunk)
            if separator == " ":  # one between fields and none at the ends, leaving quoted text as it is
                chunk = re.sub(r'("[^"\n]*")| +(?=[ \n])|(?<=\n) +', r"\1", chunk)
            elif '  "' in chunk:
                chunk = re.sub(f'(?<={re.escape(separator)}) +"', '"', chunk)
            if quotes and '\\"' in chunk:
                chunk = "\n".join(_without_escapes(line, separator) for line in chunk.split("\n"))
            lines += chunk.count("\n") - 1 - blanks
            out.write(chunk[1:].replace(separator, new_separator))
    return lines
