"""What all streaming models share: seen items, filling up with popular ones, and snapshots."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Set
from heapq import nlargest
from itertools import filterfalse, islice
from typing import Any, Protocol, Self

from streamgraph import snapshots
from streamgraph.histories import Histories, User
from streamgraph.leaderboard import UNIT

RARE_REPEATS = 0.02
NOTHING: frozenset[int] = frozenset()


class Learner(Protocol):
    """All that `prequential` needs of a model."""

    def learn(self, user: Any, item: Any, time: Any, /) -> object: ...

    def recommend(self, user: Any, k: int, /) -> list[Any]: ...


def require_count(name: str, value: Any, least: int = 1) -> None:
    if not hasattr(value, "__index__") or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def first_items(order: Iterable[int], k: int, hidden: Set[int]) -> list[int]:
    """The first `k` items that are not hidden."""
    return [*islice(filterfalse(hidden.__contains__, order), k)]


def highest(scores: dict[int, float], k: int) -> list[int]:
    """The `k` items of the highest scores, with ties to the item seen first."""
    least = nlargest(k, scores.values())[-1] if len(scores) > k else -math.inf
    leaders = sorted([index for index, score in scores.items() if score >= least])
    return sorted(leaders, key=scores.__getitem__, reverse=True)[:k]


class StreamModel(ABC):
    def __init__(self, histories: Histories, exclude_seen: bool | None, fill: bool) -> None:
        self.histories, self.exclude_seen, self.fill = histories, exclude_seen, fill
        if fill:
            histories.popularity()

    @abstractmethod
    def learn(self, user: Hashable, item: Hashable, time: Any = None) -> None: ...

    def recommend(self, user: Hashable, k: int = 10) -> list[Any]:
        """Up to `k` items, best first. With `fill`, popular items complete a short list."""
        if type(k) is not int or not 0 < k < UNIT:
            require_count("k", k)
            k = min(int(k), UNIT)
        histories = self.histories
        known = histories.users.get(user)
        hidden = NOTHING if known is None else self._hidden(known)
        best = [] if known is None else self._best(user, known, k, hidden)
        if self.fill and len(best) < k:
            best = [*dict.fromkeys(best + first_items(histories.popularity().indices(), k, hidden))][:k]
        items = histories.items
        return [items[index] for index in best]

    def excludes_seen(self) -> bool:
        """`exclude_seen=None` follows the stream: seen items are excluded for as long as repeats are rare."""
        if self.exclude_seen is None:
            return self.histories.repeats <= RARE_REPEATS * self.histories.events
        return self.exclude_seen

    def save(self, path: str | os.PathLike[str], extra: Any = None) -> None:
        """Replace the snapshot at `path` in one step. `extra`, such as a stream position, is stored too."""
        snapshots.write(
            path,
            {
                "model": type(self).__name__,
                "settings": self.settings(),
                "state": self.state(),
                "extra": extra,
            },
        )

    def settings(self) -> dict[str, Any]:
        """The keyword arguments that make a model like this one."""
        return {"exclude_seen": self.exclude_seen, "fill": self.fill}

    def state(self) -> dict[str, Any]:
        return self.histories.state()

    @classmethod
    @abstractmethod
    def restored(cls, settings: dict[str, Any], state: dict[str, Any]) -> Self: ...

    def _hidden(self, user: User) -> Set[int]:
        return user.seen if self.exclude_seen or self.excludes_seen() else NOTHING

    @abstractmethod
    def _best(self, name: Hashable, user: User, k: int, hidden: Set[int]) -> list[int]:
        """The indices of up to `k` items for a known user."""
