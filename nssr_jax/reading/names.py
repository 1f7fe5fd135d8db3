"""Files about items: their names, and plain lists of them."""

import os
from pathlib import Path
from typing import Any

from nssr_jax.data.log import as_id
from nssr_jax.reading.delimited import records
from nssr_jax.reading.files import chunks
from nssr_jax.reading.ids import FAULTS
from nssr_jax.reading.items import name_column, read_items
from nssr_jax.reading.sql import Workspace, excerpt, workspace


def read_names(source: Any, *, encoding: str | None = None) -> dict[str, str]:
    """Names by item id, from the columns with usual headers, or else from the first two."""
    items = read_items(source, encoding=encoding)
    if not items.columns:
        raise ValueError("a table of names needs two columns: item ids, then names")
    names = items.columns[name_column(items) or next(iter(items.columns))]
    return {
        item: as_id(name) for item, name in zip(items.ids, names, strict=True) if str(name) not in ("", "nan")
    }


def read_ids(path: str | os.PathLike[str], *, encoding: str | None = None) -> list[str]:
    """One item id a line, quoted or not."""
    lines = (line for chunk in chunks(Path(path), str(path), encoding) for line in chunk.split("\n"))
    ids = [record.cells[0] for record in records(lines, str(path), "\t", quotes=True, strict=True)]
    with workspace() as space:
        space.create_texts("listed", ids)
        _check(space, "SELECT text AS id FROM listed", f"{path}: the item")
    return ids


def commonest_names(space: Workspace, rows: str, label: str) -> dict[str, str]:
    """Each `item_id`'s most frequent `name`."""
    counted = f"SELECT item_id, name, count(*) AS n {rows} GROUP BY ALL"
    space.run(
        "CREATE OR REPLACE TABLE names AS SELECT item_id, first(name ORDER BY n DESC, name) AS id "
        f"FROM ({counted}) WHERE item_id || name IS NOT NULL GROUP BY ALL"
    )
    _check(space, "FROM names", f"{label}: the name")
    return dict(space.rows("FROM names"))


def _check(space: Workspace, rows: str, what: str) -> None:
    for test, problem in FAULTS.items():
        for (text,) in space.rows(f"SELECT id FROM ({rows}) WHERE {test} LIMIT 1"):
            raise ValueError(f"{what} {excerpt(text)} {problem}")
