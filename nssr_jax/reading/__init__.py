"""`read_log`: guess a schema from a sample of the source, then load by it in SQL."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from nssr_jax.data.log import Log
from nssr_jax.reading.load import load_log
from nssr_jax.reading.options import Column, ReadOptions
from nssr_jax.reading.sources import open_tables
from nssr_jax.reading.sql import workspace
from nssr_jax.server.journal import has_journal
from nssr_jax.server.journal_log import read_journal
from nssr_jax.tables import printable


def read_log(
    source: Any,
    *,
    user: Column | None = None,
    item: Column | None = None,
    time: Column | Sequence[Column] | None = None,
    order: Column | Sequence[Column] | None = None,
    names: Column | None = None,
    event: Column | None = None,
    target_event: str | Sequence[str] | None = None,
    file_order: bool | None = None,
    where: str | Sequence[str] | None = None,
    drop_items: Any = None,
    guests: Any = None,
    time_format: str | Sequence[str] | None = None,
    offset_unit: str | None = None,
    day_first: bool | None = None,
    list_separator: str | None = None,
    line_per_user: bool | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    quotes: bool | None = None,
    like: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Log:
    """Read events. Whatever is not given is guessed, or asked for in a one-line `ValueError`.

    Args:
        source: a path, glob or folder, or a pandas, Polars or Arrow table.
        user, item: a column, by its name (`properties.product_id` if nested) or its number from 1.
        time: a column, or several, such as a date and a time of day.
        order: columns of numbers that order a user's events where times are absent or equal.
        names: a column of item names.
        event: a column of event types, such as view and buy.
        target_event: the type, or several, to predict and score. By default all.
        file_order: use the order of the rows, whatever other columns there are.
        where: conditions that rows must meet, such as `"Quantity > 0"`.
        drop_items: ids or names of items to leave out.
        guests: user ids that stand for nobody, besides `NULL` and the like.
        time_format: `strptime` formats, or iso, unix, days, seconds, milliseconds and so on.
        offset_unit: what a number beside a date counts: hhmmss, hhmm, hours, seconds, milliseconds and so on.
        day_first: whether 01/02/2024 is in February.
        list_separator: what parts several items in one cell; `""` if a cell is one item.
        line_per_user: whether a line is a user followed by their items.
        encoding, separator, header, quotes: how delimited text is written.
        like: an earlier log's `reading.options`, to read a later export alike.
        progress: report `log.reading` to the logger `nssr_jax`.
    """
    given = {name: value for name, value in locals().items() if value is not None}
    given = {name: given[name] for name in given.keys() - {"source", "progress"}}
    if has_journal(source):
        log = read_journal(source, given)
    else:
        options = ReadOptions(**given)
        with workspace() as space:
            log = load_log(open_tables(source, options, space), options, space)
    for line in log.reading.lines() if progress and log.reading else ():
        logging.getLogger("nssr_jax").info("%s", printable(line))
    return log
