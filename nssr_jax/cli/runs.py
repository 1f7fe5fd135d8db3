"""The options of the commands that train."""

from dataclasses import dataclass, fields
from typing import Annotated, Any

from typer import Option

import nssr_jax as nj

DEFAULT_MODEL = "auto"
Epochs = Annotated[
    int | None, Option(min=1, help="At most this many. Default: until validation stops improving.")
]
Seed = Annotated[int, Option(min=0, help="For the initial weights, shuffling and dropout.")]
SplitAt = Annotated[str | None, Option(metavar="DATE", help="Hold out all from this ISO date on.")]


@dataclass(frozen=True)
class HoldOut:
    last_basket: Annotated[
        bool, Option("--last-basket", help="Hold out users' last baskets, not the latest period.")
    ] = False
    each_event: Annotated[bool, Option("--each-event", help="Hold out users' last events.")] = False
    sessions: Annotated[
        bool, Option("--sessions", help="Users are sessions: hold out the latest, and score every prefix.")
    ] = False

    def protocol(self, split_at: str | None = None) -> Any:
        if self.last_basket + self.each_event + (self.sessions or bool(split_at)) > 1:
            raise ValueError("choose one of --last-basket, --each-event and --split-at or --sessions")
        chosen = {"basket": self.last_basket, "event": self.each_event, "session": self.sessions}
        return next(filter(chosen.get, chosen), None)


def kinds_of(names: list[str], settings: dict[str, Any]) -> "dict[type[nj.Model], dict[str, Any]]":
    """Each named model's class, with those of the settings that it has."""
    kinds = {}
    for name in names:
        if (kind := nj.MODELS.get(name.strip(), nj.MODELS.get(name.strip().lower()))) is None:
            raise ValueError(f"there is no model {name!r}; choose from {', '.join(nj.MODELS)}")
        kinds[kind] = {field.name: settings[field.name] for field in fields(kind) if field.name in settings}
        kind(**kinds[kind])  # bad values should not wait for the log to be read
    for setting in settings:
        if not any(setting in own for own in kinds.values()):
            raise ValueError(
                f"--{setting.replace('_', '-')} does not apply to {', '.join(names) or 'a tuned model'}"
            )
    return kinds
