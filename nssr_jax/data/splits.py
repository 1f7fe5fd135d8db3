"""Ways to hold events out of training."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Literal

import numpy as np
from jaxtyping import Bool, Int

from nssr_jax.checks import require_choice
from nssr_jax.data.holdout import Holdout
from nssr_jax.data.log import DAY, SECOND, Log, as_id, nanoseconds
from nssr_jax.data.present import is_dated, present

Protocol = Literal["period", "basket", "event", "session"]

VALIDATION_USERS = {"period": 4000, "basket": 10_000, "event": 10_000, "session": 10_000}  # at most
ENOUGH_USERS = 50  # with fewer, another way of holding out is tried
FEWEST_USERS = 30  # fewer show nothing
PERIOD = 30 * DAY
PERIOD_USERS = 500  # a period is lengthened until it has this many
PERIOD_SHARE = 0.2  # of all events, at most
SPANNING_SHARE = 0.02  # of a period's users: where fewer have a past, they are sessions


@dataclass(frozen=True)
class Split:
    """A `train` log and two holdouts, `valid` and `test`. `test.history` has all but the test's events."""

    train: Log
    valid: Holdout
    test: Holdout


def leave_one_out(log: Log) -> Split:
    """Test on each user's last event in `log`, and validate on the one before.

    Users with under three events train but are not scored.
    """
    return _last_two(log, "event")


def last_basket(log: Log) -> Split:
    """Like `leave_one_out`, but a user's events of one time in `log` are held out, and scored, together."""
    return _last_two(log, "basket")


def temporal_split(log: Log, at: str | date | None = None) -> Split:
    """Test on all events from a moment on, and validate on the latest events before it.

    Where hardly any user has events on both sides, they are sessions, and are split as by `session_split`.

    Args:
        log: It must have times.
        at: An ISO date or time, in UTC unless it has a zone. By default the latest period: 30 days, more if
            that has under 500 users with a past, and never over a fifth of the events.
    """
    if log.times is None:
        raise ValueError("the log has no times, so it cannot be split at a date")
    test = _from(log, _cut(log, at))
    return _with_validation(test, None if test.prefixes is None else "session")


def session_split(log: Log, at: str | date | None = None, *, test: Iterable[Any] | None = None) -> Split:
    """Test on every event of the later sessions, each from the events before it, and validate likewise.

    Args:
        log: Its users are sessions. Without dates, they are in the order of their first rows.
        at: As for `temporal_split`. Without dates, the last fifth of the events is held out.
        test: The ids of the sessions to test on, in place of the latest.
    """
    if test is not None:
        if at is not None:
            raise ValueError("give a date or the sessions to test on, not both")
        wanted = set(map(as_id, test))
        later = np.array([name in wanted for name in log.user_ids])[log.histories.owners()]
        held = Holdout.of_sessions(log, later, "the events of the given sessions")
    elif at is not None and log.times is None:
        raise ValueError("the log has no times, so it cannot be split at a date")
    elif at is not None or is_dated(log):
        held = _sessions_from(log, _cut(log, at))
    else:
        held = _latest_sessions(log, len(log), None)
    return _with_validation(held, "session")


def held_out_for_test(log: Log, hold_out: Protocol | None) -> Holdout:
    """What `nssr evaluate` scores. By default, the first way of holding out that has enough users."""

    def held_out(protocol: Protocol) -> Holdout:
        if protocol == "session":
            return session_split(log).test
        return _from(log, _period_start(log, None)) if protocol == "period" else _last_two(log, protocol).test

    chosen = _with_enough_users(held_out, _protocols(log, hold_out))
    if not chosen.users:
        need = {"period": "events before and in the latest period", "basket": "three baskets"}
        need["session"] = "two events in one of the latest sessions"
        raise ValueError(f"no user can be scored: that takes {need.get(str(hold_out), 'three events')}")
    return chosen


def validation(
    log: Log, hold_out: Protocol | None, after: int | None, fewest: int = FEWEST_USERS
) -> Holdout | None:
    """Likewise for validation, of events `after` a time in nanoseconds; None if too few users have any."""

    def held_out(protocol: Protocol) -> Holdout:
        if protocol in ("basket", "event"):
            return _latest(log, protocol, after)
        if protocol == "session" or _has_sessions(log, cut := _period_start(log, after)):
            return _latest_sessions(log, VALIDATION_USERS["session"], after)
        whole = _from(log, cut)
        sampled = _sample(whole.targets, whole.targets.histories.lengths > 0, protocol)
        return replace(whole, targets=whole.targets.where(sampled))

    chosen = _with_enough_users(held_out, _protocols(log, hold_out))
    return chosen if chosen.users >= (1 if hold_out else fewest) else None


def _cut(log: Log, at: str | date | None) -> int:
    assert log.times is not None
    cut = _period_start(log, None) if at is None else nanoseconds(at)
    if not log.times.min() < cut <= log.times.max():
        first, last = log.time_range() or ("", "")
        raise ValueError(f"{at or 'a period'} does not split the log, which runs from {first} to {last}")
    return cut


def _with_validation(test: Holdout, hold_out: Protocol | None) -> Split:
    valid = validation(test.history, hold_out, None, fewest=1) or _latest(test.history, "event", None)
    return Split(valid.history, valid, test)


def _protocols(log: Log, asked: Protocol | None) -> list[Protocol]:
    every: list[Protocol] = ["period", "basket", "event", "session"]
    if asked is None:
        return every if is_dated(log) else every[1:] if log.times is not None else every[2:]
    require_choice("hold_out", asked, every)
    if asked == "period" and log.times is None:
        raise ValueError("the log has no times, so its latest period cannot be held out")
    return [asked]


def _with_enough_users(held_out: Callable[[Protocol], Holdout], protocols: list[Protocol]) -> Holdout:
    """The first that has enough users, or in a small log at least half as many as any has."""
    tried = []
    for protocol in protocols:
        tried.append(held_out(protocol))
        if tried[-1].users >= ENOUGH_USERS:
            return tried[-1]
    most = max(each.users for each in tried)
    return next(each for each in tried if each.users >= max(most / 2, min(most, FEWEST_USERS)))


def _period_start(log: Log, after: int | None) -> int:
    assert log.times is not None
    now, times = present(log.times), np.sort(log.times)
    # The start of a run of equal times, so that no basket is split and the share is kept.
    first = np.searchsorted(times, times[int((1 - PERIOD_SHARE) * (len(times) - 1))], "right")
    earliest = max(int(times[min(first, len(times) - 1)]), 1 + (-(2**63) if after is None else after))
    firsts, lasts = _spans(log)
    cut = now - now % DAY + DAY - PERIOD
    while cut > earliest and np.count_nonzero((firsts < cut) & (lasts >= cut)) < PERIOD_USERS:
        cut -= (now - cut) // DAY // 4 * DAY
    return max(cut, earliest)


def _spans(log: Log) -> tuple[np.ndarray, np.ndarray]:
    """The times of the first event and the last target, of the users who have one."""
    targets = log.targeted()
    assert log.times is not None and targets.times is not None
    active = targets.histories.lengths > 0
    return log.times[log.histories.starts[active]], targets.times[targets.histories.ends[active] - 1]


def _has_sessions(log: Log, cut: int) -> bool:
    firsts, lasts = _spans(log)
    return bool(np.count_nonzero((firsts < cut) & (lasts >= cut)) < SPANNING_SHARE * np.sum(lasts >= cut))


def _from(log: Log, cut: int) -> Holdout:
    assert log.times is not None
    if _has_sessions(log, cut):
        return _sessions_from(log, cut)
    later = log.times >= cut
    past, future = log.where(~later), log.where(later & log.is_target())
    warm, lengths = past.histories.lengths > 0, future.histories.lengths
    cold = int(np.count_nonzero(~warm & (lengths > 0)))
    return Holdout(past, future.where(np.repeat(warm, lengths)), cold, _all_from(cut))


def _all_from(cut: int) -> str:
    return f"all events from {str(np.datetime64(cut // SECOND, 's')).removesuffix('T00:00:00')} on"


def _sessions_from(log: Log, cut: int) -> Holdout:
    assert log.times is not None
    return Holdout.of_sessions(log, log.times >= cut, _all_from(cut))


def _latest_sessions(log: Log, most: int, after: int | None) -> Holdout:
    """As few as have about `most` targets, and no more than the share of a period."""
    firsts, dated = np.repeat(log.histories.starts, log.histories.lengths), is_dated(log)
    clock = np.minimum(log.times, present(log.times)) if dated and log.times is not None else log.rows[firsts]
    ticks = np.sort(clock[log.is_target() & (np.arange(len(log)) > firsts)])
    count = min(most, int(PERIOD_SHARE * len(ticks)))
    if not count or (after is not None and not dated):
        return Holdout.of_sessions(log, np.zeros(len(log), bool), "nothing")
    cut = max(int(ticks[-count]), int(ticks[0]) + 1, *([] if after is None else [after + 1]))
    return Holdout.of_sessions(log, clock >= cut, _all_from(cut) if dated else "the last sessions' events")


def _latest(log: Log, protocol: Protocol, after: int | None) -> Holdout:
    """The last baskets or events of users who have two events before theirs."""
    last = _ages(log, protocol) == 0
    eligible = log.histories.where(~last).lengths >= 2
    if after is not None:
        last &= log.times is not None and log.times > after
    held = last & _sample(log, eligible & (log.histories.where(last & log.is_target()).lengths > 0), protocol)
    return Holdout(log.where(~held), log.where(held & log.is_target()), 0, f"each user's last {protocol}")


def _sample(log: Log, users: Bool[np.ndarray, " users"], protocol: Protocol) -> Bool[np.ndarray, " events"]:
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(users))[: VALIDATION_USERS[protocol]]
    return np.isin(log.histories.owners(), chosen)


def _ages(log: Log, protocol: Protocol) -> Int[np.ndarray, " events"]:
    """How many of the same user's baskets, or events, come after each event's and have a target."""
    starts = log.basket_starts() if protocol == "basket" else np.ones(len(log), bool)
    baskets = np.cumsum(starts) - 1
    so_far = np.cumsum(np.bincount(baskets, log.is_target()) > 0)[baskets]
    return so_far[np.repeat(log.histories.ends - 1, log.histories.lengths)] - so_far


def _last_two(log: Log, protocol: Protocol) -> Split:
    ages = _ages(log, protocol)
    scored = np.repeat(log.histories.where(ages > 1).lengths > 0, log.histories.lengths)

    def held_out(age: int, description: str) -> Holdout:
        targets = log.where(scored & (ages == age) & log.is_target())
        return Holdout(log.where(~scored | (ages > age)), targets, 0, description)

    valid = held_out(1, f"each user's last {protocol} but one")
    return Split(valid.history, valid, held_out(0, f"each user's last {protocol}"))
