"""A warm start extends the earlier model: its events, items, names and weights carry over."""

from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Bool, Int

from nssr_jax.data.event_types import EventTypes
from nssr_jax.data.log import Log
from nssr_jax.data.provenance import user_digest
from nssr_jax.data.sequences import Sequences, stable_order
from nssr_jax.models.base import Weights
from nssr_jax.models.sequential import LearnedModel
from nssr_jax.nn.network import OPTIONAL, TABLES
from nssr_jax.serving.catalogue import NEVER, Catalogue
from nssr_jax.serving.recommender import Recommender


def extended(log: Log, earlier: Recommender | None) -> Log:
    """The earlier model's events and the log's, with those in both counted once."""
    if earlier is None:
        return log
    rows = np.append(earlier.catalogue.index_of(log.item_ids), earlier.user_rows(log.user_ids))
    if len(rows) and (rows < 0).all():
        raise ValueError("the model to start from knows none of this log's items or users")
    names = earlier.catalogue.names | log.item_names
    dropped = set((log.reading.options.get("drop_items") or ()) if log.reading else ())
    known = [item for item in earlier.item_ids if item not in dropped and names.get(item) not in dropped]
    past = _stored_log(earlier)
    if log.reading and log.reading.deleted:
        kept = np.array([user_digest(user) not in log.reading.deleted for user in past.user_ids], bool)
        past = past.where(kept[past.histories.owners()]).compact()
    user_ids, item_ids = _union(log.user_ids, past.user_ids), _union(log.item_ids, np.array(known, object))
    past, new = (_renumbered(part, user_ids, item_ids) for part in (past, log))
    timed = new.times is not None and past.times is not None
    twice = (
        _also_in(past, new, estimated_until(earlier)) if timed else _replayed(past.histories, new.histories)
    )
    past = past.where(~twice)
    columns = [(each.histories.owners(), each.histories.values, each.times) for each in (past, new)]
    users, items, times = zip(*columns, strict=True)
    joined = Log.from_indices(
        user_ids,
        item_ids,
        np.concatenate(users),
        np.concatenate(items),
        np.concatenate(times) if timed else None,
    )
    rows = np.concatenate([np.arange(-len(past), 0), new.rows])  # the log's own keep their order
    event_types, types = _joined_types(past, new)
    before = earlier.catalogue.items
    return replace(
        joined,
        rows=rows[joined.rows],
        item_names=names,
        reading=log.reading,
        types=None if types is None else types[joined.rows],
        event_types=event_types,
        items=before.updated(log.items) if before and log.items else before or log.items,
    )


def _joined_types(past: Log, new: Log) -> tuple[EventTypes | None, Int[np.ndarray, " events"] | None]:
    """The earlier types keep their indices, which the weights go by. Untyped events have the usual one."""
    if not (both := [part.event_types for part in (past, new) if part.event_types]):
        return None, None
    names = tuple(dict.fromkeys(name for each in both for name in each.names))
    joined = EventTypes(names, both[-1].targets or both[0].targets)
    return joined, np.concatenate(
        [joined.of(part.event_types, part.types, len(part)) for part in (past, new)]
    )


def estimated_until(earlier: Recommender | None) -> int | None:
    if earlier is None or earlier.users is None:
        return None
    return (
        earlier.catalogue.latest if earlier.users.histories.times is None else earlier.users.estimated_until
    )


def catalogue_of(log: Log, earlier: Recommender | None) -> Catalogue:
    """Of an extended log. A model without histories has only its counts and last times to add."""
    catalogue = Catalogue.of(log)
    if earlier is None or earlier.users is not None:
        return catalogue
    rows, before = earlier.catalogue.index_of(log.item_ids), earlier.catalogue
    later, last_times = np.zeros(log.n_items, int), catalogue.last_times
    if log.times is not None and before.last_times is not None and last_times is not None:
        later = log.where(log.times > before.latest).item_counts()
        stored_times = np.append(before.last_times, NEVER)  # for the row -1 of a new item
        last_times = np.maximum(last_times, stored_times[rows])
    stored_counts = np.append(before.counts, 0)
    counts = later + (catalogue.counts - later).clip(stored_counts[rows])
    return replace(catalogue, counts=counts, last_times=last_times)


def starting_weights(
    model: LearnedModel, log: Log, seed: int, earlier: Recommender | None, features: np.ndarray | None
) -> Weights:
    """The earlier model's, if there is one, and random ones for all else."""
    size, typed = 0 if features is None else features.shape[1], log.event_types is not None
    fresh = model.initial_weights(log.n_items, log.n_users, seed, size, typed)
    if earlier is None:
        return fresh
    added = {name: fresh[name] for name in fresh.keys() & OPTIONAL}
    layers = {name: (added | earlier.weights).get(name, {}) for name in fresh if name not in TABLES}
    sizes = [
        (
            jax.tree.map(np.shape, {name: each.get(name, {}) for name in layers}),
            np.shape(each.get("items", ()))[1:],
        )
        for each in (added | earlier.weights, fresh)
    ]
    if earlier.model.name != model.name or sizes[0] != sizes[1]:
        raise ValueError(f"a warm start needs the same model and sizes as {earlier.model}")
    item_rows = earlier.catalogue.index_of(log.item_ids)
    for name in fresh.keys() - layers.keys():
        rows = earlier.user_rows(log.user_ids) if name == "users" else item_rows
        fresh[name] = np.where(rows[:, None] >= 0, np.asarray(earlier.weights[name])[rows], fresh[name])
    return fresh | layers


def _stored_log(earlier: Recommender) -> Log:
    if earlier.users is None:
        nothing = np.zeros(0, np.int32)
        empty = Log.from_indices(np.zeros(0, object), earlier.item_ids, nothing, nothing, nothing.astype(int))
        return replace(empty, event_types=earlier.event_types)
    histories, last_times = earlier.users.histories, earlier.catalogue.last_times
    times = histories.times
    if times is None and last_times is not None:
        # Format 1 has no events' times. None was after its item's last, or after the user's next event.
        bounds = np.where(last_times == NEVER, last_times.max(), last_times)[histories.values]
        runs = np.split(bounds + histories.ages(), histories.ends[:-1])
        times = np.concatenate([np.minimum.accumulate(run[::-1])[::-1] for run in runs]) - histories.ages()
    items = Sequences(histories.values, histories.lengths)
    stored = Log(earlier.users.ids, earlier.item_ids, items, times, np.arange(len(items.values)))
    return replace(stored, types=histories.types, event_types=earlier.event_types)


def _union(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.array(sorted({*first, *second}), object)


def _renumbered(log: Log, user_ids: np.ndarray, item_ids: np.ndarray) -> Log:
    """With these id tables, less the events of items that are not in them."""
    users, items = (
        np.array([table.get(name, -1) for name in own], int)
        for own, table in zip(
            (log.user_ids, log.item_ids),
            ({name: row for row, name in enumerate(ids)} for ids in (user_ids, item_ids)),
            strict=True,
        )
    )
    log = log.where(items[log.histories.values] >= 0)
    owners = users[log.histories.owners()]
    order = stable_order(owners)
    histories = Sequences(items[log.histories.values[order]], np.bincount(owners, minlength=len(user_ids)))
    return replace(log.at(order, histories), user_ids=user_ids, item_ids=item_ids)


def _also_in(past: Log, new: Log, estimated_until: int | None) -> Bool[np.ndarray, " past"]:
    """Which of the past's events the new log has too. Estimated times need not agree."""
    if past.times is None or new.times is None or not len(new):
        return np.zeros(len(past), bool)
    overlap = past.times >= new.times.min()
    keys = []
    for part in (past.where(overlap), new):
        times = np.asarray(part.times)
        times = times if estimated_until is None else np.maximum(times, estimated_until)
        keys.append(np.stack([part.histories.owners(), part.histories.values, times]))
    overlap[overlap] = _matched(*keys)
    return overlap


def _replayed(past: Sequences, new: Sequences) -> Bool[np.ndarray, " past"]:
    """Without times: a user's whole past if the new log has it all, else the part that it starts with."""
    missing = ~_matched(*(np.stack([part.owners(), part.values]) for part in (past, new)))
    partly = np.bincount(past.owners()[missing], minlength=len(past)) > 0
    replayed = ~np.repeat(partly, past.lengths)
    for user in np.flatnonzero(partly & (new.lengths > 0)).tolist():
        before, after = past[user], new[user]
        for first in np.flatnonzero(before == after[0]):
            if np.array_equal(before[first : first + len(after)], after[: len(before) - first]):
                start = past.starts[user] + first
                replayed[start : min(start + len(after), past.ends[user])] = True
                break
    return replayed


def _matched(first: Int[np.ndarray, "keys m"], second: Int[np.ndarray, "keys n"]) -> Bool[np.ndarray, " m"]:
    """Pair equal columns off, one to one and the latest first."""
    keys, count = np.hstack([first, second]), first.shape[1]
    order = np.lexsort(keys)
    starts = np.ones(len(order), bool)
    starts[1:] = np.diff(keys[:, order]).any(0)
    group = np.cumsum(starts) - 1
    partners = np.bincount(group[order >= count], minlength=len(order))
    own = Sequences(order[order < count], np.bincount(group[order < count], minlength=len(order)))
    matched = np.zeros(count, bool)
    matched[own.values] = own.ages() < partners[own.owners()]
    return matched
