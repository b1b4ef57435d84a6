"""What every model shares: queries, edits, saving and the fitted attributes."""

import copy
from collections.abc import Callable
from dataclasses import fields, replace
from importlib import import_module
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ease_native._data import _dataset, _edits
from ease_native._data._csr import Rows
from ease_native._data._dataset import Dataset
from ease_native._data._ids import as_list
from ease_native._data._tables import Columns
from ease_native._errors import DamagedModelError, Message, NotFittedError
from ease_native._models._estimator import Estimator
from ease_native._ranking import _audience, _rank, _request
from ease_native._ranking._results import Audience, Recommendations
from ease_native._ranking._rules import Rules
from ease_native._runtime import _threads
from ease_native._runtime._checks import positive_int
from ease_native._state import State
from ease_native._storage import _archive, _format, _metadata
from ease_native._storage._atomic import Origin
from ease_native._storage._metadata import Metadata
from ease_native._weights import _pruned
from ease_native._weights._base import Weights
from ease_native.parameters import checked
from ease_native.typing import (
    Array,
    Boost,
    FilePath,
    Groups,
    Histories,
    History,
    Id,
    Ids,
    ItemFeatures,
    Json,
    Moment,
    Reserve,
)


class Recommender(Estimator):
    """The base class of the models, with all that can be done once one is fitted.

    Use it in annotations and with `isinstance`. It is not made directly: each model adds its
    parameters, its `fit`, and the way in which its weights are solved.

    Examples
    --------
    >>> from ease_native import EASE
    >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
    >>> isinstance(model, Recommender)
    True
    """

    n_threads: int | None
    _parameter_class: ClassVar[type[Any]]  # The dataclass whose fields are the model's parameters.
    _kind: ClassVar[str]  # The model's public name, by which a saved file says which one it is.
    _fitted: State | None = None

    def _read(
        self, X: Any, columns: Columns, item_features: ItemFeatures | None = None, name: str = "X"
    ) -> Dataset:
        """Read the arguments of `fit`."""
        return _dataset.read(X, columns, item_features, name)

    def _learn(self, data: Dataset, parameters: dict[str, Any]) -> tuple[Dataset, Weights]:
        """Solve the weights. The data comes back with its histories as the weights score them."""
        raise NotImplementedError

    def check_parameters(self) -> None:
        """Check the parameters without any data, as each fit does before its work.

        Raises
        ------
        ValueError
            If a parameter is out of its range.

        Examples
        --------
        >>> from ease_native import EASE
        >>> EASE(dropout=2).check_parameters()
        Traceback (most recent call last):
        ValueError: dropout must be a finite number from 0 to 1, not 2
        """
        checked(self._parameters(), self._parameter_class)

    def _new_state(self, data: Dataset) -> State:
        """The result of a first fit on this data."""
        parameters = self._parameters()
        data, weights = self._learn(data.with_trend(parameters), parameters)
        return State.of(data, parameters, weights, _metadata.of_new_fit(), self._kind)

    def forget(
        self,
        users: Ids | None = None,
        items: Ids | None = None,
        before: Moment | None = None,
        *,
        missing_ok: bool = False,
    ) -> Self:
        """Remove users, items or old interactions, and fit again without them.

        A file that is saved afterwards holds no trace of them. In a model of a table, an id
        disappears with its last interaction. A model of a matrix keeps its shape: the rows and
        columns are emptied, and those items are no longer recommended.

        Parameters
        ----------
        users, items : list of ids, optional
            The users and the items to remove, with all their interactions.
        before : date, ISO text or number, optional
            Remove the interactions that are older than this. The fit must have had `time`.
        missing_ok : bool
            Skip ids that the model does not know, which are otherwise an error.

        Returns
        -------
        self
            The same model, changed. After an error it is as it was.

        Raises
        ------
        UnknownIdError
            If an id is unknown, unless `missing_ok` is true.
        TypeError
            If nothing to remove is given.
        ValueError
            If the model holds no users, or if no interaction would remain.

        Examples
        --------
        >>> from ease_native import EASE
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
        >>> model.forget(users=[2]).popularity_.tolist()
        [3.0, 1.0, 1.0]
        """
        # The edit may run more than once, and an iterator could only be read the first time.
        users = None if users is None else as_list(users, "users")
        items = None if items is None else as_list(items, "items")

        def edit(state: State, parameters: dict[str, Any]) -> tuple[Dataset, Weights]:
            # It is always a new fit. Subtracting from the inverse would leave rounding errors, from
            # which the users' items could be read.
            return self._learn(_edits.remove(state, users, items, before, missing_ok), parameters)

        return self._refit(edit)

    def annotate(self, **entries: Json) -> Self:
        """Add entries to `metadata_`, in place of any of the same names.

        They are saved with the model and outlast `partial_fit`, `forget` and `prune`. A new `fit`
        clears them. They are saved even with `include_users=False`, so put no user's id in them.

        Parameters
        ----------
        **entries
            Anything that JSON can hold. `serving={"exclude_seen": False}` sets the default of
            `recommend`.

        Returns
        -------
        self
            The same model, changed.

        Raises
        ------
        TypeError or ValueError
            If JSON cannot hold an entry.

        Examples
        --------
        >>> from ease_native import EASE
        >>> model = EASE().fit([[1, 1], [1, 0]]).annotate(shop="Lisbon")
        >>> model.metadata_["shop"]
        'Lisbon'
        """
        entries = _metadata.checked(entries)
        return self._swap(lambda state: replace(state, metadata=state.metadata | entries))

    def _refit(self, edit: Callable[[State, dict[str, Any]], tuple[Dataset, Weights]]) -> Self:
        """Replace the data and the weights with what `edit` makes of the present state."""

        def refitted(state: State) -> State:
            self.check_parameters()
            parameters = self._parameters()
            data, weights = edit(state, parameters)
            data = data.with_trend(parameters)
            new = State.of(data, parameters, weights, _metadata.updated(state.metadata), self._kind)
            return replace(new, origin=state.origin)

        return self._swap(refitted)

    def _swap(self, change: Callable[[State], State]) -> Self:
        """Replace the state with `change(state)`, in one step.

        If another thread replaces it first, the change is made again on that thread's result.
        """
        while True:
            new = change(state := self._state())
            if self._fitted is state:
                self._fitted = new
                return self

    def recommend(
        self,
        users: Ids | None = None,
        *,
        histories: Histories | None = None,
        k: int = 10,
        exclude_seen: bool | None = None,
        allow: Ids | None = None,
        deny: Ids | None = None,
        candidates: Histories | None = None,
        exclude: Histories | None = None,
        boost: Boost | None = None,
        groups: Groups | None = None,
        max_per_group: int | None = None,
        reserve: Reserve | None = None,
        unknown_users: Literal["raise", "popular"] = "raise",
    ) -> Recommendations:
        """Find the k best items for every training user, for some of them, or for any histories.

        Filters, boosts and rules can be combined, and they apply before the list is cut at k. Of
        two items with equal scores, the more popular comes first, and then the earlier in `items_`.
        Unknown items in a history, a filter or a rule are skipped.

        Parameters
        ----------
        users : list of ids, optional
            The training users to recommend for. Without this or `histories`, it is all of them.
        histories : lists, matrix or table, optional
            The items of users whom the model need not know. For each user, give a list of item ids
            or a dict of their values. Or give a matrix with its columns in the order of `items_`,
            or a table like the one given to `fit`, whose users come back sorted.
        k : int
            The number of items for each user.
        exclude_seen : bool, optional
            Leave out each history's own items. It is true by default, unless the model was tuned
            with `exclude_seen=False`.
        allow : list of ids, optional
            The only items that may be recommended, such as those in stock.
        deny : list of ids, optional
            Items that are recommended to nobody.
        candidates, exclude : lists, matrix or table, optional
            Like `allow` and `deny`, but for each user separately, in any form that `histories`
            takes. A table is matched by user id, and the other forms row by row.
        boost : dict, pandas Series or array, optional
            A factor for each item: by id, or one per item in the order of `items_`. Above 1 it
            promotes the item, below 1 it demotes it, and 0 puts it last.
        groups : dict, pandas Series or array, optional
            The group of each item, such as its category or brand: by id, or one per item in the
            order of `items_`. An item that is left out, or whose group is missing, is in no group.
        max_per_group : int, optional
            The most items of any one of `groups` in a list. The list is what a walk down the full
            ranking would collect if it passed over every item whose group is full.
        reserve : (list of ids, int), optional
            Some items and a number n, such as `(new_items, 2)`. The best n of those items that the
            filters and the cap allow are sure of a place. The list stays in the order of its
            scores, so items that need their reserved place come last.
        unknown_users : {"raise", "popular"}
            With "popular", an unknown user has an empty history and gets the most popular items.

        Returns
        -------
        Recommendations
            One row of k items and their scores for each user, best first.

        Raises
        ------
        NotFittedError
            If the model has not been fitted.
        UnknownIdError
            If one of `users` is unknown, unless `unknown_users` is "popular".
        TypeError or ValueError
            If an argument has the wrong form, or if both `users` and `histories` are given.

        Examples
        --------
        >>> from ease_native import EASE
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
        >>> model.recommend(users=[0, 3], k=2, deny=[1]).items.tolist()
        [[2, -1], [2, -1]]
        """
        state, k = self._state(), positive_int("k", k)
        if exclude_seen is None:
            exclude_seen = state.excludes_seen
        rows, ids = _request.histories(state, users, histories, unknown_users)
        only = without = None
        if candidates is not None:
            only = _request.per_user_filter(state, candidates, "candidates", ids, rows.n_rows)
        if exclude is not None:
            without = _request.per_user_filter(state, exclude, "exclude", ids, rows.n_rows)
        elif deny is not None and rows.n_rows == 1:  # which saves a pass over the catalogue
            without, deny = _request.one_row(state, deny, "deny"), None
        rules = Rules.read(state.items, groups, max_per_group, reserve)
        positions, scores = (_rank.rank if rules is None else rules.rank)(
            state.weights,
            rows,
            k,
            _request.tie_order(state, allow, deny),
            _threads.resolve(self.n_threads),
            exclude_seen,
            only,
            without,
            boost=None if boost is None else _request.multipliers(state, boost),
            trend=state.trend,
        )
        return Recommendations(ids, positions, scores, state.items.ids)

    def predict(self, histories: Histories, out: Array | None = None) -> Array:
        """Score every item for each history, including the history's own items.

        Parameters
        ----------
        histories : lists, matrix or table
            The users' items, in any form that `recommend` takes.
        out : float array of shape (n_histories, n_items), optional
            The array to fill. If it is in C order and of type `dtype_`, no copy is made.

        Returns
        -------
        ndarray of shape (n_histories, n_items)
            The scores, with the columns in the order of `items_`. It is `out`, if that was given.

        Raises
        ------
        NotFittedError
            If the model has not been fitted.
        NotEnoughMemoryError
            If the scores would not fit in memory.
        TypeError or ValueError
            If `histories` or `out` has the wrong form.

        Examples
        --------
        >>> from ease_native import EASE
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
        >>> model.predict([[0, 1]]).shape
        (1, 3)
        """
        state = self._state()
        rows, _ = _request.given(state, histories, "histories")
        return _rank.predict(
            state.weights, rows, out, _threads.resolve(self.n_threads), state.trend
        )

    def similar_items(
        self,
        items: Ids | None = None,
        k: int = 10,
        *,
        allow: Ids | None = None,
        deny: Ids | None = None,
        boost: Boost | None = None,
        groups: Groups | None = None,
        max_per_group: int | None = None,
        reserve: Reserve | None = None,
    ) -> Recommendations:
        """Find, for each item, the k others to which it gives the most weight.

        Parameters
        ----------
        items : list of ids, optional
            The items to ask about. By default it is all of them.
        k : int
            The number of similar items for each.
        allow, deny, boost, groups, max_per_group, reserve : optional
            Filters, factors and rules for the similar items, as in `recommend`.

        Returns
        -------
        Recommendations
            One row for each of `items`. Its tables have the columns item, similar_item, rank and
            score.

        Raises
        ------
        NotFittedError
            If the model has not been fitted.
        UnknownIdError
            If one of `items` is unknown.

        Examples
        --------
        >>> from ease_native import EASE
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
        >>> model.similar_items([1], k=2).items.tolist()
        [[0, 2]]
        """
        state, k = self._state(), positive_int("k", k)
        if items is None:
            asked = np.arange(len(state.items), dtype=np.int32)
        else:
            asked = state.items.require(as_list(items, "items"), "items")
        rules = Rules.read(state.items, groups, max_per_group, reserve)
        ranked = (_rank.rank if rules is None else rules.rank)(
            state.weights,
            Rows.units(asked, len(state.items)),
            k,
            _request.tie_order(state, allow, deny),
            _threads.resolve(self.n_threads),
            boost=None if boost is None else _request.multipliers(state, boost),
        )
        ids = state.items.ids
        return Recommendations(ids[asked], *ranked, ids, ("item", "similar_item"))

    def audience(
        self,
        items: Ids,
        k: int = 10,
        *,
        exclude_seen: bool | None = None,
        allow: Ids | None = None,
        deny: Ids | None = None,
    ) -> Audience:
        """Find, for each item, the k training users to offer it to: those who score it highest.

        The scores are those of `recommend`, but only one column of the weights is read for each
        item. Of two users with equal scores, the earlier in `users_` comes first.

        Parameters
        ----------
        items : list of ids
            The items to offer.
        k : int
            The number of users for each item.
        exclude_seen : bool, optional
            Leave out the users who already have the item. The default is as in `recommend`.
        allow : list of ids, optional
            The only users who may be chosen, such as those who agreed to get mail.
        deny : list of ids, optional
            Users who are never chosen. Unknown users in either list are skipped.

        Returns
        -------
        Audience
            One row of k users and their scores for each item, best first.

        Raises
        ------
        NotFittedError
            If the model has not been fitted.
        UnknownIdError
            If one of `items` is unknown.
        ValueError
            If the model holds no users.

        Examples
        --------
        >>> from ease_native import EASE
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
        >>> model.audience([2], k=2).users.tolist()
        [[0, 3]]
        """
        state, k = self._state(), positive_int("k", k)
        if state.users is None or state.histories is None:
            raise ValueError(
                Message(
                    "this model has no users to choose from, as it came from fit_gram or was saved "
                    "with {include_users=False}; fit one that keeps them"
                )
            )
        asked = state.items.require(as_list(items, "items"), "items")
        ranked = _audience.rank_users(
            state.weights,
            state.histories,
            asked,
            k,
            _request.user_order(state.users, allow, deny),
            state.excludes_seen if exclude_seen is None else exclude_seen,
            state.trend,
            _threads.resolve(self.n_threads),
        )
        return Audience(state.items.ids[asked], *ranked, state.users.ids)

    def explain(self, history: History, item: Id) -> dict[Id | None, float]:
        """Show how much each item of a history adds to the score of one item.

        Parameters
        ----------
        history : list of ids, dict of their values, or a matrix or table of one user
            The user's items. For a training user, pass `model.history(user)`.
        item : id
            The item whose score is to be explained.

        Returns
        -------
        dict
            Each history item's share of the score, largest first. The shares sum to the score.
            With a `trending_weight`, the key None has the share that everyone gets for an item
            that is trending.

        Raises
        ------
        NotFittedError
            If the model has not been fitted.
        UnknownIdError
            If `item` is unknown.
        ValueError
            If `history` holds more than one user.

        Examples
        --------
        >>> from ease_native import EASE
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
        >>> {item: round(share, 3) for item, share in model.explain([0, 1], 2).items()}
        {0: 0.364, 1: 0.091}
        """
        state = self._state()
        target = state.items.require([item], "item")[0]
        row = state.weights.inputs(_request.one_history(state, history))
        shares = state.weights.shares(row, target, _threads.resolve(self.n_threads))
        ids = state.items.ids[row.indices].tolist()
        if state.trend is not None:
            shares = shares * state.trend.factors[target] + 0.0
            if offset := state.trend.offsets[target]:
                ids, shares = [*ids, None], np.append(shares, offset)
        order = np.argsort(-shares, kind="stable").tolist()
        return dict(zip(map(ids.__getitem__, order), shares[order].tolist(), strict=True))

    def history(self, user: Id) -> dict[Id, float]:
        """Look up the items of a training user.

        Parameters
        ----------
        user : id
            One of `users_`.

        Returns
        -------
        dict
            The value of each of the user's items. `explain` takes it, and so does `recommend` as
            one of its `histories`.

        Raises
        ------
        UnknownIdError
            If the user is unknown.
        ValueError
            If the model holds no users.

        Examples
        --------
        >>> from ease_native import EASE
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
        >>> model.history(1)
        {0: 1.0, 2: 1.0}
        """
        state = self._state()
        row, _ = _request.histories(state, [user], None, "raise")
        return dict(zip(state.items.ids[row.indices].tolist(), row.numbers().tolist(), strict=True))

    def weights(self, *, sparse: bool = False) -> Any:
        """Copy out the matrix of weights, B.

        Parameters
        ----------
        sparse : bool
            Return a SciPy CSR array, which suits a pruned model.

        Returns
        -------
        ndarray or scipy.sparse.csr_array of shape (n_items, n_items)
            Row i holds the weights that item i gives to the others, in the order of `items_`.

        Raises
        ------
        NotFittedError
            If the model has not been fitted.
        NotEnoughMemoryError
            If the copy would not fit in memory.

        Examples
        --------
        >>> from ease_native import EASE
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
        >>> model.weights().shape
        (3, 3)
        """
        weights, n_threads = self._state().weights, _threads.resolve(self.n_threads)
        return _pruned.to_sparse(weights, n_threads) if sparse else weights.to_array(n_threads)

    def prune(self, keep: int = 200) -> Self:
        """Make a small, fast model that keeps only each item's largest weights.

        Its scores are no longer exact.

        Parameters
        ----------
        keep : int
            The number of weights to keep in each item's row. They are chosen by magnitude.

        Returns
        -------
        model
            A new model of the same class. This one is not changed.

        Raises
        ------
        NotFittedError
            If the model has not been fitted.
        ValueError
            If `keep` is not a whole number of at least 1.

        Examples
        --------
        >>> from ease_native import EASE
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
        >>> model.prune(keep=1).weights(sparse=True).nnz
        3
        """
        state, keep = self._state(), positive_int("keep", keep)
        return self._with(
            state, _pruned.prune(state.weights, keep, _threads.resolve(self.n_threads))
        )

    def densify(self) -> Self:
        """Make a model with the same weights in the dense form, which answers most quickly.

        Returns
        -------
        model
            A new model of the same class. This one is not changed.

        Raises
        ------
        NotFittedError
            If the model has not been fitted.
        NotEnoughMemoryError
            If the dense weights would not fit in memory.

        Examples
        --------
        >>> from ease_native import EASE
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
        >>> model.prune(keep=1).densify().form_
        'dense'
        """
        state = self._state()
        return self._with(state, state.weights.densify(_threads.resolve(self.n_threads)))

    def _with(self, state: State, weights: Weights) -> Self:
        """A copy of this model with other weights."""
        model = copy.copy(self)
        model._fitted = replace(state, weights=weights)
        return model

    @property
    def metadata_(self) -> Metadata:
        """When and how the model was made, as a new dict. `annotate` adds to it.

        "created" and "updated" are times in UTC, and "version" is that of ease-native. `tune` adds
        "serving" and "validation", and the command adds "reading" and "files". A model that
        version 0.1 saved has no entries.
        """
        return copy.deepcopy(self._state().metadata)

    @property
    def form_(self) -> str:
        """How the weights are held: "dense", "factored", "pruned" or, with pairs, "paired"."""
        return self._state().weights.form

    @property
    def items_(self) -> Array:
        """The item ids: a matrix's column numbers, or a table's ids, sorted."""
        return self._state().items.ids

    @property
    def users_(self) -> Array | None:
        """The user ids, in the same way as `items_`. It is None if the model holds no users."""
        users = self._state().users
        return None if users is None else users.ids

    @property
    def columns_(self) -> dict[str, Any]:
        """The names of the user, item, value and time columns that a table of histories needs."""
        return self._state().columns._asdict()

    @property
    def popularity_(self) -> Array:
        """The number of training users of each of `items_`; after `fit_gram`, G's diagonal."""
        return np.array(self._state().popularity, np.float64)

    @property
    def trend_(self) -> tuple[Array, Array] | None:
        """The trend's factor and offset for each of `items_`, or None if the model has no trend.

        A history x gets the scores `x @ weights() * factor + offset`.
        """
        trend = self._state().trend
        return None if trend is None else (trend.factors.copy(), trend.offsets.copy())

    @property
    def precision_diagonal_(self) -> Array:
        """The diagonal of the inverse, P. 1 / P_jj is the variance of item j given the others."""
        return np.array(self._state().weights.diagonal)

    @property
    def dtype_(self) -> np.dtype[Any]:
        """The type of the weights and scores: float32, unless accuracy needed float64."""
        return self._state().weights.dtype

    def save(self, path: FilePath, *, include_users: bool = True) -> None:
        """Write the model to one .npz file, which is replaced whole or not at all.

        Parameters
        ----------
        path : str or path
            The file to write.
        include_users : bool
            Whether the file holds every training user's id and history. Without them, the model
            only recommends for `histories`, and cannot be updated. Factored weights are made of the
            histories, so they are then saved in the dense form.

        Raises
        ------
        NotFittedError
            If the model has not been fitted.
        FileExistsError
            If writing would destroy a file that is not a model, or a change that was saved since
            this model was loaded.
        OSError
            If the file cannot be written.

        Examples
        --------
        >>> from ease_native import EASE
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(pathlib.Path(folder, "model.npz"))
        """
        state = self._state()
        # The parameters are saved as they were at the fit. Only n_threads applies without one.
        state = replace(state, parameters={**state.parameters, "n_threads": self.n_threads})
        if not include_users:
            state = state.without_users(_threads.resolve(self.n_threads))
        _archive.write(path, state.to_arrays(), state.origin)

    @classmethod
    def load(cls, path: FilePath, *, mmap: bool = False, verify: bool = True) -> Self:
        """Open a saved model. No code from the file is run.

        Parameters
        ----------
        path : str or path
            A file that `save` wrote.
        mmap : bool
            Serve the weights from the file, so that several processes share one copy.
        verify : bool
            With `mmap`, whether the weights are read once to check their checksum.

        Returns
        -------
        model
            The model as it was saved. The file says which model it is, so `EASE.load` and
            `Recommender.load` both open any of them.

        Raises
        ------
        DamagedModelError
            If the file is damaged, is not a model, or has a format that this version cannot read.
        OSError
            If the file cannot be opened.

        Examples
        --------
        >>> from ease_native import EASE
        >>> model = EASE(regularization=1).fit([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]])
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(path := pathlib.Path(folder, "model.npz"))
        ...     EASE.load(path).items_.tolist()
        [0, 1, 2]
        """
        origin = Origin(path)
        try:
            state = State.from_arrays(
                _archive.read(path, _format.MAPPED_ARRAYS if mmap else (), verify)
            )
            saved = getattr(import_module("ease_native"), state.kind)
            made: type[Self] = cls if issubclass(cls, saved) else saved
            model = made.__new__(made)  # A subclass's constructor may take other arguments.
            made._parameter_class.__init__(model, **state.parameters)
            model.check_parameters()
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise DamagedModelError(
                f"{path} is not an intact ease-native model: {error}", path=path
            ) from error
        model._fitted = replace(state, origin=origin)
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def _parameters(self) -> dict[str, Any]:
        """The model's own parameters. `get_params` has those of a subclass's constructor."""
        return {field.name: getattr(self, field.name) for field in fields(self._parameter_class)}

    def _state(self) -> State:
        state = self._fitted
        if state is None:
            raise NotFittedError("this model is not fitted yet; call fit, fit_gram or EASE.load")
        return state


def refuse_target(y: None) -> None:
    if y is not None:
        raise TypeError(
            Message("fit takes no y; name a table's columns with {user=}, {item=} and {value=}")
        )
