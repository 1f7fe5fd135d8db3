"""A server's folder: the journal, which is the truth, and a snapshot of what has been learned from it."""

import logging
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

import streamgraph as sg
from nssr_jax.data.provenance import user_digest
from nssr_jax.server.forking import run_in_copy
from nssr_jax.server.journal import Journal, has_journal
from nssr_jax.serving.live import LiveRecommender
from nssr_jax.serving.recommender import Recommender
from nssr_jax.serving.typed import is_target, stored_types, takes_type

SNAPSHOT_FILE = "nssr-graph.snapshot"
FIRST_EVENTS = 200_000  # of the model's own, for a new graph: earlier ones would have faded
JUDGING_SHARE = 0.02  # of the time, at most, goes to the lists by which the weights are chosen

logger = logging.getLogger(__name__)


def prepare(folder: Path) -> None:
    """Make the folder, for its owner alone. One with other files is refused: `read_log` would skip them."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    others = [path for path in folder.iterdir() if path.name[0] != "." and path.name != "lost+found"]
    if others and not has_journal(folder):
        raise FileExistsError(f"{folder} is not empty and holds no journal; choose another folder")


class State:
    """Opens a prepared `folder`, and brings `live` up to the journal's end. `caps` are settings of `Fused`.

    `position` is the last event's that has been learned, and `saved` that of the snapshot.
    """

    def __init__(self, folder: Path, model: Recommender, caps: dict[str, int]) -> None:
        self.journal, self._path = Journal(folder, writable=True), folder / SNAPSHOT_FILE
        deleted = self.journal.deletions()
        graph, extra = self._opened(len(deleted)) or (sg.Fused(), {})
        vars(graph).update(caps, exclude_seen=model.exclude_seen)
        self.position = self.saved = extra.get("position", 0)
        self._deletions, self._judge_from = len(deleted), 0.0
        self.stale = extra.get("deletions") != len(deleted)  # whether a snapshot is wanted at once

        # The journal has only what a user did after their deletion, so deletions come first.
        if missed := set(deleted[extra.get("deletions", 0) :]):
            for user in [user for user in graph.users if user_digest(user) in missed]:
                graph.forget(user)
        if not extra:
            self._teach_own_events(graph, model, set(deleted))
        # Before the model's histories are introduced, since a refitted one has these events too.
        newer = []
        for user, item, time, type in self._unlearned(model):
            graph.learn(user, item, time, type, seen=is_target(model, type))
            newer += [item] * (time > (model.catalogue.latest or -1))
        self.live = LiveRecommender(
            model, graph, extra | {"deleted": deleted, "unavailable": self.journal.unavailable()}
        )
        for item in newer:
            self.live.trend.note(item)

    def learn(self, count: int) -> bool:
        """Up to `count` of the journal's new events. Returns whether there may be more."""
        with self.live.lock:
            before = self.position
            for event in self._next(self.live.model, count):
                judge = (started := perf_counter()) > self._judge_from
                self.live.learn(*event, judge=judge)
                if judge:
                    self._judge_from = started + (perf_counter() - started) / JUDGING_SHARE
            return self.position - before >= count

    def forget(self, user: str) -> None:
        """After the journal has."""
        with self.live.lock:
            self.live.forget(user)
            self._deletions, self.stale = self._deletions + 1, True

    def use(self, model: Recommender) -> None:
        self.live.use(model)
        self.live.graph.exclude_seen, self.stale = model.exclude_seen, True

    def save(self) -> None:
        """Replace the snapshot, while other threads go on."""

        def write() -> None:
            extra = self.live.state() | {"position": self.position, "deletions": self._deletions}
            self.live.graph.save(unfinished, extra | {"deleted": [], "unavailable": []})

        position, self.stale = self.position, False
        try:
            # This process renames it, so that the copy of a killed server replaces no later snapshot.
            with sg.replacing(self._path) as unfinished:
                run_in_copy(write, self.live.lock)
        except OSError:
            self.stale = True
            raise
        self.saved = position

    def _opened(self, deletions: int) -> tuple[Any, dict[str, Any]] | None:
        if not self._path.exists():
            return None
        try:
            graph, extra = sg.load_with_extra(self._path)
            if extra["position"] > self.journal.last_position() or extra["deletions"] > deletions:
                raise ValueError(f"{self._path} is ahead of the journal")
        except ValueError as error:
            logger.warning("%s; learning the whole journal again", error)
            return None
        return graph, extra

    def _teach_own_events(self, graph: sg.Fused, model: Recommender, deleted: set[str]) -> None:
        """So that a new graph has edges from the start. A model without times cannot tell its latest."""
        if model.users is None or (times := model.users.histories.times) is None:
            return
        histories, first = model.users.histories, self.journal.after(0, 1)
        order = np.argsort(times, kind="stable")
        order = order[times[order] < (first[0][3] if first else np.inf)][-FIRST_EVENTS:]
        users, items = model.users.ids[histories.owners()[order]], model.item_ids[histories.values[order]]
        typed: list[Any] = [column[order].tolist() for column in stored_types(model)] or [
            repeat(None),
            repeat(True),
        ]
        for user, item, time, type, seen in zip(users, items, times[order].tolist(), *typed, strict=False):
            if not deleted or user_digest(user) not in deleted:
                graph.learn(user, item, sg.Nanoseconds(time), type, seen=seen)

    def _unlearned(self, model: Recommender) -> Iterator[tuple[str, str, int, str | None]]:
        before = None
        while before != self.position:
            before = self.position
            yield from self._next(model, 10_000)

    def _next(self, model: Recommender, count: int) -> Iterator[tuple[str, str, int, str | None]]:
        for position, user, item, time, type in self.journal.after(self.position, count):
            self.position = position
            if takes_type(model, type):  # else it was accepted under another model
                yield user, item, sg.Nanoseconds(time), type
