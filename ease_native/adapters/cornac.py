"""A stand-in for `cornac.models.EASE` of Cornac 3.0."""

import copy
from typing import Any, Self

import numpy as np
from cornac import models
from cornac.data import Dataset

import ease_native
from ease_native.adapters._shared import Array, dense_weights, scores_of


class EASE(models.EASE):
    """Cornac's EASE model, with its parameters. As there, `posB` is on by default.

    Examples
    --------
    >>> ratings = [("ann", "milk", 1), ("bo", "milk", 1), ("bo", "eggs", 1)]
    >>> data = Dataset.from_uir(ratings)
    >>> EASE(lamb=1).fit(data).recommend("ann", k=1, remove_seen=True, train_set=data)
    ['eggs']
    """

    native: ease_native.EASE | None
    ignored_attrs: list[str]
    test_set: Dataset | None = None

    @property
    def B(self) -> Any:
        """The weights, as a read-only copy that is built on first use.

        Weights that are assigned to it replace the fit, and Cornac's own code serves them.
        """
        return self._assigned if self.native is None else dense_weights(self.native)

    @B.setter
    def B(self, weights: Any) -> None:
        self.native, self._assigned = None, weights

    def fit(self, train_set: Dataset, val_set: Dataset | None = None) -> Self:
        native = ease_native.EASE(self.lamb, nonnegative=bool(self.posB)).fit(train_set.matrix)
        models.Recommender.fit(self, train_set, val_set)
        self.native, self._assigned, self.U = native, None, train_set.matrix
        self.test_set = None
        return self

    def transform(self, test_set: Dataset) -> None:
        """Note the pairs that rating metrics may ask for, to score each user's in one call."""
        self.test_set = test_set
        self._rated: dict[int, dict[int, float]] = {}
        self.ignored_attrs = list({*self.ignored_attrs, "_rated"})

    def score(self, user_idx: int, item_idx: int | None = None) -> Any:
        """Float64 scores, of shape (1, n_items), or (1,) for one item."""
        known = self.knows_user(user_idx) and (item_idx is None or self.knows_item(item_idx))
        if self.native is None or not known:
            return super().score(user_idx, item_idx)
        if item_idx is None:
            return scores_of(self.native, self.U, user_idx).astype(np.float64)
        rated = {}
        if self.test_set is not None:
            if user_idx not in self._rated:
                tested = _items_of(self.test_set, user_idx)
                self._rated[user_idx] = _scores(self.native, user_idx, tested)
            rated = self._rated[user_idx]
        if item_idx not in rated:
            rated = _scores(self.native, user_idx, [item_idx])
        return np.array([rated[item_idx]])

    def recommend(
        self, user_id: Any, k: int = -1, remove_seen: bool = False, train_set: Dataset | None = None
    ) -> Any:
        """The ids of the user's k best items, or of all with k = -1."""
        user = self.uid_map.get(user_id)
        regular = self.knows_user(user) and 0 < k <= self.num_items
        if self.native is not None and regular and (train_set is not None or not remove_seen):
            exclude = [_items_of(train_set, user)] if remove_seen else None
            top = self.native.recommend([user], k=k, exclude_seen=False, exclude=exclude)
            if top.valid.all():
                return [self.item_ids[item] for item in top.items[0]]
        # Cornac has rules of its own for bad arguments, and for users and items outside the fit.
        return super().recommend(user_id, k, remove_seen, train_set)

    def clone(self, new_params: dict[str, Any] | None = None) -> Any:
        """An unfitted model with the same parameters, but for `new_params`."""
        bare = copy.copy(self)
        bare.native = None  # Cornac would read and copy B, which the next fit replaces
        return models.EASE.clone(bare, new_params)

    def get_item_vectors(self) -> Array | None:
        """A row per item, whose dot product with a user's vector is the score: B's column."""
        return None if self.B is None else self.B.T


def _items_of(data: Dataset, user: int) -> Any:
    """With those rated 0, and none for a user beyond the data."""
    matrix = data.csr_matrix
    return (
        matrix.indices[slice(*matrix.indptr[user : user + 2])].tolist()
        if user < matrix.shape[0]
        else []
    )


def _scores(model: ease_native.EASE, user: int, items: list[int]) -> dict[int, float]:
    top = model.recommend([user], k=max(1, len(items)), candidates=[items], exclude_seen=False)
    return dict(zip(top.items[0].tolist(), top.scores[0].tolist(), strict=True))
