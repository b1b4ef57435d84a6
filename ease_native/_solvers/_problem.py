"""The parameters of the EASE family, as the vectors of one computation.

P = inverse(X' diag(w) X + diag(d)) and B = diag(r) (I - P diag(μ)) diag(c).
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ease_native import parameters
from ease_native._data._csr import Rows
from ease_native._data._dataset import Dataset
from ease_native._linalg._gram import Gram, SparseGram, user_weights
from ease_native._runtime import _threads
from ease_native._weights._scales import Scales
from ease_native.parameters import Parameters
from ease_native.typing import Array


class Settings(Parameters):
    """The parameters once they have been checked."""

    n_threads: int

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> Self:
        values = parameters.checked(given)
        values["n_threads"] = _threads.resolve(values["n_threads"])
        return cls(**values)


def require_interactions(popularity: Array) -> None:
    if not popularity.any():
        raise ValueError("there are no interactions to learn from: the input is empty or all zeros")


class Problem(NamedTuple):
    """All that a route needs in order to find the weights."""

    gram: Gram  # X' diag(w) X
    counts: Array  # n, the users of each item, or 1 where there are none
    settings: Settings

    @classmethod
    def of(cls, gram: Gram, popularity: Array, settings: Settings) -> Self:
        require_interactions(popularity)
        return cls(gram, np.where(popularity > 0, popularity, 1.0), settings)

    @classmethod
    def of_data(cls, data: Dataset, settings: Settings) -> Self:
        """Each tag of the items joins the users as one more row."""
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
        """The ridge penalty of each item, d: λ plus dropout's share."""
        p = self.settings.dropout
        return np.asarray(self.settings.regularization + p / (1 - p) * self.counts)

    def scales(self, diagonal: Array) -> Scales:
        """The vectors μ, r and c, given the diagonal of P."""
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
