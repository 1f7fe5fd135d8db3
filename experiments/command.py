"""The command line that `reproduce` and `bench` share."""

import json
import re
import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

import nssr_jax as nj
from experiments import errors, results
from experiments.results import Result, Row

DEFAULT_DATASET = "ml-1m"


@dataclass(frozen=True)
class Request:
    """Files are named after the dataset unless it is the target's `usual` one."""

    dataset: str = DEFAULT_DATASET
    models: tuple[str, ...] = ()
    seeds: int = 1
    fresh: bool = False
    out: Path = Path("out")
    usual: str = DEFAULT_DATASET
    made: set[Path] = field(default_factory=set)  # the runs of this command, which `fresh` need not repeat

    def file(self, target: str, extension: str) -> Path:
        suffix = "" if self.dataset == self.usual else "-" + re.sub(r"[^\w.-]", "_", Path(self.dataset).name)
        return self.out / f"{target}{suffix}.{extension}"

    def choose(self, available: Sequence[str]) -> list[str]:
        """The models asked for, or all of a target's."""
        known = [name.lower() for name in available]
        if unknown := [name for name in self.models if name not in known]:
            raise ValueError(f"this target has no model {unknown[0]!r}; choose from {', '.join(available)}")
        return [name for name in available if name.lower() in self.models or not self.models]

    def choose_any(self, usual: Sequence[str]) -> list[str]:
        """Likewise, but any registered model can be asked for."""
        return self.choose([*dict.fromkeys([*usual, *nj.MODELS])]) if self.models else [*usual]


@dataclass(frozen=True)
class Target:
    """`minutes` is about what it takes on two cores, on its dataset, with one seed and nothing cached."""

    make: Callable[[Request], Result]
    minutes: int
    dataset: str = DEFAULT_DATASET


class _Command(TyperCommand):
    """Tells a mistake in the arguments in one line too."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args or ["--help"])
        except typer.TyperException as error:
            print(f"error: {error.format_message()}", file=sys.stderr)
            raise typer.Exit(2) from None


def application(targets: Mapping[str, Target]) -> typer.Typer:
    listing = [
        f"{name:<17}{target.minutes:>3} min  {(target.make.__doc__ or '').splitlines()[0]}"
        + ("" if target.dataset == DEFAULT_DATASET else f" ({target.dataset})")
        for name, target in targets.items()
    ]
    total = sum(target.minutes for target in targets.values())
    listing.append(f"{'all':<17}{total:>3} min  Each in turn; shared runs make it quicker than this sum.")
    help_text = "Run a target. Times are rough, for two cores and one seed.\n\n\b\n" + "\n".join(listing)
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

    @app.command(cls=_Command, help=help_text)
    def run(
        target: str,
        dataset: Annotated[
            str, typer.Option(help="A name, demo, or a log's path. Default: the target's.")
        ] = "",
        models: Annotated[str, typer.Option(help="Only these, separated by commas.")] = "",
        seeds: Annotated[int, typer.Option(min=1, help="How many seeds to train with.")] = 1,
        fresh: Annotated[
            bool, typer.Option("--fresh", help="Ignore runs cached before this command.")
        ] = False,
        out: Annotated[Path, typer.Option(help="Where results and cached runs go.")] = Path("out"),
        record: Annotated[bool, typer.Option("--record", help="Update the benchmark pages too.")] = False,
        reuse: Annotated[
            bool, typer.Option("--reuse", help="Measure nothing: take the result that is under --out.")
        ] = False,
        plugin: Annotated[
            Path | None, typer.Option(exists=True, help="A Python file that defines models for --models.")
        ] = None,
        style: Annotated[
            Literal["markdown", "csv", "latex"], typer.Option("--format", help="Of the printed table.")
        ] = "markdown",
        as_json: Annotated[bool, typer.Option("--json", help="Print the rows as JSON.")] = False,
    ) -> None:
        if plugin:
            runpy.run_path(str(plugin))
        chosen = tuple(name.strip().lower() for name in models.split(",") if name.strip())
        request, rows, failed = Request(dataset, chosen, seeds, fresh, out), list[Row](), False
        for name in targets if target == "all" else [target]:
            try:
                if name not in targets:
                    raise ValueError(f"there is no target {name!r}; choose from {', '.join(targets)}, all")
                result = _make(name, targets[name], request, record, reuse)
            except Exception as error:
                if (message := errors.one_line(error)) is None:
                    raise
                print(f"error: {f'{name}: ' * (target == 'all')}{message}", file=sys.stderr)
                failed = True
                continue
            rows += [row | {"target": name} for row in result.rows]
            if not as_json:
                whole = style == "markdown"  # the others are the table alone
                text = result.markdown() if whole else nj.format_table(result.rows, result.columns, style)
                print(f"## {name}\n\n" * (target == "all") + text, flush=True)
        if as_json and (rows or not failed):
            print(json.dumps(rows))
        raise typer.Exit(int(failed))

    return app


def _make(name: str, target: Target, request: Request, record: bool, reuse: bool) -> Result:
    request = replace(request, dataset=request.dataset or target.dataset, usual=target.dataset)
    request.out.mkdir(parents=True, exist_ok=True)
    stem = request.file(name, "json").stem
    if record and (request.models or not results.is_shown(stem)):
        raise ValueError(
            f"--record needs all models, and a checkout whose benchmark pages have a place for {stem}"
        )
    result = Result.read(request.file(name, "json")) if reuse else target.make(request)
    result.write(request.file(name, "json"))
    request.file(name, "md").write_text(result.markdown(), "utf-8")
    if result.figure:
        print(f"drew {request.out / result.figure}", file=sys.stderr)
    if record:
        results.record(stem, result, request.out)
    return result
