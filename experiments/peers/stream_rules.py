"""Two rules of thumb that a streaming model has to beat."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from heapq import nlargest
from typing import Any


class RecentPop:
    """The items with the most events among the last `window`."""

    def __init__(self, window: int, exclude_seen: bool) -> None:
        self.window, self.exclude_seen = window, exclude_seen
        self.latest: deque[Hashable] = deque()
        self.counts: Counter[Hashable] = Counter()
        self.seen: defaultdict[Hashable, set[Hashable]] = defaultdict(set)

    def learn(self, user: Hashable, item: Hashable, time: Any = None) -> None:
        self.seen[user].add(item)
        self.latest.append(item)
        self.counts[item] = self.counts.pop(item, 0) + 1
        if len(self.latest) > self.window:
            self.counts[oldest := self.latest.popleft()] -= 1
            if not self.counts[oldest]:
                del self.counts[oldest]

    def recommend(self, user: Hashable, k: int) -> list[Hashable]:
        hidden = self.seen.get(user, ()) if self.exclude_seen else ()
        return [item for item in _leaders(self.counts, k + len(hidden)) if item not in hidden][:k]


class BuyAgain(RecentPop):
    """The user's own items, the most bought first, and then recently popular ones.

    A purchase counts `decay` times as much with each later basket.
    """

    def __init__(self, decay: float, window: int, exclude_seen: bool) -> None:
        super().__init__(window, exclude_seen)
        self.decay = decay
        self.bought: defaultdict[Hashable, dict[Hashable, float]] = defaultdict(dict)
        self.times: dict[Hashable, Any] = {}

    def learn(self, user: Hashable, item: Hashable, time: Any = None) -> None:
        super().learn(user, item, time)
        if time != self.times.get(user):
            self.bought[user] = {own: count * self.decay for own, count in self.bought[user].items()}
        self.times[user] = time
        self.bought[user][item] = self.bought[user].pop(item, 0) + 1

    def recommend(self, user: Hashable, k: int) -> list[Hashable]:
        return [*dict.fromkeys(_leaders(self.bought.get(user, {}), k) + super().recommend(user, k))][:k]


def _leaders(counts: dict[Hashable, Any], k: int) -> list[Hashable]:
    """Ties go to the item counted last."""
    return nlargest(k, reversed(counts), key=counts.__getitem__)
