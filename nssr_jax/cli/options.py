"""Options that several commands take."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from typing import Annotated, Any

from typer import Argument, Option

AsJson = Annotated[bool, Option("--json", help="Print one JSON value.")]
ExcludeSeen = Annotated[
    bool | None,
    Option(
        "--exclude-seen/--keep-seen", help="Whether to list items that the user has had. Default: by the log."
    ),
]
Source = Annotated[str, Argument(metavar="LOG", help="A file, folder or quoted glob, or the word demo.")]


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
    unseen_negatives: Annotated[
        bool | None, Option("--unseen-negatives", help="Draw bce's or bpr's from outside the user's history.")
    ] = None
    dtype: Annotated[str | None, Option(help="Of activations: float32 or bfloat16.")] = None
    predict: Annotated[str | None, Option(help="The next event, the next basket, or both baskets.")] = None
    lookahead: Annotated[int | None, Option(help="Draw each target from so many next events.")] = None
    own_items: Annotated[str | None, Option(help="Best's term for them: ignored, seen or counted.")] = None
    item_features: Annotated[
        bool | None, Option("--item-features/--no-item-features", help="Learn from items' table or names.")
    ] = None
    gaps: Annotated[bool | None, Option("--gaps/--no-gaps", help="Read the time between past events.")] = None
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
