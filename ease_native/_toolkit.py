"""All that `evaluation` may use of the model's own code to read data and to rank.

A test set must be read, filtered and ranked exactly as `fit` and `recommend` would do it, so these
are the functions that they call. With `_trials`, this is the only way in for `evaluation`.
"""

# ruff: noqa: F401, I001

import numpy as np

from ease_native import _native
from ease_native._data import _dataset, _interactions, _strays
from ease_native._data._csr import Rows
from ease_native._data._dataset import Dataset
from ease_native._data._events import Events, Provenance, reordered
from ease_native._data._ids import Labels, as_list
from ease_native._data._interactions import as_lists, as_named, encode, from_table, id_list
from ease_native._data._interactions import is_matrix, per_user
from ease_native._data._sequences import as_sequences, is_lists, order_of
from ease_native._data._tables import Columns, collected, column_names, is_table, numbers
from ease_native._data._tables import select, take
from ease_native._data._tie_order import TieOrder
from ease_native._data._times import duration, moment, show
from ease_native._data._trend import DEFAULT_HALF_LIFE_DAYS, ONLY_TRENDING, Trend, Trends
from ease_native._ranking._rank import rank
from ease_native._ranking._request import given, histories, matched, multipliers
from ease_native._ranking._request import per_user_filter, tie_order
from ease_native._ranking._rules import Rules, shortened
from ease_native._runtime._checks import in_range, positive_int, warn
from ease_native._runtime._progress import Progress
from ease_native._runtime._steps import spans
from ease_native._runtime._threads import resolve as thread_count
from ease_native._weights._base import Weights
from ease_native._weights._pruned import PrunedWeights
from ease_native.typing import Array

read_dataset, read_interactions = _dataset.read, _interactions.read
refuse_stray_times = _strays.require_none


def diagonal_weights(diagonal: Array) -> Weights:
    """Weights by which each item of a history scores only itself, as the baselines need."""
    n_items = len(diagonal)
    rows = Rows.units(np.arange(n_items, dtype=np.int32), n_items)._replace(values=diagonal)
    return PrunedWeights.of_rows(rows.where(diagonal != 0), np.dtype(np.float64), None)


def least_of_each_row(rows: Rows, keys: Array, quotas: Array) -> Array:
    """A mask of the entries with the least keys, as many in each row as its quota."""
    return _native.kernels.mark_least(rows.indptr, keys, quotas.astype(np.int64))
