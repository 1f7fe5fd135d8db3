"""Which events a stream's state has learned, so that files and pipes may overlap in any order."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Int

import streamgraph as sg
from nssr_jax.data.present import present

Event = tuple[str, str, int | None, *tuple[str | None, ...]]  # last comes its type, if it has one
Prints = Int[np.ndarray, " events"]
PRINT = np.dtype("<i8")


class LearnedEvents:
    """A fingerprint of every event's user, item and time. One object serves one source: a file or a pipe.

    A source's nth copy of an event is new if fewer than n were learned before the source began. But times
    may be as coarse as days, so a source that takes over in the midst of one may truly repeat an event of
    it. Such a source starts at the latest time, and lacks the events with which earlier sources opened that
    time. From its first new event on, all of its events at that time are new.
    """

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        self._facts = dict(state or {"prints": "", "latest": None, "openings": [], "file": None})
        self._prints = bytearray(base64.b64decode(self._facts.pop("prints")))
        self._known = np.sort(np.frombuffer(self._prints, PRINT))  # before this source
        self._matched = np.zeros(len(self._known) + 1, np.int32)  # of each run of equal prints, at its first
        self._takes_over: bool | None = None  # None until the source's first event
        self._handover_time, self._earlier_openings = self._facts["latest"], self._facts["openings"]
        self._last_times = dict(self._facts["undated"]["last_times"]) if "undated" in self._facts else {}
        self._opened = False  # whether this source has had an event at the latest time

    @classmethod
    def inferred(cls, model: sg.StreamModel, file: dict[str, Any]) -> Self:
        """For a state without fingerprints: who had what, up to when, and a digest of the last `file`."""
        times = [[user, time] for user in model.users if (time := model.last_time(user)) is not None]
        until = present(np.array([time for _, time in times])) if times else None
        pairs = []
        for user in model.users:
            history = model.history(user)
            pairs += [(user, item, None) for item in (*history, *{*model.seen(user)}.difference(history))]
        undated = {"until": until, "last_times": times, "file": file}
        prints = base64.b64encode(_fingerprints(pairs).tobytes())
        return cls({"prints": prints, "latest": None, "openings": [], "file": file, "undated": undated})

    def state(self) -> dict[str, Any]:
        return self._facts | {"prints": base64.b64encode(self._prints).decode()}

    def new_in_file(self, events: Sequence[Event]) -> list[Event]:
        """Those of a whole file's events, in time order, that are not yet learned."""
        if not events:
            return []
        known = self._match(events, whole=True) if len(self._known) else np.zeros(len(events), bool)
        if "undated" in self._facts and _starts_with(events, file := self._facts["undated"]["file"]):
            known[: file["position"]] = True  # also those that a capped model has forgotten
        if events[0][2] is None:
            # Without times, a second purchase looks like a second copy of the first.
            partial = known.sum() not in (0, len(events), len(self._known))
            if partial and not _starts_with(events, self._facts["file"]):
                raise ValueError(
                    "this log has no times and shares only some events with the state, so there is no "
                    "telling which are new: use another state, or pipe in only the new events"
                )
            self._facts["file"] = {"position": len(events), "digest": _digest(events)}
        return [events[at] for at in np.flatnonzero(~known).tolist()]

    def new_in_pipe(self, events: Sequence[Event]) -> Sequence[Event]:
        """Those of a pipe's next events that are not yet learned. Without times, all are new."""
        if not events or not len(self._known) or events[0][2] is None:
            return events
        return [events[at] for at in np.flatnonzero(~self._match(events, whole=False)).tolist()]

    def add(self, events: Sequence[Event]) -> None:
        """Note that these have been learned."""
        if not events:
            return
        prints, facts = _fingerprints(events), self._facts
        latest = max((event[2] for event in events if event[2] is not None), default=None)
        if latest is not None and (facts["latest"] is None or latest > facts["latest"]):
            facts["latest"], facts["openings"], self._opened = latest, [], False
        if latest is not None and latest == facts["latest"] and not self._opened:
            first = next(at for at, event in enumerate(events) if event[2] == latest)
            facts["openings"], self._opened = [*facts["openings"], int(prints[first])], True
        self._prints += prints.tobytes()

    def _match(self, events: Sequence[Event], whole: bool) -> Bool[np.ndarray, " events"]:
        prints = _fingerprints(events)
        known = np.zeros(len(events), bool)
        rest = np.delete(np.arange(len(events)), self._taken_over(events, prints, whole))
        known[rest] = self._take(prints[rest])
        if self._last_times:
            rest = np.flatnonzero(~known & [self._may_be_undated(each[0], each[2]) for each in events])
            known[rest] = self._take(_fingerprints((*events[at][:2], None) for at in rest.tolist()))
        return known

    def _may_be_undated(self, user: str, time: int | None) -> bool:
        """Whether an event is early enough to have been learned before the state kept fingerprints."""
        if time is None or (last := self._last_times.get(user)) is None:
            return False
        return time == last or time <= min(last, self._facts["undated"]["until"])

    def _taken_over(self, events: Sequence[Event], prints: Prints, whole: bool) -> slice:
        """The events that go on with the latest time, where the last source left off."""
        if self._takes_over is None:
            # A pipe cannot be searched ahead for an opening, so it must start with a new event.
            self._takes_over = self._handover_time is not None and (whole or prints[0] not in self._known)
        if not self._takes_over:
            return slice(0)
        opening = np.isin(prints, self._earlier_openings)
        ends = np.flatnonzero(opening | [event[2] != self._handover_time for event in events])
        self._takes_over, end = not len(ends), ends.min(initial=len(events))
        if not whole:
            return slice(end)
        new = np.flatnonzero(~np.isin(prints[:end], self._known))
        return slice(0) if opening.any() else slice(new.min(initial=end), end)

    def _take(self, prints: Prints) -> Bool[np.ndarray, " events"]:
        """Match each print with a known one that this source has not matched yet."""
        order = prints.argsort(kind="stable")
        ordered, found = prints[order], np.zeros(len(prints), bool)
        first, end = self._known.searchsorted(ordered), self._known.searchsorted(ordered, "right")
        earlier_copies = np.arange(len(ordered)) - ordered.searchsorted(ordered)
        found[order] = matched = earlier_copies + self._matched[first] < end - first
        np.add.at(self._matched, first[matched], 1)
        return found


def _encoded(events: Iterable[Event]) -> list[bytes]:
    return [
        f"{len(event[0])} {event[0]}{event[1]}\0{event[2]}\0".encode(errors="surrogatepass")
        for event in events
    ]


def _fingerprints(events: Iterable[Event]) -> Prints:
    digests = b"".join([hashlib.blake2s(text).digest() for text in _encoded(events)])
    return np.frombuffer(digests, PRINT)[::4].copy()  # cut here, since asking for short digests is slower


def _digest(events: Iterable[Event]) -> str:
    return hashlib.sha256(b"".join(_encoded(events))).hexdigest()


def _starts_with(events: Sequence[Event], file: dict[str, Any] | None) -> bool:
    return bool(file and file["position"] and _digest(events[: file["position"]]) == file["digest"])
