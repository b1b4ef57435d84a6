"""The higher-order model's rows of `benchmarks.accuracy.next_items`."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from benchmarks.harness import datasets, machine
from ease_native import EASE, HigherOrderEASE, evaluate, tune
from ease_native.evaluation import split_users

Rows = Iterator[tuple[str, str]]

ROUNDS = 40


def _case(tiny: bool) -> tuple[str, sparse.csr_matrix, HigherOrderEASE]:
    if tiny:
        return "Generated baskets", datasets.load("tiny"), HigherOrderEASE(n_pairs=50)
    return "Baskets of product types", datasets.load("basket-types"), HigherOrderEASE()


def accuracy(tiny: bool) -> Rows:
    """A tenth of the baskets is the test, and a tenth of the others is the validation."""
    title, X, higher_order = _case(tiny)
    train, test, histories = split_users(X, 0.1)
    validation = split_users(train, 0.1, seed=1)
    for model in (EASE(), higher_order):
        best = tune(train, model=model, split=validation, metric="ndcg@100").model
        result = evaluate(best, test, histories, k=100)
        chosen = ", ".join(
            f"{key}={value:.4g}" for key, value in best.get_params().items() if "regul" in key
        )
        label = f"{title}, tuned `{type(model).__name__}`"
        yield label, f"NDCG@100 {result['ndcg@100']:.4f}, with {chosen}"


def admm(X: sparse.csr_matrix, model: HigherOrderEASE) -> np.ndarray:
    """The single items' weights B after ROUNDS of ADMM, in NumPy and float32.

    It minimises |X - X B - Z C|² with the two ridge penalties. Z holds the pairs, and D is the copy
    of C in which no pair predicts its own items.
    """
    n, G = X.shape[1], (X.T @ X).toarray()
    chosen = np.argpartition(np.tril(G, -1), -model.n_pairs, axis=None)[-model.n_pairs :]
    first, second = np.divmod(chosen, n)
    columns = X.tocsc()
    Z = columns[:, first].multiply(columns[:, second])
    ZX, penalty = (Z.T @ X).toarray(), model.pair_regularization
    P = np.linalg.inv(G + model.regularization * np.eye(n, dtype=np.float32))
    Q = np.linalg.inv((Z.T @ Z).toarray() + 2 * penalty * np.eye(len(chosen), dtype=np.float32))
    allowed = (np.arange(n) != first[:, None]) & (np.arange(n) != second[:, None])
    C, D, U = np.zeros((3, *ZX.shape), np.float32)
    for _ in range(ROUNDS):
        B = P @ (G - ZX.T @ C)
        B -= P * (B.diagonal() / P.diagonal())
        C = Q @ (ZX - ZX @ B + penalty * (D - U))
        D = (C + U) * allowed
        U += C - D
    return B


def beside_admm(tiny: bool) -> Rows:
    title, X, model = _case(tiny)
    seconds = min(machine.timed(lambda: model.fit(X))[0] for _ in range(2))
    yield f"{title}, the fit with {model.n_pairs:,} pairs", f"{seconds:.3g} s"
    other, weights = machine.timed(lambda: admm(X, model))
    difference = np.abs(weights - model.weights()).max() / np.abs(weights).max()
    yield (
        f"{ROUNDS} rounds of ADMM in NumPy, in float32",
        f"{other:.3g} s, which is {other / seconds:.1f}x ours; its items' weights still differ "
        f"from ours by {difference:.1g} of the largest",
    )
