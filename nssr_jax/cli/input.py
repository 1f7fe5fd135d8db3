"""The options for reading a log, which every command takes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import nssr_jax as nj
from nssr_jax.cli.options import given
from nssr_jax.cli.output import say


@dataclass(frozen=True)
class Input:
    user: Annotated[str | None, Option("--user-column", help="Its name, or its number from 1.")] = None
    item: Annotated[str | None, Option("--item-column", help="Likewise.")] = None
    time: Annotated[list[str] | None, Option("--time-column", help="Twice for a date and a time.")] = None
    order: Annotated[list[str] | None, Option("--order-column", help="Numbers that order events.")] = None
    names: Annotated[str | None, Option("--name-column", help="A column of item names.")] = None
    event: Annotated[
        str | None, Option("--event-column", help="A column of types, such as view and buy.")
    ] = None
    target_event: Annotated[list[str] | None, Option(help="A type to predict and score. Repeatable.")] = None
    file_order: Annotated[bool | None, Option("--file-order", help="Go by the order of the rows.")] = None
    where: Annotated[list[str] | None, Option(help="Keep rows such as 'Quantity > 0'. Repeatable.")] = None
    drop_items: Annotated[
        list[str] | None, Option("--drop-item", help="An id or name to leave out. Repeatable.")
    ] = None
    guests: Annotated[list[str] | None, Option("--guest", help="A user id for nobody. Repeatable.")] = None
    time_format: Annotated[list[str] | None, Option(help="Such as '%d/%m/%Y %H:%M' or milliseconds.")] = None
    offset_unit: Annotated[str | None, Option(help="Of a number beside a date, such as seconds.")] = None
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="For dates like 01/02/2024.")
    ] = None
    list_separator: Annotated[str | None, Option(help="Between items in one cell; '' for none.")] = None
    line_per_user: Annotated[
        bool | None, Option("--line-per-user/--line-per-event", help="Whether a line is a user's items.")
    ] = None
    encoding: Annotated[str | None, Option(help="If not UTF-8 or UTF-16, such as cp1252.")] = None
    separator: Annotated[str | None, Option(help="If not a usual one.")] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row names columns.")
    ] = None
    quotes: Annotated[bool | None, Option("--quotes/--no-quotes", help="Whether quotes enclose fields.")] = (
        None
    )
    items: Annotated[
        str | None, Option("--items", metavar="FILE", help="A table by item id: titles, categories, prices.")
    ] = None
    items_id: Annotated[str | None, Option(help="That table's column of ids.")] = None
    min_count: Annotated[int, Option(min=1, help="Leave out users and items with fewer events.")] = 1

    def read_options(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in given(self).items()
            if name not in ("min_count", "items", "items_id")
        }

    def read(self, source: str, quiet: bool = False, like: dict[str, Any] | None = None) -> "nj.Log":
        if source == "demo" and not Path(source).is_file():
            if any(self.read_options().values()):
                raise ValueError("the demo log is generated, so options for reading a file do not apply")
            log = nj.demo_log()
        else:
            log = nj.read_log(source, progress=False, like=like, **self.read_options())
        log = log.filter(self.min_count) if self.min_count > 1 else log
        if self.items:
            told = log.reading.options if log.reading else None
            log = log.with_items(
                nj.read_items(self.items, item=self.items_id, encoding=self.encoding, like=told)
            )
        if not quiet:
            say(*described(log))
        return log


def event_counts(log: "nj.Log") -> dict[str, int]:
    if log.event_types is None or log.types is None:
        return {}
    return {name: int((log.types == index).sum()) for index, name in enumerate(log.event_types.names)}


def item_coverage(log: "nj.Log") -> dict[str, Any]:
    """How many of the log's items its table lacks, and how many of the others lack each column's value."""
    if log.items is None:
        return {}
    from nssr_jax.data.items import is_given  # NumPy is slow to import

    rows, missing = log.items.rows_of(log.item_ids), {}
    listed: Any = rows[rows >= 0]
    for name, values in log.items.columns.items():
        present = is_given(values.take(listed, 0))
        missing[name] = len(present) - int(present.sum())
    return {"rows": len(log.items), "unlisted": int((rows < 0).sum()), "missing": missing}


def described(log: "nj.Log") -> list[str]:
    """How the log and its table of items were read."""
    lines = log.reading.lines() if log.reading else []
    if log.event_types:
        counts = ", ".join(f"{name!r} {count:,}" for name, count in event_counts(log).items())
        targets = ", ".join(map(repr, log.event_types.targets)) or "all (--target-event chooses)"
        lines.append(f"event types: {counts}; predicted: {targets}")
    if log.items is not None:
        table = item_coverage(log)
        missing = ", ".join(f"{name!r} {count:,}" for name, count in table["missing"].items()) or "no columns"
        lines += [
            f"item table: {table['rows']:,} items; unlisted: {table['unlisted']:,} of {log.n_items:,}",
            f"missing values among the log's listed items: {missing}",
            *log.items.notes,
        ]
    return lines
