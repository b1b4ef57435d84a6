"""Turn another library's scores into rankings, in an environment that lacks ease-native."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

K = 100
BLOCK = 512

# Runs one epoch, or the whole fit; and ranks K new items for every user.
Steps = tuple[Callable[[], object], Callable[[], np.ndarray]]


def top(score: Callable[[np.ndarray], np.ndarray], X: sparse.csr_matrix) -> np.ndarray:
    """Rank the items that are not in X by `score(users)`, a dense block."""
    blocks = []
    for users in np.split(np.arange(X.shape[0]), range(BLOCK, X.shape[0], BLOCK)):
        costs = -score(users)
        costs[X[users].nonzero()] = np.inf
        items = np.argpartition(costs, K)[:, :K]
        order = np.take_along_axis(costs, items, axis=1).argsort(kind="stable")
        blocks.append(np.take_along_axis(items, order, axis=1))
    return np.vstack(blocks)


def top_by_weights(weights: sparse.csr_matrix, X: sparse.csr_matrix) -> np.ndarray:
    """Sparse weights leave most scores at 0, and popularity orders those better than chance."""
    counts = X.getnnz(axis=0)
    ties = 1e-12 * counts / counts.max()
    return top(lambda users: (X[users] @ weights).toarray() + ties, X)


def ndcg(items: np.ndarray, held_out: sparse.csr_matrix) -> float:
    """NDCG@K, only to decide when to stop. Every reported figure comes from `evaluate`."""
    discounts = 1 / np.log2(np.arange(K) + 2)
    gains = held_out[np.arange(len(items))[:, None], items].toarray() @ discounts
    counts = np.minimum(held_out.getnnz(axis=1), K)
    return float(np.mean(gains[counts > 0] / discounts.cumsum()[counts[counts > 0] - 1]))
