"""A server's events, deletions and unavailable items in SQLite. What a call has written is on disk."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from nssr_jax.data.provenance import user_digest

JOURNAL_FILE = "nssr-journal.sqlite"
VERSION = 1
ROWS = 199  # a statement; older SQLite takes 999 values
# AUTOINCREMENT, so that no position is used again after a deletion. The one index also finds a user's events.
SCHEMA = f"""
BEGIN;
CREATE TABLE events (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    user TEXT NOT NULL, item TEXT NOT NULL, time INTEGER NOT NULL, type TEXT, id TEXT,
    UNIQUE (user, id, item)
);
CREATE TABLE deletions (position INTEGER PRIMARY KEY AUTOINCREMENT, digest TEXT NOT NULL);
CREATE TABLE unavailable (items TEXT NOT NULL);
INSERT INTO unavailable VALUES ('[]');
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Event(NamedTuple):
    """`time` is in nanoseconds since 1970."""

    user: str
    item: str
    time: int
    type: str | None = None
    id: str | None = None


def has_journal(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and os.path.isfile(Path(source) / JOURNAL_FILE)  # noqa: PTH113


class Journal:
    """For one thread at a time. A call that fails raises `OSError`, and has written nothing."""

    def __init__(self, folder: Path, *, writable: bool) -> None:
        self.path = folder / JOURNAL_FILE
        address = f"{self.path.resolve().as_uri()}?mode={'rwc' if writable else 'ro'}"
        with self._explaining():
            self._db = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise ValueError(f"{self.path} has format {version}, newer than {VERSION}: upgrade nssr-jax")
            if writable:
                # A reader never blocks a write. The timeout is how long a deletion waits for one.
                self._db.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                    f"PRAGMA secure_delete = ON; PRAGMA busy_timeout = 200; {'' if version else SCHEMA}"
                )

    def append(self, groups: Sequence[Sequence[Event]]) -> list[int]:
        """Write all in one commit. Returns how many of each group were new."""
        with self._transaction():
            return [
                sum(self._insert(events[first : first + ROWS]) for first in range(0, len(events), ROWS))
                for events in groups
            ]

    def delete(self, user: str) -> int:
        """Overwrite the user's events, and note the deletion. Returns how many there were."""
        with self._transaction():
            count = self._db.execute("DELETE FROM events WHERE user = ?", [user]).rowcount
            self._db.execute("INSERT INTO deletions VALUES (NULL, ?)", [user_digest(user)])
        with suppress(sqlite3.Error):  # the write-ahead log still has the earlier pages
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return count

    def set_unavailable(self, items: Sequence[str]) -> None:
        with self._transaction():
            self._db.execute("UPDATE unavailable SET items = ?", [json.dumps(items)])

    def unavailable(self) -> list[str]:
        return json.loads(self._rows("SELECT items FROM unavailable")[0][0])

    def deletions(self) -> list[str]:
        """The digest of each deleted user, in order."""
        return [digest for (digest,) in self._rows("SELECT digest FROM deletions ORDER BY position")]

    def after(self, position: int, count: int) -> list[tuple[int, str, str, int, str | None]]:
        """The position, user, item, time and type of the next `count` events."""
        query = "SELECT position, user, item, time, type FROM events WHERE position > ? ORDER BY 1 LIMIT ?"
        return self._rows(query, position, count)

    def last_position(self) -> int:
        return self._rows("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'events'")[0][0]

    def close(self) -> None:
        self._db.close()

    def _insert(self, events: Sequence[Event]) -> int:
        """Not by executemany, which waits for the interpreter's lock after every row."""
        rows = ",".join(["(NULL,?,?,?,?,?)"] * len(events))
        return self._db.execute(f"INSERT OR IGNORE INTO events VALUES {rows}", [*chain(*events)]).rowcount

    def _rows(self, query: str, *values: Any) -> list[Any]:
        with self._explaining():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._explaining(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise OSError(f"cannot use {self.path}: {error}") from None
