"""A replacement for `cornac.models.EASE` of Cornac 3.0."""

import copy
from typing import Self

import numpy as np
from cornac import models
from cornac.data import Dataset

import ease_native
from ease_native.adapters._shared import dense_weights, scores_of
from ease_native.typing import Array, Id


class EASE(models.EASE):
    """A faster EASE model for Cornac, with the same parameters as the original.

    `lamb` is the regularization. `posB` sets negative weights to 0, and is on by default.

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
    def B(self) -> Array | None:
        """The weights, as a read-only copy that is built on first use.

        If you assign an array to it, that array replaces the fit, and Cornac's code scores with it.
        """
        return self._assigned if self.native is None else dense_weights(self.native)

    @B.setter
    def B(self, weights: Array | None) -> None:
        self.native, self._assigned = None, weights

    def fit(self, train_set: Dataset, val_set: Dataset | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        train_set : cornac.data.Dataset
            The ratings to learn from.
        val_set : cornac.data.Dataset, optional
            Passed on to Cornac. It has no effect on the weights.

        Returns
        -------
        EASE
            This model.

        Raises
        ------
        ValueError
            If `lamb` is not above 0, or a value in the data is not finite.
        MemoryError
            If the fit would need more memory than there is.
        """
        native = ease_native.EASE(self.lamb, nonnegative=bool(self.posB)).fit(train_set.matrix)
        models.Recommender.fit(self, train_set, val_set)
        self.native, self._assigned, self.U = native, None, train_set.matrix
        self.test_set = None
        return self

    def transform(self, test_set: Dataset) -> None:
        """Remember the test set, so that all the test items of a user are scored in one call.

        Parameters
        ----------
        test_set : cornac.data.Dataset
            The pairs of a user and an item that Cornac's rating metrics may ask for.
        """
        self.test_set = test_set
        self._rated: dict[int, dict[int, float]] = {}
        self.ignored_attrs = list({*self.ignored_attrs, "_rated"})

    def score(self, user_idx: int, item_idx: int | None = None) -> Array:
        """Score one item, or every item, for a user.

        Parameters
        ----------
        user_idx : int
            Cornac's number for the user.
        item_idx : int, optional
            Cornac's number for the item. By default, every item is scored.

        Returns
        -------
        ndarray of float64
            The scores, of shape (1, n_items), or of shape (1,) for one item.

        Raises
        ------
        cornac.exception.ScoreException
            If the user or the item was not in the training data.
        """
        known = self.knows_user(user_idx) and (item_idx is None or self.knows_item(item_idx))
        if self.native is None or not known:
            return super().score(user_idx, item_idx)  # type: ignore[no-any-return]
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
        self, user_id: Id, k: int = -1, remove_seen: bool = False, train_set: Dataset | None = None
    ) -> list[Id]:
        """Recommend items to one user.

        Parameters
        ----------
        user_id : int or str
            The user's id in the original data.
        k : int
            How many items to return, or -1 for all of them.
        remove_seen : bool
            Whether to leave out the items that the user has in `train_set`.
        train_set : cornac.data.Dataset, optional
            The training data, which `remove_seen` needs.

        Returns
        -------
        list
            The items' ids in the original data, with the best first.

        Raises
        ------
        ValueError
            If the user is unknown, k is out of range, or `remove_seen` has no `train_set`.
        """
        user = self.uid_map.get(user_id)
        regular = self.knows_user(user) and 0 < k <= self.num_items
        if self.native is not None and regular and (train_set is not None or not remove_seen):
            exclude = [_items_of(train_set, user)] if remove_seen else None
            top = self.native.recommend([user], k=k, exclude_seen=False, exclude=exclude)
            if top.valid.all():
                return [self.item_ids[item] for item in top.items[0]]
        # Cornac has rules of its own for bad arguments, and for users and items outside the fit.
        return super().recommend(user_id, k, remove_seen, train_set)  # type: ignore[no-any-return]

    def clone(self, new_params: dict[str, object] | None = None) -> Self:
        """Make an unfitted model with the same parameters.

        Parameters
        ----------
        new_params : dict, optional
            Values that replace some of the parameters.

        Returns
        -------
        EASE
            The new model.
        """
        bare = copy.copy(self)
        bare.native = None  # Cornac would read and copy B, which the next fit replaces
        return models.EASE.clone(bare, new_params)  # type: ignore[no-any-return]

    def get_item_vectors(self) -> Array | None:
        """Return the items' vectors, for Cornac's search for nearest neighbours.

        Returns
        -------
        ndarray or None
            A row for each item, which is its column of B. The dot product of that row with a
            user's vector is the score. It is None before the model is fitted.
        """
        return None if self.B is None else self.B.T


def _items_of(data: Dataset, user: int) -> list[int]:
    """Return a user's items, including those rated 0. A user beyond the data has none."""
    matrix = data.csr_matrix
    row = slice(*matrix.indptr[user : user + 2])
    return matrix.indices[row].tolist() if user < matrix.shape[0] else []


def _scores(model: ease_native.EASE, user: int, items: list[int]) -> dict[int, float]:
    top = model.recommend([user], k=max(1, len(items)), candidates=[items], exclude_seen=False)
    return dict(zip(top.items[0].tolist(), top.scores[0].tolist(), strict=True))
