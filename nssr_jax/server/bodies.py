"""The JSON that the server takes, and its limits."""

import time
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

import streamgraph as sg
from nssr_jax.data.log import DAY, nanoseconds

MAX_ID, MAX_EVENTS, MAX_HISTORY, MAX_K = 1000, 1000, 1000, 500
MAX_FILTERED, MAX_UNAVAILABLE, MAX_CONDITIONS = 10_000, 250_000, 20


def _as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _in_nanoseconds(moment: float | str) -> int:
    count = nanoseconds(moment) if isinstance(moment, str) else sg.nanoseconds(moment)
    if not 0 <= count <= time.time_ns() + DAY:
        raise ValueError(
            "a time must be from 1970 to a day ahead: give seconds, not milliseconds, or ISO 8601"
        )
    return int(count)


Text = Annotated[str, Field(min_length=1, max_length=MAX_ID)]
Id = Annotated[Text, BeforeValidator(_as_text, json_schema_input_type=Text | int)]
Time = Annotated[int | float | Text, AfterValidator(_in_nanoseconds)]
Ids = Annotated[list[Id], Field(max_length=MAX_FILTERED, fail_fast=True)]
Unavailable = Annotated[list[Id], Field(max_length=MAX_UNAVAILABLE, fail_fast=True)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)  # a misspelt filter must not go unnoticed


class Event(Body):
    user: Id
    item: Id
    time: Time | None = Field(None, description="Seconds since 1970, or ISO 8601. By default, now.")
    type: Id | None = Field(None, description="One of the model's event types. By default its first target.")
    id: Id | None = Field(None, description="An event sent again with this id, user and item counts once.")


Events = Annotated[list[Event], Field(max_length=MAX_EVENTS, fail_fast=True)]


class Filters(Body):
    k: int = Field(10, ge=1, le=MAX_K, description="The length of the list.")
    allow: Ids | None = Field(None, description="List only these items, by id or name.")
    deny: Ids = Field(default_factory=list, description="Never list these.")
    where: Text | Annotated[list[Text], Field(max_length=MAX_CONDITIONS)] | None = Field(
        None, description="Conditions on the table of items, such as brand = Acme."
    )
    active_days: float | None = Field(
        None,
        ge=0,
        le=36_500,
        description="Only items with an event in the model's last so many days, or since.",
    )


class Recommend(Filters):
    model_config = ConfigDict(json_schema_extra={"examples": [{"user": "u7", "k": 10}]})
    user: Id | None = Field(None, description="Leave it out for an anonymous visitor.")
    history: list[Id] = Field(
        default_factory=list, max_length=MAX_HISTORY, description="Oldest first; follows the user's own."
    )
    types: list[Id | None] | None = Field(
        None, max_length=MAX_HISTORY, description="Of the history's events."
    )
    exclude_seen: bool | None = Field(None, description="By default as the model was fitted.")
    max_repeats: int | None = Field(None, ge=0, le=MAX_K, description="At most so many seen items.")


class Similar(Filters):
    model_config = ConfigDict(json_schema_extra={"examples": [{"item": "a", "k": 10}]})
    item: Id
