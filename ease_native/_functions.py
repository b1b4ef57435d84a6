"""The three steps of EASE alone, on plain arrays, and the plan of a fit."""

from typing import Any

import numpy as np

from ease_native._data import _dataset, _interactions
from ease_native._data._tables import Columns
from ease_native._data._tie_order import TieOrder
from ease_native._linalg import _gram, _square
from ease_native._model import EASE
from ease_native._ranking import _rank
from ease_native._ranking._results import Recommendations
from ease_native._runtime import _memory, _threads
from ease_native._runtime._checks import positive_int
from ease_native._runtime._progress import Progress
from ease_native._solvers import _calibration, _planner, _solver
from ease_native._solvers._plan import Plan
from ease_native._solvers._problem import Problem
from ease_native._weights._dense import DenseWeights
from ease_native.typing import Array


def gram(X: Any, *, n_threads: int | None = None) -> Array:
    """G = X'X as a dense float64 array, in which counts are exact.

    Parameters
    ----------
    X : matrix of shape (n_users, n_items)
        SciPy sparse or NumPy. It is not changed.
    n_threads : int, optional
        As for `EASE`.

    Examples
    --------
    >>> gram([[2, 1], [0, 3]]).tolist()
    [[4.0, 2.0], [2.0, 10.0]]
    """
    _interactions.refuse_records(X, "X")
    n_threads = _threads.resolve(n_threads)
    source = _gram.SparseGram(_interactions.from_matrix(X, "X"))
    n = source.n_items
    _memory.require(
        8 * n**2 + source.scratch_bytes, f"The Gram matrix of {n:,} items", "Drop the rarest items"
    )
    out = np.empty((n, n))
    with Progress("Gram matrix", source.flops) as progress:
        source.fill(out, n_threads, progress.advance)
    _square.mirror(out, n_threads)
    return out


def solve(X: Any, regularization: float = 500.0, **parameters: Any) -> Array:
    """The weights B, as a dense array.

    It is float32, unless accuracy needed float64. The arguments are as for `gram` and `EASE`.

    Examples
    --------
    >>> solve([[2, 1], [0, 3]], regularization=1).astype(float).round(4).tolist()
    [[0.0, 0.4], [0.1818, 0.0]]
    """
    settings = EASE(regularization, **parameters)._settings()
    _interactions.refuse_records(X, "X")
    data = _dataset.read(_interactions.as_matrix(X, "X"), Columns(None, None))
    weights = _solver.fit(
        Problem.of_data(data.decayed(settings.half_life), settings), may_factor=False
    )
    return weights.into_array(settings.n_threads)


def plan(
    X: Any,
    regularization: float = 500.0,
    *,
    user: Any = None,
    item: Any = None,
    value: Any = None,
    time: Any = None,
    item_features: Any = None,
    **parameters: Any,
) -> Plan:
    """The route, seconds and peak bytes that `EASE.fit` would take here and now, without fitting.

    The arguments are as for `EASE` and its `fit`. If no route fits in memory, this is the smallest.

    Examples
    --------
    >>> import scipy.sparse
    >>> how = plan(scipy.sparse.eye(1000, 100_000))
    >>> how.route, how.form, how.peak_bytes < 1e9
    ('reduced', 'factored', True)
    """
    settings = EASE(regularization, **parameters)._settings()
    data = _dataset.read(X, Columns(user, item, value, time), item_features)
    problem = Problem.of_data(data.decayed(settings.half_life), settings)
    return _calibration.on_this_machine(_planner.choose(problem).plan, settings.n_threads)


def top_k(
    X: Any, B: Any, k: int = 10, *, exclude_seen: bool = True, n_threads: int | None = None
) -> Recommendations:
    """The k best columns in each row of X @ B, which is never built.

    B says nothing of popularity, so equal scores go to the earlier item.

    Parameters
    ----------
    X : matrix of shape (n_users, n_items)
        The histories, SciPy sparse or NumPy.
    B : array of shape (n_items, n_items)
        Any dense weights. They are copied unless they are float32 or float64 in C order.
    k, exclude_seen, n_threads
        As for `EASE.recommend` and `EASE`.

    Examples
    --------
    >>> top_k([[1, 0, 0]], [[0, 1, 2], [0, 0, 0], [0, 0, 0]], k=2).items.tolist()
    [[2, 1]]
    """
    _interactions.refuse_records(X, "X")
    k, n_threads = positive_int("k", k), _threads.resolve(n_threads)
    histories, B = _interactions.from_matrix(X, "X"), _interactions.as_matrix(B, "B")
    n = histories.n_columns
    if not isinstance(B, np.ndarray):
        raise TypeError("B must be dense; pass B.toarray()")
    if B.shape != (n, n) or not n:
        raise ValueError(
            f"X has shape {(histories.n_rows, n)} and B has shape {B.shape}, but they must be "
            "users x items and items x items, with at least one item"
        )
    dtype = np.dtype(np.float32 if np.can_cast(B.dtype, np.float32) else np.float64)
    if B.dtype != dtype or not (B.flags.c_contiguous and B.flags.aligned):
        _memory.require(dtype.itemsize * n**2, "A copy of B", f"Pass it as {dtype} in C order")
        B = np.array(B, dtype, order="C")
    items = np.arange(n, dtype=np.int64)
    ranked = _rank.rank(
        DenseWeights(B), histories, k, TieOrder.of(items, n), n_threads, exclude_seen
    )
    return Recommendations(None, *ranked, items)
