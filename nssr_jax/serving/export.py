"""Every user's recommendations, as a CSV or Parquet file."""

import csv
import os
from collections.abc import Mapping
from pathlib import Path

import duckdb
import numpy as np

import streamgraph as sg
from nssr_jax.reading.sql import literal, workspace
from nssr_jax.serving.recommender import Conditions, Ids, Recommender
from nssr_jax.tables import not_a_formula

FORMATS = {".parquet": "FORMAT parquet", ".csv": "FORMAT csv, HEADER"}
COLUMNS = ["user", "rank", "item", "score", "fallback", "name"]


def write_recommendations(
    recommender: Recommender,
    path: str | os.PathLike[str],
    k: int = 10,
    *,
    names: Mapping[str, str] | None = None,
    exclude_seen: bool | None = None,
    allow: Ids | None = None,
    deny: Ids = (),
    active_days: float | None = None,
    where: Conditions = None,
    max_repeats: int | None = None,
) -> int:
    """Write every user's list as user, rank, item, score, fallback and any name. Returns the number of rows.

    Args:
        recommender: One that holds its users' histories.
        path: A .csv or .parquet file. One that exists must be such a file of lists. In a CSV, text that a
            spreadsheet would take for a formula gets a leading apostrophe.
        k: The length of a list. The filters after `names` are those of `Recommender.recommend`.
        names: Items' names by id, in place of the recommender's.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise ValueError(f"{path} must end in .csv or .parquet")
    if (
        Path(path).exists()
        and Path(path).stat().st_size
        and _columns(Path(path)) not in (COLUMNS, COLUMNS[:-1])
    ):
        raise FileExistsError(f"{path} is not a file of recommendations, so it is left alone; choose another")
    users, names = recommender.known_users(), recommender.catalogue.names if names is None else names
    allowed = recommender.catalogue.allowed(allow, deny, active_days, where)
    items, scores = recommender.top(users.histories, k, exclude_seen, allowed, max_repeats)
    user, place = np.nonzero(scores > -np.inf)
    lists = {"user": user, "rank": place + 1, "item": items[user, place], "score": scores[user, place]}
    lists["fallback"] = users.histories.lengths[user] == 0
    texts = {"user": users.ids.tolist(), "item": recommender.item_ids.tolist()}
    texts["name"] = [names.get(item, "") for item in texts["item"]]
    if suffix == ".csv":
        texts = {role: [*map(not_a_formula, texts[role])] for role in texts}
    with workspace() as space, sg.replacing(path) as unfinished:
        space.connection.register("lists", lists)
        for role, values in texts.items():
            space.create_texts(f"{role}s", values)
        name = ", nullif(names.text, '') AS name" if names else ""
        query = f"""
            SELECT users.text AS user, rank::INTEGER AS rank, items.text AS item, score, fallback {name}
            FROM lists
            JOIN users ON lists.user = users.position
            JOIN items ON lists.item = items.position
            JOIN names ON lists.item = names.position
            ORDER BY lists.user, lists.rank"""
        space.connection.execute(f"COPY ({query}) TO {literal(unfinished)} ({FORMATS[suffix]})")
    return len(user)


def _columns(path: Path) -> list[str]:
    try:
        if path.suffix.lower() == ".parquet":
            with workspace() as space:
                query = f"FROM read_parquet({space.path_sql(path)}, hive_partitioning = false)"
                return space.connection.sql(query).columns
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return next(csv.reader([file.readline(1000)]))
    except (duckdb.Error, csv.Error):
        return []
