"""Helpers that several adapters use on a fitted model."""

import copy
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from ease_native import EASE
from ease_native.typing import Array

# The dense copies are kept outside the adapters, so that each is freed with its fitted model and
# is never pickled.
_copies: WeakKeyDictionary[EASE, Array] = WeakKeyDictionary()


def dense_weights(model: EASE | None) -> Array:
    """Return a cached copy of the weights. It is read-only, as the model would ignore changes."""
    if model is None:
        raise AttributeError("this model has no weights until it is fitted")
    if model not in _copies:
        weights = model.weights()
        weights.flags.writeable = False
        _copies[model] = weights
    return _copies[model]


def with_threads(model: EASE, n_threads: int) -> EASE:
    """Return a model that shares this fit but has its own limit on threads. 0 means no limit."""
    return copy.copy(model).set_params(n_threads=n_threads or None)


def scores_of(model: EASE, matrix: sp.csr_matrix, user: int) -> Array:
    """Score one row of a canonical CSR matrix, without SciPy's indexing, which doubles the time."""
    row = slice(matrix.indptr[user], matrix.indptr[user + 1])
    items, values = matrix.indices[row].tolist(), matrix.data[row].tolist()
    binary = values.count(1) == len(values)
    return model.predict([items if binary else dict(zip(items, values, strict=True))])


def one_per_row(items: Array, n_items: int) -> sp.csr_array:
    """Return a matrix of histories in which row r holds only the item items[r]."""
    rows = np.arange(len(items) + 1)
    return sp.csr_array((np.ones(len(items), bool), items, rows), shape=(len(items), n_items))
