"""A source as DuckDB sees it: its columns, and what their names and first values say about them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import duckdb

from nssr_jax.reading.options import Column
from nssr_jax.reading.sql import excerpt, trimmed

NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?", re.IGNORECASE)
DIGIT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d((\d\d){1,3}|\.0)?")
DATE = re.compile(
    r"""(\d{4}[-/.]\d\d?[-/.]\d\d? | \d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?) (?![-.\d])
    | \d\d?\ \d\d?,\ \d{4} | \d{8}[T _]\d\d:?\d | \d{4}年 | (19|20)\d\d-W?[0-5]\d$
    | .{0,12}\d:\d\d.*\ \d+[-/.]\d
    | (\w+,?\ )? \d\d?\w{0,2}\.?\ [^\W\d]+[.,]?\ (19|20)\d\d\b  # with the month in any language
    | (\w+,?\ )? (\d\d?[- /]?)? (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-,./ ]*\d+\D+\d""",
    re.IGNORECASE | re.VERBOSE,
)
# Document databases wrap a value in its type, as in {"userId": {"$oid": "..."}}.
TYPE_TAG = re.compile(r"(\.(\$oid|\$date|\$number\w+|_seconds|S|N))+$")
TIMES, NUMBERS = ("date", "stamp"), ("rating", "number", "decimal")
SAMPLE_ROWS = 200


@dataclass(frozen=True, eq=False)
class Field:
    """`sql` gives its values inside `depth` levels of lists; `sample` has the first of them, as text."""

    name: str
    sql: str
    sample: list[str]
    type: str = "VARCHAR"
    depth: int = 0
    partition: bool = False
    number: int = 0
    floats: str = ""  # SQL for a typed list of floats, which is slow to get back from JSON

    @property
    def alias(self) -> str:
        """What `Schema.entries` calls one of its values."""
        return f"c{self.number}"

    @property
    def parent(self) -> str:
        """The column that it is nested in, if any."""
        return self.name.partition(".")[0] if "." in self.name else ""

    @property
    def cell(self) -> str:
        return trimmed(self.text(self.alias))

    def text(self, value: str) -> str:
        """SQL for a value as text. A whole float is spelled as an integer, and NaN as nothing."""
        if self.type in ("FLOAT", "DOUBLE"):
            whole = f"CASE WHEN {value} = round({value}) THEN try_cast({value} AS HUGEINT)::VARCHAR END"
            return f"CASE WHEN NOT isnan({value}) THEN coalesce({whole}, {value}::VARCHAR) END"
        return f"CAST({value} AS VARCHAR)"

    @cached_property
    def kind(self) -> str:
        """The `value_kind` of most of the sample. A word counts once, since it may stand for a gap."""
        kinds = Counter(value_kind(value) for value in self.sample if has_digit(value))
        kinds["text"] += len({value for value in self.sample if value and not has_digit(value)})
        for narrow, wide in (("rating", "number"), ("number", "decimal")):
            kinds[wide] += kinds.pop(narrow, 0) if kinds[wide] else 0
        return max(sorted(+kinds), key=kinds.__getitem__, default="text")

    @property
    def repeats(self) -> int:
        return len(self.sample) - len(set(self.sample))

    def follows(self, key: "Field") -> bool:
        """Whether rows with the same `key` nearly always have the same value here."""
        pairs = set(zip(key.sample, self.sample, strict=False))
        return len(pairs) - len(set(key.sample)) <= key.repeats // 10


def has_digit(text: str) -> bool:
    return bool(re.search(r"\d", text))


def value_kind(value: str) -> str:
    """A date, a clock time, a stamp (a time as one number), a rating, a whole number, a decimal or text."""
    if NUMBER.fullmatch(value):
        number = float(value.replace(",", "."))
        if DIGIT_DATE.fullmatch(value) or any(3e8 <= number / unit < 4e9 for unit in (1, 1e3, 1e6, 1e9)):
            return "stamp"
        return "rating" if 0 <= number <= 10 else "number" if number.is_integer() else "decimal"
    return "date" if DATE.match(value[:80]) else "clock" if re.match(r"\d\d?:\d\d", value) else "text"


def simplified(name: str) -> str:
    """Without case, punctuation or RecBole's type suffix."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.casefold())


@lru_cache(4096)
def is_called(name: str, pattern: str) -> bool:
    """A nested field also goes by its last part, and `items.id` by `item_id`."""
    name = TYPE_TAG.sub("", name[-100:])
    *parents, last = name.split(".")
    forms = [name, last, parents[-1].removesuffix("s") + last] if parents else [last]
    return any(re.fullmatch(pattern, simplified(form)) for form in forms)


@dataclass(frozen=True)
class Table:
    """`sql` selects the source's rows in order; `layout` holds the options that describe its text."""

    label: str
    sql: str
    fields: list[Field] = field(default_factory=list)
    layout: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # What to add to a question about its user or item.
    advice: str = ""
    # Where row n (from 0) is, for a message.
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    # Raises if this many rows do not account for the source, or, given None, says why DuckDB refused it.
    audit: Callable[[int | None], None] = lambda rows: None

    @property
    def has_header(self) -> bool:
        return self.layout.get("header", True)

    def locate(self, row: int) -> str:
        return f"{self.label}, {self.place(row)}"

    def matching(self, column: Column) -> list[Field]:
        """By exact name, by number from 1, by name in any spelling, or by the end of a nested name."""
        wanted, fields = str(column).strip(), self.fields
        return (
            [field for field in fields if field.name == wanted and isinstance(column, str)]
            or [field for field in fields if str(field.number) == wanted]
            or [field for field in fields if simplified(field.name) == simplified(wanted) != ""]
            or [one for one in fields if one.name.endswith(f".{wanted}") or wanted.endswith(f".{one.name}")]
        )

    def find(self, column: Column) -> Field:
        if len(found := self.matching(column)) != 1:
            raise ValueError(
                f"{self.label} has {f'{len(found)} columns' if found else 'no column'} called {column!r}; "
                f"give a name or a number from 1: {self.listing(self.fields)}"
            )
        return found[0]

    def listing(self, fields: list[Field]) -> str:
        shown = [
            excerpt(field.name) if self.has_header else f"{field.number} ({excerpt([*field.sample, ''][0])})"
            for field in fields
        ]
        return ", ".join(shown[:40]) + ", ..." * (len(shown) > 40)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn DuckDB's complaint about this source into one line."""
        try:
            yield
        except duckdb.OutOfMemoryException:
            raise
        except duckdb.Error as error:
            self.audit(None)
            cause = re.sub(r' in file "[^"]*"|^[\w ]+ Error: |\. (Try .*)?$', "", str(error).splitlines()[0])
            raise ValueError(f"{self.label} cannot be read: {cause}") from None
