"""Fits one set of data under many parameters, for `tune`, by the code that `fit` uses.

Each parameter declares the first step of a fit that it changes. A trial repeats only the steps from
there on, and takes the earlier ones from the trial before it.
"""

import copy
import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ease_native._data._csr import Rows
from ease_native._data._dataset import Dataset
from ease_native._data._tables import Columns
from ease_native._data._trend import Trends
from ease_native._errors import Argument, Message
from ease_native._linalg._gram import SparseGram, user_weights
from ease_native._models._recommender import Recommender
from ease_native._runtime import _memory, _threads
from ease_native._runtime._steps import Report
from ease_native._solvers import _solver
from ease_native._solvers._problem import Problem, Settings
from ease_native._weights._base import Weights
from ease_native.parameters import declarations
from ease_native.typing import Array, ItemFeatures


class _KeptGram(SparseGram):
    """For several fits: it keeps a copy of the matrix, if that saves time and there is room."""

    _copy: Array | None = None

    def fill(self, out: Array, n_threads: int, report: Report) -> None:
        if self._copy is not None and self._copy.dtype == out.dtype:
            np.copyto(out, self._copy)
            return report(self.flops)
        self._copy = None
        super().fill(out, n_threads, report)
        if self.flops > self.n_items**3 / 20 and 4 * out.nbytes < _memory.available():
            self._copy = out.copy()


class Trials:
    """Holds one solution of a model at a time, and derives from it each trial that shares it."""

    def __init__(self, model: Recommender, data: Dataset) -> None:
        self._model, self._unfitted, self._trends = model, data, Trends(data.events)
        self._decayed = lru_cache(1)(data.decayed)

    def mean_square(self, parameters: Mapping[str, Any]) -> float:
        """What one interaction adds to the diagonal of the Gram matrix, on average."""
        rows = self._decayed(parameters.get("half_life")).histories
        assert rows is not None
        gram = SparseGram(rows, user_weights(rows, parameters.get("user_damping", 0)))
        return float(gram.diagonal.sum()) / len(rows.indices)

    def solve(self, parameters: dict[str, Any]) -> Dataset:
        """Make a new solution, and return the data with its histories as the weights score them."""
        vars(self).pop("_weights", None)  # two solutions might not fit in memory
        self._n_threads = _threads.resolve(parameters["n_threads"])
        self._data, self._weights = self._learn(parameters)
        return self._data

    def _learn(self, parameters: dict[str, Any]) -> tuple[Dataset, Weights]:
        return self._model._learn(self._unfitted, parameters)

    def prepare(self, histories: Rows, n_rankings: float) -> None:
        """Put the weights in the form that is cheapest for so many rankings of these histories."""
        self._weights = self._weights.for_rankings(histories, n_rankings, self._n_threads)

    def drop_negative(self) -> bool:
        """Set the negative weights to 0 until the next solution. Return whether their form can."""
        return self._weights.drop_negative(self._n_threads)

    def weights(self, parameters: Mapping[str, Any]) -> Weights:
        """The weights of a trial that shares the solution. They are valid until the next call."""
        return self._weights

    def data(self, parameters: Mapping[str, Any]) -> Dataset:
        """The data of a trial that shares the solution, with the trial's trend."""
        return replace(self._data, trend=self._trends.of(parameters))


class _EaseTrials(Trials):
    """EASE can also share its Gram matrix between inverses, and rescale each inverse."""

    _gram_key: list[Any] | None = None

    def _learn(self, parameters: dict[str, Any]) -> tuple[Dataset, Weights]:
        settings, data = Settings.checked(parameters), self._decayed(parameters["half_life"])
        key = [parameters[name] for name, of in declarations().items() if of.changes == "gram"]
        if key != self._gram_key:
            problem = Problem.of_data(data, settings)
            gram = problem.gram.sparse
            assert gram is not None
            self._problem = problem._replace(gram=_KeptGram(gram.rows, gram.weights))
            self._gram_key = key
        return data, _solver.fit(self._problem._replace(settings=settings))

    def weights(self, parameters: Mapping[str, Any]) -> Weights:
        assert self._weights.diagonal is not None
        problem = self._problem._replace(settings=Settings.checked(parameters))
        return self._weights.rescaled(problem.scales(self._weights.diagonal))


def trials_of(model: Recommender, data: Dataset) -> Trials:
    """Trials of this kind of model on the data."""
    return (_EaseTrials if model._kind == "EASE" else Trials)(model, data)


def read(
    model: Recommender, X: Any, columns: Columns, item_features: ItemFeatures | None
) -> Dataset:
    """The data as the model's `fit` reads it. What that `fit` does not take is refused."""
    given = columns._asdict() | {"item_features": item_features}
    taken = inspect.signature(model.fit).parameters  # type: ignore[attr-defined]
    for argument in given.keys() - taken.keys():
        if given[argument] is not None and not any(p.kind is p.VAR_KEYWORD for p in taken.values()):
            text = "{model} takes no {argument}"
            raise TypeError(Message(text, model=model._kind, argument=Argument(argument)))
    return model._read(X, columns, item_features)


def fitted_copy(model: Recommender, data: Dataset, parameters: Mapping[str, Any]) -> Recommender:
    """A new model like this one but for these parameters, fitted on data that `read` returned."""
    model = copy.copy(model)
    vars(model).update(parameters)
    model.check_parameters()
    model._fitted = model._new_state(data)
    return model
