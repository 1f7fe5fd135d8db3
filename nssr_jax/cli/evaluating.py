"""`nssr evaluate`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import nssr_jax as nj
from nssr_jax.cli.curves import Plot, plotting
from nssr_jax.cli.input import Input
from nssr_jax.cli.options import AsJson, ExcludeSeen, Settings, Source, given, grouped
from nssr_jax.cli.output import say, seen_rule, show
from nssr_jax.cli.progress import progress_bar
from nssr_jax.cli.runs import DEFAULT_MODEL, Epochs, HoldOut, Seed, SplitAt, kinds_of
from nssr_jax.tables import Style, format_table

OVERALL = ["hit@{}", "hit@{}_ci", "ndcg@{}", "ndcg@{}_ci", "recall@{}", "precision@{}", "coverage@{}"]
BY_KIND = ["new_ndcg@{}", "new_ndcg@{}_ci", "new_coverage@{}", "repeat_ndcg@{}", "repeat_ndcg@{}_ci"]
BY_KIND += ["new_recall@{}", "repeat_recall@{}"]


@grouped
def evaluate(
    source: Source,
    reading: Input,
    settings: Settings,
    held: HoldOut,
    models: Annotated[
        str | None, Option(help=f"Separated by commas, beside the baselines. Default: {DEFAULT_MODEL}.")
    ] = None,
    tuned: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A model that nssr tune found. Repeatable.")
    ] = None,
    split_at: SplitAt = None,
    k: Annotated[list[int] | None, Option("-k", min=1, help="A cut-off. Repeatable. Default: 10.")] = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    seeds: Annotated[int, Option(min=1, help="Train with this many, from --seed on.")] = 1,
    exclude_seen: ExcludeSeen = None,
    style: Annotated[Style, Option("--format", help="Of the tables.")] = "markdown",
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Compare models with baselines on held-out events."""
    from nssr_jax.evaluation.trial import trial

    hold_out, ks = held.protocol(split_at), k or [10]
    found = [nj.Tuning.load(path).model for path in tuned or []]
    names = [
        name
        for name in (DEFAULT_MODEL * (not found) if models is None else models).split(",")
        if name.strip()
    ]
    kinds = kinds_of(names, given(settings))
    nj.use_compilation_cache()
    with plotting(plot):
        with progress_bar():
            log, runs = reading.read(source), range(seed, seed + seeds)
            holdout, comparison = trial(log, kinds, found, hold_out, split_at, ks, exclude_seen, epochs, runs)

        rows: list[dict[str, Any]] = [row | {"held_out": holdout.description} for row in comparison.rows]
        lines = [
            f"held out: {holdout}",
            f"targets: {rows[0]['repeat_share']:.1%} are repeats, {rows[0]['unknown_share']:.1%} are items "
            f"never seen before; {seen_rule(rows[0]['exclude_seen'])}",
        ]
        if holdout.description.endswith("event") and (ties := 1 - log.basket_starts().mean()) > 0.1:
            lines.append(
                f"{ties:.0%} of events tie with the one before, so this rewards guessing the order inside a "
                "basket"
            )
        tables, verdicts = [*_tables(rows, ks, seeds > 1)], [*map(str, comparison.verdicts)]
        if style == "markdown":
            for heading, columns in tables:
                lines += ["", *heading, format_table(rows, columns)]
            show(as_json, rows, *lines, "", *verdicts)
        else:  # one table and nothing else, to be saved as a file
            say(*lines, *"\n".join(verdicts).splitlines())
            columns = {name: spec for _, each in tables for name, spec in each.items()}
            narrow = {name: spec for name, spec in columns.items() if not name.endswith("_ci")}
            show(as_json, rows, format_table(rows, narrow if style == "latex" else columns, style))


def _tables(
    rows: list[dict[str, Any]], ks: list[int], seeded: bool
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """The heading and the columns of each."""

    def columns(names: list[str], k: int) -> dict[str, str]:
        keys = [prefix + name.format(k) for name in names for prefix in ("", "sd_")]
        return {"model": ""} | dict.fromkeys(keys, ".4f" if seeded else ".3f")

    first = rows[0]
    for k in ks:
        yield [], columns(OVERALL, k) | ({"p_against_best": ".2g"} if seeded and k == ks[0] else {})
        if first["repeat_share"] and not first["exclude_seen"]:
            heading = (
                f"new items ({first['new_users']:,} users) and repeats ({first['repeat_users']:,}) apart:"
            )
            yield [heading], columns(BY_KIND, k)
