"""Rows as a table in Markdown, which is also plain text, in CSV or in LaTeX."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

Style = Literal["markdown", "csv", "latex"]
Rows = Sequence[Mapping[str, Any]]

# What a spreadsheet would run. A plain number, such as -5, is harmless.
FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)\s*[-=+@]|[\t\r]")
LATEX = str.maketrans(
    {char: f"\\{char}" for char in "#$%&_{}"}
    | {char: f"{{{char}}}" for char in "[*"}  # or the line break before a row would take them
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def printable(text: object) -> str:
    """With control characters spelled out, so that an id cannot steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def not_a_formula(text: str) -> str:
    return "'" + text if FORMULA.match(text) else text


def format_table(rows: Rows, columns: Mapping[str, str], style: Style = "markdown") -> str:
    """Rows as a table.

    Args:
        rows: Such as a comparison's.
        columns: Each key to show, with the format of its numbers. Those that no row fills are left out.
        style: "csv" has every digit, and an interval's ends apart. "latex" is a tabular for the booktabs
            package, with each `sd_` column joined to its mean.
    """
    if style not in STYLES:
        raise ValueError(f"style must be one of {', '.join(STYLES)}, not {style!r}")
    shown = {key: spec for key, spec in columns.items() if any(row.get(key) is not None for row in rows)}
    return STYLES[style](rows, shown)


def _markdown(rows: Rows, columns: Mapping[str, str]) -> str:
    cells = [[key.replace("_", " ") for key in columns]]
    cells += [[_cell(row.get(key), spec) for key, spec in columns.items()] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def _csv(rows: Rows, columns: Mapping[str, str]) -> str:
    table: dict[str, Sequence[Any]] = {}
    for key in columns:
        table[key] = values = [row.get(key) for row in rows]
        if any(isinstance(value, list) for value in values):
            ends = (value if isinstance(value, list) else (value, value) for value in table.pop(key))
            table[f"{key}_low"], table[f"{key}_high"] = zip(*ends, strict=True)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [not_a_formula(printable(value)) if isinstance(value, str) else value for value in line]
        for line in (table, *zip(*table.values(), strict=True))
    )
    return text.getvalue().removesuffix("\n")


def _latex(rows: Rows, columns: Mapping[str, str]) -> str:
    def entry(row: Mapping[str, Any], key: str) -> str:
        names = [name for name in (key, f"sd_{key}") if name in columns and row.get(name) is not None]
        return r" $\pm$ ".join(_cell(row[name], columns[name]).translate(LATEX) for name in names)

    keys = [key for key in columns if not (key.startswith("sd_") and key[3:] in columns)]
    header, *body = (
        " & ".join(cells) + r" \\"
        for cells in (
            [key.replace("_", " ").translate(LATEX) for key in keys],
            *([entry(row, key) for key in keys] for row in rows),
        )
    )
    begin = rf"\begin{{tabular}}{{{''.join('r' if columns[key] else 'l' for key in keys)}}}"
    return "\n".join([begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])


def _cell(value: Any, spec: str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return " to ".join(format(end, spec) for end in value)
    return "" if value is None else printable(value if isinstance(value, str) else format(value, spec))


STYLES = {"markdown": _markdown, "csv": _csv, "latex": _latex}
