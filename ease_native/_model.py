"""The EASE model and its fits."""

import inspect
from typing import Any, Self

from ease_native._data import _edits
from ease_native._data._dataset import Dataset
from ease_native._data._ids import Labels
from ease_native._data._tables import Columns
from ease_native._linalg._accumulator import AccumulatedGram, GramAccumulator
from ease_native._linalg._given_gram import GivenGram
from ease_native._linalg._gram import Gram
from ease_native._models._recommender import Recommender, refuse_target
from ease_native._solvers import _solver, _woodbury
from ease_native._solvers._problem import Problem, Settings
from ease_native._state import State
from ease_native._storage import _metadata
from ease_native._weights._base import Weights
from ease_native.parameters import Parameters, _numpydoc
from ease_native.typing import (
    ColumnName,
    Distributor,
    Ids,
    Interactions,
    ItemFeatures,
    Matrix,
)


class EASE(Parameters, Recommender):
    """The EASE recommender: Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", 2019.

    Let X be the matrix of users x items, and P the inverse of X'X + λI. Then item i gives item j
    the weight B_ij = -P_ij / P_jj, and gives itself none. A history x gets the scores x B.

    The parameters are checked at each fit, or by `check_parameters`. What a fitted model can do is
    described under `Recommender`.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
    >>> model.recommend(histories=[[1]], k=2).items.tolist()
    [[0, 2]]
    """

    _parameter_class = Parameters
    _kind = "EASE"

    def fit(
        self,
        X: Interactions,
        y: None = None,
        *,
        user: ColumnName | None = None,
        item: ColumnName | None = None,
        value: ColumnName | None = None,
        time: ColumnName | Matrix | None = None,
        item_features: ItemFeatures | None = None,
        distribute: Distributor | None = None,
    ) -> Self:
        """Learn the weights from interactions, which are copied and kept as the users' histories.

        Parameters
        ----------
        X : matrix or table
            A SciPy or NumPy matrix of users x items, whose ids are its row and column numbers; or a
            pandas, Polars or Arrow table with a row for each interaction.
        y : None
            Not used. scikit-learn passes it.
        user, item : str
            The table's columns of ids, which are integers, text or UUIDs. Rows that lack an id are
            left out, with a warning.
        value : str, optional
            The table's column of values, which are summed where a user has an item more than once.
            Without it, each pair of a user and an item counts as 1.
        time : str or matrix, optional
            The table's column of dates or numbers. If X is a matrix, a matrix of numbers of the
            same shape.
        item_features : table, dict or matrix, optional
            The items' tags: a table with the column `item`, in which each value of each other
            column is a tag, or a dict of each item's tags. If X is a matrix, it may be a matrix of
            items x features. Items that only the features name can be recommended too.
        distribute : callable, optional
            Divides a fit with `neighbors` among other processes, as `adapters.dask` does. It gets
            a task that can be pickled. It picks a number n, and returns the results of
            `task(share, n, n_threads)` for every share in `range(n)`, in any order.

        Returns
        -------
        self
            The same model, fitted. After an error it is as it was.

        Raises
        ------
        MissingColumnError
            If the table lacks a column that was named.
        NotEnoughMemoryError
            If the fit would not fit in memory.
        PrecisionError
            If the weights cannot be computed accurately enough. More regularization helps.
        TypeError or ValueError
            If a parameter is out of its range, or the data is empty or has the wrong form.

        Examples
        --------
        >>> import pandas as pd
        >>> orders = pd.DataFrame({"who": [1, 1, 2], "what": ["tent", "pegs", "tent"]})
        >>> EASE().fit(orders, user="who", item="what").recommend([2], k=1).items.tolist()
        [['pegs']]
        """
        refuse_target(y)
        columns = Columns(user, item, value, time)
        self._fitted = self._first_state(X, columns, item_features, distribute)
        return self

    def _first_state(
        self,
        X: Interactions,
        columns: Columns,
        item_features: ItemFeatures | None,
        distribute: Distributor | None = None,
    ) -> State:
        self.check_parameters()
        if distribute is None:
            return self._new_state(self._read(X, columns, item_features))
        settings = Settings.checked(parameters := self._parameters())
        data = self._read(X, columns, item_features).with_trend(parameters)
        data = data.decayed(settings.half_life)
        weights = _solver.fit_distributed(Problem.of_data(data, settings), distribute)
        return State.of(data, parameters, weights, _metadata.of_new_fit())

    def fit_gram(self, G: Matrix | GramAccumulator, *, items: Ids | None = None) -> Self:
        """Learn the weights from the Gram matrix G = X'X, without the interactions themselves.

        The model then has no users, so it recommends for `histories` only.

        Parameters
        ----------
        G : matrix of shape (n_items, n_items), or GramAccumulator
            A symmetric matrix, dense or sparse, whose diagonal is taken as the items' popularity.
            An accumulator brings its own ids and counts of users. G is not changed.
        items : list of ids, optional
            The ids of the matrix's rows. By default they are the row numbers.

        Returns
        -------
        self
            The same model, fitted.

        Raises
        ------
        NotEnoughMemoryError
            If the fit would not fit in memory.
        TypeError or ValueError
            If G is not a Gram matrix, if `items` does not match it, or if a parameter needs the
            users, as `half_life` does.

        Examples
        --------
        >>> model = EASE(regularization=1).fit_gram([[2, 1], [1, 1]], items=["tent", "pegs"])
        >>> model.recommend(histories=[["tent"]], k=1).items.tolist()
        [['pegs']]
        """
        settings, damping, half_life = self._settings(), 0.0, None
        gram: Gram
        if isinstance(G, GramAccumulator):
            if items is not None:
                raise TypeError("an accumulator has its own items")
            gram = summed = AccumulatedGram(G)
            data = Dataset(
                items=summed.items,
                popularity=summed.counts,
                columns=summed.columns,
                recency=summed.recency,
                recent_popularity=summed.recent_counts,
            )
            damping, half_life = G.user_damping, G.half_life
        else:
            gram = GivenGram(G)
            labels = (
                Labels.numbered(gram.n_items) if items is None else Labels.given(items, "items")
            )
            if len(labels) != gram.n_items:
                raise ValueError(f"items has {len(labels):,} ids, but G has {gram.n_items:,} rows")
            data = Dataset(items=labels, popularity=gram.diagonal)
        if settings.user_damping != damping or settings.half_life != half_life:
            raise ValueError(
                "user_damping and half_life need the users, which G lacks; use fit, or a "
                "GramAccumulator with the same values"
            )
        data = data.with_trend(self._parameters())  # G has no times, so this refuses a trend.
        weights = _solver.fit(Problem.of(gram, data.popularity, settings))
        self._fitted = State.of(data, self._parameters(), weights, _metadata.of_new_fit())
        return self

    def partial_fit(
        self,
        X: Interactions,
        y: None = None,
        *,
        user: ColumnName | None = None,
        item: ColumnName | None = None,
        value: ColumnName | None = None,
        time: ColumnName | Matrix | None = None,
        item_features: ItemFeatures | None = None,
    ) -> Self:
        """Add interactions, users and items. The result is that of `fit` on all the data so far.

        The model serves its old weights until the new ones are ready. A model that has not been
        fitted is fitted on X.

        Parameters
        ----------
        X : matrix or table
            The new interactions, in the same form as the earlier ones. A matrix is added to the one
            before, so it must have at least that shape.
        y : None
            Not used. scikit-learn passes it.
        user, item, value, time : optional
            As for `fit`. A table's columns have by default the names that they had before.
        item_features : table, dict or matrix, optional
            As for `fit`. They replace all the earlier features.

        Returns
        -------
        self
            The same model, changed. After an error it is as it was.

        Raises
        ------
        TypeError or ValueError
            If X is not like the earlier data, if the model holds no users, or for any reason for
            which `fit` raises them.

        Examples
        --------
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 0, 0]])
        >>> model = model.partial_fit([[0, 0, 0], [0, 0, 0], [0, 1, 1], [1, 0, 0]])
        >>> model.recommend(histories=[[1]], k=2).items.tolist()
        [[0, 2]]
        """
        refuse_target(y)
        columns = Columns(user, item, value, time)
        if self._fitted is None:
            first = self._first_state(X, columns, item_features)
            # If another thread has fitted the model meanwhile, X is added to its data below.
            if self._fitted is None:
                self._fitted = first
                return self

        def edit(state: State, parameters: dict[str, Any]) -> tuple[Dataset, Weights]:
            settings = Settings.checked(parameters)
            data, *changes = _edits.add(state, X, columns, item_features)
            data = data.decayed(settings.half_life)
            problem, updated = Problem.of_data(data, settings), None
            if item_features is None:  # The update gives None where a new fit is better.
                updated = _woodbury.update(
                    state, state.parameters, state.weights, data, problem, *changes
                )
            return data, updated or _solver.fit(problem)

        return self._refit(edit)

    def _learn(self, data: Dataset, parameters: dict[str, Any]) -> tuple[Dataset, Weights]:
        settings = Settings.checked(parameters)
        data = data.decayed(settings.half_life)
        return data, _solver.fit(Problem.of_data(data, settings))

    def _settings(self) -> Settings:
        return Settings.checked(self._parameters())


EASE.__doc__ = inspect.cleandoc(EASE.__doc__ or "").format(parameters=_numpydoc())
