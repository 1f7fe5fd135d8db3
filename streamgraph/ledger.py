"""Who has had which item. Items are numbered in the order that the stream first shows them."""

from collections.abc import Hashable, Iterable
from typing import Any

from streamgraph.leaderboard import Leaderboard
from streamgraph.times import FEW_USERS, NANOSECONDS_FROM, SECOND, comparable, horizon, nanoseconds

# Seen items are excluded while at most RARE_REPEATS of the counted events are repeats. A user's events count
# only up to these caps, so that no bot decides for everyone.
RARE_REPEATS = 0.02
COUNTED_EVENTS, COUNTED_REPEATS = 500, 5


class User:
    """`sequence` has the items that came in time order; `seen` has the late ones too.

    `events_left` and `repeats_left` are how many more of this user's count toward the seen-items rule.
    """

    __slots__ = ("events_left", "repeats_left", "seen", "sequence", "time")

    def __init__(
        self, sequence: list[int], seen: set[int], time: Any, events_left: int, repeats_left: int
    ) -> None:
        self.sequence, self.seen, self.time = sequence, seen, time
        self.events_left, self.repeats_left = events_left, repeats_left


class Ledger:
    """With `measures_time`, a time that can only be compared, such as text, is refused."""

    def __init__(self, measures_time: bool = False) -> None:
        self.items: list[Hashable] = []
        self.indices: dict[Hashable, int] = {}
        self.item_events: list[int] = []
        self.users: dict[Hashable, User] = {}
        self.events = self.late_events = self.repeats = 0
        self.uncounted_events = self.counted_repeats = 0
        self._popularity: Leaderboard | None = None
        self._read_time = nanoseconds if measures_time else comparable
        self._horizon: float | None = None  # as last found, since finding it reads every user

    def record(self, user: Hashable, item: Hashable, time: Any, seen: bool = True) -> tuple[int, int | None]:
        """Note an event. Returns the item's index, and that of the item it follows, if any.

        An event earlier than its user's latest is late, unless that one is a stray. A late event counts as
        seen, but follows nothing, and nothing will follow it. One that is not `seen` is no repeat either.
        """
        # All that can raise comes first, so a bad event changes nothing.
        known, index = self.users.get(user), self.indices.get(item)
        late = False
        if time is not None:
            # The commonest cases of `_read_time`, without the cost of a call.
            if type(time) is int and time >= 0:
                time = time * SECOND if time < NANOSECONDS_FROM else time
            elif type(time) is float and 0.0 <= time < 1e10:
                time *= 1e9
            else:
                time = self._read_time(time)
            try:
                if known is not None and known.time is not None and time < known.time:
                    late = not self._is_stray(known.time, time)
            except TypeError:
                raise TypeError(f"a time must compare with the user's earlier ones: {time!r}") from None
        if index is None:
            index = self._add_item(item)
        self.events += 1
        self.item_events[index] += 1
        if self._popularity is not None:
            self._popularity.promote(index, self.item_events[index])
        if known is None:
            had = {index} if seen else set()
            self.users[user] = User([index], had, time, COUNTED_EVENTS - seen, COUNTED_REPEATS)
            self.uncounted_events += not seen
            return index, None
        if not seen:
            pass
        elif index not in known.seen:
            known.seen.add(index)
        else:
            self.repeats += 1
            if known.events_left:
                self.counted_repeats += 1
                known.repeats_left -= 1
                if not known.repeats_left:
                    known.events_left = 1  # this one
        if known.events_left and seen:
            known.events_left -= 1
        else:
            self.uncounted_events += 1
        if late:
            self.late_events += 1
            return index, None
        if time is not None:
            known.time = time
        known.sequence.append(index)
        return index, known.sequence[-2]

    def counted_share(self) -> float:
        """The share of repeats among the events that count toward the seen-items rule."""
        return self.counted_repeats and self.counted_repeats / (self.events - self.uncounted_events)

    def numbered(self, items: Iterable[Hashable]) -> list[int]:
        """Their indices. Those that are new are added, without any event."""
        return [self.indices[item] if item in self.indices else self._add_item(item) for item in items]

    def user(self, name: Hashable) -> User:
        """Added, with nothing had, if new."""
        return self.users.setdefault(name, User([], set(), None, COUNTED_EVENTS, COUNTED_REPEATS))

    def popularity(self) -> Leaderboard:
        """Items by their number of events, kept up to date from the first call on."""
        if self._popularity is None:
            self._popularity = Leaderboard(1, enumerate(self.item_events))
        return self._popularity

    def state(self) -> dict[str, Any]:
        users = [
            [name, user.time, user.sequence, sorted(user.seen.difference(user.sequence))]
            for name, user in self.users.items()
        ]
        return {
            "items": self.items,
            "item_events": self.item_events,
            "users": users,
            "events_left": [user.events_left for user in self.users.values()],
            "repeats_left": [user.repeats_left for user in self.users.values()],
            "counted": [self.events - self.uncounted_events, self.counted_repeats],
            "late": self.late_events,
            "horizon": self._horizon,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Fill a new, empty object."""
        for item in state["items"]:
            self._add_item(item)
        self.item_events, self.late_events = state["item_events"], state["late"]
        self.events = sum(self.item_events)
        self._popularity, self._horizon = None, state["horizon"]
        users = zip(state["users"], state["events_left"], state["repeats_left"], strict=True)
        for (name, time, sequence, late), events_left, repeats_left in users:
            self.users[name] = User(sequence, {*sequence, *late}, time, events_left, repeats_left)
        self.repeats = self.events - sum(len(user.seen) for user in self.users.values())
        counted_events, self.counted_repeats = state["counted"]
        self.uncounted_events = self.events - counted_events

    def _is_stray(self, latest: Any, time: Any) -> bool:
        """Whether a user's `latest` time is far ahead of the stream, to which `time` comes back."""
        if not isinstance(time, int | float) or (self._horizon is not None and latest <= self._horizon):
            return False
        times = [time, *(user.time for user in self.users.values() if isinstance(user.time, int | float))]
        limit = horizon(times)
        if len(times) >= FEW_USERS:
            self._horizon = limit
        return time <= limit < latest

    def _add_item(self, item: Hashable) -> int:
        self.indices[item] = index = len(self.items)
        self.items.append(item)
        self.item_events.append(0)
        return index
