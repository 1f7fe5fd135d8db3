"""Times as nanoseconds since 1970: SQL that reads them by a format, and guesses at the format."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from nssr_jax.reading.options import ReadOptions
from nssr_jax.reading.sql import Workspace, excerpt, literal
from nssr_jax.reading.table import DIGIT_DATE, SAMPLE_ROWS, has_digit, is_called, value_kind

UNITS = {"seconds": 10**9, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
LIMIT = 2**63 - 1
SPREADSHEET_1970 = 25_569
# Seconds since midnight, from the number `x`.
OFFSETS = {
    "hhmmss": "floor(x / 10000) * 3600 + floor(x / 100) % 100 * 60 + x % 100",
    "hhmm": "floor(x / 100) * 3600 + x % 100 * 60",
    "hours": "x * 3600",
    "seconds": "x",
    "milliseconds": "x / 1e3",
    "microseconds": "x / 1e6",
    "nanoseconds": "x / 1e9",
}
MONTHS = "january february march april may june july august september october november december"
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
WORDS = dict.fromkeys(MONTHS.split(), "%B") | dict.fromkeys(WEEKDAYS.split(), "%A")
WORDS |= {name[:3]: code.lower() for name, code in WORDS.items()}
FILLERS = ("t", "z", "utc", "gmt", "at", "st", "nd", "rd", "th")
CLOCK = r"(\d\d?:\d\d)(:\d\d)?([.,]\d+)?(?:(\s*)([ap]m))?(?:(\s*(?:gmt|utc)?)([-+]\d\d(?::?\d\d)?\b))?"
TOKEN = re.compile(rf"{CLOCK}|\d+|[a-z]+|.", re.IGNORECASE | re.DOTALL)
MAX_FORMATS = 40
# Spreadsheets count days from 1900; these are 1982 to 2064. A mere counter in that range keeps its order.
SPREADSHEET_DAYS = (30_000, 60_000)


def time_sql(formats: Sequence[str], t: str = "t") -> str:
    """SQL for a text by the first format that reads it, and NULL if none does."""
    return f"coalesce({''.join(f'{_by_format(name, t)}, ' for name in formats)}NULL::BIGINT)"


def decimal_sql(t: str) -> str:
    """A comma is a decimal mark, unless it could be grouping thousands."""
    grouped = f"contains({t}, ',') AND regexp_full_match({t}, '-?\\d{{1,3}},\\d{{3}}')"
    number = f"try_cast(replace({t}, ',', '.') AS DECIMAL(38, 9))"
    return f"CASE WHEN NOT ({grouped} OR contains({t}, '_')) THEN {number} END"  # the cast ignores _


def iso_sql(t: str) -> str:
    """DuckDB's casts would take 1/2/24 for the year 1, hence the guards. The one without zones is faster."""
    return (
        f"CASE WHEN {t} LIKE '____-__-_____:__:__' OR {t} LIKE '____-__-__' OR {t} LIKE '____-__-__T%Z' "
        f"THEN try(epoch_ns(try_cast({t} AS TIMESTAMP_NS))) "
        f"WHEN {t} LIKE '____-%' OR {t} LIKE '____/%' THEN try(epoch_ns(try_cast({t} AS TIMESTAMPTZ_NS))) END"
    )


def whole_sql(t: str) -> str:
    return f"CASE WHEN NOT contains({t}, '.') THEN try_cast({t} AS BIGINT) END"


def unix_sql(number: str) -> str:
    """Each number in the unit that puts it between 1973 and 2261; small ones are seconds."""
    lowest = {unit: 10**17 // unit for unit in UNITS.values()} | {10**9: -(LIMIT // 10**9)}
    bands = (f"WHEN {number} BETWEEN {low} AND {LIMIT // u} THEN {number} * {u}" for u, low in lowest.items())
    return f"(CASE {' '.join(bands)} END)::BIGINT"


def offset_sql(unit: str) -> str:
    if unit not in OFFSETS:
        raise ValueError(f"there is no offset unit {unit!r}; choose from {', '.join(OFFSETS)}")
    return f"(({OFFSETS[unit]}) * 1e6)::BIGINT * 1000"


def _by_format(name: str, t: str) -> str:
    if "%" in name:
        return f"try(epoch_ns(try_strptime({t}, {literal(name)})))"
    whole, decimal = whole_sql(t), decimal_sql(t)
    named = {
        "iso": iso_sql(t),
        "unix": f"coalesce({unix_sql(whole)}, {unix_sql(decimal)})",
        "days": f"try((({decimal} - {SPREADSHEET_1970}) * 86400000)::BIGINT * 1000000)",
    } | {
        word: f"try(coalesce({whole} * {unit}, ({decimal} * {unit})::BIGINT))" for word, unit in UNITS.items()
    }
    if name not in named:
        raise ValueError(f"{name!r} is not a time format: write one like '%d/%m/%Y', or {', '.join(named)}")
    return named[name]


def quick_format(sample: Sequence[str], options: ReadOptions) -> str | None:
    """iso or unix, if a column starts so: such times are read along with the rows."""
    values = [value for value in sample if has_digit(value)]
    iso = sum(bool(re.match(r"\d{4}-", value)) for value in values)
    unix = sum(value_kind(value) == "stamp" and not DIGIT_DATE.fullmatch(value) for value in values)
    found = "iso" if 2 * iso > len(values) else "unix" if 10 * unix > 9 * len(values) else None
    return found if found in (options.time_format or options.like.get("time_format") or [found]) else None


def guess_formats(
    space: Workspace, rows: str, known: list[str], options: ReadOptions, place: Callable[[int], str]
) -> list[str]:
    """Formats for as much as can be read of the texts `t` in `rows`, whose neighbours had those `known`."""
    space.run(f"CREATE OR REPLACE TABLE spelled AS SELECT t, min(row) AS row {rows} GROUP BY t")
    earlier = [name for name in options.like.get("time_format", ()) if name != "unix"]
    if earlier and options.day_first is None and not _unread(space, earlier):
        return earlier
    numbers, dates, smallest, largest, unix = space.row(
        "SELECT count(n), count(*) FILTER (n IS NULL AND regexp_matches(t, '\\d')), min(n), max(abs(n)), "
        f"count(*) FILTER (n >= 3e8 AND {time_sql(['unix'])} IS NOT NULL) "
        f"FROM (SELECT t, {decimal_sql('t')} AS n FROM spelled)"
    )
    if known == ["unix"] or (numbers >= max(dates, 1) and "iso" not in known):
        for digits in () if known else ("%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%d.0"):
            shaped = f"t[:2] IN ('19', '20') AND strlen(t) = {len(digits) + 2}"
            (dated,) = space.row(f"SELECT count({time_sql([digits])}) FROM spelled WHERE {shaped}")
            if 10 * dated > 9 * numbers:
                return [digits]
        if known or 10 * unix > 9 * numbers:
            return ["unix"]
        if SPREADSHEET_DAYS[0] <= smallest and largest <= SPREADSHEET_DAYS[1]:
            return ["days"]
        return [next((name for name, unit in UNITS.items() if largest * unit <= LIMIT), "seconds")]
    return _date_formats(space, options, place)


def guess_offset_unit(space: Workspace, name: str) -> str:
    """What the staged numbers `x` count from midnight. Any unit that fits the day keeps their order."""
    if is_called(name, ".*(frame|milli.*|(?<!h)ms)"):
        return "milliseconds"
    is_clock = "bool_and(x = floor(x) AND x % 100 < 60 AND x % 10000 < 6000)"
    largest, are_clocks = space.row(f"SELECT coalesce(max(x), 0), {is_clock} FROM staged")
    clocks = {"hours": 24} | ({"hhmm": 2400, "hhmmss": 240_000} if are_clocks else {})
    limits = ({} if is_called(name, ".*(offset|sec).*") else clocks) | {"seconds": 86_401}
    limits |= {"milliseconds": 2 * 10**8, "microseconds": 2 * 10**11}
    return next((unit for unit, limit in limits.items() if largest < limit), "nanoseconds")


def remembered(options: ReadOptions, formats: list[str], offset_unit: str | None) -> ReadOptions:
    """With how times were read. An export with ISO dates passes on how an earlier one spelled them."""
    orders = [re.search(r"%d\W+%m\W+%[Yy]|%m\W+%d[^,]?%[Yy]", name) for name in formats]
    found = [options.day_first, *(order[0][1] == "d" for order in orders if order)]
    day_first = next((first for first in found if first is not None), options.like.get("day_first"))
    earlier = [name for name in options.like.get("time_format", ()) if "%" in name and formats == ["iso"]]
    return replace(
        options, time_format=earlier + formats or None, offset_unit=offset_unit, day_first=day_first
    )


def with_variants(formats: Sequence[str]) -> list[str]:
    """The same dates with months in full or short, and with more or less of the clock."""
    months = [re.sub("%[bB]", code, name) for name in formats for code in ("%b", "%B")]
    clocks = [re.sub("%M(:%S(.%n)?)?", end, name) for name in months for end in ("%M", "%M:%S", "%M:%S.%n")]
    return list(dict.fromkeys([*formats, *clocks]))


def spelling(value: str, order: str) -> str | None:
    """The `strptime` format of a date, with its numbers in this order (such as "dmY") where that is open."""
    tokens = list(TOKEN.finditer(value[:80]))
    numbers = [token[0] for token in tokens if token[0].isdecimal()]
    named = any(WORDS.get(token[0].lower()) in ("%b", "%B") for token in tokens)
    if numbers and len(numbers[0]) >= 4:
        order = "Ymd"
    elif named or re.search(r"\d, \d{4}", value):
        order = "mdY"
    codes, spelled = list(order.replace("m", "" if named else "m") + "HMS"), ""
    for token in tokens:
        text, (clock, seconds, fraction, gap, half, before_zone, zone) = token[0], token.groups()
        if clock:
            spelled += ("%I:%M" if half else "%H:%M") + (":%S" if seconds else "")
            spelled += (f"{fraction[0]}%n" if fraction else "") + (f"{gap}%p" if half else "")
            spelled += f"{before_zone}%z" if zone else ""
        elif text.isdecimal():
            while text and codes:
                code = "y" if codes[0] == "Y" and len(text) < 4 else codes[0]
                spelled, text, codes = f"{spelled}%{code}", text[4 if code == "Y" else 2 :], codes[1:]
        elif text == "%" or (text.isascii() and text.isalpha() and text.lower() not in (*WORDS, *FILLERS)):
            return None
        else:
            spelled += WORDS.get(text.lower(), text)
    codes = re.findall("%.", spelled.lower())
    whole = "%y" in codes and len(codes) > 1 and spelled.count("%M") < 2 and not value.isdecimal()
    return spelled if whole and "\0" not in spelled else None


def _date_formats(space: Workspace, options: ReadOptions, place: Callable[[int], str]) -> list[str]:
    orders = {True: "dmY", False: "mdY"}
    tried = {
        first: _cover(space, order) for first, order in orders.items() if options.day_first in (None, first)
    }
    fitting = {first: formats for first, formats in tried.items() if not _unread(space, formats)}
    if not fitting:
        return max(tried.values(), key=lambda one: space.row(f"SELECT count({time_sql(one)}) FROM spelled"))
    if (settled := options.like.get("day_first", options.day_first)) in fitting:
        return fitting[settled]
    chosen, *rivals = fitting.values()
    advice = "--day-first or --month-first (day_first=True or False)"
    doubt = "day-first or month-first"
    if options.day_first is None and any(re.match(r"%[dm]\W%[dm]\W%y", name) for name in chosen):
        # Read the wrong way round, days pass for years, and a month's log seems to span decades.
        other = _cover(space, "Ymd")
        spans = (f"max({time_sql(one)})::HUGEINT - min({time_sql(one)})" for one in (other, chosen))
        compare = " <= " if other[-1].startswith("%y-") else " < "  # dashes lean to the year first
        (shorter,) = space.row(f"SELECT {compare.join(spans)} FROM spelled")
        if shorter and not _unread(space, other):
            rivals, doubt = [other, *rivals], "year-first or year-last"
            advice = f"--time-format {other[-1]!r} (time_format=), or " + (
                advice if len(fitting) > 1 else "--day-first" if True in fitting else "--month-first"
            )
    for rival in rivals:
        differing = f"FROM spelled WHERE {time_sql(chosen)} <> {time_sql(rival)} ORDER BY row LIMIT 1"
        if found := space.row(differing):
            raise ValueError(
                f"{place(found[1])}: {excerpt(found[0])} could be {doubt}, and no other date tells; "
                f"say which with {advice}"
            )
    return chosen


def _cover(space: Workspace, order: str) -> list[str]:
    """Add the spellings of unread times until that helps no more."""
    formats = ["iso"]
    while len(formats) < MAX_FORMATS:
        spellings = {spelling(value, order) for value in _unread(space, formats)}
        if not (new := sorted(name for name in spellings if name and name not in formats)):
            break
        formats += new[:MAX_FORMATS]
    return formats


def _unread(space: Workspace, formats: Sequence[str]) -> list[str]:
    query = f"SELECT t FROM spelled WHERE {time_sql(formats)} IS NULL LIMIT {SAMPLE_ROWS}"
    return [value for (value,) in space.rows(query)]
