"""The kinds of event in a log, such as view and buy."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Int

MAX_TYPES = 64


@dataclass(frozen=True)
class EventTypes:
    """Only events of the `targets` are predicted, scored and make an item seen. Without any, all are."""

    names: tuple[str, ...]
    targets: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.names) > MAX_TYPES:
            raise ValueError(
                f"there are {len(self.names):,} event types, and at most {MAX_TYPES} can be used"
            )
        self.index_of(self.targets)

    def index_of(self, names: Iterable[str | None]) -> Int[np.ndarray, " n"]:
        """An event without a type has the first target's."""
        indices = {name: index for index, name in enumerate(self.names)}
        usual = (self.targets or self.names)[0]
        try:
            return np.array([indices[usual if name is None else name] for name in names], np.int8)
        except KeyError as error:
            known = ", ".join(map(repr, self.names))
            raise ValueError(f"there is no event type {error}; the log has {known}") from None

    def of(
        self, other: "EventTypes | None", types: np.ndarray | None, events: int
    ) -> Int[np.ndarray, " events"]:
        """The `types` of some events, from `other`'s indices to these."""
        if other is None or types is None:
            return self.index_of([None]).repeat(events)
        return self.index_of(other.names)[types]

    @cached_property
    def targeted(self) -> Bool[np.ndarray, " types"]:
        return np.array([name in (self.targets or self.names) for name in self.names])
