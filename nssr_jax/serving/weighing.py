"""How much each term of a live list weighs: as in the blend that has lately ranked best."""

from itertools import product

import numpy as np
from jaxtyping import Float

from nssr_jax.serving.candidates import Candidates

# Chosen on the warm-up of three streams. The first of each holds until another has done better.
GRAPH_WEIGHTS = ((1, 0), (0, 1))  # the whole graph; or its edges, for a model with the trend and the repeats
TREND_WEIGHTS = (0, 1 / 10, 1 / 4)
MODEL_WEIGHTS = (1 / 6, 1 / 48, 1 / 24, 1 / 12, 1 / 3, 2 / 3, 4 / 3, 8 / 3)
BLENDS = np.array([(*graph, *rest) for graph, *rest in product(GRAPH_WEIGHTS, TREND_WEIGHTS, MODEL_WEIGHTS)])
TERMS = ("graph", "edges", "trend", "model")
JUDGED_RANKS = 20
MEMORY = 0.9997
HEAD_START = 0.5  # of the first blend, so that one lucky event does not decide

GAINS = np.append(1 / np.log2(np.arange(JUDGED_RANKS) + 2), 0)


class Weighing:
    """`merits` has each blend's faded sum of discounted gains."""

    def __init__(self, merits: list[float] | None = None) -> None:
        self.merits = np.zeros(len(BLENDS))
        self.merits[: len(merits or ())] = merits or ()  # earlier releases had only the first blends
        self._basket: tuple[str, float] | None = None

    @property
    def weights(self) -> Float[np.ndarray, " terms"]:
        leader = self.merits.argmax()
        return BLENDS[leader if self.merits[leader] > self.merits[0] + HEAD_START else 0]

    def open(self, candidates: Candidates, user: str, time: float | None) -> None:
        """Start to judge a basket, by the `candidates` from before it."""
        self._basket, self._judged = None if time is None else (user, time), 0
        self._items, self._scores = candidates.items, BLENDS @ candidates.terms
        self.merits *= MEMORY

    def is_open(self, user: str, time: float | None) -> bool:
        return self._basket == (user, time)

    def close(self) -> None:
        self._basket = None

    def judge(self, item: int | None) -> None:
        """The open basket's next item. Later ones count for less, so that no huge basket decides."""
        self._judged += 1
        for place in np.flatnonzero(self._items == (-1 if item is None else item)):
            ranks = (self._scores >= self._scores[:, place, None]).sum(1)
            self.merits += GAINS.take(ranks - 1, mode="clip") / self._judged**0.5
