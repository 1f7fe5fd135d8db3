"""Copy the chosen columns of every table into one, then judge each row to be an event or left out."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nssr_jax.data.provenance import Reading
from nssr_jax.reading import times
from nssr_jax.reading.conditions import condition_sql
from nssr_jax.reading.ids import ID_FAULTS, id_sql, is_gap, number_ids
from nssr_jax.reading.options import ReadOptions
from nssr_jax.reading.schema import Schema
from nssr_jax.reading.sql import Workspace, aliased, among, excerpt, trimmed
from nssr_jax.reading.table import NUMBERS, Field, Table

NO_USER, NO_TIME = "without a user", "without a time"
UNREADABLE = (
    "cannot read the time {}; times must all be numbers, or all dates from 1678 to 2261 with day and month "
    "in one order; give their form with --time-format (time_format=), such as '%d/%m/%Y %H:%M'"
)
FETCH_ROWS = 2**22


class Stage:
    """The table `staged`, with a row for every entry of the sources, and only the columns in use.

    They are the texts `user`, `item`, `event`, `offered`, `name`, `order0` and so on; the time as `moment`
    or, if it is not yet read, the text `t`, and its offset `x`; `uneven`; and `meets0` and so on, for the
    conditions.
    """

    def __init__(self, space: Workspace, is_pipe: bool = False) -> None:
        self.space, self.is_pipe, self.rows = space, is_pipe, 0
        self.schemas: list[Schema] = []
        self.columns: list[str] = []
        self._quick_formats: list[str] = []
        self._starts: list[int] = []

    def add(self, schema: Schema) -> None:
        table = schema.table
        with table.explaining():
            query, columns = self._select(schema)
            if self.schemas and columns != self.columns:
                raise ValueError(f"{table.label} has other time columns than {self.schemas[0].table.label}")
            into = "INSERT INTO staged" if self.schemas else "CREATE OR REPLACE TABLE staged AS"
            with self.space.keeping_order():
                (count,) = self.space.row(f"{into} {query}")
            table.audit(self.space.row(f"SELECT count(*) FROM ({table.sql})")[0] if schema.depth else count)
        self.schemas.append(schema)
        self._starts.append(self.rows)
        self.columns, self.rows = columns, self.rows + count

    def settle_times(self, rows: str) -> tuple[str, ReadOptions]:
        """SQL for the time, and options that say how it is read. What is unread is guessed from `rows`."""
        schema, time, unit = self.schemas[0], "moment", None
        options, unread = schema.options, f"moment IS NULL AND NOT {is_gap('t')}"
        formats = options.time_format or list(dict.fromkeys(self._quick_formats))
        if self.space.row(f"SELECT 1 FROM staged WHERE {unread} LIMIT 1"):
            if not options.time_format:
                found = times.guess_formats(self.space, f"{rows} AND {unread}", formats, options, self.place)
                formats = list(dict.fromkeys(found + formats))
            time = f"coalesce(moment, {times.time_sql(formats)})"
        if "x" in self.columns:
            told = options.offset_unit or options.like.get("offset_unit")
            unit = told or times.guess_offset_unit(self.space, schema.time[1].name)
            time = f"try({time} + {times.offset_sql(unit)})"
        return time, times.remembered(options, formats, unit)

    def source_row(self, row: int) -> tuple[Table, int]:
        """Where a staged row came from."""
        n = bisect_right(self._starts, row) - 1
        query = f"SELECT row FROM ({self.schemas[n].entries()}) LIMIT 1 OFFSET {row - self._starts[n]}"
        return self.schemas[n].table, self.space.row(query)[0]

    def place(self, row: int) -> str:
        table, row = self.source_row(row)
        return table.locate(row)

    def _select(self, schema: Schema) -> tuple[str, list[str]]:
        """The query for a table's share of `staged`, and its columns."""
        tests = {
            f"meets{n}": condition_sql(condition, field.cell, partial(self._formats_of, schema, field))
            for n, (condition, field) in enumerate(schema.conditions)
        }
        moment, cells = self._time_sql(schema) if schema.time else ("NULL", {})
        cells |= {name: name for name in ("uneven", *tests)}
        meets_all = " AND ".join(["true", *tests])  # the ids of rows that fail are not even looked at
        for role, field in zip(
            ("user", "item", "event"), (schema.user, schema.item, *schema.event), strict=False
        ):
            cells[role] = f"CASE WHEN ({meets_all}) IS NOT FALSE THEN {id_sql(field, field.alias)} END"
        if (self.schemas or [schema])[0].offered:
            cells["offered"] = "".join(field.text(field.alias) for field in schema.offered) or "NULL"
        cells |= {"name": schema.names[0].cell} if schema.names else {}
        cells |= {f"order{n}": field.cell for n, field in enumerate(schema.order)}
        rows = f"SELECT *, {aliased(tests | {'moment': moment})} FROM ({schema.entries()})"
        return f"SELECT {aliased(cells)} FROM ({rows})", list(cells)

    def _time_sql(self, schema: Schema) -> tuple[str, dict[str, str]]:
        """The moment, where a quick format reads it, and the cells that hold the time."""
        (first, *rest), cells = schema.time, {"moment": "moment"}
        text, quick = first.text(first.alias), times.quick_format(first.sample, schema.options)
        if len(rest) == 1 and rest[0].kind in (*NUMBERS, "stamp"):
            cells["x"] = f"try_cast({rest.pop().cell} AS DOUBLE)"
        if rest:  # a date may be stored as its midnight
            date = f"regexp_replace({first.cell}, '[ T]00:00:00(\\.0+)?$', '')"
            text = f"({' || chr(32) || '.join([date, *(field.cell for field in rest)])})"
        if quick == "unix":  # among real times, 0 stands for none
            text = f"nullif({text}, '0')"
        is_integer = first.type in ("BIGINT", "INTEGER")
        whole = f"nullif({first.alias}, 0)::BIGINT" if is_integer else times.whole_sql(text)
        moment = {"iso": times.iso_sql(text), "unix": times.unix_sql(whole)}.get(quick or "", "NULL::BIGINT")
        if first.type.startswith(("TIMESTAMP", "DATE")) and not rest:
            quick, moment = "iso", f"try(epoch_ns({first.alias}))"
        self._quick_formats += [quick] if quick else []
        return moment, cells | {"t": f"CASE WHEN moment IS NULL THEN {trimmed(text)} END"}

    def _formats_of(self, schema: Schema, field: Field) -> list[str]:
        """Of the dates that a condition compares."""
        options, table = schema.options, schema.table
        if self.is_pipe or (options.time_format and field in schema.time):
            return [*(options.time_format or ()), "iso"]
        if field not in schema.time:
            options = replace(options, like={**options.like, "time_format": ()})
        rows = f"FROM (SELECT row, {field.cell} AS t FROM ({schema.entries()})) WHERE NOT {is_gap('t')}"
        return times.guess_formats(self.space, rows, [], options, table.locate)


class Rule(NamedTuple):
    """Rows that meet `test` are left out. With a `complaint`, about their `value`, they are faults."""

    reason: str
    test: str
    complaint: str = ""
    value: str = "NULL"


class Judgement:
    """`arrays` has each row's `roles`, `time` and orders, and its `rule`, from 1; 0 for an event."""

    def __init__(self, stage: Stage) -> None:
        self.stage, self.space, self.options = stage, stage.space, stage.schemas[0].options
        self.notes: list[str] = []
        self.roles: list[str] = [role for role in ("user", "item", "event") if role in stage.columns]
        for role in self.roles:
            named = [schema for schema in stage.schemas if schema.table.has_header and role != "event"]
            headings = list({getattr(schema, role).name for schema in named})
            guests = self.options.guests if role == "user" else None
            files = None if stage.is_pipe else len(stage.schemas)
            self.notes += number_ids(self.space, role, headings, guests or [], files)
        self.rules = self._id_rules()
        ids = ", ".join(f"{role}s.code AS {role}_code, {role}s.id AS {role}_id" for role in self.roles)
        joins = " ".join(f"LEFT JOIN {role}s ON staged.{role} = {role}s.raw" for role in self.roles)
        self.space.run(
            f"CREATE OR REPLACE VIEW judged AS SELECT staged.rowid AS row, staged.*, {ids}, "
            f"{self._first_broken(0)} AS id_rule FROM staged {joins}"
        )
        values, id_rules = {role: f"{role}_code" for role in self.roles}, len(self.rules)
        with stage.schemas[0].table.explaining():
            if "t" in stage.columns:
                values["time"], self.options = stage.settle_times("FROM judged WHERE id_rule IS NULL")
                no_offset, spelled = (
                    ("x IS NULL", "coalesce(t, x::TEXT)") if "x" in stage.columns else ("false", "t")
                )
                self.rules.append(Rule(NO_TIME, f"moment IS NULL AND {is_gap('t')} OR {no_offset}"))
                self.rules.append(Rule("with an unreadable time", "time_value IS NULL", UNREADABLE, spelled))
            for name in (name for name in stage.columns if name.startswith("order")):
                digits = f"regexp_extract({name}, '^\\D*(\\d+)$', 1)"  # as in #1001
                values[name] = f"coalesce(try_cast({name} AS DOUBLE), try_cast({digits} AS DOUBLE))"
                if "time" not in values:
                    self.rules += [
                        Rule("without an order", is_gap(name)),
                        Rule("with no number", f"{name}_value IS NULL", "the order {} is not a number", name),
                    ]
            self.arrays = self._fetch(values, f"coalesce(id_rule, {self._first_broken(id_rules)}, 0)")

    def faults(self) -> Iterator[tuple[int, str]]:
        """The staged rows that are faults, each with what is wrong."""
        is_fault = np.array([False, *(bool(rule.complaint) for rule in self.rules)])
        for row in np.flatnonzero(is_fault[self.arrays["rule"]]):
            rule = self.rules[self.arrays["rule"][row] - 1]
            (value,) = self.space.row(f"SELECT {rule.value} FROM judged WHERE row = {row}")
            yield int(row), rule.complaint.replace("{}", excerpt(value), 1) if value else rule.complaint

    def reading(self) -> Reading:
        """What was understood and left out, without the notes that depend on which ids came."""
        columns, notes, first = [], [], self.stage.schemas[0]
        for schema in self.stage.schemas:
            chosen = {"user": [schema.user], "item": [schema.item], "time": schema.time}
            chosen |= {role: fields for role in ("order", "event") if (fields := getattr(schema, role))}
            columns.append({role: " + ".join(one.name for one in chosen[role]) or None for role in chosen})
            if columns[-1] != columns[0]:
                notes.append(f"{schema.table.label} has the columns {list(columns[-1].values())}")
            notes += schema.table.notes
        if first.depth:
            notes.append("each entry of a list counts as a row")
        if not first.time and not first.order:
            notes.append("no time column is used, so the order of the rows is the order of events")
        left_out, broken = Counter[str](), self.arrays["rule"][self.arrays["rule"] > 0]
        for rule, count in zip(self.rules, np.bincount(broken)[1:].tolist(), strict=False):
            left_out[rule.reason] += count
        options = first._replace(options=self.options).as_json()
        return Reading(columns[0], self.stage.rows, dict(+left_out), list(dict.fromkeys(notes)), options)

    def _id_rules(self) -> list[Rule]:
        rules = [
            Rule("repeating the header", "users.is_heading AND items.is_heading"),
            Rule("with uneven lists", "uneven", "its lists differ in length"),
        ]
        for n, text in enumerate(self.options.where):
            complaint = f"{text!r} meets a value that is not a number or a date"
            rules.append(Rule(f"failing {text!r}", f"NOT meets{n}"))
            rules.append(Rule(f"unfit for {text!r}", f"meets{n} IS NULL", complaint))
        rules += [Rule(NO_USER, "users.code IS NULL"), Rule("without an item", "items.code IS NULL")]
        rules += [Rule("without an event type", "events.code IS NULL")] * ("event" in self.roles)
        for text in ("items.id", "name") if "name" in self.stage.columns else ("items.id",):
            rules.append(Rule("of dropped items", among(text, self.options.drop_items or ())))
        for role in self.roles:
            for n, problem in enumerate(ID_FAULTS.values()):
                test, complaint = f"{role}s.fault = {n}", f"the {role} {{}} {problem}"
                rules.append(Rule(f"with an unusable {role}", test, complaint, f"{role}_id"))
        return rules

    def _first_broken(self, start: int) -> str:
        cases = "".join(f"WHEN {rule.test} THEN {n} " for n, rule in enumerate(self.rules, 1) if n > start)
        return f"CASE {cases} END" if cases else "NULL"

    def _fetch(self, values: dict[str, str], rule: str) -> dict[str, np.ndarray]:
        """A part at a time, to save memory. Joins lose the order, so each row is put back in its place."""
        total, arrays = self.stage.rows, dict[str, np.ndarray]()
        inner = aliased({f"{name}_value": sql for name, sql in values.items()})
        outer = ", ".join(f"coalesce({name}_value, 0) AS {name}" for name in values)
        for start in range(0, total or 1, step := max(FETCH_ROWS, total // 8)):
            rows = f"SELECT *, {inner} FROM judged WHERE row >= {start} AND row < {start + step}"
            query = f"SELECT row, ({rule})::SMALLINT AS rule, {outer} FROM ({rows})"
            part = self.space.arrays(query)
            places = part.pop("row")
            for name, column in part.items():
                arrays.setdefault(name, np.empty(total, column.dtype))[places] = column
        return arrays
