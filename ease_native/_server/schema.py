"""The bodies of requests and answers. Their descriptions make the OpenAPI page."""

from typing import Annotated, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat
from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12

MAX_BODY_BYTES = 2**20
MAX_K = 1000

Id: TypeAlias = int | str
Count: TypeAlias = Annotated[int, Field(ge=1, le=MAX_K)]


class Query(BaseModel):
    # A misspelled filter must not be skipped in silence, and `true` is not the item 1.
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class Person(Query):
    user: Id | None = None
    """A user of the training data. Give either this or `history`."""
    history: list[Id] | dict[str, FiniteFloat] | None = None
    """Anyone's items, oldest first, or the value of each."""


class Reserve(Query):
    items: list[Id]
    """The items that may take a reserved place, such as the new ones."""
    places: Count = 1
    """How many places go to the best of them."""


class Ranking(Query):
    k: Count = 10
    """How many items to give."""
    allow: list[Id] | None = None
    """The only items that may be offered."""
    deny: list[Id] | None = None
    """Items that are never offered."""
    boost: dict[str, Annotated[FiniteFloat, Field(ge=0)]] | None = None
    """A factor for some items: above 1 promotes, below 1 demotes, and 0 puts the item last."""
    groups: dict[str, Id] | None = None
    """The group of some items, such as their category. It goes with `max_per_group`."""
    max_per_group: Count | None = None
    """The most items of any one group in the list."""
    reserve: Reserve | None = None
    """Places that some items are sure of."""


class RecommendQuery(Ranking, Person):
    model_config = ConfigDict(json_schema_extra={"examples": [{"history": ["milk"], "k": 10}]})

    exclude_seen: bool | None = None
    """Whether to leave out the history's own items. By default as the model was tuned, or true."""
    candidates: list[Id] | None = None
    """The only items that this user may get."""
    exclude: list[Id] | None = None
    """Items that this user never gets."""
    unknown_users: Literal["popular", "raise"] = "popular"
    """Whether an unknown user gets the popular items or the status 404."""


class SimilarQuery(Ranking):
    item: Id
    """The item to ask about."""


class ExplainQuery(Person):
    item: Id
    """The item whose score to explain."""


class AudienceQuery(Query):
    item: Id
    """The item to offer."""
    k: Count = 10
    """How many users to give."""
    exclude_seen: bool | None = None
    """Whether to leave out those who have the item. By default as the model was tuned, or true."""
    allow: list[Id] | None = None
    """The only users who may be chosen."""
    deny: list[Id] | None = None
    """Users who are never chosen."""


class RankedUsers(TypedDict):
    """The training users who score the item highest, best first."""

    users: list[Id]
    scores: list[float]
    unknown: dict[str, list[Id]]


class RankedItems(TypedDict):
    """The best items and their scores, best first. There may be fewer than k.

    `fallback` is true if the query told the model nothing, so that these are the popular items.
    `unknown` has the ids that the model does not know, under the names of the fields they were in.
    """

    items: list[Id]
    scores: list[float]
    fallback: bool
    unknown: dict[str, list[Id]]


class Explanation(TypedDict):
    """The history's items and the share of each in the score, largest first.

    The item null stands for the share that everyone gets for an item that is trending.
    """

    items: list[Id | None]
    shares: list[float]
    unknown: dict[str, list[Id]]


class Health(TypedDict):
    """The model that is being served.

    `updated` is when it was fitted or last changed, and `swaps` counts the replacements that this
    worker has taken. `replacement_refused` is true while the file holds no model that can serve.
    """

    updated: str | None
    swaps: int
    replacement_refused: bool


class Refusal(TypedDict):
    """Why the request was refused."""

    detail: str
