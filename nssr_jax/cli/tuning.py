"""`nssr tune`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import nssr_jax as nj
from nssr_jax.cli.input import Input
from nssr_jax.cli.options import AsJson, ExcludeSeen, Settings, Source, given, grouped
from nssr_jax.cli.output import say, show
from nssr_jax.cli.progress import progress_bar
from nssr_jax.cli.runs import DEFAULT_MODEL, Epochs, HoldOut, Seed, SplitAt, kinds_of
from nssr_jax.tables import format_table


@grouped
def tune(
    source: Source,
    reading: Input,
    settings: Settings,
    held: HoldOut,
    model: Annotated[
        str, Option(help="The one to tune. Settings that are given stay fixed.")
    ] = DEFAULT_MODEL,
    trials: Annotated[int, Option(min=1, help="In all, with those already in --out.")] = 20,
    search: Annotated[
        list[str] | None,
        Option(help="Such as dropout=0.1:0.6 or heads=1,2, beside the model's own. Repeatable."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Keeps the trials, for --tuned and to go on after a kill.")
    ] = None,
    split_at: SplitAt = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    exclude_seen: ExcludeSeen = None,
    as_json: AsJson = False,
) -> None:
    """Search for a model's settings, without the events that evaluate tests on."""
    from nssr_jax.data.splits import validation
    from nssr_jax.evaluation.trial import past_and_test

    hold_out, fixed, asked = held.protocol(split_at), given(settings), dict(map(_parsed, search or []))
    (kind,) = kinds_of([model], fixed)
    nj.use_compilation_cache()
    with progress_bar():
        past, _ = past_and_test(reading.read(source), hold_out, split_at)
        if (valid := validation(past, hold_out, None)) is None:
            raise ValueError("too few users have events to validate on")
        say(f"validating on {valid}")
        start = kind.suited_to(valid.history, exclude_seen=exclude_seen, **fixed)
        space = {name: values for name, values in start.search_space().items() if name not in fixed} | asked
        run: dict[str, Any] = {"seed": seed, "exclude_seen": exclude_seen} | (
            {"epochs": epochs} if epochs else {}
        )
        found = nj.tune(start, valid, trials=trials, space=space, path=out, **run)

    rows = [row | row["settings"] | {"ndcg@100": row["score"]} for row in found.trials]
    columns = dict.fromkeys(["trial", *space, "state", "epochs"], "") | {"ndcg@100": ".4f"}
    edges = [
        f"{name} is at the {end} end of {space[name]}: widen it with --search"
        for name, end in found.edges.items()
    ]
    facts = asdict(found) | {"model": start.name, "settings": asdict(found.model)}
    show(
        as_json,
        facts,
        format_table(rows, columns),
        "",
        f"best, with {found.score:.4f}: {found.model}",
        *edges,
    )


def _parsed(text: str) -> tuple[str, Any]:
    def value(word: str) -> Any:
        try:
            return json.loads(word)
        except ValueError:
            return word

    name, _, values = text.partition("=")
    if not values:
        raise ValueError(f"--search takes NAME=LOW:HIGH or NAME=A,B, not {text!r}")
    ends, choices = tuple(map(value, values.split(":"))), [*map(value, values.split(","))]
    return name.strip().replace("-", "_"), ends if len(ends) > 1 else choices
