"""The items that a recommender knows, and the way between raw ids and their indices."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from scipy.sparse import csr_array

from nssr_jax.checks import require_number
from nssr_jax.data.conditions import matching
from nssr_jax.data.event_types import EventTypes
from nssr_jax.data.items import Items
from nssr_jax.data.log import DAY, Log, as_id
from nssr_jax.data.present import present
from nssr_jax.data.sequences import Histories, Sequences
from nssr_jax.data.vocabulary import Vocabulary

NEVER = np.iinfo(np.int64).min


def as_ids(values: Iterable[Any]) -> list[str]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"expected a list of item ids, such as [{values!r}]")
    return [as_id(value) for value in values]


@dataclass(frozen=True, eq=False)
class Catalogue:
    """`counts` and `last_times` (None without times) come from the training events.

    `items` has a row for each of `ids`. There is a `vocabulary` if the model learned from their features.
    """

    ids: Shaped[np.ndarray, " items"]
    counts: Int[np.ndarray, " items"]
    last_times: Int[np.ndarray, " items"] | None
    names: dict[str, str]
    items: Items | None = None
    vocabulary: Vocabulary | None = None
    event_types: EventTypes | None = None

    @classmethod
    def of(cls, log: Log) -> "Catalogue":
        last_times = None
        if log.times is not None:
            last_times = np.full(log.n_items, NEVER)
            dated = log.times <= present(log.times)
            np.maximum.at(last_times, log.histories.values[dated], log.times[dated])
        names = {item: log.item_names[item] for item in log.item_ids if item in log.item_names}
        items = None if log.items is None else log.items.of(log.item_ids)
        names |= {} if items is None else items.names()
        return cls(log.item_ids, log.item_counts(), last_times, names, items, None, log.event_types)

    @staticmethod
    def without_strays(last_times: Int[np.ndarray, " items"]) -> Int[np.ndarray, " items"]:
        return np.minimum(last_times, present(last_times[last_times > NEVER]))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def latest(self) -> int | None:
        """The time of the last training event that is no stray."""
        return None if self.last_times is None else int(self.last_times.max())

    @cached_property
    def descriptions(self) -> Items:
        """The table of items, with their names if it has none."""
        if self.items is not None and self.items.name_column:
            return self.items
        names = np.array([self.names.get(item, "") for item in self.ids], object)
        return Items(self.ids, {"name": names} | ({} if self.items is None else self.items.columns))

    @cached_property
    def tf_idf(self) -> csr_array | None:
        return None if self.vocabulary is None else self.vocabulary.tf_idf(self.descriptions)

    @cached_property
    def features(self) -> Float[np.ndarray, "items features"] | None:
        return None if self.vocabulary is None else self.vocabulary.features(self.descriptions, self.tf_idf)

    def index_of(self, ids: Iterable[str]) -> Int[np.ndarray, " n"]:
        """Each id's row in the item table, or -1."""
        return np.fromiter(map(self._indices.get, ids, repeat(-1)), np.int32)

    def encode(
        self, histories: Iterable[Iterable[Any]], types: Iterable[Iterable[str | None]] | None = None
    ) -> tuple[Histories, list[list[str]]]:
        """Histories of raw ids as indices, and the unknown ids left out of each."""
        known, ids = self._indices, [as_ids(history) for history in histories]
        indices = self.index_of(item for history in ids for item in history)
        lengths = np.array([len(history) for history in ids], int)
        encoded = Histories.anonymous(Sequences(indices, lengths), None, self._types(types, lengths))
        if (indices >= 0).all():
            return encoded, [[] for _ in ids]
        return encoded.where(indices >= 0), [
            [item for item in history if item not in known] for history in ids
        ]

    def histories_of(self, log: Log) -> Histories:
        """A log's histories in these indices, less the items that are not here."""
        indices = self.index_of(log.item_ids)[log.histories.values]
        types = (
            None if self.event_types is None else self.event_types.of(log.event_types, log.types, len(log))
        )
        return Histories.anonymous(Sequences(indices, log.histories.lengths), log.times, types).where(
            indices >= 0
        )

    def find(self, items: Iterable[Any]) -> list[int]:
        """The rows of the items with these ids, or else with these names."""
        rows = []
        for item in as_ids(items):
            rows += [self._indices[item]] if item in self._indices else self._named.get(item, [])
        return rows

    def allowed(
        self,
        allow: Iterable[Any] | None = None,
        deny: Iterable[Any] = (),
        active_days: float | None = None,
        where: str | Iterable[str] | None = None,
    ) -> Bool[np.ndarray, " items"]:
        """Which items may be listed. `active_days` counts back from the last training event."""
        allowed = np.full(len(self), allow is None)
        if allow is not None:
            allowed[self.find(allow)] = True
        allowed[self.find(deny)] = False
        if active_days is not None:
            require_number("active_days", active_days)
            if self.last_times is None or self.latest is None:
                raise ValueError("the model's log had no times, so it cannot tell which items are active")
            allowed &= self.last_times >= self.latest - int(active_days * DAY)
        if where and self.items is None:
            raise ValueError(
                "the model has no table of items to filter by: give one with --items (with_items)"
            )
        return allowed & matching(self.descriptions, where) if where else allowed

    def _types(self, types: Iterable[Iterable[str | None]] | None, lengths: np.ndarray) -> np.ndarray | None:
        if types is None:
            return None
        if self.event_types is None:
            raise ValueError("this model was fitted without event types, so a history cannot have any")
        names = [[own] if isinstance(own, str) else list(own) for own in types]
        if [len(own) for own in names] != lengths.tolist():
            raise ValueError("give one event type for each item of a history")
        return self.event_types.index_of(
            None if name is None else as_id(name) for own in names for name in own
        )

    @cached_property
    def _named(self) -> dict[str, list[int]]:
        named: dict[str, list[int]] = {}
        for item in self.names.keys() & self._indices.keys():
            named.setdefault(self.names[item], []).append(self._indices[item])
        return named

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {item: index for index, item in enumerate(self.ids)}
