"""Options that several commands take."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import nssr_jax as nj
from nssr_jax.cli.output import say

AsJson = Annotated[bool, Option("--json", help="Print one JSON value.")]
ExcludeSeen = Annotated[
    bool | None,
    Option(
        "--exclude-seen/--keep-seen", help="Whether to list items that the user has had. Default: by the log."
    ),
]
Source = Annotated[str, Argument(metavar="LOG", help="A file, folder or quoted glob, or the word demo.")]


@dataclass(frozen=True)
class Input:
    user: Annotated[str | None, Option("--user-column", help="Its name, or its number from 1.")] = None
    item: Annotated[str | None, Option("--item-column", help="Likewise.")] = None
    time: Annotated[str | None, Option("--time-column", help="Likewise.")] = None
    names: Annotated[str | None, Option("--name-column", help="A column of item names.")] = None
    file_order: Annotated[bool, Option("--file-order", help="Use the order of the rows, not a time.")] = False
    where: Annotated[list[str] | None, Option(help="Keep rows such as 'Quantity > 0'. Repeatable.")] = None
    drop_items: Annotated[
        list[str] | None, Option("--drop-item", help="An id or name to leave out. Repeatable.")
    ] = None
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="For dates like 01/02/2024.")
    ] = None
    encoding: Annotated[str | None, Option(help="If not UTF-8 or UTF-16, such as cp1252.")] = None
    separator: Annotated[str | None, Option(help="If not a usual one.")] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row names columns.")
    ] = None
    quotes: Annotated[bool | None, Option("--quotes/--no-quotes", help="Whether quotes enclose fields.")] = (
        None
    )
    min_count: Annotated[int, Option(min=1, help="Leave out users and items with fewer events.")] = 1

    def read_options(self) -> dict[str, Any]:
        return {name: value for name, value in given(self).items() if name != "min_count"}

    def read(self, source: str, quiet: bool = False) -> "nj.Log":
        if source == "demo" and not Path(source).is_file():
            if any(self.read_options().values()):
                raise ValueError("the demo log is generated, so options for reading a file do not apply")
            log = nj.demo_log()
        else:
            log = nj.read_log(source, progress=False, **self.read_options())
        log = log.filter(self.min_count) if self.min_count > 1 else log
        if not quiet:
            say(*(log.reading.lines() if log.reading else []))
        return log


@dataclass(frozen=True)
class Settings:
    """Those not given are chosen for the log."""

    dim: Annotated[int | None, Option(help="The size of item vectors.")] = None
    max_len: Annotated[int | None, Option(help="How many of the latest events the model reads.")] = None
    blocks: Annotated[int | None, Option(help="Attention blocks.")] = None
    heads: Annotated[int | None, Option(help="Attention heads.")] = None
    dropout: Annotated[float | None, Option(help="From 0 to under 1.")] = None
    learning_rate: Annotated[float | None, Option(help="AdamW's rate.")] = None
    batch_size: Annotated[int | None, Option(help="Histories a step.")] = None
    weight_decay: Annotated[float | None, Option(help="AdamW's decay.")] = None
    loss: Annotated[str | None, Option(help="In place of the model's own, such as softmax.")] = None
    negative_weight: Annotated[float | None, Option(help="The non-sampling loss's c.")] = None
    negatives: Annotated[int | None, Option(help="A sampled loss's negatives a position.")] = None
    predict: Annotated[str | None, Option(help="The next event, or the next basket.")] = None
    own_items: Annotated[str | None, Option(help="Best's term for them: ignored, seen or counted.")] = None
    positions: Annotated[bool | None, Option("--positions/--no-positions", help="Position embeddings.")] = (
        None
    )
    residual: Annotated[bool | None, Option("--residual/--no-residual", help="Residual connections.")] = None
    layer_norm: Annotated[bool | None, Option("--layer-norm/--no-layer-norm", help="Layer norms.")] = None


def given(group: Any) -> dict[str, Any]:
    return {name: value for name, value in asdict(group).items() if value is not None}


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Spread each parameter that is a dataclass into one option a field."""
    parameters = dict(inspect.signature(command).parameters)
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    spread = [p for name, p in parameters.items() if name not in groups]
    spread += [field for name in groups for field in fields[name].values()]

    @wraps(command)
    def run(**values: Any) -> None:
        built = {
            name: group(**{field: values.pop(field) for field in fields[name]})
            for name, group in groups.items()
        }
        command(**values, **built)

    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in spread])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in spread}
    return run
