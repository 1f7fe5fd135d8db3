"""A fitted model with raw ids in and out."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from nssr_jax.data.event_types import EventTypes
from nssr_jax.data.items import Items
from nssr_jax.data.log import Log
from nssr_jax.data.seen import excludes_seen
from nssr_jax.data.sequences import Histories
from nssr_jax.evaluation.ranks import Ranker, highest
from nssr_jax.models import blend
from nssr_jax.models.base import Model, Weights
from nssr_jax.models.sequential import LearnedModel
from nssr_jax.serving import new_items, saving, vectors
from nssr_jax.serving.catalogue import Catalogue
from nssr_jax.serving.explaining import Explanation, explain
from nssr_jax.serving.users import Users
from streamgraph import require_count

Ids = Iterable[Any]
Types = Iterable[str | None]
Conditions = str | Iterable[str] | None


@dataclass(frozen=True)
class Recommendation:
    """A list, best first. It is shorter than `k` when fewer items qualify.

    Args:
        items: Their ids.
        scores: Their scores, which compare within one list.
        unknown: The history's ids that were skipped.
        fallback: True when none was known, so that these are the most popular items and their event counts.
    """

    items: list[str]
    scores: list[float]
    unknown: list[str]
    fallback: bool


@dataclass(frozen=True, eq=False)
class Recommender:
    """Made by `fit` or `load`.

    Args:
        model: The settings.
        weights: What was learned.
        catalogue: The items, their names and their counts.
        users: The training histories, unless it was saved without them.
        exclude_seen: Whether its lists leave out the history's items, unless a call says otherwise.
        epochs: How many its weights were trained for.
        reading: How its log was read, for `read_log(like=)`.
        saves_histories: What `save` does by default.
    """

    model: Model
    weights: Weights
    catalogue: Catalogue
    users: Users | None
    exclude_seen: bool
    epochs: int = 0
    reading: dict[str, Any] | None = None
    saves_histories: bool = True

    def __repr__(self) -> str:
        return f"Recommender({self.model}, {len(self.catalogue):,} items, exclude_seen={self.exclude_seen})"

    @property
    def item_ids(self) -> Shaped[np.ndarray, " items"]:
        return self.catalogue.ids

    @property
    def event_types(self) -> EventTypes | None:
        """Their `names`, and the `targets` that lists are for."""
        return self.catalogue.event_types

    @property
    def parts(self) -> list[str]:
        """Those that `auto` kept; for another model, its name."""
        return (
            blend.kept(self.weights["blend"]["coefficients"])
            if "blend" in self.weights
            else [self.model.name]
        )

    def recommend(
        self,
        history: Ids | None = None,
        k: int = 10,
        *,
        user: Any = None,
        types: Types | None = None,
        exclude_seen: bool | None = None,
        allow: Ids | None = None,
        deny: Ids = (),
        active_days: float | None = None,
        where: Conditions = None,
        max_repeats: int | None = None,
    ) -> Recommendation:
        """The items most likely to come next.

        Args:
            history: Item ids, oldest first. With a `user` they follow that user's own, as a cart does.
            k: The length of the list.
            user: A user of the training log.
            types: The type of each of the history's events; by default the target's.
            exclude_seen: Whether to leave out the history's items; by default as fitted.
            allow: List only these items, by id or name.
            deny: Never list these.
            active_days: Only items with an event in the training log's last so many days.
            where: Conditions on the table of items, such as `"brand = Acme"`.
            max_repeats: List at most this many of the history's items.
        """
        allowed = self.catalogue.allowed(allow, deny, active_days, where)
        return self._lists(*self._history(history, user, types), k, exclude_seen, allowed, max_repeats)[0]

    def recommend_batch(
        self,
        histories: Iterable[Ids],
        k: int = 10,
        *,
        types: Iterable[Types] | None = None,
        exclude_seen: bool | None = None,
        allow: Ids | None = None,
        deny: Ids = (),
        active_days: float | None = None,
        where: Conditions = None,
        max_repeats: int | None = None,
    ) -> list[Recommendation]:
        """One list for each of `histories`. The other arguments are those of `recommend`."""
        allowed = self.catalogue.allowed(allow, deny, active_days, where)
        return self._lists(*self.catalogue.encode(histories, types), k, exclude_seen, allowed, max_repeats)

    def explain(
        self, item: Any, history: Ids | None = None, *, user: Any = None, types: Types | None = None
    ) -> Explanation:
        """The past items and the model's parts behind `item`'s score for a `history`, a `user` or both."""
        return explain(self, self._history(history, user, types)[0], int(self._one(item).values[0]))

    def similar_items(
        self,
        item: Any,
        k: int = 10,
        *,
        allow: Ids | None = None,
        deny: Ids = (),
        active_days: float | None = None,
        where: Conditions = None,
    ) -> Recommendation:
        """The items most like `item`. The filters are those of `recommend`.

        Scores are the strengths of its links, if the model has links, and otherwise its vectors' cosines.
        """
        require_count("k", k)
        allowed = self.catalogue.allowed(allow, deny, active_days, where)
        best = highest(scores := np.where(allowed, self.likeness(item), -np.inf), k)
        return self._list(best, scores[best], [], False)

    def likeness(self, item: Any) -> Float[np.ndarray, " items"]:
        """Every item's score in `similar_items`, or minus infinity."""
        row = int(self._one(item).values[0])
        if (scores := self.model.links_of(self.weights, len(self.catalogue), row)) is None:
            scores = self._unit_vectors @ self._unit_vectors[row]
        else:
            scores = np.where(scores > 0, scores, -np.inf)
        scores[row] = -np.inf
        return scores

    def with_items(self, items: Items) -> "Recommender":
        """With a table of `items`, and no training.

        New ones can then be listed, be in a history and have similar items, if the model was fitted with
        features. For known ones, the table updates names and what `where` goes by.
        """
        return new_items.with_items(self, items)

    @cached_property
    def item_vectors(self) -> Float[np.ndarray, "items dim"]:
        """One row for each of `item_ids`. A network's score is a row times a query, plus any repeat term."""
        model, weights = self._learned
        return np.asarray(model.network.item_vectors(weights, len(self.catalogue)))

    def query_vectors(self, histories: Iterable[Ids]) -> Float[np.ndarray, "histories dim"]:
        """One for each of `histories`; zero for one without a known item."""
        model, weights = self._learned
        ranker = replace(self.ranker, scorer=model.scorer(weights, len(self.catalogue)))
        return np.asarray(ranker.scores(self.catalogue.encode(histories)[0], False).queries)

    def attention_weights(self, history: Ids) -> Float[np.ndarray, "blocks heads n n"]:
        """How much each position (row) attends to each earlier one, over the last `max_len` known items."""
        return vectors.attention(*self._learned, self.catalogue.encode([history])[0].values, self.ranker)

    def export_encoder(self, platforms: Iterable[str] = ("cpu", "cuda", "tpu")) -> jax.export.Exported:
        """The encoder and its weights, from int32 [batch, max_len] to query vectors [batch, dim].

        Each row holds indices into `item_ids`, oldest first, padded on the left with -1.
        """
        return vectors.export(*self._learned, tuple(platforms), self.ranker)

    def save(self, folder: str | os.PathLike[str], *, histories: bool | None = None) -> None:
        """Replace the model in `folder`. With `histories=False` it holds nothing about any user.

        By default histories are saved, unless this model was started from one that had none.
        """
        kept = self.saves_histories if histories is None else histories
        saving.write(Path(folder), self if kept else replace(self, users=None))

    def top(
        self,
        histories: Histories,
        k: int,
        exclude_seen: bool | None = None,
        allowed: Bool[np.ndarray, " items"] | None = None,
        max_repeats: int | None = None,
    ) -> tuple[Int[np.ndarray, "histories k"], Float[np.ndarray, "histories k"]]:
        """Lists as item indices and scores, for histories of indices. Unfilled places score -inf."""
        allowed = self.catalogue.allowed() if allowed is None else allowed
        if max_repeats is not None:
            require_count("max_repeats", max_repeats, least=0)
        if (exclude_seen := excludes_seen(exclude_seen, self)) or max_repeats is None:
            return self.ranker.top_items(histories, k, exclude_seen, allowed)
        return self.ranker.top_with_few_repeats(histories, k, max_repeats, allowed)

    def histories_of(self, log: Log) -> Histories:
        """A log's histories in this recommender's indices, less the items that it does not know."""
        histories = self.catalogue.histories_of(log if self.model.reads_times else replace(log, times=None))
        return (
            replace(histories, users=self.user_rows(log.user_ids)) if "users" in self.weights else histories
        )

    def user_rows(self, ids: Collection[str]) -> Int[np.ndarray, " n"]:
        """Each user's row among the training users, or -1."""
        return np.full(len(ids), -1) if self.users is None else self.users.index_of(ids)

    def known_users(self) -> Users:
        if self.users is None:
            raise ValueError("this model was saved without users' histories: pass a history instead")
        return self.users

    @cached_property
    def ranker(self) -> Ranker:
        scorer = self.model.scorer(self.weights, len(self.catalogue))
        now = self.catalogue.latest if self.model.reads_times else None
        return Ranker(scorer, self._counts, now, self.event_types)

    @cached_property
    def _counts(self) -> Float[jax.Array, " items"]:
        return jnp.asarray(self.catalogue.counts, np.float32)

    @cached_property
    def _unit_vectors(self) -> Float[np.ndarray, "items dim"]:
        return self.item_vectors / np.linalg.norm(self.item_vectors, axis=1, keepdims=True).clip(1e-30)

    @cached_property
    def _learned(self) -> tuple[LearnedModel, Weights]:
        if not isinstance(self.model, LearnedModel):
            raise ValueError(f"{self.model.name} has no encoder, and so no vectors")
        return self.model, jax.device_put(
            {name: part for name, part in self.weights.items() if name != "blend"}
        )

    def _one(self, item: Any) -> Histories:
        histories, (unknown,) = self.catalogue.encode([[item]])
        if unknown:
            raise ValueError(f"the model does not know the item {unknown[0]!r}")
        return histories

    def _history(
        self, history: Ids | None, user: Any, types: Types | None
    ) -> tuple[Histories, list[list[str]]]:
        if history is None and user is None:
            raise ValueError("give a history, a user or both")
        given, unknown = self.catalogue.encode(
            [() if history is None else history], None if types is None else [types]
        )
        if user is None:
            return given, unknown
        own = self.known_users().history_of(user)
        return (
            self.ranker.completed(own).followed_by(self.ranker.completed(given)) if len(given.values) else own
        ), unknown

    def _lists(
        self,
        histories: Histories,
        unknown: list[list[str]],
        k: int,
        exclude_seen: bool | None,
        allowed: Bool[np.ndarray, " items"],
        max_repeats: int | None,
    ) -> list[Recommendation]:
        items, scores = self.top(histories, k, exclude_seen, allowed, max_repeats)
        return list(map(self._list, items, scores, unknown, (histories.lengths == 0).tolist()))

    def _list(
        self, items: np.ndarray, scores: np.ndarray, unknown: list[str], fallback: bool
    ) -> Recommendation:
        filled = scores > -np.inf
        return Recommendation(
            self.item_ids[items[filled]].tolist(), scores[filled].tolist(), unknown, fallback
        )


def load(folder: str | os.PathLike[str]) -> Recommender:
    """The recommender that `save` wrote in `folder`. An encoder or loss of your own must be registered."""
    return Recommender(**saving.read(Path(folder)))
