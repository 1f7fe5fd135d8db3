"""River's FunkMF behind `learn` and `recommend`, with ISGD's settings."""

from collections.abc import Hashable
from typing import Any

from river import optim, reco


class RiverFunkMF:
    def __init__(self, factors: int, passes: int, rate: float, regularization: float, **_: Any) -> None:
        start = optim.initializers.Normal(0, 0.1, seed=0)
        self.model = reco.FunkMF(factors, optim.SGD(rate), l2=regularization, initializer=start, seed=0)
        self.passes = passes
        self.seen: dict[Hashable, set[Hashable]] = {}
        self.items: dict[Hashable, None] = {}

    def learn(self, user: Any, item: Any, time: Any = None) -> None:
        for _ in range(self.passes):
            self.model.learn_one(user, item, 1.0)
        self.seen.setdefault(user, set()).add(item)
        self.items[item] = None

    def recommend(self, user: Any, k: int = 10) -> list[Any]:
        return self.model.rank(user, self.items.keys() - self.seen[user])[:k] if user in self.seen else []  # type: ignore[arg-type]
