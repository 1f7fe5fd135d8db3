"""Read events as they arrive on a pipe, by a schema that is fixed at its start."""

import logging
import queue
import re
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nssr_jax.data.provenance import Reading
from nssr_jax.reading.chronology import BASKET, POSITION
from nssr_jax.reading.columns import called
from nssr_jax.reading.delimited import Layout, guess_layout, records
from nssr_jax.reading.files import DAMAGE, MAX_LINE, decode, decompressed
from nssr_jax.reading.ids import ids_by_code
from nssr_jax.reading.nested import as_object, as_text
from nssr_jax.reading.options import ReadOptions
from nssr_jax.reading.schema import Schema, guess_schema
from nssr_jax.reading.sql import Workspace, excerpt, workspace
from nssr_jax.reading.staging import UNREADABLE, Judgement, Stage
from nssr_jax.reading.table import NUMBERS, has_digit
from nssr_jax.reading.times import with_variants

LABEL = "standard input"
GATHER_SECONDS = 0.05
MAX_BATCH = 50_000
PATIENCE = 100  # lines, for the schema to become clear
NAMED_FAULTS = 5

Event = tuple[str, str, int | None]
TypedEvent = tuple[str, str, int | None, str | None]
Rows = dict[int, list[Any]]  # cells by line number


class Follower:
    """Iterates over batches of events, one row a line; a batch is empty when nothing has come for a moment.

    `reading` adds up the batches so far, which end at line `lines_read`. A bad line is counted there.
    """

    def __init__(self, source: Any, options: ReadOptions) -> None:
        if options.order:
            raise ValueError("a pipe keeps the order of its lines: leave out --order-column, or read a file")
        self.reading: Reading | None = None
        self.lines_read = 0
        self._source, self._options, self._stopped, self._unnamed = source, options, False, NAMED_FAULTS
        self._arrived: queue.Queue[str | Exception] = queue.Queue(MAX_BATCH)

    def stop(self) -> None:
        """End after the lines that have already been taken from the source."""
        self._stopped = True

    def __iter__(self) -> Iterator[list[Event]]:
        return ([event[:3] for event in batch] for batch in self.typed())

    def typed(self) -> Iterator[list[TypedEvent]]:
        """The same batches, with each event's type last: None unless `event` was given."""
        threading.Thread(target=self._listen, daemon=True).start()
        waiting, settled, doubt, tries = list[str](), None, None, 0
        with workspace() as space:
            for lines in self._batches():
                # The shortest start that settles the schema decides, however the lines were batched.
                while lines and not settled:
                    waiting.append(lines.pop(0))
                    try:
                        settled = _settle(waiting, self._options, space) if waiting[-1].strip() else None
                    except ValueError as error:
                        doubt, tries = error, tries + 1
                        if tries == PATIENCE:
                            raise
                        if not lines:
                            logging.getLogger("nssr_jax").info("waiting for more lines, since %s", error)
                    if settled:
                        self.lines_read = settled[0].skip
                        for note in settled[1].table.notes:  # now, since a pipe may never end
                            logging.getLogger("nssr_jax").info("%s", note)
                        lines = waiting[self.lines_read :] + lines
                yield self._events(lines, *settled, space) if settled and lines else []
        if doubt and not settled:
            raise doubt

    def _events(self, lines: list[str], layout: Layout, schema: Schema, space: Workspace) -> list[TypedEvent]:
        rows, faults = _rows(lines, layout, self.lines_read + 1)
        malformed = Reading({}, len(faults), {"that are malformed": len(faults)}, [])
        judged = Judgement(_staged(rows, schema, space))
        for row, complaint in judged.faults() if self._unnamed else ():
            faults.setdefault(list(rows)[judged.stage.source_row(row)[1]], complaint)
            if len(faults) >= malformed.rows + self._unnamed:
                break
        named = [f"left out line {line:,}: {faults[line]}" for line in sorted(faults)[: self._unnamed]]
        reading = judged.reading() + replace(malformed, notes=named)
        self.reading = self.reading + reading if self.reading else reading
        self.lines_read, self._unnamed = self.lines_read + len(lines), self._unnamed - len(named)
        kept = {name: values[judged.arrays["rule"] == 0] for name, values in judged.arrays.items()}
        ids = {role: ids_by_code(space, role)[kept[role]] for role in judged.roles}
        nothing = [None] * len(kept["rule"])
        times = kept["time"].tolist() if schema.time else nothing
        return list(zip(ids["user"], ids["item"], times, ids.get("event", nothing), strict=True))

    def _listen(self) -> None:
        try:
            text = decode(decompressed(self._source), self._options.encoding)
            while not self._stopped and (line := text.readline(MAX_LINE + 2)):
                rest = line
                while len(rest) > MAX_LINE and not rest.endswith("\n"):
                    line, rest = "\0\n", text.readline(MAX_LINE + 2)  # NUL stands for a line that is too long
                self._arrived.put(line)
        except DAMAGE as error:
            self._arrived.put(ValueError(f"{LABEL} is damaged: {error}"))
        except Exception as error:
            self._arrived.put(error)
        self._arrived.put("")

    def _batches(self) -> Iterator[list[str]]:
        while not (self._stopped and self._arrived.empty()):
            time.sleep(GATHER_SECONDS)
            taken = [self._arrived.get() for _ in range(self._arrived.qsize())]
            yield [line for line in taken if isinstance(line, str) and line]
            for line in taken[-2:]:
                if isinstance(line, Exception):
                    raise line
            if taken[-1:] == [""]:
                return


def _settle(lines: list[str], options: ReadOptions, space: Workspace) -> tuple[Layout, Schema] | None:
    """None while there is only a header, and a `ValueError` while these lines leave a doubt."""
    if any(re.match(r'\s*\{\s*"', line) for line in lines):
        keys = dict.fromkeys(key for line in lines for key in as_object(line) or ())
        layout = Layout("", False, list(keys), True, 0, 0, [])
    elif not (layout := guess_layout(lines, LABEL, options)).sample:
        return None
    elif len(lines) == 1 and len(layout.names) > 2 and options.header is None and not has_digit(lines[0]):
        raise ValueError(f"{LABEL} has one line, which may be a header: say so with --header or --no-header")
    if not (rows := _rows(lines[layout.skip :], layout, layout.skip + 1)[0]):
        raise ValueError(f"{LABEL} has no sound row")
    if not layout.line_per_user:
        layout = layout._replace(sample=[list(map(as_text, cells)) for cells in rows.values()])
    cells = ", ".join(f"text[{n + 1}] AS s{n}" for n in range(len(layout.names)))
    schema = guess_schema(layout.table(LABEL, f"SELECT {cells} FROM batch"), replace(options, order=[]))
    if options.order is None and not options.file_order:
        for field in called(schema.table.fields, f"{BASKET}|{POSITION}", *NUMBERS):
            schema.table.notes.append(
                f"a pipe keeps the order of its lines: {field.name!r} does not order them"
            )
    if not schema.time:
        return layout, schema
    stage = _staged(rows, schema._replace(conditions=[]), space)
    moment, settled = stage.settle_times("FROM (SELECT rowid AS row, * FROM staged) WHERE true")
    with schema.table.explaining():
        if not space.row(f"SELECT 1 FROM staged WHERE {moment} IS NOT NULL"):
            raise ValueError(f"{LABEL}: {UNREADABLE.format(excerpt(''.join(schema.time[0].sample[:1])))}")
    formats = options.time_format or with_variants(settled.time_format)
    return layout, schema._replace(options=replace(settled, time_format=formats))


def _staged(rows: Rows, schema: Schema, space: Workspace) -> Stage:
    space.create_texts("batch", list(rows.values()), '["VARCHAR"]')
    stage = Stage(space, is_pipe=True)
    stage.add(schema._replace(table=replace(schema.table, place=lambda row: f"line {list(rows)[row]}")))
    return stage


def _rows(lines: list[str], layout: Layout, first_line: int) -> tuple[Rows, dict[int, str]]:
    """The sound lines, and what is wrong with each of the others."""
    rows, faults = {}, {}
    for number, line in enumerate(lines, first_line):
        if line.strip(" \t\n"):
            try:
                rows[number] = _cells(line, layout)
            except ValueError as error:
                faults[number] = str(error).removeprefix(", line 1: ")
    return rows, faults


def _cells(line: str, layout: Layout) -> list[Any]:
    if "\0" in line:
        raise ValueError(f"it is not text, or is over {MAX_LINE:,} characters long")
    if layout.line_per_user:
        return [line.strip()]
    if layout.separator:
        (record,) = records([line], "", layout.separator, layout.quotes, strict=True)
        if misfit := layout.misfit(record.cells):
            raise ValueError(misfit)
        return record.cells
    if (fields := as_object(line)) is None:
        raise ValueError("it is not a JSON object")
    return [fields.get(name) for name in layout.names]
