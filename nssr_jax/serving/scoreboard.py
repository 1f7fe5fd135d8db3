"""A streaming model's ranks so far, as metrics with 95% intervals."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import streamgraph as sg
from nssr_jax.evaluation.intervals import wilson

GROUPS = 4096  # users are hashed into this many, which bounds the state and still shows how they differ
UNGROUPED = -1  # for the ranks of a state that did not note users
ENOUGH_BASKETS = 100


class Scoreboard:
    """Scores by basket or event by event. Until enough baskets have been scored, it does both.

    `saved` is an earlier `state()`.
    """

    def __init__(self, model: sg.Learner, k: int, baskets: bool, saved: dict[str, Any] | None = None) -> None:
        saved = saved or {"lists": 0, "ranks": [], "event_ranks": []}
        self._examiner, self._event_examiner = sg.Examiner(model, k, baskets), sg.Examiner(model, k)
        self._examiner.lists = saved["lists"]
        self._ranks, self._event_ranks = (
            Counter({(group, rank): count for group, rank, count in saved[name]})
            for name in ("ranks", "event_ranks")
        )

    @staticmethod
    def state_of(rank_counts: Iterable[list[int]]) -> dict[str, Any]:
        """The `state()` for `[rank, count]` pairs of unknown users."""
        ranks = [[UNGROUPED, rank, count] for rank, count in rank_counts]
        return {"lists": sum(count for *_, count in ranks), "ranks": ranks, "event_ranks": []}

    def state(self) -> dict[str, Any]:
        tallies = {"ranks": self._ranks, "event_ranks": self._event_ranks if self._scores_both() else {}}
        rows = {name: [[*key, count] for key, count in tally.items()] for name, tally in tallies.items()}
        return rows | {"lists": self._examiner.lists}

    def score(self, user: str, item: str, time: int | None, scored: bool, mid_basket: bool) -> None:
        """Rank an event that is about to be learned. `mid_basket`: some of its basket has been learned."""
        examiner = self._examiner
        lists = examiner.lists
        rank = examiner.rank(user, item, time, scored and not (mid_basket and examiner.baskets))
        if rank is not None:
            self._ranks[_group(user), rank] += 1
        if scored and self._scores_both():
            if examiner.lists == lists:  # else the list is fresh, and serves both
                rank = self._event_examiner.rank(user, item, time, True)
            self._event_ranks[_group(user), rank] += 1

    def open(self, user: str, time: int | None, scored: bool) -> None:
        """Before an event of a type that is not scored, which may yet be the first of a basket that is."""
        if self._examiner.baskets and time is not None:
            self._examiner.rank(user, "", time, scored)

    def row(self) -> dict[str, Any]:
        """Event by event if few baskets could be scored and that way scores far more events."""
        by_basket, k = self._ranks.total(), self._examiner.k
        too_few = self._scores_both() and self._event_ranks.total() > 2 * by_basket
        ranks = self._event_ranks if too_few else self._ranks
        row: dict[str, Any] = {"baskets": self._examiner.baskets and not too_few, "scored": ranks.total()}
        if too_few:
            row["scored_by_basket"] = by_basket
        overall, groups = Counter[int](), defaultdict[int, dict[int, int]](dict)
        for (group, rank), count in ranks.items():
            overall[rank] += count
            groups[group][rank] = count
        groups.pop(UNGROUPED, None)
        grouped = [counts for _, counts in sorted(groups.items())]  # so that sums round alike after a restart
        sizes = [sum(counts.values()) for counts in grouped]
        for cutoff in sorted({1, min(5, k), min(10, k), k}):
            by_group = [sg.metrics(counts, cutoff) for counts in grouped]
            for name, mean in sg.metrics(overall, cutoff).items():
                worth = row["scored"] / _design_effect([means[name] for means in by_group], sizes)
                row[f"{name}@{cutoff}"] = mean if ranks else None
                row[f"{name}@{cutoff}_ci"] = wilson(mean, worth) if ranks else None
        return row

    def _scores_both(self) -> bool:
        return self._examiner.lists < ENOUGH_BASKETS and self._examiner.baskets


@lru_cache(maxsize=1 << 16)
def _group(user: str) -> int:
    return zlib.crc32(user.encode(errors="surrogatepass")) % GROUPS


def _design_effect(means: list[float], sizes: list[int]) -> float:
    """How many events are worth one independent event, since those of one user are alike."""
    if not (total := sum(sizes)):
        return 1
    mean = sum(value * size for value, size in zip(means, sizes, strict=True)) / total
    if len(sizes) == 1 or not 0 < mean < 1:  # nothing shows how users differ, so each counts once
        return total / len(sizes)
    squares = sum(((value - mean) * size) ** 2 for value, size in zip(means, sizes, strict=True))
    return max(1, squares * len(sizes) / (len(sizes) - 1) / (total * mean * (1 - mean)))
