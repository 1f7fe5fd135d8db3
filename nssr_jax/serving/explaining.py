"""Why an item scores as it does after a history."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nssr_jax.data.sequences import Histories

if TYPE_CHECKING:
    from nssr_jax.serving.recommender import Recommender

TRIED_ITEMS, NAMED_ITEMS = 200, 5


@dataclass(frozen=True)
class Explanation:
    """Each figure is a lead over the mean of the catalogue's scores.

    Args:
        item: The one explained.
        parts: What each part of the model adds to its lead. Only `auto` has several.
        because: Up to five of the history's latest 200 items, with the lead that is lost without each.
    """

    item: str
    parts: dict[str, float]
    because: dict[str, float]


def explain(fitted: "Recommender", history: Histories, item: int) -> Explanation:
    def leads(scores: np.ndarray) -> np.ndarray:
        return scores[..., item] - scores.mean(-1)

    whole = float(leads(fitted.ranker.all_scores(history)[0]))
    if not len(history.values):
        return Explanation(fitted.item_ids[item], {"pop": whole}, {})
    by_part = fitted.model.parts(fitted.weights, len(fitted.catalogue), fitted.ranker.completed(history))
    parts = {name: float(leads(scores)) for name, scores in by_part.items()} or {fitted.model.name: whole}
    past = np.array([*dict.fromkeys(history.values[::-1].tolist())][:TRIED_ITEMS])
    lost = np.array([whole])
    if len(past) > 1:
        copies = history.take(np.zeros(len(past), int))
        lost = whole - fitted.ranker.map_scores(leads, copies.where(copies.values != past[copies.owners()]))
    named = [index for index in np.argsort(-lost)[:NAMED_ITEMS] if lost[index] > 1e-4 * abs(whole)]
    return Explanation(
        fitted.item_ids[item], parts, {fitted.item_ids[past[n]]: float(lost[n]) for n in named}
    )
