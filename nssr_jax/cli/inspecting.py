"""`nssr inspect`."""

import json

from nssr_jax.cli.input import Input, described, event_counts, item_coverage
from nssr_jax.cli.options import AsJson, Source, grouped
from nssr_jax.cli.output import seen_rule, show
from nssr_jax.tables import format_table, printable

TOP_ITEMS, TOP_USERS = 15, 5
READING = ("columns", "rows", "left_out", "notes", "options")


@grouped
def inspect(source: Source, reading: Input, as_json: AsJson = False) -> None:
    """Show what a log holds and how it was understood."""
    log = reading.read(source, quiet=True)
    counts, span, tie_share = log.item_counts(), log.time_range(), float(1 - log.basket_starts().mean())
    top = [
        {
            "item": log.item_ids[index],
            "name": log.item_names.get(log.item_ids[index]),
            "events": int(counts[index]),
        }
        for index in (-counts).argsort(kind="stable")[:TOP_ITEMS]
    ]
    lengths = log.histories.lengths
    largest = [
        {"user": log.user_ids[index], "events": int(lengths[index])}
        for index in (-lengths).argsort(kind="stable")[:TOP_USERS]
    ]
    facts: dict[str, object] = {
        "events": len(log),
        "users": log.n_users,
        "items": log.n_items,
        "time_range": span,
    }
    facts |= {"tie_share": tie_share, "repeat_share": log.repeat_share, "exclude_seen": log.excludes_seen}
    facts |= {"event_types": event_counts(log)} if log.event_types else {}
    facts |= {"item_table": item_coverage(log)} if log.items else {}
    facts |= {name: getattr(log.reading, name) for name in READING} if log.reading else {}
    schema = {
        name: value for name, value in (log.reading.options if log.reading else {}).items() if value != []
    }
    lines = [
        *described(log),
        *([f"schema: {json.dumps(schema, ensure_ascii=False)}"] if schema else []),
        f"{len(log):,} events, {log.n_users:,} users, {log.n_items:,} items",
        *(
            [
                f"from {span[0]} to {span[1]}",
                f"ties: {tie_share:.1%} of events have the time of their user's previous one",
            ]
            if span
            else []
        ),
        f"repeats: {log.repeat_share:.1%} of events, and {log.counted_repeat_share:.1%} with each user's "
        f"capped, so by default {seen_rule(log.excludes_seen)}",
    ]
    show(
        as_json,
        facts | {"top_items": top, "top_users": largest},
        *map(printable, lines),
        "top items (--drop-item leaves one out):",
        format_table(top, {"item": "", "name": "", "events": ","}),
        "largest users (--guest leaves one out):",
        format_table(largest, {"user": "", "events": ","}),
    )
