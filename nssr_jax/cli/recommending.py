"""`nssr recommend`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import nssr_jax as nj
from nssr_jax.cli.options import AsJson, ExcludeSeen
from nssr_jax.cli.output import say, seen_rule, show
from nssr_jax.tables import format_table


def recommend(
    folder: Annotated[Path, Argument(metavar="DIR", help="A model's folder.")],
    history: Annotated[list[str] | None, Option(help="An item. Repeat it, from oldest to latest.")] = None,
    types: Annotated[
        list[str] | None, Option("--history-type", help="The type of each --history event, in order.")
    ] = None,
    user: Annotated[str | None, Option(help="A user of the training log.")] = None,
    similar_to: Annotated[str | None, Option(help="An item to find the like of.")] = None,
    all_users: Annotated[bool, Option("--all-users", help="Write every user's list to --out.")] = False,
    out: Annotated[Path | None, Option(help="A .csv or .parquet file.")] = None,
    k: Annotated[int, Option("-k", min=1, help="The length of a list.")] = 10,
    allow: Annotated[list[str] | None, Option(help="List only this id or name. Repeatable.")] = None,
    deny: Annotated[list[str] | None, Option(help="Never list this id or name. Repeatable.")] = None,
    allow_file: Annotated[Path | None, Option(help="Items to allow, one a line.")] = None,
    deny_file: Annotated[Path | None, Option(help="Items to deny, one a line.")] = None,
    active_days: Annotated[
        float | None, Option(help="Only items with an event in the log's last so many days.")
    ] = None,
    max_repeats: Annotated[
        int | None, Option(min=0, help="At most this many of the user's own items.")
    ] = None,
    items: Annotated[
        str | None, Option("--items", metavar="FILE", help="A table of items. New ones become recommendable.")
    ] = None,
    items_id: Annotated[str | None, Option(help="That table's column of ids.")] = None,
    where: Annotated[
        list[str] | None, Option("--item-where", help="Only items such as 'brand = Acme'. Repeatable.")
    ] = None,
    names: Annotated[Path | None, Option(help="A table of item ids and names.")] = None,
    encoding: Annotated[str | None, Option(help="Of these files, if not UTF-8 or UTF-16.")] = None,
    exclude_seen: ExcludeSeen = None,
    explain: Annotated[bool, Option("--explain", help="Name the past items and parts behind each.")] = False,
    as_json: AsJson = False,
) -> None:
    """Recommend for a history, a user or all users."""
    from nssr_jax.data.seen import excludes_seen

    if sum([bool(history) or user is not None, similar_to is not None, all_users]) != 1:
        raise ValueError("give one of --history or --user (or both), --similar-to and --all-users")
    if all_users != (out is not None):
        raise ValueError("--all-users and --out go together")
    if explain and (all_users or similar_to is not None):
        raise ValueError("--explain goes with --history or --user")
    if types and not history:
        raise ValueError("--history-type goes with --history")
    nj.use_compilation_cache()
    fitted = nj.load(folder)
    if items is not None:
        table = nj.read_items(items, item=items_id, encoding=encoding, like=fitted.reading)
        known, fitted = len(fitted.item_ids), fitted.with_items(table)
        say(
            *table.notes,
            f"item table: {len(table):,} items; {len(fitted.item_ids) - known:,} joined the model",
        )
    labels = fitted.catalogue.names | ({} if names is None else nj.read_names(names, encoding=encoding))
    fitted = replace(fitted, catalogue=replace(fitted.catalogue, names=labels))
    allowed, denied = _listed(allow, allow_file, encoding), _listed(deny, deny_file, encoding)
    for option, ids in (("allow", allowed or []), ("deny", denied or [])):
        if unknown := [item for item in ids if not fitted.catalogue.find([item])]:
            say(f"{len(unknown):,} item(s) to {option} are unknown to the model, such as {unknown[0]!r}")
    filters: dict[str, Any] = {
        "allow": allowed,
        "deny": denied or [],
        "active_days": active_days,
        "where": where,
    }
    exclude_seen = excludes_seen(exclude_seen, fitted)
    own: dict[str, Any] = {"exclude_seen": exclude_seen, "max_repeats": max_repeats}

    if out is not None:
        rows = nj.write_recommendations(fitted, out, k, **own, **filters)
        facts = {"out": str(out), "rows": rows, "exclude_seen": exclude_seen}
        show(as_json, facts, f"wrote {rows:,} rows to {str(out)!r}; {seen_rule(exclude_seen)}")
        return
    if similar_to is not None:
        result, notes = fitted.similar_items(similar_to, k, **filters), list[str]()
    else:
        result = fitted.recommend(history or None, k, user=user, types=types, **own, **filters)
        notes = [seen_rule(exclude_seen)]
    if result.unknown:
        notes.append(f"skipped as unknown: {', '.join(map(repr, result.unknown))}")
    if result.fallback:
        notes.append(
            f"fallback: the {'history' if history else 'user'} is unknown, so these are the most popular "
            "items"
        )
    item_names = [labels.get(item) for item in result.items]
    lines = [
        {"rank": rank, "item": item, "name": name, "score": score}
        for rank, (item, name, score) in enumerate(
            zip(result.items, item_names, result.scores, strict=True), 1
        )
    ]
    reasons = [
        fitted.explain(item, history or None, user=user, types=types) for item in result.items if explain
    ]
    for line, reason in zip(lines, reasons, strict=False):
        line["because"] = ", ".join(labels.get(item, item) for item in list(reason.because)[:3])
        line["parts"] = ", ".join(f"{part} {lead:+.2f}" for part, lead in reason.parts.items())
    shown = (
        format_table(lines, {"rank": "", "item": "", "name": "", "score": ".4f", "because": "", "parts": ""})
        if lines
        else "no item qualifies"
    )
    show(
        as_json,
        asdict(result)
        | {"exclude_seen": exclude_seen}
        | ({"names": item_names} if labels else {})
        | ({"explanations": [*map(asdict, reasons)]} if explain else {}),
        shown,
        *notes,
    )


def _listed(ids: list[str] | None, path: Path | None, encoding: str | None) -> list[str] | None:
    return (ids or None) if path is None else [*(ids or []), *nj.read_ids(path, encoding=encoding)]
