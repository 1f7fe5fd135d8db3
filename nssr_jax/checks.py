"""Refusals of bad settings, each in one line that names the setting."""

import math
from collections.abc import Iterable
from numbers import Real

from streamgraph import require_count

SIZE_LIMITS = {
    "dim": 4096,
    "max_len": 16_384,
    "batch_size": 10**9,
    "blocks": 64,
    "heads": 64,
    "negatives": 65_536,
    "window": 64,
    "neighbours": 100_000,
    "groups": 1000,
    "max_items": 32_768,
    "horizon": 64,
    "frequencies": 16_384,
    "horizontal_filters": 1024,
    "vertical_filters": 1024,
}


def require_number(name: str, value: object, *, below: float = math.inf, zero: bool = True) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < below or (value == 0 and not zero):
        bounds = ("at least 0" if zero else "above 0") + (f" and under {below}" if below < math.inf else "")
        raise ValueError(f"{name} must be a number {bounds}, not {value!r}")


def require_choice(name: str, value: object, choices: Iterable[object]) -> None:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def require_sizes(settings: object, *names: str) -> None:
    for name in names:
        require_count(name, size := getattr(settings, name))
        if size > SIZE_LIMITS[name]:
            raise ValueError(f"{name} must be at most {SIZE_LIMITS[name]:,}, not {size:,}")
