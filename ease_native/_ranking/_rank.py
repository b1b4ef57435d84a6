"""Filters, boosts and the cut at k, for every form of the weights."""

import numpy as np

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._data._tie_order import TieOrder
from ease_native._data._trend import Trend
from ease_native._ranking._caps import Cap, scoring_order
from ease_native._runtime import _memory
from ease_native._runtime._progress import Progress
from ease_native._runtime._steps import spans, unreported
from ease_native._runtime._threads import threads_for
from ease_native._weights._base import BLOCK, Weights
from ease_native.typing import Array

# Users times k held at once, at 32 bytes each. More users are ranked block by block.
SHORTLISTED = 2**21
# Each block packs the weights anew, which takes this many users to pay off.
MIN_USERS = 1024


def _check_size(values: Array | None, weights: Weights, name: str) -> None:
    """Leave room in the weights' type for a value times a boost, summed over a history."""
    if values is not None and len(values):
        largest = max(values.max(), -values.min())
        if largest > float(np.finfo(weights.dtype).max) ** 0.4:
            raise ValueError(
                f"{name} has a value of size {largest:g}, too large for {weights.dtype}"
            )


def _boosted_top_of_one(
    weights: Weights,
    history: Rows,
    k: int,
    order: TieOrder,
    filters: tuple[Rows | None, Rows | None, Rows | None],
    boost: Array,
    trend: Trend | None,
    n_threads: int,
) -> tuple[Array, Array] | None:
    """One history's best items without a sort of the catalogue, or None if too many scores tie.

    Equal scores go by the boosted order. A longer list that holds all those which tie with the
    k-th can be put in that order afterwards.
    """
    for depth in (k + 1, k + 512):
        selection = _native.kernels.Selection(1, depth, order.items, order.places, *filters)
        selection.set_boost(boost, weights.dtype.itemsize)
        if trend is not None:
            selection.set_trend(trend)
        items, scores = weights.top_of_one(history, selection, n_threads)
        if len(set(scores.tolist()[0])) == depth:  # As usual, no two scores are equal.
            return items[:, :k], scores[:, :k]
        items, scores = items[0], scores[0]
        if scores[-1] < scores[k - 1] or items[-1] < 0:
            # The sort is stable, and the padding's score keeps it last.
            best = np.lexsort((-order.boosted_popularity(items, boost), -scores))[None, :k]
            return items[best], scores[best]
    return None


def rank(
    weights: Weights,
    histories: Rows,
    k: int,
    order: TieOrder,
    n_threads: int,
    exclude_seen: bool = True,
    candidates: Rows | None = None,
    excluded: Rows | None = None,
    boost: Array | None = None,
    trend: Trend | None = None,
    cap: Cap | None = None,
) -> tuple[Array, Array]:
    """Each history's k best positions and their scores, padded with -1 and -inf."""
    n_users, n_items = histories.n_rows, weights.n_items
    if histories.values is not None or boost is not None:
        _check_size(histories.values, weights, "a history")
        _check_size(boost, weights, "boost")
    histories = weights.inputs(histories)
    by_pairs = candidates is not None and weights.prefers_pairs(histories, candidates)
    if n_users == 1 and k <= n_items and not by_pairs and cap is None:
        # Live traffic. The blocks and checks below would add a fifth to its time.
        filters = histories if exclude_seen else None, excluded, candidates
        if boost is None:
            selection = _native.kernels.Selection(1, k, order.items, order.places, *filters)
            if trend is not None:
                selection.set_trend(trend)
            return weights.top_of_one(histories, selection, n_threads)
        if top := _boosted_top_of_one(
            weights, histories, k, order, filters, boost, trend, n_threads
        ):
            return top
    if boost is not None:
        order = order.boosted(boost)
    depth = max(1, min(k, len(order.items) if cap is None else cap.longest))
    items = order.items
    if cap is not None:
        runs, run_ends = cap.runs(order, depth)
        items = scoring_order(order, runs)
    block = max(MIN_USERS, SHORTLISTED // depth)
    _memory.require(
        (13 + weights.dtype.itemsize) * n_users * k
        + (32 if cap is None else 128) * depth * min(block, n_users)
        + (48 * len(candidates.indices) if candidates and by_pairs else 0),
        f"Ranking {k:,} items for each of {n_users:,} users",
        "Lower k, pass fewer users at a time",
    )
    positions = np.empty((n_users, k), np.int32)
    scores = np.empty((n_users, k), weights.dtype)
    with Progress("Ranking", n_users * n_items) as progress:
        for users in spans(n_users, block):
            part = histories.span(users)
            selection = _native.kernels.Selection(
                part.n_rows,
                depth,
                order.items,
                order.places,
                part if exclude_seen else None,
                excluded and excluded.span(users),
                pairs := candidates and candidates.span(users),
            )
            if trend is not None:
                selection.set_trend(trend)
            if boost is not None:
                selection.set_boost(boost, scores.itemsize)
            if cap is not None:
                selection.set_cap(cap.groups, cap.n_groups, cap.limit, cap.members, runs, run_ends)
            if pairs is None:
                weights.select(part, items, selection, n_threads, progress.advance)
            elif not by_pairs:
                weights.select_by_rows(part, selection, n_threads, progress.advance)
            else:
                values = weights.score_pairs(part, pairs, n_threads)
                threads = threads_for(256 * len(values), n_threads)
                selection.offer_pairs(pairs._replace(values=values), threads)
                progress.advance(part.n_rows * n_items)
            threads = threads_for(512 * part.n_rows * depth, n_threads)
            selection.drain(positions[users], scores[users], threads)
    return positions, scores


def predict(
    weights: Weights, histories: Rows, out: Array | None, n_threads: int, trend: Trend | None
) -> Array:
    shape = histories.n_rows, weights.n_items
    _check_size(histories.values, weights, "a history")
    histories = weights.inputs(histories)
    if out is None:
        _memory.require(
            weights.dtype.itemsize * shape[0] * shape[1],
            f"An array of {shape[0]:,} x {shape[1]:,} scores",
            "Use recommend, pass fewer histories at a time",
        )
        out = np.empty(shape, weights.dtype)
    elif not isinstance(out, np.ndarray) or out.shape != shape or out.dtype.kind != "f":
        found = f"{out.dtype} of shape {out.shape}" if isinstance(out, np.ndarray) else type(out)
        raise ValueError(f"out must be a NumPy array of floats of shape {shape}, not {found}")
    elif not out.flags.writeable:
        raise ValueError("out is read-only")
    direct = out.dtype == weights.dtype and out.flags.c_contiguous and out.flags.aligned
    if direct and shape[0] == 1:  # live traffic, as in `rank`
        weights.score_rows(histories, out, n_threads, unreported)
        if trend is not None:
            trend.apply(out)
        return out
    with Progress("Scoring", out.size) as progress:
        for users in spans(shape[0], (64 if direct else 2) * BLOCK / shape[1]):
            scores = out[users] if direct else np.empty(out[users].shape, weights.dtype)
            weights.score(histories.span(users), scores, n_threads, progress.advance)
            if trend is not None:
                trend.apply(scores)
            if not direct:
                out[users] = scores
    return out
