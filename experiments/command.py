"""The command line that `reproduce` and `bench` share."""

import json
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from experiments import results
from experiments.results import Result


@dataclass(frozen=True)
class Request:
    dataset: str = "ml-1m"
    models: tuple[str, ...] = ()
    seeds: int = 1
    fresh: bool = False
    out: Path = Path("out")

    def file(self, target: str, extension: str) -> Path:
        suffix = "" if self.dataset == "ml-1m" else "-" + re.sub(r"[^\w.-]", "_", Path(self.dataset).name)
        return self.out / f"{target}{suffix}.{extension}"

    def choose(self, available: Sequence[str]) -> list[str]:
        """The models asked for, or all of a target's."""
        if unknown := [name for name in self.models if name not in available]:
            raise ValueError(f"this target has no model {unknown[0]!r}; choose from {', '.join(available)}")
        return [name for name in available if name in self.models or not self.models]


Target = Callable[[Request], Result]


def application(targets: Mapping[str, Target]) -> typer.Typer:
    listing = "\n".join(
        f"{name:<16}{(target.__doc__ or '').splitlines()[0]}" for name, target in targets.items()
    )
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

    @app.command(help=f"Run one target:\n\n\b\n{listing}", no_args_is_help=True)
    def run(
        target: str,
        dataset: Annotated[str, typer.Option(help="A dataset's name, demo, or a log's path.")] = "ml-1m",
        models: Annotated[str, typer.Option(help="Only these, separated by commas.")] = "",
        seeds: Annotated[int, typer.Option(min=1, help="How many seeds to train with.")] = 1,
        fresh: Annotated[bool, typer.Option("--fresh", help="Ignore cached runs.")] = False,
        out: Annotated[Path, typer.Option(help="Where results and cached runs go.")] = Path("out"),
        record: Annotated[bool, typer.Option("--record", help="Update BENCHMARKS.md too.")] = False,
        as_json: Annotated[bool, typer.Option("--json", help="Print the rows as JSON.")] = False,
    ) -> None:
        try:
            if target not in targets:
                raise ValueError(f"there is no target {target!r}; choose from {', '.join(targets)}")
            out.mkdir(parents=True, exist_ok=True)
            chosen = tuple(name.strip().lower() for name in models.split(",") if name.strip())
            request = Request(dataset, chosen, seeds, fresh, out)
            name = request.file(target, "json").stem
            if record and (models or not results.is_shown(name)):
                raise ValueError(
                    f"--record needs all models, and a checkout whose BENCHMARKS.md has a place for {name}"
                )
            result = targets[target](request)
            result.write(request.file(target, "json"))
            request.file(target, "md").write_text(result.markdown(), "utf-8")
            if result.figure:
                print(f"drew {out / result.figure}", file=sys.stderr)
            if record:
                results.record(name, result, out)
        except (ValueError, OSError, FloatingPointError) as error:
            print(f"error: {error}", file=sys.stderr)
            raise typer.Exit(1) from None
        print(json.dumps(result.rows) if as_json else result.markdown())

    return app
