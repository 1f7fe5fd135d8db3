"""What a live list is asked for with."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from nssr_jax.data.log import as_id
from nssr_jax.serving.catalogue import as_ids
from streamgraph import require_count


@dataclass
class Query:
    """One list to ask a `LiveRecommender` for. The fields are the arguments of `Recommender.recommend`.

    Without a `user` it is for an anonymous visitor, of whom only the `history` is known.
    """

    user: Any = None
    k: int = 10
    _: KW_ONLY
    history: Sequence[Any] = ()
    types: Sequence[str | None] | None = None
    exclude_seen: bool | None = None
    max_repeats: int | None = None
    allow: Iterable[Any] | None = None
    deny: Iterable[Any] = ()
    active_days: float | None = None
    where: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        require_count("k", self.k)
        if self.max_repeats is not None:
            require_count("max_repeats", self.max_repeats, least=0)
        self.user = None if self.user is None else as_id(self.user)
        self.history = [] if self.history is None else as_ids(self.history)
        self.allow, self.deny = None if self.allow is None else as_ids(self.allow), as_ids(self.deny)
        if self.types is not None and (isinstance(self.types, str) or len(self.types) != len(self.history)):
            raise ValueError(f"types must list one type for each of the history's {len(self.history)} items")

    @property
    def is_filtered(self) -> bool:
        return bool(self.allow is not None or self.deny or self.active_days is not None or self.where)
