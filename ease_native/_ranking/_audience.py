"""The users who score an item highest: a ranking in which the users take the items' part."""

import numpy as np

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._data._tie_order import TieOrder
from ease_native._data._trend import Trend
from ease_native._runtime import _memory
from ease_native._runtime._progress import Progress
from ease_native._runtime._steps import spans
from ease_native._runtime._threads import threads_for
from ease_native._weights import _base
from ease_native._weights._base import Weights
from ease_native.typing import Array


def rank_users(
    weights: Weights,
    histories: Rows,
    items: Array,
    k: int,
    order: TieOrder,
    exclude_seen: bool,
    trend: Trend | None,
    n_threads: int,
) -> tuple[Array, Array]:
    """For each item, the positions and scores of the k best users in `order`, with padding."""
    features = weights.features(weights.inputs(histories))
    _memory.require(
        (13 + weights.dtype.itemsize) * len(items) * k + 20 * len(features.indices),
        f"Ranking {k:,} users for each of {len(items):,} items",
        "Lower k, pass fewer items at a time",
    )
    matrix, depth = features.to_scipy(), max(1, min(k, len(order.items)))
    owners = _owners(histories, items) if exclude_seen else None
    positions = np.empty((len(items), k), np.int32)
    scores = np.empty((len(items), k), weights.dtype)
    with Progress("Ranking", len(items)) as progress:
        for part in spans(len(items), _base.BLOCK / max(matrix.shape)):
            sums = matrix @ weights.columns(items[part], n_threads)
            if trend is not None:
                sums = sums * trend.factors[items[part]] + trend.offsets[items[part]]
            block = np.ascontiguousarray(sums.T, weights.dtype)
            selection = _native.kernels.Selection(
                len(block),
                depth,
                order.items,
                order.places,
                owners and owners.span(part),
                None,
                None,
            )
            threads = threads_for(8 * block.size, n_threads)
            selection.offer_scores(block, 0, threads)
            selection.drain(positions[part], scores[part], threads)
            progress.advance(len(block))
    return positions, scores


def _owners(histories: Rows, items: Array) -> Rows:
    """For each of the items, the users who have it."""
    is_asked = np.zeros(histories.n_columns, bool)
    is_asked[items] = True
    return (
        histories._replace(values=None).where(is_asked[histories.indices]).transpose().take(items)
    )
