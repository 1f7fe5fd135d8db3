"""What is known about items apart from their events."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Bool, Int, Shaped


@dataclass(frozen=True, eq=False, repr=False)
class Items:
    """A table by item id, from `read_items`.

    Args:
        ids: Distinct, as text.
        columns: By name, a row for each id: text (objects, "" where missing, lists joined by "|"), numbers
            (float64, NaN where missing) or vectors (float32 [items, size], NaN where missing).
        notes: What was noticed while reading it.
        name_column: The column that names the items, if any.
    """

    ids: Shaped[np.ndarray, " items"]
    columns: dict[str, np.ndarray]
    notes: list[str] = field(default_factory=list)
    name_column: str | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Items({len(self):,} items; {', '.join(self.columns)})"

    def names(self) -> dict[str, str]:
        """By id, of the items that have one."""
        names = () if self.name_column is None else zip(self.ids, self.columns[self.name_column], strict=True)
        return {item: name for item, name in names if name}

    def rows_of(self, ids: Any) -> Int[np.ndarray, " n"]:
        """Each id's row, or -1."""
        rows = {item: row for row, item in enumerate(self.ids)}
        return np.array([rows.get(item, -1) for item in ids], int)

    def of(self, ids: Shaped[np.ndarray, " n"]) -> "Items":
        """A row for each of these ids. All values are missing for one that is not listed."""
        rows = self.rows_of(ids)
        columns = {name: np.concatenate([own, _missing(own, 1)])[rows] for name, own in self.columns.items()}
        return Items(np.asarray(ids, object), columns, [], self.name_column)

    def updated(self, later: "Items") -> "Items":
        """With the items and columns of a `later` table, whose values replace these."""
        ids = np.array([*dict.fromkeys([*self.ids, *later.ids])], object)
        listed, columns = later.rows_of(ids) >= 0, self.of(ids).columns
        for name, values in later.of(ids).columns.items():
            old = columns.get(name, values)
            if not is_given(values).any():  # a blank column has no kind of its own
                values = _missing(old, len(ids))
            elif not is_given(old).any():
                old = _missing(values, len(ids))
            elif old.shape != values.shape:
                raise ValueError(f"the column {name!r} does not hold vectors of one size in both tables")
            elif old.dtype != values.dtype and old.ndim == 1:
                old, values = _as_text(old), _as_text(values)
            columns[name] = np.where(listed, values.T, old.T).T
        return Items(ids, columns, [], self.name_column or later.name_column)


def is_given(values: np.ndarray) -> Bool[np.ndarray, " items"]:
    """Which of a column's values are not missing."""
    return values != "" if values.dtype == object else np.isfinite(values).all(tuple(range(1, values.ndim)))


def _missing(like: np.ndarray, rows: int) -> np.ndarray:
    return np.full((rows, *like.shape[1:]), "" if like.dtype == object else np.nan, like.dtype)


def _as_text(values: np.ndarray) -> Shaped[np.ndarray, " items"]:
    if values.dtype == object:
        return values
    return np.array([str(value).removesuffix(".0").replace("nan", "") for value in values.tolist()], object)
