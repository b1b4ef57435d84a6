"""The parameters of the EASE family, as the vectors of one computation.

P = inverse(X' diag(w) X + diag(d)) and B = diag(r) (I - P diag(μ)) diag(c).
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ease_native import _threads, _times
from ease_native._dataset import Dataset
from ease_native._errors import in_range, positive_float
from ease_native._gram import Gram, SparseGram
from ease_native._rows import Array, Rows
from ease_native._weights import Scales


class Settings(NamedTuple):
    """The parameters of `EASE`, checked."""

    regularization: float
    dropout: float
    max_diagonal: float
    user_damping: float
    item_damping: float
    popularity_penalty: float
    nonnegative: bool
    feature_weight: float
    half_life: Any  # its unit depends on the data
    solver: str
    n_threads: int

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> Self:
        values = {**given, "n_threads": _threads.resolve(given["n_threads"])}
        for name in ("dropout", "max_diagonal", "user_damping", "item_damping"):
            values[name] = in_range(name, given[name], 0, 1)
        for name, low, high in (("popularity_penalty", -1, 1), ("feature_weight", 0, np.inf)):
            values[name] = in_range(name, given[name], low, high)
        if values["dropout"] == 1:
            raise ValueError("dropout must be below 1")
        if values["dropout"]:
            values["regularization"] = in_range(
                "regularization", given["regularization"], 0, np.inf
            )
        else:
            values["regularization"] = positive_float("regularization", given["regularization"])
        if given["half_life"] is not None:
            _times.duration(given["half_life"], True, "half_life")
        if not isinstance(given["nonnegative"], bool | np.bool_):
            raise ValueError(f"nonnegative must be True or False, not {given['nonnegative']!r}")
        if given["solver"] not in ("auto", "dense"):
            raise ValueError(f"solver must be 'auto' or 'dense', not {given['solver']!r}")
        return cls(**values)


def user_weights(rows: Rows, damping: float) -> Array | None:
    """w, unless it is all ones."""
    return np.maximum(np.diff(rows.indptr), 1.0) ** -damping if damping else None


class Problem(NamedTuple):
    gram: Gram  # X' diag(w) X
    counts: Array  # n, the users of each item, or 1 where there are none
    settings: Settings

    @classmethod
    def of(cls, gram: Gram, popularity: Array, settings: Settings) -> Self:
        if not popularity.any():
            raise ValueError(
                "there are no interactions to learn from: the input is empty or all zeros"
            )
        return cls(gram, np.where(popularity > 0, popularity, 1.0), settings)

    @classmethod
    def of_data(cls, data: Dataset, settings: Settings) -> Self:
        rows = data.histories
        assert rows is not None
        weights = user_weights(rows, settings.user_damping)
        if data.tags is not None and settings.feature_weight:
            of_users = np.ones(rows.n_rows) if weights is None else weights
            weights = np.append(of_users, np.full(data.tags.n_rows, settings.feature_weight))
            rows = Rows.stack([rows, data.tags])
        return cls.of(SparseGram(rows, weights), data.popularity, settings)

    @property
    def ridge(self) -> Array:
        """d"""
        p = self.settings.dropout
        return np.asarray(self.settings.regularization + p / (1 - p) * self.counts)

    def scales(self, diagonal: Array) -> Scales:
        """Given diag(P)."""
        settings, own, rows, columns = self.settings, None, None, None
        if settings.max_diagonal:
            # μ = max(d, (1 - ξ) / P_jj), and 1 - μ P_jj is the item's weight for itself.
            own = np.clip(1 - self.ridge * diagonal, 0, min(settings.max_diagonal, 1 - 1e-15))
            own[self.gram.diagonal == 0] = 0
        if settings.item_damping:
            rows = self.counts**settings.item_damping
        if power := settings.item_damping + settings.popularity_penalty:
            columns = self.counts**-power
        return Scales(own, rows, columns)
