"""The cases as people write them in NumPy, SciPy and pandas, in float32 where that is enough.

It is a peer, and the reference for the other libraries' results.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from benchmarks.harness.machine import Calls
from benchmarks.speed.adapters import REGULARIZATION
from benchmarks.speed.gaps.cases import KEEP, VARIANTS, Case, Inputs

BLOCK = 1024  # users scored at once


def gram(X: sparse.csr_matrix) -> np.ndarray:
    return (X.T @ X).toarray()


def invert(G: np.ndarray, ridge: Any = REGULARIZATION) -> np.ndarray:
    G[np.diag_indices(len(G))] += ridge
    P = linalg.inv(G, overwrite_a=True, check_finite=False)  # NumPy's would work in float64
    B = np.ascontiguousarray(P / -P.diagonal())
    np.fill_diagonal(B, 0)
    return B


def fit(
    X: Any,
    dropout: float = 0,
    user_damping: float = 0,
    item_damping: float = 0,
    nonnegative: bool = False,
) -> np.ndarray:
    X, n = sparse.csr_matrix(X), np.maximum(X.getnnz(axis=0), 1).astype(X.dtype)
    if user_damping:
        X = sparse.diags(X.getnnz(axis=1) ** (-user_damping / 2), dtype=X.dtype) @ X
    B = invert(gram(X), REGULARIZATION + n * dropout / (1 - dropout))
    if item_damping:
        B *= (n[:, None] / n) ** item_damping
    return np.maximum(B, 0) if nonnegative else B


def encode(
    table: pd.DataFrame, items: pd.Index | None = None
) -> tuple[sparse.csr_matrix, pd.Index]:
    rows, users = table["user"].factorize(sort=True)
    columns = (
        table["item"].factorize(sort=True)[0] if items is None else items.get_indexer(table["item"])
    )
    shape = None if items is None else (len(users), len(items))
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape), users


def top(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    items = np.argpartition(scores, -k)[:, -k:]
    scores = np.take_along_axis(scores, items, 1)
    order = np.argsort(-scores)
    return np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1)


def rank(
    X: sparse.csr_matrix, B: Any, k: int, option: str | None = None, given: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    blocks = []
    for start in range(0, X.shape[0], BLOCK):
        rows = X if X.shape[0] <= BLOCK else X[start : start + BLOCK]
        scores = (rows @ B).toarray() if sparse.issparse(B) else rows @ B
        users = np.arange(len(scores))
        scores[np.repeat(users, np.diff(rows.indptr)), rows.indices] = -np.inf
        own = given[start : start + BLOCK] if option in ("candidates", "exclude") else given
        if option == "boost":
            scores = np.where(scores < 0, scores / own, scores * own)
        elif option in ("deny", "exclude"):
            scores[users[:, None], own] = -np.inf
        elif option:
            scores = scores[users[:, None], own]
        items, scores = top(scores, k)
        if option in ("allow", "candidates"):
            items = own[items] if own.ndim == 1 else np.take_along_axis(own, items, 1)
        blocks.append((items, scores))
    items, scores = zip(*blocks, strict=True)
    return np.concatenate(items), np.concatenate(scores)


def prune(B: np.ndarray) -> sparse.csr_matrix:
    items = np.argpartition(np.abs(B), -KEEP)[:, -KEEP:]
    values = np.take_along_axis(B, items, 1)
    return sparse.csr_matrix((values.ravel(), items.ravel(), np.arange(len(B) + 1) * KEEP), B.shape)


class Formula:
    def __init__(self, inputs: Inputs, folder: Path) -> None:
        self.inputs, self.X, self.folder = inputs, inputs.X, folder
        self.models: dict[tuple[Any, ...], Any] = {}

    def calls(self, case: Case) -> Calls | None:
        """None if the library lacks the feature."""
        return getattr(self, case.call)(case) if hasattr(self, case.call) else None

    def matrix(self, case: Case) -> sparse.csr_matrix:
        return self.inputs.matrix(case.values).astype("f8" if case.values == "counts" else "f4")

    def model(self, case: Case) -> Any:
        key = case.values, None, case.form
        if key not in self.models:
            pruned = case.form == "pruned"
            B = (
                prune(self.model(case._replace(form=None)))
                if pruned
                else fit(self.matrix(case), **VARIANTS[case.form])
            )
            self.models[key] = B
        return self.models[key]

    @staticmethod
    def digest(result: Any) -> float:
        if isinstance(result, Path):
            result = np.load(result)["B"]
        elif isinstance(result, pd.DataFrame):
            result = result["score"]
        elif isinstance(result, tuple):
            result = result[1]
        values = np.asarray(result.data if sparse.issparse(result) else result)
        return float(np.abs(values[np.isfinite(values)]).sum(dtype=np.float64))

    def fit(self, case: Case) -> Calls:
        X = self.matrix(case)
        if case.ids:
            table = pd.DataFrame(self.inputs.columns(case.ids))
            return [lambda: fit(encode(table)[0])]
        if case.source == "times":
            times = self.inputs.matrix("ratings").data
            return [
                lambda: fit(
                    sparse.csr_matrix((2 ** ((times - times.max()) / 4), X.indices, X.indptr))
                )
            ]
        if case.source == "features":
            tags = self.inputs.tags()
            return [lambda: fit(sparse.vstack([X, tags.T], "csr"))]
        return [partial(fit, X, **VARIANTS[case.form])]

    solve = accumulate = partial_fit = fit

    def forget(self, case: Case) -> Calls:
        return [partial(fit, self.inputs.update()[0])]

    def gram(self, case: Case) -> Calls:
        return [partial(gram, self.X)]

    def fit_gram(self, case: Case) -> Calls:
        G = gram(self.X)
        return [lambda: invert(G.copy())]

    def recommend(self, case: Case) -> Calls:
        B, X, k = self.model(case), self.matrix(case), self.inputs.depth(case)
        user_ids, item_ids = (
            pd.Index(self.inputs.ids(role, case.ids)) for role in ("user", "item")
        )
        positions = {item: position for position, item in enumerate(item_ids)}

        def call(users: np.ndarray, histories: Any, given: Any) -> Any:
            if histories is None:
                histories = X[users]
            elif case.source in ("lists", "dicts"):
                indptr = np.cumsum([0, *map(len, histories)])
                items = [positions[item] for history in histories for item in history]
                values = np.ones(len(items), "f4")
                if case.source == "dicts":
                    values[:] = [value for history in histories for value in history.values()]
                histories = sparse.csr_matrix((values, items, indptr), (len(users), X.shape[1]))
            elif case.ids:
                histories = encode(histories, item_ids)[0]
            items, scores = rank(histories, B, k, case.filter, given)
            if not case.output:
                return item_ids[items.ravel()] if case.ids else items, scores
            return pd.DataFrame(
                {
                    "user": user_ids[users].repeat(k),
                    "item": item_ids[items.ravel()],
                    "score": scores.ravel(),
                }
            )

        def histories_of(users: np.ndarray) -> Any:
            if case.source == "dicts":
                return self.inputs.dicts(X[users])
            if case.source == "lists":
                return [item_ids[X[user].indices].tolist() for user in users]
            if case.source and case.ids:
                rows, items = X[users].nonzero()
                return pd.DataFrame({"user": user_ids[users[rows]], "item": item_ids[items]})
            return X[users] if case.source else None

        return [
            partial(
                call, users, histories_of(users), case.filter and self.inputs.filter(case, users)
            )
            for users in self.inputs.batches(case.batch)
        ]

    top_k = recommend

    def predict(self, case: Case) -> Calls:
        return [
            partial(self.X[users].dot, self.model(case))
            for users in self.inputs.batches(case.batch)
        ]

    def similar_items(self, case: Case) -> Calls:
        def call(B: np.ndarray, items: np.ndarray) -> Any:
            rows = B[items]
            rows[np.arange(len(items)), items] = -np.inf
            return top(rows, case.k)

        return [
            partial(call, self.model(case), items)
            for items in self.inputs.batches(case.batch, "item")
        ]

    def explain(self, case: Case) -> Calls:
        def call(B: np.ndarray, history: list[int]) -> Any:
            shares = B[history, 7]
            order = np.argsort(-shares)
            return dict(
                zip(np.array(history)[order].tolist(), shares[order].tolist(), strict=True)
            ), shares

        return [
            partial(call, self.model(case), self.X[users].indices.tolist())
            for users in self.inputs.batches(case.batch)
        ]

    def weights(self, case: Case) -> Calls:
        return [self.model(case).copy]

    def prune(self, case: Case) -> Calls:
        return [partial(prune, self.model(case))]

    def save(self, case: Case) -> Calls:
        B, path = self.model(case), self.folder / "formula.npz"
        return [lambda: np.savez(path, B=B, indices=self.X.indices, indptr=self.X.indptr) or path]

    def load(self, case: Case) -> Calls:
        path = self.save(case)[0]()
        return [lambda: dict(np.load(path))["B"]]

    def evaluate(self, case: Case) -> Calls:
        train, test = self.inputs.holdout()
        B, counts = fit(train), test.getnnz(axis=1)

        def call() -> float:
            items = rank(train, B, 100)[0]
            hits = test[np.arange(len(items))[:, None], items].sum(axis=1).A1
            return np.mean(hits[counts > 0] / counts[counts > 0])

        return [call]
