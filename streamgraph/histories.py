"""Who has had which item. Items are numbered in the order that the stream first shows them."""

from collections.abc import Hashable, Iterable
from typing import Any

from streamgraph.leaderboard import Leaderboard


class User:
    """`sequence` has the items that came in time order; `seen` has the late ones too."""

    __slots__ = ("seen", "sequence", "time")

    def __init__(self, sequence: list[int], seen: set[int], time: Any) -> None:
        self.sequence, self.seen, self.time = sequence, seen, time


class Histories:
    def __init__(self) -> None:
        self.items: list[Hashable] = []
        self.indices: dict[Hashable, int] = {}
        self.item_events: list[int] = []
        self.users: dict[Hashable, User] = {}
        self.events = 0
        self.late_events = 0
        self.repeats = 0
        self._popularity: Leaderboard | None = None

    def record(self, user: Hashable, item: Hashable, time: Any) -> tuple[int, int | None]:
        """Note an event. Returns the item's index, and that of the item it follows, if any.

        An event earlier than its user's latest is late: it counts as seen, but follows nothing, and
        nothing will follow it.
        """
        # All that can raise comes first, so a bad event changes nothing.
        known, index = self.users.get(user), self.indices.get(item)
        late = known is not None and time is not None and known.time is not None and time < known.time
        if index is None:
            index = self._add_item(item)
        self.events += 1
        self.item_events[index] += 1
        if self._popularity is not None:
            self._popularity.promote(index, self.item_events[index])
        if known is None:
            self.users[user] = User([index], {index}, time)
            return index, None
        if index in known.seen:
            self.repeats += 1
        else:
            known.seen.add(index)
        if late:
            self.late_events += 1
            return index, None
        if time is not None:
            known.time = time
        known.sequence.append(index)
        return index, known.sequence[-2]

    def introduce(self, user: Hashable, items: Iterable[Hashable]) -> User:
        """Put items before a user's own, except those that the user has had. They count as no events."""
        known, indices = self.users.setdefault(user, User([], set(), None)), self.indices
        earlier = [indices[item] if item in indices else self._add_item(item) for item in items]
        known.sequence[:0] = [index for index in earlier if index not in known.seen]
        known.seen.update(earlier)
        return known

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
            "late": self.late_events,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Fill a new, empty object."""
        for item in state["items"]:
            self._add_item(item)
        self.item_events, self.late_events = state["item_events"], state["late"]
        self.events = sum(self.item_events)
        self._popularity = None
        for name, time, sequence, late in state["users"]:
            self.users[name] = User(sequence, {*sequence, *late}, time)
        self.repeats = self.events - sum(len(user.seen) for user in self.users.values())

    def _add_item(self, item: Hashable) -> int:
        self.indices[item] = index = len(self.items)
        self.items.append(item)
        self.item_events.append(0)
        return index
