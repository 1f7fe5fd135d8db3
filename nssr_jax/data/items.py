"""What is known about items apart from their events."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Int, Shaped


@dataclass(frozen=True, eq=False, repr=False)
class Items:
    """A table by item id, from `read_items`.

    Args:
        ids: Distinct, as text.
        columns: By name, a row for each id: text (objects, "" where missing, lists joined by "|"), numbers
            (float64, NaN where missing) or vectors (float32 [items, size], NaN where missing).
        notes: What was noticed while reading it.
    """

    ids: Shaped[np.ndarray, " items"]
    columns: dict[str, np.ndarray]
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Items({len(self):,} items; {', '.join(self.columns)})"

    def rows_of(self, ids: Any) -> Int[np.ndarray, " n"]:
        """Each id's row, or -1."""
        rows = {item: row for row, item in enumerate(self.ids)}
        return np.array([rows.get(item, -1) for item in ids], int)

    def of(self, ids: Shaped[np.ndarray, " n"]) -> "Items":
        """A row for each of these ids. All values are missing for one that is not listed."""
        rows, columns = self.rows_of(ids), {}
        for name, values in self.columns.items():
            missing = np.full((1, *values.shape[1:]), "" if values.dtype == object else np.nan, values.dtype)
            columns[name] = np.concatenate([values, missing])[rows]
        return Items(ids, columns)
