"""A table's schema: what the caller said, else what an earlier export had, else a guess."""

from dataclasses import replace
from typing import Any, NamedTuple

from nssr_jax.data.conditions import Condition, parse_condition
from nssr_jax.reading.chronology import guess_order, guess_time
from nssr_jax.reading.columns import (
    HISTORY,
    KEY,
    VAGUE,
    called,
    likely_event_types,
    named_by_position,
    question,
    usual_fields,
)
from nssr_jax.reading.nested import check_entries, flattened, guess_list_separator, with_split_lists
from nssr_jax.reading.options import ReadOptions, several
from nssr_jax.reading.sql import aliased
from nssr_jax.reading.table import Field, Table


class Schema(NamedTuple):
    """`options` has the rest of what was said or guessed. `offered` may hold event types, but is not used."""

    table: Table
    user: Field
    item: Field
    time: list[Field]
    order: list[Field]
    names: list[Field]
    event: list[Field]
    offered: list[Field]
    conditions: list[tuple[Condition, Field]]
    options: ReadOptions

    @property
    def depth(self) -> int:
        return max(self.user.depth, self.item.depth)

    def entries(self) -> str:
        """SQL for the fields in use under their aliases, with lists unrolled side by side.

        `row` is an entry's row in the source, and `uneven` whether its lists differ in length.
        """
        tested = [field for _, field in self.conditions]
        rest = self.time + self.order + self.names + self.event + self.offered + tested
        fields = dict.fromkeys([self.user, self.item, *rest])
        cells = aliased({field.alias: field.sql for field in fields})
        sql = f"SELECT row_number() OVER () - 1 AS row, false AS uneven, {cells} FROM ({self.table.sql})"
        for level in range(self.depth):
            lists = [field.alias for field in fields if field.depth > level]
            # An empty list becomes one empty entry, so that its row is still counted.
            unrolled = aliased({c: f"unnest(CASE WHEN len({c}) > 0 THEN {c} ELSE [NULL] END)" for c in lists})
            uneven = " OR ".join(f"coalesce(len({c}) <> len({lists[0]}), false)" for c in lists)
            sql = f"SELECT * REPLACE (uneven OR {uneven} AS uneven, {unrolled}) FROM ({sql})"
        return sql

    def as_json(self) -> dict[str, Any]:
        """Keyword arguments of `read_log`. Columns go by name, since another export may reorder them."""

        def name(field: Field) -> str | int:
            is_unique = self.table.has_header and self.table.matching(field.name) == [field]
            return field.name if is_unique else field.number

        told = vars(self.options) | self.table.layout | {"like": None}
        told |= {"user": name(self.user), "item": name(self.item), "names": next(map(name, self.names), None)}
        told |= {"time": list(map(name, self.time)), "order": list(map(name, self.order))}
        told["event"] = next(map(name, self.event), None)
        told["where"] = [
            text.replace(condition.column, str(name(field)), 1) if condition.column.isdecimal() else text
            for text, (condition, field) in zip(self.options.where, self.conditions, strict=True)
        ]
        return {option: value for option, value in told.items() if value is not None}


def guess_schema(table: Table, options: ReadOptions) -> Schema:
    conditions = list(map(parse_condition, options.where))
    asked = [
        options.user,
        options.item,
        options.names,
        options.event,
        *(options.time or ()),
        *(options.order or ()),
    ]
    table = flattened(table, [*map(str, asked), *(condition.column for condition in conditions)])
    if not table.has_header:
        earlier = options.like if options.like.get("header") is False else {}
        given = [str(getattr(options, role) or earlier.get(role)) for role in ("user", "item")]
        table = named_by_position(table, *(int(one) if one.isdecimal() else None for one in given))
    user, item = (_id_field(table, role, options) for role in ("user", "item"))
    if user == item:
        raise ValueError(f"{table.label}: column {user.name!r} cannot be both the user and the item")
    if (separator := options.list_separator) is None:
        separator = options.like.get("list_separator")
        separator = guess_list_separator(table, user, item) if separator is None else separator
    if separator and not item.depth:
        table = with_split_lists(table, user, item, separator)
        item = table.find(item.number)
    if item.depth:
        check_entries(table, item, options.drop_items)
    elif not _chosen(table, "item", options):
        # `items` may be how many there were, and the item in a user's only row may just end their history.
        lists = [field for field in called(table.fields, HISTORY) if field.depth and not user.repeats]
        if lists or called([item], HISTORY):
            raise question(table, "item", table.fields)

    event = _chosen(table, "event", options)
    if (options.target_event and not event) or (event is None and options.like.get("event")):
        raise question(table, "event", table.fields)
    others = [one for one in table.fields if one not in (user, item, *(event or ()))]
    others = [one for one in others if one.depth <= max(user.depth, item.depth)]
    offered = likely_event_types(others) if event is None else []
    time, order = ([] if options.file_order else _chosen(table, role, options) for role in ("time", "order"))
    if time is None:
        untold = [field for field in others if field not in (order or ())]
        time = guess_time(table, untold, [user, item], bool(order))
    if order is None:
        order = guess_order(table, [one for one in others if one not in time], user, bool(time))
    tested = [(condition, table.find(condition.column)) for condition in conditions]
    names = _chosen(table, "names", options) or []
    options = replace(options, list_separator=separator)
    return Schema(table, user, item, time, order, names, event or [], offered, tested, options)


def check_constant_id(schema: Schema, role: str) -> None:
    """Ask about a user or item that is the same in all rows, if its name may mean the shop or a line."""
    table, field = schema.table, getattr(schema, role)
    used = [
        schema.user,
        schema.item,
        *schema.time,
        *schema.order,
        *schema.names,
        *schema.event,
        *schema.offered,
    ]
    rivals = [one for one in table.fields if one not in used and len(set(one.sample)) > 1]
    is_doubtful = called([field], f"({VAGUE}){KEY}?|item(no|number)") and len(set(field.sample)) == 1
    if rivals and is_doubtful and not _chosen(table, role, schema.options):
        raise ValueError(f"{question(table, role, [*rivals, field])}; {field.name!r} never changes")


def _chosen(table: Table, role: str, options: ReadOptions) -> list[Field] | None:
    """The columns that the caller named; else those of the earlier export, if this one has them."""
    if (asked := several(getattr(options, role))) is not None:
        return list(map(table.find, asked))
    # Numbers from a file without a header say nothing about one that names its columns.
    if options.like.get("header", True) != table.has_header and usual_fields(table.fields, "item"):
        return None
    found = list(map(table.matching, several(options.like.get(role)) or ()))
    return [fields[0] for fields in found] if found and all(len(fields) == 1 for fields in found) else None


def _id_field(table: Table, role: str, options: ReadOptions) -> Field:
    if not (found := _chosen(table, role, options)):
        found = usual_fields(table.fields, role)
        if called(found, VAGUE):
            found += usual_fields([field for field in table.fields if field not in found], role)
    if len(found) != 1:
        raise question(table, role, found or table.fields)
    return found[0]
