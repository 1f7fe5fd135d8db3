"""From tables to a log, with every row accounted for."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nssr_jax.data.event_types import MAX_TYPES, EventTypes
from nssr_jax.data.log import SECOND, Log
from nssr_jax.data.provenance import Reading
from nssr_jax.data.sequences import stable_order
from nssr_jax.reading.columns import SESSION, called
from nssr_jax.reading.ids import GAPS, check_texts, ids_by_code
from nssr_jax.reading.options import ReadOptions
from nssr_jax.reading.schema import Schema, check_constant_id, guess_schema
from nssr_jax.reading.sql import Workspace, excerpt, literal
from nssr_jax.reading.staging import NO_TIME, NO_USER, Judgement, Stage
from nssr_jax.reading.table import Table


def load_log(tables: Iterable[Table], options: ReadOptions, space: Workspace) -> Log:
    stage = Stage(space)
    for table in tables:
        stage.add(guess_schema(table, options))
        first = stage.schemas[0]
        # Each file is read by its own header, and like the first where that leaves a doubt.
        options = replace(options, like={**options.like, **first.as_json()})
        options = replace(options, order=[]) if first.time and not first.order else options
    judged = Judgement(stage)
    for row, complaint in judged.faults():
        raise ValueError(f"{stage.place(row)}: {complaint}")
    user_ids, item_ids, *types = (ids_by_code(space, role) for role in judged.roles)
    reading = judged.reading()
    for role in [role for role, ids in (("user", user_ids), ("item", item_ids)) if len(ids) == 1]:
        check_constant_id(first, role)
    notes = reading.notes + judged.notes + _offer(space, first)
    names = _commonest_names(space, first.table.label) if first.names else {}
    for item in sorted(set(options.drop_items).difference(item_ids) if options.drop_items else ()):
        if not (first.names and space.row(f"SELECT 1 FROM staged WHERE name = {literal(item)} LIMIT 1")):
            notes.append(f"there is no item {item!r} to drop")
    space.connection.close()  # frees its memory for the sort

    log = replace(_grouped(user_ids, item_ids, judged.arrays), reading=replace(reading, notes=notes))
    log = _with_outsized_users_noted(log)
    assert log.reading
    _check_what_is_left_out(log.reading, first)
    left_out = log.reading.left_out
    log = _with_event_types(log, types[0], first) if types else log
    log = log.compact() if left_out else log
    return replace(log, item_names={item: names[item] for item in log.item_ids if item in names})


def _commonest_names(space: Workspace, label: str) -> dict[str, str]:
    counted = (
        "SELECT item_id, name, count(*) AS n FROM judged WHERE id_rule IS NULL AND name <> '' GROUP BY ALL"
    )
    names = dict(
        space.rows(f"SELECT item_id, first(name ORDER BY n DESC, name) FROM ({counted}) GROUP BY ALL")
    )
    check_texts(names.values(), f"{label}: the name")
    return names


def _offer(space: Workspace, schema: Schema) -> list[str]:
    """A note about a column of event types that was not asked for."""
    for field in schema.offered:
        counted = "SELECT offered, count(*) AS n FROM staged WHERE user || offered <> '' GROUP BY ALL"
        if 1 < len(counts := space.rows(f"{counted} ORDER BY n DESC, 1 LIMIT {MAX_TYPES + 1}")) <= MAX_TYPES:
            listed = ", ".join(f"{excerpt(name)} {n:,}" for name, n in counts[:9]) + ", ..." * (
                len(counts) > 9
            )
            column = field.name if schema.table.has_header else field.number
            return [f"all events count alike; --event-column {column!r} (event=) tells apart {listed}"]
    return []


def _with_event_types(log: Log, spelled: np.ndarray, schema: Schema) -> Log:
    """With the types that its events have, in place of codes into `spelled`."""
    assert log.types is not None and log.reading
    asked, found = schema.options.target_event, spelled[np.bincount(log.types, minlength=len(spelled)) > 0]
    targets = schema.options.like.get("target_event", []) if asked is None else asked
    # A later export may happen to have no event of the target's type.
    kinds = EventTypes(tuple(sorted({*found, *(targets if asked is None else ())})), tuple(targets))
    types = np.searchsorted(np.array(kinds.names, object), spelled).astype(np.int8)[log.types]
    options = log.reading.options | ({"target_event": targets} if targets else {})
    return replace(log, types=types, event_types=kinds, reading=replace(log.reading, options=options))


def _grouped(user_ids: np.ndarray, item_ids: np.ndarray, arrays: dict[str, np.ndarray]) -> Log:
    keep = arrays.pop("rule") == 0
    arrays = arrays if keep.all() else {name: arrays.pop(name)[keep] for name in list(arrays)}
    users, items, times = arrays.pop("user"), arrays.pop("item"), arrays.pop("time", None)
    types = arrays.pop("event", None)
    if orders := list(arrays.values()):  # a user's rows stay where they are, and take the events in order
        places, ordered = stable_order(users), np.lexsort((*reversed(orders), users))
        if times is None and len(orders) == 1:  # a second order would tell the events of a basket apart
            times = _basket_numbers(users[ordered], orders[0], ordered)
        for values in (items, times, types):
            if values is not None:
                values[places] = values[ordered]
    seconds, unit = None if times is None else (times // SECOND).astype(np.int32), np.int64(SECOND)
    if seconds is not None and np.array_equal(seconds * unit, np.asarray(times)):  # 32 bits sort faster
        log = Log.from_indices(user_ids, item_ids, users, items, seconds)
        log = replace(log, times=np.multiply(np.asarray(log.times), unit, out=times))
    else:
        log = Log.from_indices(user_ids, item_ids, users, items, times)
    return replace(log, types=None if types is None else types[log.rows])


def _basket_numbers(sorted_users: np.ndarray, order: np.ndarray, ordered: np.ndarray) -> np.ndarray | None:
    """An order that several of a user's events share numbers baskets, and so stands in for the time."""
    whole = (np.abs(order) < 2**31).all() and not (order % 1).any()
    shared = (np.diff(sorted_users) == 0) & (np.diff(order[ordered]) == 0)
    return order.astype(np.int64) * SECOND if whole and shared.any() else None


def _with_outsized_users_noted(log: Log) -> Log:
    """Point out ids with far more events than a person has. If one is 0, leave it out as the guests'."""
    assert log.reading
    counts, events, reading = log.histories.lengths, len(log), log.reading
    top = [n for n in np.argsort(-counts, kind="stable")[:4] if counts[n]]
    others = counts[top[1:]].tolist() or [0]
    for n in [n for n in top if counts[n] >= max(10, events / 20, 3 * others[-1])]:
        verdict, left_out = "may not be a person; if it stands for guests, use --guest (guests=)", {}
        if log.user_ids[n] == "0" and "guests" not in reading.options and counts[n] >= 3 * others[0] > 0:
            log, left_out = log.where(log.histories.owners() != n), {NO_USER: int(counts[n])}
            reading = replace(reading, options=reading.options | {"guests": ["0"]})
            verdict = "was taken to mean no user; --guest '' (guests=[]) keeps it"
        fact = f"the user {excerpt(log.user_ids[n])} has {counts[n] / events:.0%} of the events"
        reading += Reading({}, 0, left_out, [f"{fact}, and {verdict}"])
    return replace(log, reading=reading)


def _check_what_is_left_out(reading: Reading, schema: Schema) -> None:
    label, user, events = schema.table.label, schema.user.name, reading.rows - sum(reading.left_out.values())
    guests, untimed = reading.left_out.get(NO_USER, 0), reading.left_out.get(NO_TIME, 0)
    was_chosen = schema.options.user or schema.options.like.get("user") == user
    for session in called(schema.table.fields, SESSION) if guests > events and not was_chosen else ():
        if 10 * sum(value in ("", *GAPS) for value in session.sample) < len(session.sample):
            raise ValueError(
                f"{label}: {guests:,} of {reading.rows:,} rows have no {user!r}: use --user-column "
                f"{session.name!r} (user=) for sessions, or --user-column {user!r} to leave those rows out"
            )
    if untimed > max(2, events / 4):
        condition = f"{schema.time[0].name} > 1700-01-01"
        raise ValueError(
            f"{label}: the time is missing in {untimed:,} of {reading.rows:,} rows: use --file-order "
            f"(file_order=True), or leave them out with --where {condition!r}"
        )
    if not events:
        reasons = "".join(f"; {count:,} rows {reason}" for reason, count in reading.left_out.items())
        raise ValueError(f"{label} has no events{reasons}")
