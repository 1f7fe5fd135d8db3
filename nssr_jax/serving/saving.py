"""A recommender as facts and arrays, and back."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from nssr_jax import storage
from nssr_jax.data.event_types import EventTypes
from nssr_jax.data.items import Items
from nssr_jax.data.sequences import Histories, Sequences
from nssr_jax.data.vocabulary import Vocabulary
from nssr_jax.models import MODELS
from nssr_jax.serving.catalogue import Catalogue
from nssr_jax.serving.users import Users

if TYPE_CHECKING:
    from nssr_jax.serving.recommender import Recommender


def write(folder: Path, fitted: "Recommender") -> None:
    catalogue, users, weights = fitted.catalogue, fitted.users, dict(fitted.weights)
    if users is None and fitted.model.needs_histories:
        raise ValueError(f"{fitted.model.name} is made of users' histories, so cannot be saved without them")
    if users is None and "users" in weights:
        weights["users"] = np.zeros_like(weights["users"][:1])
    arrays = flatten_dict({"weights": weights}, sep=".")
    arrays |= {"item_counts": catalogue.counts, "item_last_times": catalogue.last_times}
    facts = {
        "model": fitted.model.name,
        "settings": asdict(fitted.model),
        "exclude_seen": fitted.exclude_seen,
        "epochs": fitted.epochs,
        "reading": fitted.reading,
        "now": catalogue.latest,
        "item_ids": catalogue.ids.tolist(),
        "item_names": catalogue.names,
        "event_types": catalogue.event_types and asdict(catalogue.event_types),
        "user_ids": None,
    }
    if users is not None:
        facts |= {"user_ids": users.ids.tolist(), "estimated_until": users.estimated_until}
        arrays |= {"history_items": users.histories.values, "history_lengths": users.histories.lengths}
        arrays |= {"history_times": users.histories.times, "history_types": users.histories.types}
    if (items := catalogue.items) is not None:
        columns = {
            name: _stored(f"item_column_{n}", items.columns[name], arrays)
            for n, name in enumerate(items.columns)
        }
        facts["items"] = {"columns": columns, "name_column": items.name_column}
    if (vocabulary := catalogue.vocabulary) is not None:
        arrays |= {"idf": vocabulary.idf, "term_axes": vocabulary.axes}
        vectors = {
            name: _stored(f"vector_axes_{n}", axes, arrays)
            for n, (name, axes) in enumerate(vocabulary.vector_axes.items())
        }
        facts["vocabulary"] = {
            "terms": vocabulary.terms,
            "edges": vocabulary.edges,
            "vector_axes": vectors,
            "ignored": vocabulary.ignored,
        }
    storage.write(
        folder, "model", facts, {name: array for name, array in arrays.items() if array is not None}
    )


def read(folder: Path) -> dict[str, Any]:
    """The fields of the recommender."""
    facts, arrays = storage.read(folder, "model")
    try:
        model = MODELS.find(facts["model"])(**facts["settings"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot open the model in {folder}: {error}") from None
    last_times, users = arrays.get("item_last_times"), None
    if last_times is not None and "now" not in facts:  # format 1 let stray rows count
        last_times = Catalogue.without_strays(last_times)
    ids = np.array(facts["item_ids"], object)
    if facts["user_ids"] is not None:
        past = Sequences(arrays["history_items"], arrays["history_lengths"])
        histories = Histories.of_all_users(past, arrays.get("history_times"), arrays.get("history_types"))
        users = Users(np.array(facts["user_ids"], object), histories, facts.get("estimated_until"))
    items = vocabulary = event_types = None
    if table := facts.get("items"):
        items = Items(ids, _restored(table["columns"], arrays), [], table["name_column"])
    if words := facts.get("vocabulary"):
        vectors = _restored(words["vector_axes"], arrays)
        vocabulary = Vocabulary(
            words["terms"], words["edges"], arrays["idf"], arrays["term_axes"], vectors, words["ignored"]
        )
    if types := facts.get("event_types"):
        event_types = EventTypes(tuple(types["names"]), tuple(types["targets"]))
    return {
        "model": model,
        "weights": unflatten_dict(arrays, sep=".").get("weights", {}),
        "catalogue": Catalogue(
            ids, arrays["item_counts"], last_times, facts["item_names"], items, vocabulary, event_types
        ),
        "users": users,
        "exclude_seen": facts["exclude_seen"],
        "epochs": facts["epochs"],
        "reading": facts.get("reading"),
        "saves_histories": users is not None,
    }


def _stored(name: str, values: np.ndarray, arrays: dict[str, Any]) -> list[str] | str:
    """Text itself, or the name under which numbers are put among the arrays."""
    if values.dtype == object:
        return values.tolist()
    arrays[name] = values
    return name


def _restored(columns: dict[str, list[str] | str], arrays: storage.Arrays) -> dict[str, np.ndarray]:
    return {name: arrays[at] if isinstance(at, str) else np.array(at, object) for name, at in columns.items()}
