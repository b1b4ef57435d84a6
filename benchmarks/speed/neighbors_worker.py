"""Fit and time one model of `benchmarks.speed.neighbors`, in its library's own environment."""

import logging
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.harness import datasets, machine, runner
from benchmarks.harness.machine import timed

K_TIMED, K_JUDGED = 10, 20
N_REQUESTS = 200
# A peer ranks blocks of users for this long, and its time for all of them is extrapolated.
SAMPLE_SECONDS = 2
BLOCK = 256


class Fitted(NamedTuple):
    """A model, behind the calls that its library offers."""

    n_weights: Callable[[], int]
    rank: Callable[[np.ndarray, int], np.ndarray]  # the best k new items of these users
    request: Callable[[int], Callable[[], Any]]  # prepares a call that ranks for one user


def ease(X: sparse.csr_matrix, **setting: Any) -> Fitted:
    from ease_native import EASE

    model = EASE(**setting).fit(X)
    return Fitted(
        lambda: model.weights(sparse=True).nnz,
        lambda users, k: model.recommend(users, k=k).items,
        lambda user: partial(model.recommend, histories=[X[user].indices.tolist()], k=K_TIMED),
    )


def sansa(X: sparse.csr_matrix, l2: float, density: float) -> Fitted:
    """With the incomplete Cholesky factorisation, which its authors advise for large catalogues."""
    import sansa

    logging.disable(logging.WARNING)
    factorizer = sansa.ICFGramianFactorizerConfig()
    inverter = sansa.UMRUnitLowerTriangleInverterConfig(scans=1, finetune_steps=5)
    model = sansa.SANSA(sansa.SANSAConfig(l2, density, factorizer, inverter)).fit(X)

    def rank(users: np.ndarray, k: int) -> np.ndarray:
        """Its own `recommend` fails if a user has fewer than k scores."""
        scores, items = model.forward(X[users]), np.full((len(users), k), -1)
        scores = scores - scores.multiply(X[users])
        for row, (start, stop) in enumerate(zip(scores.indptr, scores.indptr[1:], strict=False)):
            costs = -scores.data[start:stop]
            best = np.argpartition(costs, k)[:k] if len(costs) > k else np.arange(len(costs))
            items[row, : len(best)] = scores.indices[start + best[np.argsort(costs[best])]]
        return items

    # It holds its one factor twice, and the second copy is not counted.
    return Fitted(lambda: model.weights[0].nnz, rank, lambda user: partial(rank, [user], K_TIMED))


def _implicit(model: Any, X: sparse.csr_matrix, n_weights: Callable[[], int]) -> Fitted:
    return Fitted(
        n_weights,
        lambda users, k: model.recommend(users, X[users], N=k)[0],
        lambda user: partial(model.recommend, user, X[user], N=K_TIMED),
    )


def item_knn(X: sparse.csr_matrix, weighting: str, neighbors: int) -> Fitted:
    from implicit import nearest_neighbours

    model = getattr(nearest_neighbours, f"{weighting}Recommender")(K=neighbors)
    X = X.astype(np.float64)
    model.fit(X, show_progress=False)
    return _implicit(model, X, lambda: model.similarity.nnz)


def als(X: sparse.csr_matrix, **setting: Any) -> Fitted:
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):  # as implicit asks, since it runs its own threads
        model = AlternatingLeastSquares(random_state=0, **setting)
        model.fit(X, show_progress=False)
    return _implicit(model, X, lambda: model.item_factors.size + model.user_factors.size)


MODELS = {function.__name__: function for function in (ease, sansa, item_knn, als)}


def _sampled_ranking_seconds(fitted: Fitted, n_users: int) -> float:
    shuffled = np.random.default_rng(0).permutation(n_users)
    start, n_ranked = time.perf_counter(), 0
    while n_ranked < n_users and time.perf_counter() - start < SAMPLE_SECONDS:
        n_ranked += len(fitted.rank(shuffled[n_ranked : n_ranked + BLOCK], K_TIMED))
    return (time.perf_counter() - start) * n_users / n_ranked


def measure(
    name: str, X: sparse.csr_matrix, setting: dict[str, Any], judged: bool, timings: bool
) -> Iterator[dict[str, Any]]:
    """Yield the fit's costs; if `judged`, everyone's best items; with `timings`, ranking's time."""
    fit, users = partial(MODELS[name], **setting), np.arange(X.shape[0])
    if name == "sansa":  # Numba compiles its kernels at the first fit, which is not counted
        fit(datasets.load("tiny"), density=0.05)
    else:
        fit(datasets.load("tiny"))
    seconds, fitted = timed(partial(fit, X))
    yield {"fit": seconds, "fit_peak_bytes": machine.peak_bytes()}
    if timings:
        if name == "ease":
            yield {"rank_all": timed(partial(fitted.rank, users, K_TIMED))[0]}
        else:
            yield {"rank_all": _sampled_ranking_seconds(fitted, len(users))}
        calls = map(fitted.request, np.random.default_rng(1).choice(users, N_REQUESTS).tolist())
        yield {"one_history": statistics.median(timed(call)[0] for call in list(calls))}
        yield {"peak_bytes": machine.peak_bytes()}
    yield {"n_weights": int(fitted.n_weights())}
    if judged:
        blocks = np.split(users, range(BLOCK, len(users), BLOCK))
        yield {"top_items": np.vstack([fitted.rank(b, K_JUDGED) for b in blocks]).tolist()}


if __name__ == "__main__":
    runner.serve(measure)
