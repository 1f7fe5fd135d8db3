"""The `nssr` command. It parses, calls the library and prints; heavy imports wait until they are needed."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from nssr_jax.cli.evaluating import evaluate
from nssr_jax.cli.fitting import fit
from nssr_jax.cli.inspecting import inspect
from nssr_jax.cli.output import say
from nssr_jax.cli.recommending import recommend
from nssr_jax.cli.serving import serve
from nssr_jax.cli.streaming import stream
from nssr_jax.cli.tuning import tune

app = typer.Typer(
    help="From a log of events to a measured model and its recommendations.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (inspect, evaluate, tune, fit, recommend, stream, serve):
    app.command()(command)


def _version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"nssr-jax {metadata.version('nssr-jax')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> int:
    if arguments is None:  # the process is ours
        arguments = sys.argv[1:]
        # Looking for garbage among imported modules, as they load and at exit, is a fifth of a short command.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        return app(arguments or ["--help"], prog_name="nssr", standalone_mode=False) or 0
    except typer.TyperException as error:
        say(f"error: {error.format_message()}")
        return 2
    except (ValueError, OSError, FloatingPointError, MemoryError) as error:
        say(f"error: {str(error) or 'out of memory'}")
        return 1
