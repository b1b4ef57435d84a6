"""The three steps of EASE as functions on plain arrays, and the estimate of a fit's cost."""

from typing import Unpack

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
from ease_native.parameters import ParameterKeywords
from ease_native.typing import Array, ColumnName, Interactions, ItemFeatures, Matrix


def gram(X: Matrix, *, n_threads: int | None = None) -> Array:
    """Compute the Gram matrix G = X'X, which counts how often two items occur together.

    Parameters
    ----------
    X : matrix of shape (n_users, n_items)
        A SciPy sparse matrix or a NumPy array. It is not changed.
    n_threads : int, optional
        The most threads to use. By default, all the cores that this process may use.

    Returns
    -------
    ndarray of shape (n_items, n_items)
        G in float64, in which counts are exact.

    Raises
    ------
    NotEnoughMemoryError
        If G would not fit in memory.
    TypeError or ValueError
        If X is not a matrix of finite numbers.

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


def solve(
    X: Matrix, regularization: float = 500.0, **parameters: Unpack[ParameterKeywords]
) -> Array:
    """Compute the weights B as a plain array, without making a model.

    Parameters
    ----------
    X : matrix of shape (n_users, n_items)
        A SciPy sparse matrix or a NumPy array. It is not changed.
    regularization : float
        The ridge penalty, as for `EASE`.
    **parameters
        Any other parameters of `EASE`.

    Returns
    -------
    ndarray of shape (n_items, n_items)
        B in float32, unless accuracy needed float64.

    Raises
    ------
    NotEnoughMemoryError
        If B would not fit in memory.
    PrecisionError
        If the weights cannot be computed accurately enough. More regularization helps.
    TypeError or ValueError
        If a parameter is unknown or out of its range, or X is not a matrix of finite numbers.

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
    X: Interactions,
    regularization: float = 500.0,
    *,
    user: ColumnName | None = None,
    item: ColumnName | None = None,
    value: ColumnName | None = None,
    time: ColumnName | Matrix | None = None,
    item_features: ItemFeatures | None = None,
    **parameters: Unpack[ParameterKeywords],
) -> Plan:
    """Estimate what `EASE.fit` would take on this machine now, without fitting.

    Parameters
    ----------
    X : matrix or table
        The interactions, as for `EASE.fit`.
    regularization : float
        The ridge penalty, as for `EASE`.
    user, item, value, time, item_features : optional
        As for `EASE.fit`.
    **parameters
        Any other parameters of `EASE`.

    Returns
    -------
    Plan
        The route that the fit would choose, with its seconds and its peak bytes. If no route fits
        in memory, it is the one that needs the least.

    Raises
    ------
    TypeError or ValueError
        If a parameter is unknown or out of its range, or the data is empty or has the wrong form.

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
    X: Matrix, B: Matrix, k: int = 10, *, exclude_seen: bool = True, n_threads: int | None = None
) -> Recommendations:
    """Find the k best columns in each row of X @ B, without building that product.

    B says nothing about popularity, so of two items with equal scores the earlier comes first.

    Parameters
    ----------
    X : matrix of shape (n_users, n_items)
        The histories, as a SciPy sparse matrix or a NumPy array.
    B : array of shape (n_items, n_items)
        Any dense weights. They are copied unless they are float32 or float64 in C order.
    k : int
        The number of items for each user.
    exclude_seen : bool
        Leave out each history's own items.
    n_threads : int, optional
        The most threads to use. By default, all the cores that this process may use.

    Returns
    -------
    Recommendations
        One row of k column numbers and their scores for each row of X, best first.

    Raises
    ------
    TypeError or ValueError
        If B is sparse, or the shapes of X and B do not match.

    Examples
    --------
    >>> top_k([[1, 0, 0]], [[0, 1, 2], [0, 0, 0], [0, 0, 0]], k=2).items.tolist()
    [[2, 1]]
    """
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
