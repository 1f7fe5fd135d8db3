"""Objects and lists in cells, as columns of their own."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import Any

from nssr_jax.reading.columns import HISTORY
from nssr_jax.reading.sql import excerpt, literal
from nssr_jax.reading.table import SAMPLE_ROWS, TIMES, Field, Table, is_called, value_kind

MAX_KEYS, MAX_NESTING, MAX_ENTRIES = 200, 6, 5000
BRACKETS = r"(?s)^[\[{(](.*)[\]})]$"
# As Python prints NumPy's numbers and arrays: np.int64(5), array([5, 6], dtype=int32).
WRAPPED = r"\bnp\.\w+\(([^()]*)\)|^(?:array|tensor)\((\[[^()]*\])[^()]*\)$"
PADDING = ("0", "-1", "0.0", "<pad>", "<PAD>", "[PAD]")
LIST_SEPARATORS = ("|", ";", ",", "^", "->", ">", " ")


def flattened(table: Table, asked: list[str]) -> Table:
    """With a numbered field for every leaf of the JSON in its cells, named like `properties.product_id`.

    A leaf that is `asked` for need not be in the sample, since a kind of event may first come later.
    """
    leaves = [leaf for field in table.fields for leaf in _leaves(field, MAX_NESTING)]
    for name in dict.fromkeys(asked):
        parent, *keys = name.split(".")
        if keys and not replace(table, fields=leaves).matching(name):
            leaves += [reduce(_member, keys, field) for field in table.fields if field.name == parent]
    return replace(table, fields=[replace(leaf, number=number) for number, leaf in enumerate(leaves, 1)])


def guess_list_separator(table: Table, user: Field, item: Field) -> str | None:
    """What parts several items in a cell of text, if the cells are lists."""
    if item.depth or not (cells := [re.sub(WRAPPED, r"\1\2", cell) for cell in item.sample if cell]):
        return None
    if any(len(re.findall(r"(:|\([^,()]+, )1\d{9}", cell)) > 1 for cell in cells):
        raise ValueError(
            f"{table.label}: each entry of {item.name!r} is an item and a time: give each a list"
        )
    if all(re.fullmatch(r"\[.*\]|\{[^:]*\}|\(.*,.*\)", cell, re.DOTALL) for cell in cells):
        return "," if any("," in cell for cell in cells) else " "
    plural = is_called(item.name, HISTORY) or item.name.endswith("_seq")
    for separator in LIST_SEPARATORS:
        lists = [_split(cell, separator) for cell in cells]
        parts, lengths = [part for parts in lists for part in parts], list(map(len, lists))
        coded = all(" " not in part and re.search(r"\d", part) for part in parts)
        if max(lengths) < 2 or not (plural or (coded and 5 * lengths.count(1) < 4 * len(lists))):
            continue
        one_row_a_user = not user.repeats and max(lengths) > 2 and len(set(parts)) < len(parts)
        if (coded or separator != " ") if plural else one_row_a_user:
            return separator
        # A key of fixed parts, or a number with grouped thousands, is one id.
        is_fixed = len(set(lengths)) == 1 and (len(lists) > 1 or lengths == [2])
        if not is_fixed and not all(re.fullmatch(r"\d{1,3}(,\d{3})?", cell) for cell in cells):
            raise ValueError(
                f"{table.label}: is {excerpt(max(cells, key=len))} a list of items? If so, use "
                f"--list-separator {separator!r} (list_separator=); if it is one item, --list-separator ''"
            )
    return None


def with_split_lists(table: Table, user: Field, item: Field, separator: str) -> Table:
    """With the item's cells split, and those of any column that has as many parts in every row."""
    lengths = [len(_split(cell, separator)) for cell in item.sample]

    def split(field: Field) -> Field:
        for mark in (separator, *LIST_SEPARATORS) if field != user and not field.depth else ():
            lists = [_split(cell, mark) for cell in field.sample]
            parts = [part for parts in lists for part in parts]
            cuts_dates = field.kind == "date" and any(value_kind(part) != "date" for part in parts)
            if field == item or (list(map(len, lists)) == lengths and not cuts_dates):
                sql = _split_sql(field.text(field.sql), mark)
                return replace(field, sql=sql, sample=parts, type="VARCHAR", depth=1)
        return field

    return replace(table, fields=list(map(split, table.fields)))


def check_entries(table: Table, item: Field, drop_items: list[str] | None) -> None:
    """Refuse lists of items that were cut short, and ask about those that were filled up."""
    if "..." in item.sample and not drop_items:
        raise ValueError(f"{table.label}: lists in {item.name!r} are cut short by '...': export them as JSON")
    runs = [entry for entry, following in pairwise(item.sample) if entry == following]
    for pad in PADDING if drop_items is None else ():
        if 2 * runs.count(pad) > len(runs):
            raise ValueError(
                f"{table.label}: does {pad!r} only pad the lists in {item.name!r}? If so, use "
                f"--drop-item={pad!r} (drop_items=); if it is an item, --drop-item ''"
            )


def as_object(text: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        fields = json.loads(text)
        json.dumps(fields, ensure_ascii=False).encode()  # refuses half a surrogate pair
        return fields if isinstance(fields, dict) else None
    return None


def as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def unwrapped_sql(cell: str) -> str:
    return (
        f"(CASE WHEN '(' IN {cell} THEN regexp_replace({cell}, '{WRAPPED}', '\\1\\2', 'g') ELSE {cell} END)"
    )


def _split(cell: str, separator: str) -> list[str]:
    entries = re.sub(BRACKETS, r"\1", re.sub(WRAPPED, r"\1\2", cell))
    return [part.strip(" '\"") for part in entries.split(separator) if part.strip()]


def _split_sql(cell: str, separator: str) -> str:
    cell = unwrapped_sql(cell)
    pattern = literal(r"\s" if separator == " " else re.escape(separator))
    parts = f"regexp_split_to_array(regexp_replace({cell}, '{BRACKETS}', '\\1'), {pattern})"
    parts = f"[trim(part, ' ''\"') FOR part IN {parts} IF trim(part) <> '']"
    # The cast knows that a comma in quotes parts nothing.
    return f"coalesce(try_cast({cell} AS VARCHAR[]), {parts})" if separator == "," else parts


def _leaves(field: Field, levels: int) -> list[Field]:
    values, x = list(map(_parsed, field.sample)), f"x{field.depth}"
    if not levels:
        return [field]
    if any(isinstance(value, list) for value in values) and not (field.depth and all(map(_is_tuple, values))):
        entries = [entry for value in values for entry in (value if isinstance(value, list) else [value])]
        step = f"CASE WHEN prefix({x}, '[') THEN try(json_extract_string({x}, '$[*]')) ELSE [{x}] END"
        entries = entries[: SAMPLE_ROWS if any(map(_members, entries)) else MAX_ENTRIES]
        listed = replace(_mapped(field, step, entries), depth=field.depth + 1)
        return _leaves(listed, levels - 1)
    objects = list(filter(None, map(_members, values)))
    if not objects or 2 * len(objects) < sum(map(bool, values)):
        return [field]
    keys = list({key: None for one in objects for key in one if key.isprintable()})[:MAX_KEYS]
    return [leaf for key in keys for leaf in _leaves(_member(field, key), levels - 1)]


def _is_tuple(value: Any) -> bool:
    """Whether it is like [item, time] rather than a basket of items."""
    times = [value_kind(as_text(one)) in TIMES for one in value] if isinstance(value, list) else []
    return any(times) and not all(times)


def _members(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {str(n): entry for n, entry in enumerate(value)}
    return value if isinstance(value, dict) else {}


def _member(field: Field, key: str) -> Field:
    pointer = literal("/" + key.replace("~", "~0").replace("/", "~1"))
    values = [_members(_parsed(cell)).get(key) for cell in field.sample]
    inner = _mapped(field, f"try(json_extract_string(x{field.depth}, {pointer}))", values)
    return replace(inner, name=f"{field.name}.{key}")


def _mapped(field: Field, step: str, values: list[Any]) -> Field:
    """The field that `step` makes of each value in its lists, called x0, x1 and so on by depth."""
    for level in range(field.depth, 0, -1):
        step = f"list_transform(x{level - 1}, lambda x{level}: {step})"
    sql = f"list_transform([{field.sql}], lambda x0: {step})[1]"
    return replace(field, sql=sql, sample=list(map(as_text, values)))


def _parsed(cell: str) -> Any:
    try:
        return json.loads(cell) if cell.startswith(("[", "{")) else cell
    except (ValueError, RecursionError):
        return cell
