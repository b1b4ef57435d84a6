"""The higher-order model, in which a pair of items can say more than its two members do."""

import inspect
from typing import Any, Self

import numpy as np

from ease_native._data._dataset import Dataset
from ease_native._data._tables import Columns
from ease_native._models._recommender import Recommender, refuse_target
from ease_native._runtime import _threads
from ease_native._solvers import _higher_order
from ease_native._weights._base import Weights
from ease_native._weights._paired import PairedWeights
from ease_native.parameters import HigherOrderParameters, _numpydoc, checked
from ease_native.typing import Array, ColumnName, Interactions, Matrix


class HigherOrderEASE(HigherOrderParameters, Recommender):
    """EASE with pairs of items as features: Steck and Liang, "Negative Interactions", RecSys 2021.

    Each of the most frequent pairs of items is a feature, the product of their two values. Each
    item is a ridge regression on the other items and on the pairs that do not hold it. The paper
    approaches that by ADMM; here it is solved exactly, from one inverse.

    `weights` and `similar_items` speak of the single items, and `pair_weights` of the pairs.
    `explain` gives each of a pair's items half of its share. The model cannot be pruned.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    Item 2 goes with item 0 and with item 1, but never with both.

    >>> baskets = [[1, 0, 1], [0, 1, 1], [1, 1, 0]] * 10
    >>> model = HigherOrderEASE(regularization=0.1, pair_regularization=0.1).fit(baskets)
    >>> abs(model.predict([[0], [1], [0, 1]])[:, 2]).round().tolist()
    [1.0, 1.0, 0.0]
    """

    _parameter_class = HigherOrderParameters
    _kind = "HigherOrderEASE"

    def fit(
        self,
        X: Interactions,
        y: None = None,
        *,
        user: ColumnName | None = None,
        item: ColumnName | None = None,
        value: ColumnName | None = None,
        time: ColumnName | Matrix | None = None,
    ) -> Self:
        """Learn the weights. The interactions are copied and kept as the users' histories.

        Parameters
        ----------
        X, y, user, item, value, time
            As for `EASE.fit`.

        Returns
        -------
        HigherOrderEASE
            This model.

        Raises
        ------
        NotEnoughMemoryError
            If the inverse, whose order is the number of items plus `n_pairs`, would not fit.

        Examples
        --------
        >>> HigherOrderEASE().fit([[1, 1, 0], [1, 0, 1]]).form_
        'paired'
        """
        refuse_target(y)
        self.check_parameters()
        self._fitted = self._new_state(self._read(X, Columns(user, item, value, time)))
        return self

    def pair_weights(self) -> tuple[Array, Array]:
        """The pairs that the model uses, and what each adds to the scores of a history with both.

        Returns
        -------
        pairs : array of shape (n_pairs, 2)
            The ids of each pair's items.
        weights : array of shape (n_pairs, n_items)
            A new array, with its columns in the order of `items_`.

        Examples
        --------
        >>> pairs, weights = HigherOrderEASE(n_pairs=1).fit([[1, 1, 0], [1, 1, 1]]).pair_weights()
        >>> pairs.tolist(), weights.shape
        ([[0, 1]], (1, 3))
        """
        state = self._state()
        weights = state.weights
        assert isinstance(weights, PairedWeights)
        members = np.column_stack([weights.pairs.indices, weights.pairs.entry_rows()])
        return state.items.ids[members], np.array(weights.matrix[weights.n_items :])

    def prune(self, keep: int = 200) -> Self:
        """Refuse, because pruned weights have no place for pairs. Prune an `EASE` instead.

        Parameters
        ----------
        keep : int
            Unused.

        Returns
        -------
        HigherOrderEASE
            Never, as it always raises.

        Raises
        ------
        TypeError
            Always.

        Examples
        --------
        >>> HigherOrderEASE().prune()  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        TypeError: a higher-order model cannot be pruned or exported, ...
        """
        raise TypeError(
            "a higher-order model cannot be pruned or exported, as a sparse matrix of weights has "
            "no place for its pairs; use plain EASE for that"
        )

    def _learn(self, data: Dataset, parameters: dict[str, Any]) -> tuple[Dataset, Weights]:
        settings = HigherOrderParameters(**checked(parameters, HigherOrderParameters))
        return data, _higher_order.fit(data, settings, _threads.resolve(settings.n_threads))


HigherOrderEASE.__doc__ = inspect.cleandoc(HigherOrderEASE.__doc__ or "").format(
    parameters=_numpydoc(HigherOrderParameters)
)
