"""What a model makes of an event's type. One that was fitted without types takes all alike."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from nssr_jax.serving.recommender import Recommender


def takes_type(model: "Recommender", type: str | None) -> bool:
    return type is None or model.event_types is None or type in model.event_types.names


def is_target(model: "Recommender", type: str | None) -> bool:
    """Whether such an event makes its item seen. A type that the model does not take is refused."""
    kinds = model.event_types
    return type is None or kinds is None or bool(kinds.targeted[kinds.index_of([type])[0]])


def stored_types(model: "Recommender") -> list[np.ndarray]:
    """The type of each event in the model's histories, and whether that is a target; or nothing."""
    if model.event_types is None or model.users is None or (types := model.users.histories.types) is None:
        return []
    return [np.array(model.event_types.names, object)[types], model.event_types.targeted[types]]
