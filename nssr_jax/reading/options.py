"""What a caller can say about a source."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from nssr_jax.data.log import as_id

Column = str | int
# These carry over from `like` as they are. The rest of it only guides the guesses.
INHERITED = ("where", "drop_items", "guests", "encoding", "quotes")


@dataclass(kw_only=True)
class ReadOptions:
    """The keyword arguments of `read_log`. Those typed `Any` take one value or several, and become lists."""

    user: Column | None = None
    item: Column | None = None
    time: Any = None
    order: Any = None
    names: Column | None = None
    event: Column | None = None
    target_event: Any = None
    file_order: bool | None = None
    where: Any = None
    drop_items: Any = None
    guests: Any = None
    time_format: Any = None
    offset_unit: str | None = None
    day_first: bool | None = None
    list_separator: str | None = None
    line_per_user: bool | None = None
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    like: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in INHERITED + (() if self.time or self.order else ("file_order",)):
            if getattr(self, name) is None:
                setattr(self, name, self.like.get(name))
        self.where = several(self.where or ())
        self.drop_items, self.guests, self.target_event = (
            None if ids is None else list(map(as_id, ids))
            for ids in map(several, (self.drop_items, self.guests, self.target_event))
        )
        self.time, self.order, self.time_format = map(several, (self.time, self.order, self.time_format))


def several(value: Any) -> list[Any] | None:
    """An empty text stands for no value, so that a command line can clear an inherited list."""
    if value is None:
        return None
    values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [one for one in values if one != ""]
