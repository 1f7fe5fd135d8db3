"""Streaming models' way through files and pipes, kept in one snapshot so that no event counts twice."""

import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout

import nssr_jax as nj
import streamgraph as sg
from nssr_jax.serving.learned_events import Event, LearnedEvents
from nssr_jax.serving.scoreboard import Scoreboard
from nssr_jax.serving.typed import takes_type

BATCH = 20_000
BASKET = itemgetter(0, 2)  # of an event: its user and time
WORK_A_SAVE = 5  # work this many times as long as a save takes before the next


@dataclass(frozen=True)
class Settings:
    """What a state remembers. `algorithm` has one or more of `sg.ALGORITHMS`, with commas between.

    `target_event` has the types to score. Only `fused` learns the others, which make no item seen.
    """

    algorithm: str = "fused"
    exclude_seen: bool | None = None
    baskets: bool = True
    k: int = 10
    target_event: list[str] | None = None


@contextmanager
def claimed(state: Path | None, by: str = "stream") -> Iterator[None]:
    """Keep other streams from `state`, or refuse at once if one has it. A kill lets go of it."""
    if state is None:
        yield
        return
    target = state.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # A file of its own, since the state is replaced at each save. The state's name may be too long to add to.
    lock = FileLock(target.with_name(f".{target.name[:50]}.{zlib.crc32(os.fsencode(target.name)):08x}.lock"))
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        raise BlockingIOError(f"another {by} is using {state}: stop it, or use another state") from None
    with held:
        yield


class Replay:
    """Takes one file or pipe. `given` has some of `Settings`; the others are the state's, or the defaults.

    A `trained` recommender is blended with `fused` from the first event after its own log.
    """

    def __init__(
        self, state: Path | None, given: dict[str, Any], trained: "nj.Recommender | None" = None
    ) -> None:
        self._state, self._trained, self._due, self._unsaved = state, trained, 0.0, False
        self._live: nj.LiveRecommender | None = None
        if "algorithm" in given:
            names = [name.strip().replace("-", "_") for name in given["algorithm"].split(",")]
            given = given | {"algorithm": ",".join(dict.fromkeys(names))}
        if trained is not None:
            given = _with_targets_of(trained, given)
        extra = self._resume(state, given) if state and state.exists() else self._start(given)
        if trained is not None and "fused" not in self._models:
            raise ValueError(f"a model is blended with fused, not with {self.settings.algorithm}")
        if trained is None and "merits" in extra:
            raise ValueError(f"{state} was blended with a trained model: pass it, or a newer one, as --model")
        self._live_state = {name: extra.get(name) for name in ("merits", "trend")}
        self._warmup = extra.get("warmup", 0)
        self._learned = LearnedEvents(extra.get("learned"))
        # Scores from before a model was blended in were the graph's alone.
        scores = extra.get("scores") if trained is None or "merits" in extra else None
        self._learners: dict[str, Any] = dict(self._models)
        self._boards = self._scoreboards(scores or [None] * len(self._models))
        # It tells which users are known, so that all are scored on the same events.
        self._lead = self._models.get("fused") or next(iter(self._models.values()))

    def run_file(self, events: Sequence[Event], warmup: float) -> int:
        """Go through a file's events in time order. Returns how many had been learned before.

        The share `warmup` of a state's first events only trains.
        """
        new = self._learned.new_in_file(events := self._usable(events))
        if not self._lead.events:
            self._warmup = int(warmup * len(events))
        if self.settings.baskets:
            new = list(sg.in_baskets(new))
        start = 0
        while start < len(new):
            end = min(start + BATCH, len(new))
            while end < len(new) and new[end][2] is not None and BASKET(new[end]) == BASKET(new[end - 1]):
                end += 1  # so that a kill splits no basket
            self.feed(new[start:end], self._warmup)
            self.save(only_if_due=end < len(new))
            start = end
        return len(events) - len(new)

    def run_pipe(
        self, batches: Iterable[Sequence[Event]], on_list: Callable[[str, list[str]], object] | None = None
    ) -> int:
        """Learn each batch as it comes, and save however the batches end. Returns as `run_file` does.

        `on_list` gets each user of a batch, and the first algorithm's new list for them.
        """
        skipped = 0
        try:
            for batch in batches:
                events = self._usable(
                    [(user, item, when and sg.Nanoseconds(when), *type) for user, item, when, *type in batch]
                )
                self.feed(new := self._learned.new_in_pipe(events))
                skipped += len(events) - len(new)
                if on_list:
                    learner = next(iter(self._learners.values()))
                    for user in dict.fromkeys(event[0] for event in events):
                        on_list(user, learner.recommend(user, self.settings.k))
                self.save(only_if_due=True)
        finally:
            self.save()
        return skipped

    def feed(self, events: Sequence[Event], warmup: int = 0) -> None:
        """Score and learn new events. Until the models have had `warmup` in all, they only learn."""
        until, lead, before = self._trained_until(events), self._lead, self._lead.events
        try:
            for count, (user, item, when, *type) in enumerate(events, before):
                # The trained model may have seen an early event, so scoring it would leak.
                early = until is not None and (cast(int, when) <= until or self._is_foreign(*type))
                if until is not None and not early and not self._live:
                    self._blend()
                scored = count >= warmup and not early and lead.knows(user)
                mid_basket = scored and when is not None and lead.last_time(user) == when
                learners = self._models if early else self._learners
                if type and not self._is_target(*type):
                    for board in self._boards:
                        board.open(user, when, scored and not mid_basket)
                    unseen = {"seen": False} if learners["fused"] is lead else {}  # a blend knows its targets
                    learners["fused"].learn(user, item, when, *type, **unseen)
                    continue
                for board in self._boards:
                    board.score(user, item, when, scored, mid_basket)
                for name, learner in learners.items():
                    learner.learn(user, item, when, *(type if name == "fused" else ()))
        finally:
            if self._state and lead.events > before:
                self._learned.add(events[: lead.events - before])
                self._unsaved = True

    def save(self, only_if_due: bool = False) -> None:
        started = time.monotonic()
        if self._state and self._unsaved and not (only_if_due and started < self._due):
            first, *others = self._models.values()
            extra = {"replay": asdict(self.settings), "others": others, "warmup": self._warmup}
            extra |= {"learned": self._learned.state(), "scores": [board.state() for board in self._boards]}
            if self._trained:
                extra |= self._live.state() if self._live else self._live_state
            first.save(self._state, extra)
            self._due, self._unsaved = time.monotonic() + WORK_A_SAVE * (time.monotonic() - started), False

    def rows(self) -> list[dict[str, Any]]:
        """Each algorithm's counts and metrics, over everything that this state has seen."""
        return [
            {"model": "live" if self._trained and name == "fused" else name}
            | {
                "exclude_seen": model.excludes_seen(),
                "events": model.events,
                "late_events": model.late_events,
            }
            | board.row()
            for (name, model), board in zip(self._models.items(), self._boards, strict=True)
        ]

    def _start(self, given: dict[str, Any]) -> dict[str, Any]:
        usual = Settings(exclude_seen=self._trained.exclude_seen) if self._trained else Settings()
        self.settings = replace(usual, **given)
        self._models = {
            name: sg.create(name, exclude_seen=self.settings.exclude_seen)
            for name in self.settings.algorithm.split(",")
        }
        return {}

    def _resume(self, state: Path, given: dict[str, Any]) -> dict[str, Any]:
        first, extra = sg.load_with_extra(state)
        if not isinstance(extra, dict) or "replay" not in extra:
            raise ValueError(f"{state} was not written by nssr stream")
        for name, value in given.items():
            if (saved := extra["replay"].get(name)) != value:
                raise ValueError(f"{state} was made with {name} = {saved}, not {value}")
        if "learned" not in extra:  # a state of snapshot format 1
            extra |= {"others": [], "scores": [Scoreboard.state_of(extra["ranks"])]}
            extra["warmup"] = extra["file"].pop("warmup") or 0
            extra["learned"] = LearnedEvents.inferred(first, extra["file"]).state()
        self.settings = Settings(**extra["replay"])
        self._models = dict(zip(self.settings.algorithm.split(","), [first, *extra["others"]], strict=True))
        return extra

    def _is_target(self, type: str | None = None) -> bool:
        return type is None or not self.settings.target_event or type in self.settings.target_event

    def _is_foreign(self, type: str | None = None) -> bool:
        """Whether the trained model would refuse it, so that it goes to the graph alone."""
        return self._trained is not None and not takes_type(self._trained, type)

    def _usable(self, events: Sequence[Event]) -> Sequence[Event]:
        if "fused" in self._models or not self.settings.target_event:
            return events
        return [event for event in events if self._is_target(*event[3:])]

    def _scoreboards(self, states: list[Any]) -> list[Scoreboard]:
        return [
            Scoreboard(learner, self.settings.k, self.settings.baskets, state)
            for learner, state in zip(self._learners.values(), states, strict=True)
        ]

    def _blend(self) -> None:
        """Not before it is needed, since it tells the graph of the histories that the model holds."""
        assert self._trained and isinstance(self._lead, sg.Fused)
        self._learners["fused"] = self._live = nj.LiveRecommender(self._trained, self._lead, self._live_state)
        self._boards = self._scoreboards([board.state() for board in self._boards])

    def _trained_until(self, events: Sequence[Event]) -> int | None:
        if self._trained is None or not events:
            return None
        if (until := self._trained.catalogue.latest) is None or any(event[2] is None for event in events):
            raise ValueError(
                "--model needs times in its own log and in this one, to tell which events are new to it"
            )
        return until


def _with_targets_of(trained: "nj.Recommender", given: dict[str, Any]) -> dict[str, Any]:
    targets = sorted(trained.event_types.targets) if trained.event_types else []
    if given.get("target_event", targets) != targets:
        raise ValueError(f"the model predicts {', '.join(targets) or 'every event'}: drop --target-event")
    return given | {"target_event": targets} if targets else given
