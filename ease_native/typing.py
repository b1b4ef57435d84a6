"""Names for the kinds of arguments that the public calls take.

Tables and sparse matrices are described by what they can do, so that this module needs neither
SciPy nor any table library.
"""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from datetime import date, timedelta
from typing import Any, Literal, Protocol, TypeAlias, TypedDict
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""A NumPy array."""


class Table(Protocol):
    """A pandas or Polars data frame, a Polars lazy frame, an Arrow table or a DuckDB relation."""

    @property
    def columns(self) -> Any: ...


class SparseMatrix(Protocol):
    """A SciPy sparse array or matrix, in any format."""

    def tocsr(self) -> Any: ...


class ArrayLike(Protocol):
    """A NumPy array, or something that converts itself to one, such as a table's column."""

    def __array__(self) -> Array: ...


Matrix: TypeAlias = SparseMatrix | ArrayLike | Sequence[Sequence[float]]
"""Numbers in rows and columns: a sparse matrix, an array, or a list of lists."""

Interactions: TypeAlias = Table | Matrix
"""A table with one row for each interaction, or a matrix of users x items."""

ColumnName: TypeAlias = Hashable
"""The name of a table's column. It is usually text, but pandas also allows numbers and tuples."""

Id: TypeAlias = int | str | UUID | np.integer[Any]
"""The id of a user or an item."""

Ids: TypeAlias = Iterable[Id]
"""Several ids: a list, a set, an array or a table's column."""

History: TypeAlias = Ids | Mapping[Any, float] | Interactions
"""One user's items: their ids, a dict of their values, or a matrix or table of that user."""

Histories: TypeAlias = Iterable[Ids | Mapping[Any, float]] | Interactions
"""Several users' items: a list of ids or a dict of values for each, or a matrix or table."""

Sequences: TypeAlias = Iterable[Ids]
"""A list of item ids for each user, oldest first."""

ItemFeatures: TypeAlias = Table | Mapping[Any, Iterable[Hashable]] | Matrix
"""The items' tags: a table, a dict of each item's tags, or a matrix of items x features."""

Boost: TypeAlias = Mapping[Any, float] | Sequence[float] | ArrayLike
"""A factor for each item: a dict or pandas Series by id, or numbers in the order of `items_`."""

Groups: TypeAlias = Mapping[Any, Hashable] | Sequence[Hashable] | ArrayLike
"""The group of each item: a dict or pandas Series by id, or groups in the order of `items_`."""

Reserve: TypeAlias = tuple[Ids, int]
"""Some items, and the number of places in each list that they get at least."""

Moment: TypeAlias = date | np.datetime64 | str | float
"""A point in time: a date, a datetime, ISO text, or a number in the unit of the data's times."""

Duration: TypeAlias = timedelta | np.timedelta64 | float
"""A length of time. A number is in days if the times are dates, and otherwise in their unit."""

FilePath: TypeAlias = str | os.PathLike[str]
"""The path of a file."""

Json: TypeAlias = bool | int | float | str | Sequence["Json"] | Mapping[str, "Json"] | None
"""A value that JSON can hold."""


class RecommendOptions(TypedDict, total=False):
    """The options of `recommend`, for a call that passes them on."""

    exclude_seen: bool | None
    allow: Ids | None
    deny: Ids | None
    candidates: Histories | None
    exclude: Histories | None
    boost: Boost | None
    groups: Groups | None
    max_per_group: int | None
    reserve: Reserve | None
    unknown_users: Literal["raise", "popular"]


ShareTask: TypeAlias = Callable[[int, int, int], object]
"""Solves some columns of a fit. It takes their share, the number of shares, and its threads."""

Distributor: TypeAlias = Callable[[ShareTask], Iterable[Any]]
"""Runs a `ShareTask` once for every share, wherever it likes, and returns the results."""
