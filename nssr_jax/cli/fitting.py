"""`nssr fit`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import nssr_jax as nj
from nssr_jax.cli.curves import Plot, plotting
from nssr_jax.cli.input import Input
from nssr_jax.cli.options import AsJson, ExcludeSeen, Settings, Source, given, grouped
from nssr_jax.cli.output import say, seen_rule, show
from nssr_jax.cli.progress import progress_bar
from nssr_jax.cli.runs import DEFAULT_MODEL, Epochs, HoldOut, Seed, kinds_of


@grouped
def fit(
    source: Source,
    reading: Input,
    settings: Settings,
    held: HoldOut,
    out: Annotated[Path, Option(help="The folder for the model.")],
    model: Annotated[
        str | None, Option(help=f"{DEFAULT_MODEL} (the default), or another such as nssr or buy-again.")
    ] = None,
    tuned: Annotated[
        Path | None, Option(metavar="FILE", help="The model and settings that nssr tune found.")
    ] = None,
    epochs: Epochs = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue from the checkpoint in --out, if any.")
    ] = False,
    warm_start: Annotated[
        Path | None, Option(help="Extend this model, with its settings, and read the log as it did.")
    ] = None,
    histories: Annotated[
        bool | None, Option(help="Store users' histories, for --user and --all-users. Default: yes.")
    ] = None,
    seed: Seed = 0,
    exclude_seen: ExcludeSeen = None,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on all of a log and save it."""
    from nssr_jax import storage
    from nssr_jax.train.warm_start import extended

    storage.require_ours(out)
    hold_out = held.protocol()
    nj.use_compilation_cache()
    earlier = None if warm_start is None else nj.load(warm_start)
    start = nj.Tuning.load(tuned).model if tuned else earlier.model if earlier else None
    (kind,) = kinds_of([model or (start.name if start else DEFAULT_MODEL)], given(settings))
    if tuned and type(start) is not kind:
        raise ValueError(f"{tuned} has no settings for {kind.name}: leave out --model")
    with plotting(plot), progress_bar():
        if earlier is None:
            log = reading.read(source)
        else:  # a day's export alone would have few events for any user
            log = extended(replace(reading, min_count=1).read(source, like=earlier.reading), earlier)
            log = log.filter(reading.min_count)
        if start and type(start) is kind:
            chosen = start.varied(**given(settings))
        else:
            chosen = kind.suited_to(log, exclude_seen=exclude_seen, **given(settings))
        say(chosen)
        run: dict[str, Any] = {
            "epochs": epochs,
            "seed": seed,
            "exclude_seen": exclude_seen,
            "hold_out": hold_out,
        }
        try:
            delivery = nj.fit_final(chosen, log, checkpoint=out, resume=resume, warm_start=earlier, **run)
        except nj.Diverged as error:
            if error.recommender is None:
                raise
            error.recommender.save(out / "last-good", histories=histories)
            raise FloatingPointError(
                f"{error}; the last good weights are a model in {out / 'last-good'}"
            ) from None
        fitted = delivery.save(out, histories=histories)
    verdict, valid = delivery.verdict, delivery.validation

    facts = {
        "model": chosen.name,
        "settings": asdict(fitted.model),
        "epochs": fitted.epochs,
        "exclude_seen": fitted.exclude_seen,
        "validation": verdict
        and valid
        and asdict(verdict) | {"beats_rivals": verdict.beats_rivals, "held_out": valid.description},
    }
    show(
        as_json,
        facts | {"parts": fitted.parts, "out": str(out), "histories": fitted.saves_histories},
        f"saved {chosen.name} in {str(out)!r}, {'with' if fitted.saves_histories else 'without'} users' "
        f"histories; {seen_rule(fitted.exclude_seen)}",
        *[f"parts: {', '.join(fitted.parts)}"] * (fitted.parts != [chosen.name]),
        f"held out for validation: {valid}\n{verdict}"
        if verdict
        else "not validated: too few users had events that were new to the model",
    )
