"""What several adapters need of a fitted model."""

import copy
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ease_native import EASE

Array = NDArray[Any]

# Held apart from the adapters, so that a copy dies with its fit and enters no pickle.
_copies: WeakKeyDictionary[EASE, Array] = WeakKeyDictionary()


def dense_weights(model: EASE | None) -> Array:
    """B, built on first use. It is read-only, since the model would not see a change."""
    if model is None:
        raise AttributeError("this model has no weights until it is fitted")
    if model not in _copies:
        weights = model.weights()
        weights.flags.writeable = False
        _copies[model] = weights
    return _copies[model]


def with_threads(model: EASE, n_threads: int) -> EASE:
    """The same fit with its own limit on threads, where 0 means none."""
    return copy.copy(model).set_params(n_threads=n_threads or None)


def scores_of(model: EASE, matrix: Any, user: int) -> Array:
    """`predict` of a row of a canonical CSR matrix. SciPy's indexing would double the time."""
    row = slice(matrix.indptr[user], matrix.indptr[user + 1])
    items, values = matrix.indices[row].tolist(), matrix.data[row].tolist()
    binary = values.count(1) == len(values)
    return model.predict([items if binary else dict(zip(items, values, strict=True))])


def one_per_row(items: Array, n_items: int) -> Any:
    """A matrix whose row r holds only items[r]."""
    rows = np.arange(len(items) + 1)
    return sp.csr_array((np.ones(len(items), bool), items, rows), shape=(len(items), n_items))
