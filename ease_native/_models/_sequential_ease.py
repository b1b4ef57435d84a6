"""The sequential model, which predicts what comes next."""

import inspect
from typing import Any, Self

from ease_native._data import _sequences
from ease_native._data._dataset import Dataset
from ease_native._data._tables import Columns
from ease_native._errors import Message
from ease_native._models._recommender import Recommender, refuse_target
from ease_native._runtime import _threads
from ease_native._solvers import _sequential, _sequential_neighbors
from ease_native._weights._base import Weights
from ease_native.parameters import SequentialParameters, _numpydoc, checked
from ease_native.typing import ColumnName, Interactions, ItemFeatures, Matrix, Sequences


class SequentialEASE(SequentialParameters, Recommender):
    """Predicts each user's next item from the latest ones, in closed form.

    Each position in a user's sequence but the last is a row of S and of T. S holds the latest 50
    items up to it, the one k steps back at max(decay ** k, floor), and T holds the next item. With
    R = S'T and the ridge penalties d, the weights are B = inverse(S'S + diag(d)) (R + reverse R').
    A history's item that is k steps back counts decay ** k, and the scores are that row times B.
    This is the family of SLIST (Choi et al. 2021) and TALE (Park et al. 2025).

    Wherever a method takes histories, a list is read oldest first, and a table by its times. The
    numbers in a dict or a matrix are taken as they are, as the weights of the history's items.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> visits = [["tent", "pegs", "mallet"], ["tent", "pegs"], ["stove", "tent", "pegs"]]
    >>> model = SequentialEASE(regularization=1).fit(visits)
    >>> model.recommend(histories=[["stove"], ["stove", "tent"]], k=1).items.tolist()
    [['tent'], ['pegs']]
    """

    _parameter_class = SequentialParameters
    _kind = "SequentialEASE"

    def fit(
        self,
        X: Interactions | Sequences,
        y: None = None,
        *,
        user: ColumnName | None = None,
        item: ColumnName | None = None,
        time: ColumnName | Matrix | None = None,
    ) -> Self:
        """Learn the weights. The sequences are copied and kept as the users' histories.

        Parameters
        ----------
        X : table or lists
            A table with a row per interaction; or a list of item ids for each user, oldest first,
            whose user ids are then 0, 1, 2 and so on. Repeats are kept.
        y : None
            Unused; scikit-learn passes it.
        user, item : str
            A table's columns of ids. To learn from visits, give the column of sessions as `user`.
        time : str
            A table's column of dates or numbers. Equal times keep the order of the rows.

        Returns
        -------
        SequentialEASE
            This model.

        Raises
        ------
        TypeError
            If the items have no order, as in a set or in a table without `time`.
        ValueError
            If no user has two interactions.
        NotEnoughMemoryError
            If the weights would not fit in memory. Then set `neighbors`.

        Examples
        --------
        >>> import pandas as pd
        >>> clicks = pd.DataFrame({"visit": [1, 1, 2, 2], "page": list("abba"), "at": [1, 2, 4, 3]})
        >>> model = SequentialEASE().fit(clicks, user="visit", item="page", time="at")
        >>> model.history(2)
        {'a': 0.7, 'b': 1.0}
        """
        refuse_target(y)
        self.check_parameters()
        self._fitted = self._new_state(self._read(X, Columns(user, item, None, time)))
        return self

    def _read(
        self, X: Any, columns: Columns, item_features: ItemFeatures | None = None, name: str = "X"
    ) -> Dataset:
        if columns.value is not None or item_features is not None:
            raise TypeError(
                Message(
                    "the sequential model learns from the order of the items alone; leave out "
                    "{value=} and {item_features=}"
                )
            )
        return _sequences.read(X, columns, name)

    def _learn(self, data: Dataset, parameters: dict[str, Any]) -> tuple[Dataset, Weights]:
        settings = SequentialParameters(**checked(parameters, SequentialParameters))
        data, sequences = _sequences.sequenced(data, settings.decay)
        if len(sequences.indices) == len(sequences.filled()):
            raise ValueError("no user has two interactions, so there is no next item to learn")
        n_threads = _threads.resolve(settings.n_threads)
        if settings.neighbors:
            return data, _sequential_neighbors.fit(sequences, data.popularity, settings, n_threads)
        regression = _sequential.Regression.of(sequences, data.popularity, settings, n_threads)
        return data, _sequential.fit(regression)


SequentialEASE.__doc__ = inspect.cleandoc(SequentialEASE.__doc__ or "").format(
    parameters=_numpydoc(SequentialParameters)
)
