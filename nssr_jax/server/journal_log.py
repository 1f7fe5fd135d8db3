"""A server's journal as a `Log`, for the next fit."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int, Shaped

from nssr_jax.data.event_types import EventTypes
from nssr_jax.data.log import Log
from nssr_jax.data.provenance import Reading
from nssr_jax.reading.options import ReadOptions
from nssr_jax.server.journal import Journal

CHUNK = 100_000
# Its columns are known and its ids exact, so the other options have nothing to settle.
APPLICABLE = {"event", "target_event", "drop_items", "guests", "like"}


def read_journal(folder: str | os.PathLike[str], given: dict[str, Any]) -> Log:
    """With the `given` arguments of `read_log`. It may be read while the server writes."""
    if others := sorted(given.keys() - APPLICABLE):
        raise ValueError(f"{folder} is a server's state, to which the option {others[0]} does not apply")
    options = ReadOptions(**given)
    with closing(Journal(Path(folder), writable=False)) as journal:
        (user_ids, users), (item_ids, items), (names, types), times = _columns(journal)
        deleted = frozenset(journal.deletions())
    log = Log.from_indices(user_ids, item_ids, users, items, times)

    like = dict(options.like)  # kept, since the next export is to be read as the first was
    told = like | {name: getattr(options, name) for name in given.keys() & {"drop_items", "guests"}}
    targets = like.get("target_event", []) if options.target_event is None else options.target_event
    # A model without types is extended without them, unless they are asked for.
    typed = (targets or like.get("event") or not like) if options.event is None else options.event
    if typed and (targets or any(names)):
        inherited = targets if options.target_event is None else ()
        kinds = EventTypes(tuple(sorted({*names, *inherited} - {""})), tuple(targets))
        types = kinds.index_of([name or None for name in names])[types]
        log = replace(log, types=types[log.rows], event_types=kinds)
        told |= {"target_event": targets}

    of_guests = np.isin(user_ids, options.guests or [])[log.histories.owners()]
    dropped = np.isin(item_ids, options.drop_items)[log.histories.values] & ~of_guests
    log = log.where(~of_guests & ~dropped).compact()
    if not len(log) and not (deleted and "like" in given):  # a warm start may have only deletions to make
        raise ValueError(f"the server's state in {folder} has no events")
    counts = {"without a user": int(of_guests.sum()), "of dropped items": int(dropped.sum())}
    left_out = {reason: count for reason, count in counts.items() if count}
    columns: dict[str, str | None] = {role: role for role in ("user", "item", "time")}
    columns |= {"event": "type"} if log.event_types else {}
    notes = [f"this is a server's journal, from which {len(deleted):,} user(s) have been deleted"]
    return replace(log, reading=Reading(columns, len(users), left_out, notes, told, deleted))


def _columns(journal: Journal) -> list[Any]:
    """Users, items and types, each as sorted ids and indices into them; then the times."""
    codes: list[dict[str, int]] = [{}, {}, {}]
    chunks, position = [np.zeros((4, 0), np.int64)], 0
    while rows := journal.after(position, CHUNK):
        positions, users, items, times, types = zip(*rows, strict=True)
        coded = [
            [table.setdefault(name or "", len(table)) for name in column]
            for table, column in zip(codes, (users, items, types), strict=True)
        ]
        chunks.append(np.array([*coded, times]))
        position = positions[-1]
    columns = np.hstack(chunks)
    return [*map(_sorted, codes, columns[:-1]), columns[-1]]


def _sorted(
    codes: dict[str, int], column: Int[np.ndarray, " events"]
) -> tuple[Shaped[np.ndarray, " ids"], Int[np.ndarray, " events"]]:
    ids, indices = np.unique(np.array(list(codes), object), return_inverse=True)
    return ids, indices[column]
