"""A DuckDB connection, and the means to put users' text into its queries."""

import glob
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

BLANKS = " \t\r\n\u00a0\ufeff"


def literal(text: object) -> str:
    """`text` as an SQL string. Users' words enter a query only through here."""
    if re.search("[\0\ud800-\udfff]", str(text)):
        raise ValueError(f"{excerpt(str(text))} holds a NUL or an undecodable character")
    return "'" + str(text).replace("'", "''") + "'"


def among(expression: str, texts: Iterable[str]) -> str:
    listed = ", ".join(map(literal, texts))
    return f"{expression} IN ({listed})" if listed else "false"


def aliased(expressions: dict[str, str]) -> str:
    return ", ".join(f"{sql} AS {name}" for name, sql in expressions.items())


def trimmed(expression: str) -> str:
    """Without the spaces round it, and NULL if nothing is left."""
    # Few values need the slow trim.
    padded = f"ascii({expression}) IN (9, 10, 32, 160, 65279) OR ascii({expression}[-1]) IN (9, 10, 32, 160)"
    return f"nullif(CASE WHEN {padded} THEN trim({expression}, {literal(BLANKS)}) ELSE {expression} END, '')"


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


class Workspace:
    """A DuckDB connection and a folder for its temporary files."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self.connection, self.folder, self._numbers = connection, folder, count()

    def row(self, query: str) -> tuple:
        """The first row, or an empty tuple."""
        return self.connection.execute(query).fetchone() or ()

    def run(self, query: str) -> None:
        self.connection.execute(query)

    def rows(self, query: str) -> list[tuple]:
        return self.connection.execute(query).fetchall()

    def arrays(self, query: str) -> dict[str, np.ndarray]:
        return self.connection.execute(query).fetchnumpy()  # type: ignore[return-value]

    @contextmanager
    def keeping_order(self) -> Iterator[None]:
        """The optimiser would turn a long IN list into a join, and joins lose the order of the rows."""
        self.run("SET disabled_optimizers = 'in_clause'")
        yield
        self.run("RESET disabled_optimizers")

    def new_file(self) -> Path:
        return self.folder / f"source{next(self._numbers)}"

    def path_sql(self, path: Path) -> str:
        """A path as DuckDB, which takes every path for a pattern, must be given it."""
        # No escape helps with a backslash in a name, or with bytes that are not text.
        if os.sep == "/" and re.search("[\\\\\ud800-\udfff]", str(path.absolute())):
            target, path = path.absolute(), self.new_file()
            path.symlink_to(target)
        return literal(glob.escape(str(path.absolute())))

    def create_texts(self, name: str, texts: list[Any], form: str = '"VARCHAR"') -> None:
        """A table of `position` (from 0) and `text`. One JSON parameter is far faster than a list."""
        self.connection.execute(
            f"CREATE OR REPLACE TABLE {name} AS SELECT generate_subscripts(texts, 1) - 1 AS position, "
            f"unnest(texts) AS text FROM (SELECT from_json(?, '[{form}]') AS texts)",
            [json.dumps(texts)],
        )


@contextmanager
def workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="nssr-") as folder:
        config: dict = {
            "autoinstall_known_extensions": False,
            "enable_external_file_cache": False,
            "memory_limit": "1GB",  # beyond it DuckDB spills to the folder
            "temp_directory": folder,
            "threads": min(4, os.cpu_count() or 1),
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            try:
                yield Workspace(connection, Path(folder))
            except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
                raise OSError(str(error).splitlines()[0]) from None
