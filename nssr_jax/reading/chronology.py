"""Guess which columns give the time or the order of events. A column that might is never passed over."""

import re
import time
from collections import Counter
from itertools import pairwise, takewhile

from nssr_jax.reading.columns import EVENT, KEY, called, question, usual_fields
from nssr_jax.reading.table import NUMBERS, TIMES, Field, Table, is_called, simplified

TIME_OF_DAY = f"{EVENT}(time|hour|hourmin)(utc)?|hr|hms|tod|.*(ofday|inday|midnight)|timeframe|hhmm.*"
OFFSET = "(time)?offset(ms|s|sec.*)?"
TIME_UNIT = "secs?|seconds?|ms|millis(econds)?|minute|elapsed|ticks?"
DURATION = ".*(dur|length|spent|elapsed|dwell|watch|play|zone|offset).*"
TIMELIKE = ".*(time|date|stamp|epoch).*|.*(edat|edon|dt)|t|when|month|year|(day|week)(no|num|number|id)?"
NOT_TIME = f".*({KEY}|phone|mobile|isbn|asin|version|size|bytes|amount|price|hash)"
ATTRIBUTE = ".*(birth|born|dob|signup|regist|joined|since|release|publish|expir).*"
COUNT = "(no|nr|num|number|index|idx)"
BASKET = f"(order|basket|visit|session|trip)({COUNT}|seq)|basket"
POSITION = f"(?!.*since).*(positions?|order|step|seq|sequence|rank){COUNT}?|pos|(event|click|hit){COUNT}"
DATE_PARTS = ("year", "month", "day", "(hour|time)", "minute", "second")


def guess_time(table: Table, others: list[Field], ids: list[Field], is_ordered: bool) -> list[Field]:
    """One column, or a date and what completes it. Beside an order, a mere hint of a time is passed over."""
    stamps = [field for field in others if field.kind in TIMES and not is_called(field.name, ".*version")]
    times = [field for field in stamps if field.kind == "date" or not is_called(field.name, NOT_TIME)]
    # A birthday counts only if there is no other time; so does a partition's date, or a session's.
    usual = [field for field in times if usual_fields([field], "time")] or times
    merits = {
        one: (not called([one], ATTRIBUTE), not one.partition, one.depth * (one in usual)) for one in times
    }
    times = [field for field in times if merits[field] == max(merits.values())]
    others = [field for field in others if field in times or field not in merits]
    named = usual_fields(others, "time")
    if completed := _completed_date(table, others, times, named):
        return completed
    if len(named) == 1 and not any(_rivals(field, named[0], ids[1]) for field in times):
        return named
    if not named and len(times) == 1 and not called(times, ATTRIBUTE):
        # A date that is the same in all of a user's or an item's rows is rather a fact about them.
        keys = [key for key in ids if key.depth == times[0].depth and key.repeats > 3]
        if len(set(times[0].sample)) == 1 or not any(map(times[0].follows, keys)):
            return times
    hints = called(others, f"{TIMELIKE}|{TIME_UNIT}|created|updated|ts(list|seq)") + stamps
    hints += called(others, ".*", "clock", *["number"] * (not table.has_header))
    hints += filter(_are_spreadsheet_days, called(others, ".*", "decimal"))
    if candidates := named + times or ([] if is_ordered else hints):
        raise question(table, "time", list(dict.fromkeys(candidates)))
    return []


def guess_order(table: Table, others: list[Field], user: Field, is_timed: bool) -> list[Field]:
    """A count of baskets, then a position. Beside a time, which they only refine, doubt means neither."""
    baskets = [field for field in called(others, BASKET) if any(field.sample)]
    positions = [field for field in called(others, f"{POSITION}|{OFFSET}", *NUMBERS) if field not in baskets]
    found = baskets + positions
    rows = list(zip(*(field.sample for field in (user, *found)), strict=False))
    # A position that a user has twice starts again in each session, or is a place on a page.
    restarts = positions and positions[0].depth == user.depth and len(set(rows)) < len(rows)
    are_single_numbers = max(len(baskets), len(positions)) == 1 and found == called(found, ".*", *NUMBERS)
    if are_single_numbers and not restarts:
        return found
    if not is_timed and (unclear := found or [one for one in others if _runs_against_the_rows(one, user)]):
        raise question(table, "order", unclear)
    return []


def _completed_date(table: Table, others: list[Field], times: list[Field], named: list[Field]) -> list[Field]:
    """Where the time is more than one date column says: that date and a time of day, or a finer column."""
    counted_days = called(others, f"{EVENT}(date|day)", *NUMBERS)
    days = [field for field in times if not re.search(r"[1-9]\d?:\d|:\d?[1-9]|\d{9}", " ".join(field.sample))]
    days += filter(_are_spreadsheet_days, counted_days)
    finer = [field for field in times if field not in days]
    days = [field for field in days if field in named] or days
    clocks = called(others, f"{TIME_OF_DAY}|{OFFSET}", "clock", *NUMBERS)
    # A signed offset is a time zone.
    clocks = [field for field in clocks if not any(value[:1] in ("+", "-") for value in field.sample)]
    spans = [field for field in others if field.kind == "clock" and not called([field], DURATION)]
    clocks = clocks or [field for field in spans if field.type != "INTERVAL"]
    parts = [called(others, f"(date|{EVENT}){part}") for part in DATE_PARTS]
    clock_parts = [part[0] for part in takewhile(bool, parts[3:])]
    if not times and all(parts[:3]):
        return [part[0] for part in parts[:3]] + clock_parts
    if len(days) == 1 and not called(days, ATTRIBUTE):
        (day,) = days
        # Parquet keeps a duration as a plain number, which may be as large as a Unix time.
        large = [one for one in called(others, f"{TIME_OF_DAY}|{OFFSET}", "stamp") if not _refines(one, day)]
        finer = [field for field in finer if field not in large]
        if len(finer) == 1 and {*named} <= {day, *finer} and (len(named) == 2 or _refines(finer[0], day)):
            return finer
        if {*(named or times)} <= {day, *clocks, *large}:
            if len(clocks) == 1:
                is_hour = clock_parts[:1] == clocks and clocks[0].kind in NUMBERS
                return days + (clock_parts if is_hour else clocks)
            # A number like this counts from midnight, or else tells how long the event took.
            stem = re.sub("(date|day|dt)$", "", simplified(day.name))
            if unclear := clocks or large + spans + called(others, f"{TIME_UNIT}|{stem}time", *NUMBERS):
                raise ValueError(
                    f"{table.label}: is {unclear[0].name!r} the time of day? If so, use --time-column "
                    f"{day.name!r} --time-column {unclear[0].name!r} (time=); if not, only one of these"
                )
    if not times and counted_days and clocks:
        raise question(table, "order", counted_days + clocks)
    return []


def _rivals(field: Field, named: Field, item: Field) -> bool:
    """Whether a column of times has a better claim than the one with the usual name."""
    is_of_each_entry = field.depth > named.depth and field.parent in ("", item.parent)
    may_be_a_duration = named.kind in NUMBERS and is_called(named.name, "time")
    return (is_of_each_entry or may_be_a_duration) and not called([field], ATTRIBUTE)


def _are_spreadsheet_days(field: Field) -> bool:
    return all(re.fullmatch(r"(4\d{4}([.,]\d+)?)?", value) for value in field.sample)


def _refines(field: Field, day: Field) -> bool:
    """Whether most of a column's times fall on the day beside them, however each is spelled."""
    pairs = zip(field.sample, day.sample, strict=False)
    return 2 * sum(_date_numbers(a) == _date_numbers(b) for a, b in pairs) > len(field.sample)


def _date_numbers(value: str) -> list[int]:
    if re.match(r"[1-3]\d{9}", value):
        return sorted(time.gmtime(int(value[:10]))[:3])
    return sorted(map(int, re.findall(r"(?:19|20)\d\d|\d\d?", value)[:3]))


def _runs_against_the_rows(field: Field, user: Field) -> bool:
    """Whether it numbers orders, or each user's rows, in another sequence than theirs; or only ever falls."""
    if field.depth != user.depth or not all(re.fullmatch(r"\d{1,18}", value) for value in field.sample):
        return False
    rows = sorted(zip(user.sample, map(int, field.sample), strict=False), key=lambda row: row[0])
    falls = [a > b for (one, a), (other, b) in pairwise(rows) if one == other and a != b]
    if len(falls) < 4 or not any(falls):
        return False
    is_untied, longest = len(set(rows)) == len(rows), max(Counter(user.sample).values())
    if all(falls) and (is_called(field.name, f".*(id|{COUNT})") or (is_untied and len(falls) >= 10)):
        return True
    numbers_rows = is_untied and max(number for _, number in rows) <= longest
    return numbers_rows or is_called(field.name, f"(order|invoice)(id|{COUNT})")
