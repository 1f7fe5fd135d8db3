"""Items that no one has had, which join a fitted model by their features."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from nssr_jax.data.items import Items
from nssr_jax.models.base import NewItems
from nssr_jax.models.sequential import LearnedModel

if TYPE_CHECKING:
    from nssr_jax.serving.recommender import Recommender

NEIGHBOURS = 5
MOST_COSINES = 2**24

logger = logging.getLogger("nssr_jax")


def with_items(fitted: "Recommender", items: Items) -> "Recommender":
    if not isinstance(items, Items):
        raise TypeError(f"expected a table from read_items, not a {type(items).__name__}")
    before, model, weights = fitted.catalogue, fitted.model, fitted.weights
    unknown, added = items.of(items.ids[before.index_of(items.ids) < 0]), items.ids[:0]
    if len(unknown) and (vocabulary := before.vocabulary) and isinstance(model, LearnedModel):
        tf_idf = vocabulary.tf_idf(unknown)
        features = vocabulary.features(unknown, tf_idf)
        if (described := features.any(1)).any():
            added, features = unknown.ids[described], features[described]
            nearest = _nearest(features, np.asarray(weights["features"]), np.flatnonzero(before.counts))
            weights = model.with_items(weights, NewItems(features, tf_idf[described], nearest))
    if left_out := len(unknown) - len(added):
        why = "they share no word or value with the known ones" if before.vocabulary else "it has no features"
        logger.warning("%s", f"{left_out:,} new item(s) cannot join the model: {why}")

    catalogue = replace(
        before, ids=np.append(before.ids, added), counts=np.pad(before.counts, (0, len(added)))
    )
    if before.last_times is not None:  # so that they count as active
        catalogue = replace(
            catalogue, last_times=np.append(before.last_times, np.full(len(added), before.latest))
        )
    table = (items if before.items is None else before.items.updated(items)).of(catalogue.ids)
    names = before.names | items.of(catalogue.ids).names()
    return replace(fitted, weights=weights, catalogue=replace(catalogue, items=table, names=names))


def _nearest(
    new: Float[np.ndarray, "new features"],
    known: Float[np.ndarray, "items features"],
    among: Int[np.ndarray, " n"],
) -> csr_array:
    """New items by known ones: each row spreads a weight of 1 over the most alike."""
    count, size, others = min(NEIGHBOURS, len(among)), max(1, MOST_COSINES // len(among)), known[among].T
    places = [
        np.argpartition(-new[first : first + size] @ others, count - 1, 1)[:, :count].copy()
        for first in range(0, len(new), size)
    ]
    columns = among[np.concatenate(places).ravel()]
    shares = np.full(len(columns), 1 / count, np.float32)
    return csr_array((shares, columns, np.arange(len(new) + 1) * count), (len(new), len(known)))
