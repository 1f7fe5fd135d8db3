"""Conditions on rows, such as `Quantity > 0`, as SQL."""

from collections.abc import Callable

from nssr_jax.data.conditions import PLAIN_NUMBER, Condition
from nssr_jax.data.log import nanoseconds
from nssr_jax.reading.ids import is_gap
from nssr_jax.reading.sql import literal
from nssr_jax.reading.times import decimal_sql, time_sql


def condition_sql(condition: Condition, cell: str, time_formats: Callable[[], list[str]]) -> str:
    """SQL that tells whether the text `cell` meets the condition; NULL if it cannot be compared."""
    number = f"coalesce(try_cast({cell} AS DOUBLE), ({decimal_sql(cell)})::DOUBLE)"
    if condition.operator in ("=", "!="):
        tests = [
            f"{number} = {float(value)}"
            if PLAIN_NUMBER.fullmatch(value)
            else f"coalesce({cell}, '') = {literal(value)}"
            for value in condition.values
        ]
        return f"{'NOT ' * (condition.operator == '!=')}coalesce({' OR '.join(tests)}, false)"

    (value,) = condition.values
    if PLAIN_NUMBER.fullmatch(value):
        test = f"{number} {condition.operator} {float(value)}"
    else:
        test = f"{time_sql(time_formats(), cell)} {condition.operator} {nanoseconds(value)}"
    return f"CASE WHEN {is_gap(cell)} THEN false ELSE {test} END"
