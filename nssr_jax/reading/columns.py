"""Guess which columns are the user and the item, by their names and contents."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from nssr_jax.reading.options import ReadOptions, several
from nssr_jax.reading.table import TIMES, Field, Table, has_digit, is_called, simplified

PEOPLE = "user|customer|cust|client|member|reviewer|visitor|buyer|shopper|account|listener|viewer|player"
THINGS = "item|product|prod|movie|film|venue|poi|track|song|article|video|book|stock|content|business|game"
KEY = "(id|idx|code|no|number|key|uuid)"
EVENT = "(invoice|order|purchase|trans|transaction|event|review)?"
SESSION = (
    f"session{KEY}?|visit|.*(session|visit|anonymous|pseudo|device|cookie|distinct)id(hash)?|usersession"
)
HISTORY = f".*({THINGS}|sku|asin)(s|ids|(ids?)?(list|seq|sequence|history))|.*history|sequence|clicks"
EVENT_TYPE = "(event|action|behaviou?r|interaction|activity)(type|name|kind)?|type"
ACTIONS = re.compile(r"pv|(?i:.*(view|click|cart|buy|purchase).*)")
# These may as well name a text, a quantity or a kind of software.
VAGUE = "content|stock|business|client|account|member|player|viewer"
NOT_A_LINE = "(?!(order|line|cart)item(id|no|number)$)"
# Best first: a later pattern counts only if no column fits an earlier one.
USUAL_NAMES = {
    "user": (
        f"({PEOPLE}){KEY}?|uid",
        "distinctid",
        f"session{KEY}?|username|email",
        f".*({PEOPLE}|person|student|household)(unique)?({KEY}|email|hash)|emailaddress",
        "(billing|contact)email|emailbilling",
        SESSION,
    ),
    "item": (
        f"({THINGS}){KEY}?|(product|item)?sku(id)?|asin|isbn|iid",
        f"({THINGS})(name|title)|artist{KEY}?",
        f"{NOT_A_LINE}.*(({THINGS}|place|location|news|course|recipe|listing){KEY}|sku|asin)|aid|ean|upc|gtin",
        HISTORY,
        f"{NOT_A_LINE}.*({THINGS})(id|sku|uri).*|({THINGS})desc(ription)?",
    ),
    "time": (
        "(event|utc|unix)?(timestamp|datetime|ts)(ms|s|us|ns|utc)?|unix(review)?time|eventtime",
        f"{EVENT}(date|time|datetime)|(created|played|occurred)at|tdat",
    ),
}


def usual_names(names: Collection[str], role: str) -> list[str]:
    for pattern in USUAL_NAMES[role]:
        if found := [name for name in names if is_called(name, pattern)]:
            top = min(name.count(".") for name in found)
            plain = {name: simplified(name) for name in found if name.count(".") == top}
            # Beside product_id, a column called product holds its name.
            return [
                one for one in plain if not any(re.fullmatch(plain[one] + KEY, it) for it in plain.values())
            ]
    return []


def usual_fields(fields: list[Field], role: str) -> list[Field]:
    names = usual_names([field.name for field in fields], role)
    return [field for field in fields if field.name in names]


def called(fields: list[Field], pattern: str, *kinds: str) -> list[Field]:
    return [
        field for field in fields if is_called(field.name, pattern) and (not kinds or field.kind in kinds)
    ]


def likely_event_types(fields: list[Field]) -> list[Field]:
    """The column, if any, that is named like a type of event or holds words like view and buy."""
    few = [field for field in fields if len(set(field.sample)) <= 20]
    worded = [
        one for one in few if 2 * sum(bool(ACTIONS.fullmatch(v[:30])) for v in one.sample) > len(one.sample)
    ]
    named = called(few, EVENT_TYPE)
    return ([field for field in named if field in worded] or named or worded)[:1]


def named_roles(cells: Sequence[str], options: ReadOptions) -> int:
    """For how many of user, item and time these cells hold a usual name, or one that was asked for."""
    words = [cell for cell in cells[:500] if re.search(r"[^\W\d_]", cell) and len(cell) < 100]
    plain, roles = set(map(simplified, words)), 0
    for role in USUAL_NAMES:
        asked = several(getattr(options, role) or options.like.get(role)) or []
        wanted = any(simplified(str(name)) in plain for name in asked)
        roles += wanted or bool(usual_names([word for word in words if not re.search('[",]', word)], role))
    return roles


def question(table: Table, role: str, candidates: list[Field]) -> ValueError:
    otherwise = ", or use --line-per-user if a line is a user and their items" * (not table.has_header)
    if role == "event":
        otherwise = ", or '' to read without event types"
    if role in ("time", "order"):
        otherwise = "; give one, several, or '' for none, or use --file-order (file_order=True)"
    return ValueError(
        f"{table.label}: cannot tell which column is the {role}: choose with --{role}-column ({role}=) "
        f"from {table.listing(candidates)}{otherwise}{table.advice}"
    )


def named_by_position(table: Table, user: int | None, item: int | None) -> Table:
    """Without a header, the user and the item (numbered from 1) come first, if the rest leave no doubt."""
    first, second, *rest = table.fields
    kinds = ["time" if field.kind in TIMES else field.kind for field in rest]
    usual = kinds in ([], ["rating"], ["time"], ["rating", "time"], ["rating", "number"], ["time", "rating"])
    usual = usual or kinds in (["time", "clock"], ["rating", "time", "clock"])
    if not usual and kinds[-1] == "time" and (first.repeats or "decimal" in kinds):
        usual = all(_describes(field, second) for field in rest[:-1])
    leading, names = (first.kind, second.kind), {}
    if usual and "date" not in leading and not ("stamp" in leading and kinds and "time" not in kinds):
        if not (user or item) and _personhood(first) < _personhood(second):
            raise ValueError(
                f"{table.label}: of {table.listing([first, second])}, the first looks like the item: "
                "say which is which with --user-column 2 --item-column 1 (user=, item=), or the reverse"
            )
        user, item = user or (2 if item == 1 else 1), item or (1 if user == 2 else 2)
        roles = {"rating": "rating", "time": "time", "number": "time" if len(rest) == 2 else None}
        names = {field.number: roles.get(kind) for field, kind in zip(rest, kinds, strict=True)}
    names |= {user or 0: "user", item or 0: "item"}
    return replace(
        table, fields=[replace(one, name=names.get(one.number) or one.name) for one in table.fields]
    )


def _describes(field: Field, item: Field) -> bool:
    """Whether a column is a measure, a type of event or a fact about the item, and so not itself an id."""
    values = set(field.sample)
    few_words = len(values) <= 6 and field.repeats > 0 and not has_digit("".join(values))
    of_item = field.kind not in TIMES and field.follows(item) and field.repeats >= item.repeats
    return field.kind in ("rating", "decimal") or len(values) == 1 or few_words or of_item


def _personhood(field: Field) -> int:
    """1 if most ids are spelled like people's, -1 if like things', else 0."""
    person = re.compile(rf"({PEOPLE}|u)[-_ ]?\d|\S+@\S+\.", re.IGNORECASE)
    thing = re.compile(rf"(?i:{THINGS}|sku)[-_ ]?\d|B0[0-9A-Z]{{8}}$|97[89]\d{{10}}$")
    people = sum(bool(person.match(value)) for value in field.sample)
    things = sum(bool(thing.match(value)) or _is_isbn(value) for value in field.sample)
    return (2 * people > len(field.sample)) - (2 * things > len(field.sample))


def _is_isbn(value: str) -> bool:
    digits = ["0123456789X".find(digit) for digit in value]
    return len(digits) == 10 and -1 not in digits and sum(n * d for n, d in enumerate(digits, 1)) % 11 == 0
