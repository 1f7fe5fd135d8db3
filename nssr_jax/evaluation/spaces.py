"""The settings that a search may try: for each, a range `(low, high)` or a list of choices."""

import math
from numbers import Integral, Real
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

EDGE = 0.05  # of a range, on its scale
DIGITS = 3


def checked(name: str, values: Any, own: Any) -> Any:
    """A range is of whole numbers if its ends are, unless the model's `own` value is a float."""
    if isinstance(values, list) and values and all(isinstance(each, Real | str | None) for each in values):
        return values
    is_pair = isinstance(values, tuple) and len(values) == 2 and all(isinstance(end, Real) for end in values)
    if not (is_pair and -math.inf < values[0] < values[1] < math.inf):
        raise ValueError(f"{name} needs a range (low, high) or a list of choices, not {values!r}")
    whole = all(isinstance(end, Integral) for end in values) and not isinstance(own, float)
    return tuple(map(int if whole else float, values))


def distribution(values: Any) -> BaseDistribution:
    """A range is logarithmic unless it reaches zero."""
    if isinstance(values, list):
        return CategoricalDistribution(values)
    kind = IntDistribution if isinstance(values[0], int) else FloatDistribution
    return kind(values[0], values[1], log=values[0] > 0)


def holds(values: Any, value: Any) -> bool:
    if isinstance(values, list):
        return value in values
    return isinstance(value, int | type(values[0])) and values[0] <= value <= values[1]


def rounded(values: Any, value: Any) -> Any:
    """To a few digits, so that what is printed is what was tried."""
    short = float(f"{value:.{DIGITS}g}") if isinstance(value, float) else value
    return short if isinstance(values, tuple) and holds(values, short) else value


def edge(values: Any, value: Any) -> str | None:
    """The end of a range that a value is at or near. Zero, and a count of one, are as low as settings go."""
    if isinstance(values, list):
        return None
    low, high, place = map(math.log if values[0] > 0 else float, (*values, value))
    lowest = values[0] == 0 or (values[0] == 1 and isinstance(value, int))
    if place - low <= EDGE * (high - low) and not lowest:
        return "low"
    return "high" if high - place <= EDGE * (high - low) else None
