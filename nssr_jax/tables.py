"""Rows as a text table that is also Markdown."""

from collections.abc import Mapping, Sequence
from typing import Any


def printable(text: object) -> str:
    """With control characters spelled out, so that an id cannot steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def format_table(rows: Sequence[Mapping[str, Any]], columns: Mapping[str, str]) -> str:
    """`columns` maps each key to the format of its numbers. Those that no row fills are left out."""
    shown = {key: spec for key, spec in columns.items() if any(row.get(key) is not None for row in rows)}
    cells = [[key.replace("_", " ") for key in shown]]
    cells += [[printable(_cell(row.get(key), spec)) for key, spec in shown.items()] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def _cell(value: Any, spec: str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return " to ".join(format(end, spec) for end in value)
    return "" if value is None else value if isinstance(value, str) else format(value, spec)
