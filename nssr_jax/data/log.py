"""A log of events, grouped by user and ordered by time."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Int, Shaped

import streamgraph as sg
from nssr_jax.data.event_types import EventTypes
from nssr_jax.data.items import Items
from nssr_jax.data.provenance import Reading
from nssr_jax.data.sequences import Sequences, stable_order

SECOND = 10**9
DAY = 86_400 * SECOND


def as_id(value: object) -> str:
    """The id that a Python value stands for: 1193, 1193.0 and "1193" are one item."""
    if not isinstance(value, str | int) and getattr(value, "is_integer", bool)():
        return str(int(value))  # type: ignore[call-overload]
    return str(value)


def nanoseconds(moment: str | date) -> int:
    """An ISO date or time, in UTC unless it has a zone, as nanoseconds since 1970."""
    try:
        parsed = datetime.fromisoformat(str(moment))
    except ValueError:
        raise ValueError(
            f"cannot read {moment!r}: write a date like 2024-01-31 or 2024-01-31T09:30"
        ) from None
    since = parsed.replace(tzinfo=parsed.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
    return since // timedelta(microseconds=1) * 1000


def _stream_times(times: Int[np.ndarray, " events"]) -> Iterator[int]:
    """Plain numbers, unless a streaming model would take some for seconds."""
    return map(sg.Nanoseconds if (times < sg.NANOSECONDS_FROM).any() else int, times)


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Each user's items, oldest first, as indices into `item_ids`.

    `times` (nanoseconds since 1970, or None), `rows` (the order in the source) and `types` (indices into
    `event_types.names`, or None) run parallel to `histories.values`. The parts of a split share both id
    tables, so some ids may have no event.
    """

    user_ids: Shaped[np.ndarray, " users"]
    item_ids: Shaped[np.ndarray, " items"]
    histories: Sequences
    times: Int[np.ndarray, " events"] | None
    rows: Int[np.ndarray, " events"]
    item_names: dict[str, str] = field(default_factory=dict)
    reading: Reading | None = None
    types: Int[np.ndarray, " events"] | None = None
    event_types: EventTypes | None = None
    items: Items | None = None
    in_order: bool = False  # whether `rows` tell what is recent, in want of dates

    @classmethod
    def from_indices(
        cls,
        user_ids: Shaped[np.ndarray, " users"],
        item_ids: Shaped[np.ndarray, " items"],
        users: Int[np.ndarray, " events"],
        items: Int[np.ndarray, " events"],
        times: Int[np.ndarray, " events"] | None,
    ) -> "Log":
        """Group events given in source order; equal times keep that order."""
        rows = np.arange(len(users)) if times is None else stable_order(times)
        rows = rows[stable_order(users[rows])]
        histories = Sequences(items[rows].astype(np.int32), np.bincount(users, minlength=len(user_ids)))
        return cls(user_ids, item_ids, histories, None if times is None else times[rows], rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"Log({len(self):,} events, {self.n_users:,} users, {self.n_items:,} items)"

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    def with_items(self, items: Items) -> "Log":
        """With a table of `items`, whose columns models then learn from."""
        if not isinstance(items, Items):
            raise TypeError(f"expected a table from read_items, not a {type(items).__name__}")
        if (items.rows_of(self.item_ids) < 0).all():
            raise ValueError(f"the table lists none of the log's items, such as {self.item_ids[0]!r}")
        return replace(self, items=items)

    def with_target(self, event: str | Iterable[str]) -> "Log":
        """With the type of `event`, or several, that models predict and are scored on."""
        if self.event_types is None:
            raise ValueError("a target event needs the column of event types: give --event-column (event=)")
        targets = (event,) if isinstance(event, str) else tuple(event)
        return replace(self, event_types=replace(self.event_types, targets=targets))

    def item_counts(self) -> Int[np.ndarray, " items"]:
        return np.bincount(self.histories.values, minlength=self.n_items)

    def time_range(self) -> tuple[str, str] | None:
        """The first and last times, in UTC."""
        if self.times is None:
            return None
        first, last = np.array([self.times.min(), self.times.max()], "datetime64[ns]")
        return f"{first.astype('datetime64[s]')}Z", f"{last.astype('datetime64[s]')}Z"

    def basket_starts(self) -> Bool[np.ndarray, " events"]:
        """False for the events that have the same user and time as the one before."""
        starts = np.ones(len(self), bool)
        if self.times is not None:
            owners = self.histories.owners()
            starts[1:] = (self.times[1:] != self.times[:-1]) | (owners[1:] != owners[:-1])
        return starts

    def repeats(self) -> Bool[np.ndarray, " events"]:
        """Whether each event's user already had its item."""
        order = stable_order(self.histories.values)
        items, users = self.histories.values[order], self.histories.owners()[order]
        repeats = np.zeros(len(self), bool)
        repeats[order[1:][(items[1:] == items[:-1]) & (users[1:] == users[:-1])]] = True
        return repeats

    @cached_property
    def repeat_share(self) -> float:
        log = self.targeted()
        return np.count_nonzero(log.repeats()) / max(len(log), 1)

    @cached_property
    def counted_repeat_share(self) -> float:
        """`repeat_share` among each user's events up to a few repeats, so that no bot decides it."""
        log = self.targeted()
        firsts, repeats = np.repeat(log.histories.starts, log.histories.lengths), log.repeats()
        earlier = np.cumsum(repeats) - repeats
        counted = earlier - earlier[firsts] < sg.COUNTED_REPEATS
        counted &= np.arange(len(log)) - firsts < sg.COUNTED_EVENTS
        return float(repeats[counted].mean()) if len(log) else 0.0

    @property
    def excludes_seen(self) -> bool:
        """Whether lists leave out seen items by default: true of films, not of groceries."""
        return bool(self.counted_repeat_share <= sg.RARE_REPEATS)

    def fingerprint(self) -> str:
        """A digest of the ids, the histories, their times and types, and the table of items."""
        digest = hashlib.sha256(json.dumps([self.user_ids.tolist(), self.item_ids.tolist()]).encode())
        for array in (self.histories.lengths, self.histories.values, self.times, self.types):
            if array is not None:
                digest.update(array.astype("<i8").tobytes())
        if self.event_types is not None:
            digest.update(repr(self.event_types).encode())
        for name, values in self.items.of(self.item_ids).columns.items() if self.items else ():
            digest.update(name.encode())
            digest.update(
                json.dumps(values.tolist()).encode() if values.dtype == object else values.tobytes()
            )
        return digest.hexdigest()

    def events(self, *, by_time: bool = True) -> Iterator[tuple[str, str, int | None]]:
        """`(user, item, time)` in time order, or else in the source's.

        A time is in nanoseconds since 1970, or None if the log has none.
        """
        order = self._order(by_time)
        times = [None] * len(self) if self.times is None else _stream_times(self.times[order])
        users, items = self.histories.owners()[order], self.histories.values[order]
        return zip(self.user_ids[users], self.item_ids[items], times, strict=True)

    def typed_events(self) -> Iterator[tuple[str, str, int | None, *tuple[str, ...]]]:
        """`events()`, each with its type last if the log has types."""
        if self.event_types is None or self.types is None:
            return self.events()
        names = np.array(self.event_types.names, object)[self.types[self._order(True)]]
        return ((*event, name) for event, name in zip(self.events(), names, strict=True))

    def _order(self, by_time: bool) -> Int[np.ndarray, " events"]:
        return np.lexsort((self.rows, self.times) if by_time and self.times is not None else (self.rows,))

    def where(self, keep: Bool[np.ndarray, " events"]) -> "Log":
        """Only some events, with the same id tables."""
        return self.at(keep, self.histories.where(keep))

    def at(self, events: np.ndarray, histories: Sequences) -> "Log":
        """The `events` of a mask or of indices, whose items are grouped as `histories`."""
        times, types = (None if each is None else each[events] for each in (self.times, self.types))
        return replace(self, histories=histories, times=times, rows=self.rows[events], types=types)

    def is_target(self) -> Bool[np.ndarray, " events"]:
        """Whether each event is of a type to predict."""
        if self.event_types is None or self.types is None:
            return np.ones(len(self), bool)
        return self.event_types.targeted[self.types]

    def targeted(self) -> "Log":
        """Only those events."""
        return self if (chosen := self.is_target()).all() else self.where(chosen)

    def filter(self, min_count: int = 5, *, iterate: bool = False) -> "Log":
        """Drop the users and items that have fewer than `min_count` events.

        One pass counts both before it drops either, as the NSSR paper does, so some may end below the
        count. `iterate=True` repeats until none does, which gives the k-core.
        """
        log = self
        while True:
            items, lengths = log.histories.values, log.histories.lengths
            keep = (log.item_counts() >= min_count)[items] & np.repeat(lengths >= min_count, lengths)
            log = log.where(keep)
            if keep.all() or not iterate:
                break
        if not len(log):
            raise ValueError(f"no events are left with a minimum count of {min_count}: use a lower one")
        if log.reading and len(log) < len(self):
            rare = {f"of users or items with under {min_count} events": len(self) - len(log)}
            log = replace(log, reading=log.reading + Reading({}, 0, rare, []))
        return log.compact()

    def compact(self) -> "Log":
        """Without the ids that have no event."""
        users, items = self.histories.lengths > 0, self.item_counts() > 0
        renumbered = (np.cumsum(items, dtype=np.int32) - 1)[self.histories.values]
        histories = Sequences(renumbered, self.histories.lengths[users])
        return replace(
            self, user_ids=self.user_ids[users], item_ids=self.item_ids[items], histories=histories
        )
