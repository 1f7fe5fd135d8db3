"""Files about items: their names, and plain lists of them."""

import os
from pathlib import Path
from typing import Any

from nssr_jax.data.log import as_id
from nssr_jax.reading.delimited import records
from nssr_jax.reading.files import chunks
from nssr_jax.reading.ids import check_texts
from nssr_jax.reading.items import name_column, read_items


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
    check_texts(ids, f"{path}: the item")
    return ids
