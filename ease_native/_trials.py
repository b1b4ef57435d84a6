"""Fits one set of data under many parameters, for `tune`, by the code that `fit` uses.

Each parameter declares the first step of a fit that it changes. A trial repeats only the steps from
there on, and takes the earlier ones from the trial before it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ease_native._data._csr import Rows
from ease_native._data._dataset import Dataset
from ease_native._linalg._gram import SparseGram, user_weights
from ease_native._runtime import _memory
from ease_native._runtime._steps import Report
from ease_native._solvers import _solver
from ease_native._solvers._problem import Problem, Settings
from ease_native._weights._base import Weights
from ease_native.parameters import declarations
from ease_native.typing import Array


def values_that_change(parameters: Mapping[str, Any], *steps: str) -> tuple[Any, ...]:
    """The values of those parameters that change one of these steps of a fit."""
    return tuple(parameters[name] for name, of in declarations().items() if of.changes in steps)


def mean_square(data: Dataset, user_damping: float) -> float:
    """What one interaction adds to the diagonal of the Gram matrix, on average."""
    assert data.histories is not None
    gram = SparseGram(data.histories, user_weights(data.histories, user_damping))
    return float(gram.diagonal.sum()) / len(data.histories.indices)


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
    """Holds one inverse at a time, from which `weights` derives each trial that shares it."""

    _gram_key: tuple[Any, ...] | None = None

    def solve(
        self, data: Dataset, parameters: Mapping[str, Any], histories: Rows, n_rankings: float
    ) -> None:
        """Make a new inverse, in the form that is cheapest for so many rankings of `histories`."""
        vars(self).pop("_weights", None)  # two inverses might not fit in memory
        settings = Settings.checked(parameters)
        if (key := values_that_change(parameters, "gram")) != self._gram_key:
            problem = Problem.of_data(data, settings)
            gram = problem.gram.sparse
            assert gram is not None
            self._problem = problem._replace(gram=_KeptGram(gram.rows, gram.weights))
            self._gram_key = key
        weights = _solver.fit(self._problem._replace(settings=settings))
        self._weights = weights.for_rankings(histories, n_rankings, settings.n_threads)

    def drop_negative(self) -> bool:
        """Set the negative weights to 0 until the next inverse. Return whether their form can."""
        return self._weights.drop_negative(self._problem.settings.n_threads)

    def weights(self, parameters: Mapping[str, Any]) -> Weights:
        """The weights of a trial that shares the inverse. They are valid until the next call."""
        assert self._weights.diagonal is not None
        problem = self._problem._replace(settings=Settings.checked(parameters))
        return self._weights.rescaled(problem.scales(self._weights.diagonal))
