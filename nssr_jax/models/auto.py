"""The model to run."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from nssr_jax.data.holdout import Holdout
from nssr_jax.data.log import Log
from nssr_jax.data.present import is_dated
from nssr_jax.data.sequences import Histories
from nssr_jax.models import blend, sparse
from nssr_jax.models.base import Model, NewItems, Scorer, Weights
from nssr_jax.models.best import Best
from nssr_jax.models.objectives import SharedNegatives
from nssr_jax.ops.scores import Scores

LOOKAHEAD = 1.5  # times the events that a user has in validation
BASKET_LENGTH = 50  # the blend reads whole histories, and a longer window did not help the transformer


@dataclass(frozen=True, kw_only=True)
class Auto(Best):
    """A transformer, two item-item models, the trend and a repeat term, blended by what validation shows.

    The settings are those of `Best`, and are the transformer's. Without a `lookahead`, validation
    sets one. `fit_final` is the way to train it.
    """

    name = "auto"
    reads_times = True

    def __post_init__(self) -> None:
        by_loss = self.own_items is None
        super().__post_init__()
        if by_loss and isinstance(self.objective, SharedNegatives):  # counting is left to the blend
            self._set("own_items", "seen")
            super().__post_init__()

    @classmethod
    def suited_to(cls, log: Log, *, exclude_seen: bool | None = None, **settings: Any) -> Self:
        chosen: dict[str, Any] = {"item_features": True if log.item_names else None, "gaps": is_dated(log)}
        settings = chosen | settings
        model = super().suited_to(log, exclude_seen=exclude_seen, **settings)
        if model.predict == "event" or model.max_len <= BASKET_LENGTH:
            return model
        return super().suited_to(log, exclude_seen=exclude_seen, **{"max_len": BASKET_LENGTH} | settings)

    def looking_ahead(self, valid: Holdout | None, earlier: Model | None) -> Self:
        """Where users come back several times in `valid`, what they take is not just their next event."""
        lookahead = self.lookahead or getattr(earlier, "lookahead", None)
        if lookahead is None and valid is not None and valid.targets.basket_starts().sum() > valid.users:
            lookahead = round(LOOKAHEAD * len(valid.targets) / valid.users)
        return self.varied(lookahead=lookahead)

    def with_items(self, weights: Weights, new: NewItems) -> Weights:
        return super().with_items(weights, new) | {"blend": blend.with_items(weights["blend"], new)}

    def transformer(self, weights: Weights, n_items: int) -> Scorer:
        return super().scorer({name: weights[name] for name in weights if name != "blend"}, n_items)

    def scorer(self, weights: Weights, n_items: int) -> Scorer:
        transformer = self.transformer(weights, n_items)
        if "blend" not in weights:  # it is still in training
            return transformer
        parts = _Parts(weights["blend"], weights["blend"]["coefficients"])
        (weight,) = parts.coefficients["transformer"]

        def scores(histories: Histories, with_seen: bool) -> Scores:
            queries, table, *_ = transformer(histories, False) if weight else Scores()
            queries = None if queries is None else weight * queries
            return Scores(queries, table, parts.total(histories, with_seen, queries, table))

        return scores

    def links_of(self, weights: Weights, n_items: int, item: int) -> Float[np.ndarray, " items"] | None:
        """By the item's users or, if it shares none, by its words."""
        links = sparse.unpacked(weights["blend"]["item-knn"], n_items)[[item]]
        if not links.nnz and "words" in weights["blend"]:
            tf_idf, by_term = blend.Features(weights["blend"]).links["words"]
            links = tf_idf[[item]] @ by_term
        return links.toarray()[0] if links.nnz or "features" not in weights else None

    def parts(self, weights: Weights, n_items: int, history: Histories) -> dict[str, np.ndarray]:
        coefficients = weights["blend"]["coefficients"]
        queries, table, *_ = self.transformer(weights, n_items)(history, False)
        parts = _Parts(weights["blend"], coefficients)
        found = {"transformer": (queries := coefficients["transformer"] * queries) @ np.asarray(table).T}
        found = {name: parts.shared([name], history) for name in blend.SHARED} | found
        own = parts.features.own(history)
        for name, values in parts.of_own(own, reduce(np.add, found.values())[0, own.items]).items():
            found[name] = np.zeros((1, n_items))
            found[name][0, own.items] = values
        return {name: found[name][0] for name in blend.kept(coefficients)}


class _Parts:
    def __init__(self, weights: Weights, coefficients: blend.Coefficients) -> None:
        self.features, self.coefficients, self.kept = (
            blend.Features(weights),
            coefficients,
            blend.kept(coefficients),
        )
        self.biases = {name: (coefficients[name] @ x)[None] for name, x in self.features.of_items.items()}

    def shared(self, names: Collection[str], histories: Histories) -> blend.Dense:
        """The summed scores of some parts, which are neither the transformer nor for own items alone."""
        total = np.empty((len(histories), self.features.n_items), np.float32)
        total[:] = sum(bias for name, bias in self.biases.items() if name in names)
        for part, number, places, values in self.features.linked(names, histories):
            total.reshape(-1)[places] += self.coefficients[part][number] * values
        return total

    def total(self, histories: Histories, with_seen: bool, queries: Any, table: Any) -> blend.Dense:
        """All but the transformer's own scores, which are `queries` times `table` if it has any."""
        total = self.shared(self.kept, histories)
        if with_seen and {"repeats", "types"} & {*self.kept}:
            own = self.features.own(histories)
            shared = total[own.rows, own.items]
            if queries is not None:
                shared += np.einsum("nd,nd->n", queries[own.rows], np.asarray(table)[own.items])
            total[own.rows, own.items] += sum(self.of_own(own, shared).values())
        return total

    def of_own(self, own: blend.Own, shared: Float[np.ndarray, " n"]) -> dict[str, Float[np.ndarray, " n"]]:
        own.features["repeats"][:, -1] = shared
        return {name: features @ self.coefficients[name] for name, features in own.features.items()}
