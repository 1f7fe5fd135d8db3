"""Conditions such as `price < 20`: how they are written, and which items meet them. They are never run."""

import operator
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Bool, Float, Int

from nssr_jax.data.items import Items
from nssr_jax.data.log import nanoseconds

FORM = re.compile(r"""("[^"]+"\s*|.+?)(<=|>=|!=|<>|==|=|<|>|\snot in\s|\sin\s)(.+)""", re.IGNORECASE)
VALUE = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+))""")
PLAIN_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,14})?(\.\d+)?(?<=\d)")
OPERATORS = {"==": "=", "<>": "!=", "in": "=", "not in": "!="}
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition(NamedTuple):
    column: str
    operator: str
    values: list[str]


def parse_condition(text: str) -> Condition:
    if "\n" in text.strip() or not (match := FORM.fullmatch(text.strip())):
        raise ValueError(
            f"cannot read the condition {text!r}: write it like 'rating >= 4' or 'event in buy,cart'"
        )
    column, sign, value = match[1].strip().strip('"'), match[2].strip().lower(), match[3].strip()
    if sign.endswith("in"):
        values = ["".join(parts).strip() for parts in VALUE.findall(value.strip("()"))]
    elif quoted := re.fullmatch(r"""(["'])((?:(?!\1).)*)\1""", value):
        values = [quoted[2]]
    elif re.search(r"[<>=]", value):
        raise ValueError(f"give one comparison a condition, or put the value in quotes: {text!r}")
    else:
        values = [value]
    return Condition(column, OPERATORS.get(sign, sign), values or [""])


def matching(items: Items, conditions: str | Iterable[str]) -> Bool[np.ndarray, " items"]:
    """Which items meet all the conditions. A list joined by "|" equals each of its entries.

    A missing value equals only `''`, and is neither less nor more than anything.
    """
    mask = np.ones(len(items), bool)
    for text in [conditions] if isinstance(conditions, str) else conditions:
        name, sign, values = parse_condition(text)
        column = _column(items, name)
        if sign in COMPARISONS:
            is_number = PLAIN_NUMBER.fullmatch(values[0])
            bound = float(values[0] if is_number else nanoseconds(values[0]))
            mask &= COMPARISONS[sign](column.numbers if is_number else column.dates, bound)
        else:
            mask &= column.among(values) == (sign == "=")
    return mask


class _Column:
    """A column of items, with the indices that conditions have needed so far."""

    def __init__(self, name: str, values: np.ndarray) -> None:
        self.name, self.values = name, values

    def among(self, texts: list[str]) -> Bool[np.ndarray, " items"]:
        if self.values.dtype == object:
            found = np.zeros(len(self.values), bool)
            for key in set(map(_key, texts)) & self._rows.keys():
                found[self._rows[key]] = True
            return found
        try:
            numbers = [float(text) for text in texts if text]
        except ValueError:
            raise ValueError(f"the column {self.name!r} holds numbers, unlike {texts[:9]}") from None
        return np.isin(self.values, numbers) | (np.isnan(self.values) & ("" in texts))

    @cached_property
    def numbers(self) -> Float[np.ndarray, " items"]:
        if self.values.dtype != object:
            return self.values
        try:
            return np.array([float(text or "nan") for text in self.values])
        except ValueError as error:
            raise ValueError(f"the column {self.name!r} is not all numbers: {error}") from None

    @cached_property
    def dates(self) -> Float[np.ndarray, " items"]:
        if self.values.dtype != object:
            raise ValueError(f"the column {self.name!r} holds numbers, not dates")
        try:
            return np.array([nanoseconds(text) if text else np.nan for text in self.values], float)
        except ValueError as error:
            raise ValueError(f"the column {self.name!r} is not all dates: {error}") from None

    @cached_property
    def _rows(self) -> dict[str | float, Int[np.ndarray, " n"]]:
        by_cell, by_entry = defaultdict[str, list[int]](list), defaultdict[str | float, list[int]](list)
        for row, cell in enumerate(self.values):
            by_cell[cell].append(row)
        for cell, rows in by_cell.items():
            for entry in {cell, *filter(None, map(str.strip, cell.split("|")))}:
                by_entry[_key(entry)] += rows
        return {key: np.array(rows) for key, rows in by_entry.items()}


_COLUMNS = WeakKeyDictionary[Items, dict[str, _Column]]()


def _column(items: Items, wanted: str) -> _Column:
    names = [name for name in items.columns if name.casefold() == wanted.casefold()]
    if wanted not in names and len(names) != 1:
        listed = ", ".join(map(repr, items.columns)) or "none"
        raise ValueError(f"the items have no column called {wanted!r}; they have {listed}")
    name = wanted if wanted in names else names[0]
    if items.columns[name].ndim > 1:
        raise ValueError(f"the column {name!r} holds vectors, which a condition cannot compare")
    return _COLUMNS.setdefault(items, {}).setdefault(name, _Column(name, items.columns[name]))


def _key(text: str) -> str | float:
    """As in a log, 7 equals 7.0 but not 007."""
    return float(text) if PLAIN_NUMBER.fullmatch(text) else text
