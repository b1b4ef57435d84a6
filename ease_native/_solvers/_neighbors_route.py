"""The approximate route: one small ridge regression for each item, on its neighbours alone.

With A = G + diag(d), column j of the exact B is -P[:, j] / P_jj, where A P[:, j] = e_j. Here that
system is restricted to a block N, which holds j and its neighbours. The result is the ridge
regression of item j on those neighbours, and nothing of size n² is ever made.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ease_native import _native
from ease_native._data._csr import Rows
from ease_native._errors import PrecisionError
from ease_native._linalg import _block_solver
from ease_native._linalg._block_solver import PAUSE_NS, BlockSolver, solving_ns
from ease_native._linalg._gram import SparseGram
from ease_native._runtime import _threads
from ease_native._runtime._progress import Progress
from ease_native._runtime._steps import runs, spans
from ease_native._solvers import _accuracy, _costs
from ease_native._solvers._plan import Offer, Plan
from ease_native._solvers._problem import Problem
from ease_native._weights import _pruned
from ease_native._weights._pruned import PrunedWeights
from ease_native._weights._scales import Scales
from ease_native.typing import Array, Distributor

# A user proposes only this many items as neighbours, the most popular ones. That bounds the cost
# of a user with every item. The regressions still count all of that user's items.
REACH = 4096
# How much less a long history counts in the choice than the first-order estimate says. On
# validation splits of five data sets, 4 did a little better than 1.
DISTRUST = 4
# Nanoseconds of one core to choose: per item that a user proposes, and per neighbour.
PROPOSAL_NS, NEIGHBOR_NS = 2.0, 120.0
# The same to rank, per weight that a history touches. Of a long row it touches only an excerpt.
RANKING_NS, TYPICAL_EXCERPT = 2.0, 400
# Bytes per weight, beside its value: while the systems are solved, and while B is put together.
SOLVING_BYTES, ASSEMBLING_BYTES = 6, 20


def offer(problem: Problem, count: int) -> Offer:
    """The plan for `count` neighbours."""
    gram, n_threads = _sparse_gram(problem), problem.settings.n_threads
    rows, n_items, dtype = gram.rows, gram.n_items, _accuracy.first_type(problem)
    count, n_entries = min(count, n_items), len(rows.indices)
    popularity = rows.column_counts()
    sizes = np.minimum(_proposals(rows), min(count, n_items - 1))
    n_weights, how = (
        sizes.sum(),
        _block_solver.layout(rows, popularity, gram.weights is not None, count + 1),
    )
    parallel_ns = _choosing_ns(rows, popularity, count).sum() + solving_ns(sizes + 1).sum()
    serial_ns = _costs.SPARSE_NS * (n_entries + n_weights)
    seconds = (parallel_ns + how.assembling_ns) / n_threads + serial_ns
    ranking_ns = RANKING_NS * n_entries * min(TYPICAL_EXCERPT, 4 * n_weights / n_items)

    weights_bytes = (4 + dtype.itemsize) * n_weights + 8 * n_items
    solving = (SOLVING_BYTES + dtype.itemsize) * n_weights + how.n_bytes
    # X is held twice more, by rows and by columns, and each thread has a block and a row of sums.
    solving += 2 * gram.scratch_bytes + 8 * n_threads * ((count + 1) ** 2 + n_items)
    assembling = (ASSEMBLING_BYTES + dtype.itemsize) * n_weights
    ranking = weights_bytes + _costs.RANKING_USER_BYTES * min(rows.n_rows, 2**18) + 80 * rows.n_rows
    peak = _costs.held_bytes(rows) + max(solving, assembling, ranking)
    plan = Plan(
        route="neighbors",
        form="pruned",
        core_size=count,
        dtype=dtype,
        seconds=float(seconds) / 1e9,
        ranking_seconds=float(ranking_ns) / n_threads / 1e9,
        peak_bytes=int(peak),
        weights_bytes=int(weights_bytes),
    )
    return Offer(plan, partial(run, count=count))


def run(problem: Problem, count: int, distribute: Distributor | None = None) -> PrunedWeights:
    task = partial(_regress, problem, count)
    if distribute is None:
        return _assemble(problem, [task(0, 1, problem.settings.n_threads)])
    return _assemble(problem, list(distribute(task)))


def _sparse_gram(problem: Problem) -> SparseGram:
    if problem.gram.sparse is None:
        raise ValueError(
            "neighbors needs the users' histories, which a Gram matrix lacks; use fit, or fit "
            "exactly and then call prune"
        )
    return problem.gram.sparse


def _proposals(rows: Rows) -> Array:
    """How many neighbours the users of each item propose, with repeats."""
    totals, lengths = np.zeros(rows.n_columns), np.diff(rows.indptr)
    for users in spans(rows.n_rows, rows.n_rows * 2**23 / (len(rows.indices) + 1)):
        others = np.repeat(np.minimum(lengths[users] - 1.0, REACH), lengths[users])
        totals += np.bincount(rows.span(users).indices, others, rows.n_columns)
    return totals


def choose(
    rows: Rows,
    columns: Rows,
    targets: Array,
    trust: Array,
    scale: Array,
    count: int,
    n_threads: int,
) -> Rows:
    """For each target j: itself, and the `count` other items i with the largest scale_i |C_ji|.

    C = columns @ diag(trust) @ rows, and an item with C_ji = 0 is never chosen. Equal scores go to
    the earlier item.
    """
    count = max(1, min(count, rows.n_columns - 1))
    costs = _choosing_ns(rows, np.diff(columns.indptr)[targets], count)
    n_threads = _threads.threads_for(16 * costs.sum(), n_threads)
    sizes, members = np.empty(len(targets), np.int64), [np.empty(0, np.int32)]
    with Progress("Choosing neighbours", costs.sum()) as progress:
        for part in runs(costs, PAUSE_NS * n_threads):
            chosen = np.empty((part.stop - part.start, count + 1), np.int32)
            _native.kernels.choose_neighbors(
                rows, columns, targets[part], trust, scale, REACH, chosen, sizes[part], n_threads
            )
            members.append(chosen[np.arange(count + 1) < sizes[part, None]])
            progress.advance(costs[part].sum())
    return Rows(np.append(0, np.cumsum(sizes)), np.concatenate(members), None, rows.n_columns)


def _mean_proposals(rows: Rows) -> float:
    """The items that the user of a typical interaction proposes."""
    lengths = np.diff(rows.indptr).astype(np.float64)
    return float((lengths * np.minimum(lengths, REACH)).sum()) / max(1, len(rows.indices))


def _choosing_ns(rows: Rows, popularity: Array, count: int) -> Array:
    per_user = _block_solver.VISIT_NS + PROPOSAL_NS * _mean_proposals(rows)
    return np.asarray(per_user * popularity + NEIGHBOR_NS * count)


def _trust(gram: SparseGram, ridge: Array) -> Array:
    """What each user counts for in the choice of neighbours.

    By the Woodbury identity, a user x with weight w alone would lower P_ij in proportion to
    w x_i x_j / (1 + w x' diag(1/d) x). So two items in one long history say little of each other.
    """
    rows, filled = gram.rows, gram.rows.filled()
    terms = (1 / ridge)[rows.indices]
    if rows.values is not None:
        terms *= np.square(rows.values)
    sizes = np.zeros(rows.n_rows)
    sizes[filled] = np.add.reduceat(terms, rows.indptr[filled])
    weights = 1 if gram.weights is None else gram.weights
    return np.asarray(weights / (1 + DISTRUST * weights * sizes))


class Regressions(NamedTuple):
    """Some columns of B, before any scales."""

    targets: Array
    coefficients: Any  # a SciPy CSR array with a row for each target
    diagonal: Array  # of P, for each target


def _regress(
    problem: Problem, count: int, share: int, n_shares: int, n_threads: int
) -> Regressions:
    """Solve one of `n_shares` equal shares of the columns. No column depends on the others."""
    gram, ridge, n_threads = _sparse_gram(problem), problem.ridge, _threads.resolve(n_threads)
    if not np.isfinite(gram.diagonal + ridge).all():
        raise _unsolvable(problem)
    trust = _trust(gram, ridge)
    order, rows = _block_solver.by_popularity(gram.rows, n_threads)
    targets = np.arange(share, gram.n_items, n_shares, dtype=np.int32)
    # The score of a neighbour is then an estimate of its weight, were it the only one.
    scale = 1 / (gram.diagonal + ridge)[order]
    blocks = choose(rows, rows.transpose(n_threads), targets, trust, scale, count, n_threads)

    sizes = np.diff(blocks.indptr)
    is_target = blocks.indices == np.repeat(targets, sizes)
    coefficients = np.empty(len(blocks.indices), _accuracy.first_type(problem))
    diagonal = np.empty(len(targets))
    with Progress(f"Solving for {len(targets):,} items", solving_ns(sizes).sum()) as progress:
        solver = BlockSolver(rows, gram.weights, ridge[order], count + 1, n_threads)
        for part, columns in solver.solve(blocks._replace(values=is_target), progress.advance):
            entries = slice(blocks.indptr[part.start], blocks.indptr[part.stop])
            diagonal[part] = columns[is_target[entries]]
            if not (np.isfinite(columns).all() and diagonal[part].min() > 0):
                raise _unsolvable(problem)
            columns[is_target[entries]] = 0
            coefficients[entries] = columns / np.repeat(-diagonal[part], sizes[part])
    del solver, rows
    indptr = blocks.indptr.astype(np.int32 if len(coefficients) < 2**31 else np.int64)
    arrays = coefficients, order[blocks.indices], indptr
    return Regressions(order[targets], sp.csr_array(arrays, (len(targets), len(order))), diagonal)


def _unsolvable(problem: Problem) -> PrecisionError:
    return PrecisionError(
        f"An item's regression cannot be solved, even in float64: G's diagonal reaches "
        f"{problem.gram.diagonal.max():.3g} and regularization is "
        f"{problem.settings.regularization:g}. Shrink large values with log1p, or raise "
        "regularization."
    )


def _assemble(problem: Problem, shares: list[Regressions]) -> PrunedWeights:
    """The weights from all shares of the columns. The list is emptied, to free their memory."""
    targets = np.concatenate([share.targets for share in shares])
    places = np.argsort(targets)
    if not np.array_equal(targets[places], np.arange(problem.gram.n_items)):
        raise ValueError("distribute must return the result of each share of its task exactly once")
    diagonal = np.concatenate([share.diagonal for share in shares])[places]
    matrix = sp.vstack([shares.pop(0).coefficients for _ in range(len(shares))], "csr")
    matrix = matrix[places]
    matrix = sp.csr_array(matrix.T)
    if problem.settings.nonnegative:
        np.maximum(matrix.data, 0, out=matrix.data)
    scales = problem.scales(diagonal)
    return PrunedWeights.of_scipy(_pruned.rescale(matrix, Scales(), scales), diagonal, scales)
