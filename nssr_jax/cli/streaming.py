"""`nssr stream`."""

import json
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import nssr_jax as nj
from nssr_jax.cli.input import Input
from nssr_jax.cli.options import AsJson, ExcludeSeen, grouped
from nssr_jax.cli.output import say, seen_rule, show
from nssr_jax.tables import format_table

if TYPE_CHECKING:
    from nssr_jax.serving.replay import Replay


@grouped
def stream(
    source: Annotated[str, Argument(metavar="LOG", help="A log to replay, or - to follow standard input.")],
    reading: Input,
    algorithm: Annotated[
        str | None, Option(help="One or more, such as fused,pop,buy_again. Default: fused.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="DIR", help="A model from nssr fit, to blend with fused.")
    ] = None,
    state: Annotated[Path | None, Option(help="A snapshot to continue from and to keep up to date.")] = None,
    each_event: Annotated[
        bool, Option("--each-event", help="Score event by event, not basket by basket.")
    ] = False,
    warmup: Annotated[float, Option(min=0, max=1, help="The share of a first file that only trains.")] = 0.2,
    k: Annotated[int | None, Option("-k", min=1, help="The length of a list. Default: 10.")] = None,
    lists: Annotated[
        bool, Option("--lists", help="With -, print each active user's new list as JSON.")
    ] = False,
    exclude_seen: ExcludeSeen = None,
    as_json: AsJson = False,
) -> None:
    """Score, then learn, each event with a streaming model."""
    from nssr_jax.serving.replay import Replay, claimed

    if lists and (source != "-" or as_json):
        raise ValueError("--lists goes with - and without --json")
    if source == "-" and reading.min_count > 1:
        raise ValueError("--min-count needs the whole log, so it does not work with -")
    settings: dict[str, Any] = {"algorithm": algorithm, "exclude_seen": exclude_seen, "k": k}
    settings["target_event"] = sorted(set(reading.target_event or ()) - {""}) or None
    given = {name: value for name, value in settings.items() if value is not None}
    if model:
        nj.use_compilation_cache()
    with claimed(state):
        replay = Replay(
            state, given | ({"baskets": False} if each_event else {}), nj.load(model) if model else None
        )
        if source == "-":
            skipped = _follow(replay, reading, lists)
        else:
            skipped = replay.run_file(list(reading.read(source).typed_events()), warmup)
    if skipped:
        say(f"{skipped:,} of these events were already in {state}")
    rows = replay.rows()
    summary = _summary(rows, replay.settings.k, blended=bool(model))
    if lists:
        say(*"\n".join(summary).splitlines())
    else:
        show(as_json, rows, *summary)


def _follow(replay: "Replay", reading: Input, lists: bool) -> int:
    """Until the input ends or a signal comes."""
    from nssr_jax.reading.follow import Follower
    from nssr_jax.reading.options import ReadOptions

    # A handle of its own, because Python cannot shut down while a thread waits on sys.stdin.
    follower = Follower(open(0, "rb", closefd=False), ReadOptions(**reading.read_options()))  # noqa: SIM115
    stops = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        stops.append(signal.SIGHUP)
    for number in stops:
        signal.signal(number, lambda *_: follower.stop())
    try:
        return replay.run_pipe(follower.typed(), _print_list if lists else None)
    finally:
        if follower.reading:
            say(*follower.reading.lines(), f"learned the input up to line {follower.lines_read:,}")


def _print_list(user: str, items: list[str]) -> None:
    print(json.dumps({"user": user, "items": items}), flush=True)


def _summary(rows: list[dict[str, Any]], k: int, blended: bool) -> list[str]:
    first = rows[0]
    figures = [
        name for name in first if name.endswith(f"@{k}") or (name[:4] == "hit@" and name[4:].isdigit())
    ]
    shown = [row | {name: _with_interval(row, name) for name in figures} for row in rows]
    columns = {"model": "", "events": ",", "scored": ",", "late_events": ","} | dict.fromkeys(figures, "")
    if first["baskets"]:
        protocol = "each basket is scored before any of it is learned"
    else:
        protocol = "each event is scored, then learned"
    if "scored_by_basket" in first:
        protocol += f", since only {first['scored_by_basket']:,} could be scored basket by basket"
    if blended:
        protocol += "; only events later than the model's own log are scored"
    notes = ["in brackets: 95% intervals, with users as the sampling unit"] if first["scored"] else []
    return [format_table(shown, columns), *notes, f"{protocol}; {seen_rule(first['exclude_seen'])}"]


def _with_interval(row: dict[str, Any], name: str) -> str | None:
    return None if row[name] is None else "{:.4f} ({:.3f}-{:.3f})".format(row[name], *row[f"{name}_ci"])
