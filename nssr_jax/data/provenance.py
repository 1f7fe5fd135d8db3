"""Where a log's events came from, and what was left out on the way."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any


def user_digest(user: str) -> str:
    """What is kept of a deleted user: enough to know the id when it is met, but not to read it off."""
    return hashlib.blake2s(
        user.encode(errors="surrogatepass"), digest_size=16, person=b"nssr-jax"
    ).hexdigest()


@dataclass(frozen=True)
class Reading:
    """How a source was understood. Its `rows` are the events plus all of `left_out`.

    `options` is plain JSON, for `read_log(later_export, like=options)`. A saved model keeps it.
    `deleted` has the `user_digest` of each user whom a warm start must drop from the earlier model.
    """

    columns: dict[str, str | None]
    rows: int
    left_out: dict[str, int]
    notes: list[str]
    options: dict[str, Any] = field(default_factory=dict)
    deleted: frozenset[str] = frozenset()

    def __add__(self, later: "Reading") -> "Reading":
        left_out = dict(Counter(self.left_out) + Counter(later.left_out))
        notes = [*dict.fromkeys(self.notes + later.notes)]
        return replace(self, rows=self.rows + later.rows, left_out=left_out, notes=notes)

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        columns = ", ".join(f"{role} = {name!r}" for role, name in self.columns.items() if name)
        left_out = [f"left out: {count:,} rows {reason}" for reason, count in self.left_out.items()]
        return [f"read {self.rows:,} rows; columns: {columns}", *left_out, *self.notes]
