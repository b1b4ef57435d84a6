"""The EASE model and its fits."""

import inspect
from typing import Any, Self

from ease_native._data import _dataset, _edits
from ease_native._data._dataset import Dataset
from ease_native._data._ids import Labels
from ease_native._data._tables import Columns
from ease_native._errors import Message
from ease_native._linalg._accumulator import AccumulatedGram, GramAccumulator
from ease_native._linalg._given_gram import GivenGram
from ease_native._linalg._gram import Gram
from ease_native._recommender import Recommender
from ease_native._solvers import _solver, _woodbury
from ease_native._solvers._problem import Problem, Settings
from ease_native._state import State
from ease_native._storage import _metadata
from ease_native._weights._base import Weights
from ease_native.parameters import Parameters, _numpydoc, checked
from ease_native.typing import (
    ColumnName,
    Ids,
    Interactions,
    ItemFeatures,
    Matrix,
)


class EASE(Parameters, Recommender):
    """The EASE recommender: Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", 2019.

    With X users x items and P the inverse of X'X + λI, item i gives item j the weight
    B_ij = -P_ij / P_jj, and B_jj = 0. A history x gets the scores x B.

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
    ) -> Self:
        """Learn the weights. The interactions are copied and kept as the users' histories.

        Parameters
        ----------
        X : matrix or table
            A SciPy or NumPy matrix, users x items, whose ids are its row and column numbers;
            or a pandas, Polars or Arrow table with a row per interaction.
        y : None
            Unused; scikit-learn passes it.
        user, item : str
            A table's columns of ids: integers or text. Rows that lack one are left out.
        value : str, optional
            A table's column of values, summed over repeats. Without it, each pair counts as 1.
        time : str or matrix, optional
            A table's column of dates or numbers; for a matrix, a matrix of numbers of its shape.
        item_features : table, dict or matrix, optional
            A table with the column `item`, in which each value of each other column is a tag; a
            dict of each item's tags; or, for a matrix, a matrix of items x features. Items that
            only the features name can be recommended too.
        """
        _refuse_target(y)
        self._fitted = self._first_state(X, Columns(user, item, value, time), item_features)
        return self

    def _first_state(
        self, X: Interactions, columns: Columns, item_features: ItemFeatures | None
    ) -> State:
        self.check_parameters()
        return self._new_state(_dataset.read(X, columns, item_features))

    def fit_gram(self, G: Matrix | GramAccumulator, *, items: Ids | None = None) -> Self:
        """Learn the weights from G = X'X. The model has no users, and G's diagonal is popularity.

        Parameters
        ----------
        G : matrix of shape (n_items, n_items), or GramAccumulator
            Symmetric, dense or sparse. It is not changed. An accumulator brings its own ids and
            counts of users.
        items : list of ids, optional
            The ids of its rows; by default their numbers.
        """
        settings, damping = self._settings(), 0.0
        gram: Gram
        if isinstance(G, GramAccumulator):
            if items is not None:
                raise TypeError("an accumulator has its own items")
            gram = summed = AccumulatedGram(G)
            data = Dataset(items=summed.items, popularity=summed.counts, columns=summed.columns)
            damping = G.user_damping
        else:
            gram = GivenGram(G)
            labels = (
                Labels.numbered(gram.n_items) if items is None else Labels.given(items, "items")
            )
            if len(labels) != gram.n_items:
                raise ValueError(f"items has {len(labels):,} ids, but G has {gram.n_items:,} rows")
            data = Dataset(items=labels, popularity=gram.diagonal)
        if settings.user_damping != damping or settings.half_life is not None:
            raise ValueError(
                "user_damping and half_life need the users, which G lacks; use fit, or for "
                "user_damping, a GramAccumulator with the same value"
            )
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

        The arguments are as for `fit`, and a table's columns are by default the same. A matrix is
        added to the one before, so it has at least that shape. `item_features` replace the former
        ones. The model serves its old weights until the new ones are ready.

        Examples
        --------
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 0, 0]])
        >>> model = model.partial_fit([[0, 0, 0], [0, 0, 0], [0, 1, 1], [1, 0, 0]])
        >>> model.recommend(histories=[[1]], k=2).items.tolist()
        [[0, 2]]
        """
        _refuse_target(y)
        columns = Columns(user, item, value, time)
        if self._fitted is None:
            first = self._first_state(X, columns, item_features)
            if self._fitted is None:  # or else another thread was first, and X is added to its data
                self._fitted = first
                return self

        def edit(state: State, parameters: dict[str, Any]) -> tuple[Dataset, Weights]:
            settings = Settings.checked(parameters)
            data, *changes = _edits.add(state, X, columns, item_features)
            problem = Problem.of_data(data := data.decayed(settings.half_life), settings)
            updated = (
                None
                if item_features is not None
                else _woodbury.update(
                    state, state.parameters, state.weights, data, problem, *changes
                )
            )
            return data, updated or _solver.fit(problem)

        return self._refit(edit)

    def check_parameters(self) -> None:
        checked(self._parameters())

    def _learn(self, data: Dataset, parameters: dict[str, Any]) -> tuple[Dataset, Weights]:
        settings = Settings.checked(parameters)
        data = data.decayed(settings.half_life)
        return data, _solver.fit(Problem.of_data(data, settings))

    def _settings(self) -> Settings:
        return Settings.checked(self._parameters())


EASE.__doc__ = inspect.cleandoc(EASE.__doc__ or "").format(parameters=_numpydoc())


def _refuse_target(y: None) -> None:
    if y is not None:
        raise TypeError(
            Message("fit takes no y; name a table's columns with {user=}, {item=} and {value=}")
        )
