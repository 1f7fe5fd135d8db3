"""Ids are text and stay as given, apart from placeholders and the marks that exports leave."""

import uuid
from collections.abc import Iterable

import numpy as np

from nssr_jax.reading.sql import Workspace, among, excerpt, literal, trimmed
from nssr_jax.reading.table import Field

MAX_ID = 1000
EXACT_FLOATS = {"FLOAT": 2**24, "DOUBLE": 2**53}
NO_VALUE = (
    *("NULL", "null", "undefined", "NaN", "N/A", "n/a", "#N/A", "<NA>", "\\N", "(null)", "<null>", "(none)"),
    *("(not set)", "(blank)", "__HIVE_DEFAULT_PARTITION__", str(uuid.UUID(int=0))),
)
NO_PERSON = ("null", "undefined", "guest", "anonymous", "guest checkout", "[deleted]", "[object object]")
# Among names these may be somebody. Among codes they are gaps, and would join many people in one history.
GAPS = (*NO_VALUE, "NA", "nan", "None", "none", "Null", "nil", "NaT", "-", "?")
NO_PERSON_AMONG_CODES = (*NO_PERSON, "anon", "unknown", "none", "nan", "false", "not set", "-1", "-1.0")
UNDECODED = (
    "is not in the encoding that the file was read with; "
    "name the right one with --encoding (encoding=), such as cp1252"
)
TOO_LONG = f"is over the limit of {MAX_ID:,} characters"
# What no id may be, and what to say of it.
ID_FAULTS = {
    f"length(id) > {MAX_ID}": TOO_LONG,
    "contains(id, '\ufffd')": UNDECODED,
    r"contains(id, '+') AND regexp_full_match(id, '-?\d([.,]\d+)?[Ee]\+\d\d')": "is a long number that was "
    "rounded, as a float or by a spreadsheet, so different ids may have merged; export the column as text",
    r"""id[1] IN ('{', '[') AND regexp_full_match(id, '\{".*\}|\[[\d"].*,.*\]')""": "is an object or a list, "
    "unlike those in the first rows; name a field in it, or use --list-separator ','",
}


def is_gap(cell: str) -> str:
    """SQL for whether a time or a number is missing. Databases write a missing date with the year 0 or 1."""
    listed = ", ".join(map(literal, GAPS))  # not IN, which costs a join even on rows that never reach it
    return f"({cell} IS NULL OR list_contains([{listed}], {cell}) OR {cell} LIKE '000_-%')"


def check_texts(texts: Iterable[str], what: str) -> None:
    for text in texts:
        if len(text) > MAX_ID or "\ufffd" in text:
            raise ValueError(f"{what} {excerpt(text)} {TOO_LONG if len(text) > MAX_ID else UNDECODED}")


def id_sql(field: Field, value: str) -> str:
    """A float too large to be exact is spelled as the rounded number that it is."""
    text = field.text(value)
    if limit := EXACT_FLOATS.get(field.type):
        return f"CASE WHEN abs({value}) BETWEEN {limit} AND 1e99 THEN printf('%.5E', {value}) ELSE {text} END"
    return text


def ids_by_code(space: Workspace, role: str) -> np.ndarray:
    found = space.arrays(f"SELECT code, id FROM {role}s")
    ids = np.empty(found["code"].max(initial=-1) + 1, object)
    ids[found["code"]] = found["id"]
    return ids


def number_ids(
    space: Workspace, role: str, heading: list[str], guests: list[str], files: int | None
) -> list[str]:
    """Make the table `users`, `items` or `events`: each staged `raw` text, its `id`, `code` and `fault`.

    Ids are judged by their whole column; in a pipe, where `files` is None, each by itself. Returns notes.
    """
    distinct = f"SELECT DISTINCT {role} AS raw FROM staged"
    space.run(f"CREATE OR REPLACE TABLE seen AS SELECT raw, {trimmed('raw')} AS id FROM ({distinct})")
    gap, sure_gap = (
        f"{among('id', words)} OR {among('lower(id)', people if role == 'user' else ())}"
        for words, people in ((GAPS, NO_PERSON_AMONG_CODES), (NO_VALUE, NO_PERSON))
    )
    usual = f"FROM seen WHERE NOT ({gap} OR {among('id', heading + guests)})"
    coded = floats = True
    if files and space.row(f"SELECT 1 FROM seen WHERE {gap} LIMIT 1"):
        (coded,) = space.row(f"SELECT coalesce(avg(regexp_matches(id, '[\\d@]')::INT) > 0.5, true) {usual}")
    if files and (floats := bool(space.row(f"SELECT 1 {usual} AND suffix(id, '.0') LIMIT 1"))):
        # Of several files, only those with a gap in the column will have had it saved as floats.
        whole = r"-?\d+\.0" if files == 1 else r"-?\d+(\.0)?"
        floats = not space.row(f"SELECT 1 {usual} AND NOT regexp_full_match(id, '{whole}') LIMIT 1")
    plain = r"regexp_replace(id, '^(-?\d+)\.0$', '\1')" if floats else "id"
    nobody = f"{gap if coded else sure_gap} OR {among('id', guests)} OR {among(plain, guests)}"
    faults = " ".join(f"WHEN {test} THEN {n}" for n, test in enumerate(ID_FAULTS))
    # In text order, so that no code depends on where in the log an id first appears.
    space.run(
        f"CREATE OR REPLACE TABLE {role}s AS SELECT *, (dense_rank() OVER (ORDER BY id) - 1)::INT AS code, "
        f"(CASE {faults} END)::TINYINT AS fault, {among('id', heading)} AS is_heading "
        f"FROM (SELECT raw, {plain} AS id FROM seen WHERE NOT ({nobody}))"
    )
    taken = [repr(word) for (word,) in space.rows(f"SELECT DISTINCT id FROM seen WHERE {nobody} ORDER BY id")]
    notes = [f"took {', '.join(taken)} to mean no {role}"] if taken else []
    return notes + [f"the {role}s are whole numbers saved as floats: dropped their .0"] * floats
