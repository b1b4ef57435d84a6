"""The cases through ease-native, each with its floor."""

import copy
import os
import subprocess
import sys
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import ease_native
from benchmarks.harness.machine import Calls, fastest, n_cores
from benchmarks.speed.gaps import floors
from benchmarks.speed.gaps.cases import ALL, KEEP, N_NEW_USERS, TABLES, VARIANTS, Case, Inputs
from ease_native import EASE

ROLES = {"user": "user", "item": "item"}


class Job(NamedTuple):
    calls: Calls
    floor: Callable[[], float]


def table(kind: str, columns: dict[str, np.ndarray]) -> Any:
    return (
        pl.DataFrame(pa.table(columns))
        if kind == "polars"
        else {"pandas": pd.DataFrame, "arrow": pa.table}[kind](columns)
    )


class Ours:
    def __init__(self, inputs: Inputs, folder: Path) -> None:
        self.inputs, self.X, self.n, self.folder = inputs, inputs.X, inputs.n_items, folder
        self.models: dict[tuple[Any, ...], EASE] = {}

    def calls(self, case: Case) -> Calls:
        return getattr(self, case.call)(case).calls

    def model(self, case: Case) -> EASE:
        key = case.values, case.ids, case.form
        if key not in self.models:
            if case.form == "pruned":
                self.models[key] = self.model(case._replace(form=None)).prune(KEEP)
            else:
                self.models[key] = self.fit(case._replace(source=case.ids and "arrow")).calls[0]()
        return self.models[key]

    @staticmethod
    def digest(result: Any) -> float:
        """One number that shows whether two libraries did the same job."""
        if isinstance(result, EASE):
            result = result.weights()
        elif isinstance(result, Path):
            result = EASE.load(result).weights()
        elif isinstance(result, ease_native.evaluation.Evaluation):
            result = result["recall@100"]
        elif isinstance(result, dict):
            result = list(result.values())
        elif hasattr(result, "columns"):
            result = result["score"].to_numpy()
        elif isinstance(result, ease_native.Recommendations):
            result = result.scores[result.valid]
        return float(np.abs(result).sum(dtype=np.float64))

    def _inverse(self, case: Case) -> float:
        core = ease_native.plan(self.inputs.matrix(case.values), **VARIANTS[case.form]).core_size
        return floors.arithmetic(core**3, self.model(case._replace(ids=None)).dtype_.itemsize)

    def _passes(self, count: float) -> float:
        """Reading or writing all the dense weights."""
        return floors.reading(count * 4 * self.n**2, 4 * self.n**2)

    def _plain_fit(self) -> float:
        return self._fit_seconds

    @cached_property
    def _fit_seconds(self) -> float:
        return min(fastest(self.fit(Case("fit")).calls) for _ in range(2))

    def _bandwidth(self, case: Case, batches: list[np.ndarray]) -> float:
        pruned = case.form == "pruned"
        row_bytes = 12 * min(KEEP, self.n) if pruned else self.model(case).dtype_.itemsize * self.n
        return fmean(floors.ranking(self.X[users], row_bytes) for users in batches)

    def _bare_kernel(self, case: Case, batches: list[np.ndarray]) -> float:
        """The same users' top k from rows that are ready: no ids, checks, filters or tables."""
        from ease_native._ranking._rank import rank

        state, k = self.model(case)._state(), self.inputs.depth(case)
        known = [users.astype(np.int32) for users in batches]
        rows = [state.histories.take(u, None if case.source else u) for u in known]
        return fastest([partial(rank, state.weights, r, k, state.order, n_cores()) for r in rows])

    def fit(self, case: Case) -> Job:
        X, parameters, arguments = self.inputs.matrix(case.values), VARIANTS[case.form], {}
        if case.source in TABLES:
            X, arguments = table(case.source, self.inputs.columns(case.ids)), ROLES
        elif case.source == "coo":
            X = X.tocoo()
        elif case.source == "times":
            parameters, arguments = {"half_life": 4}, {"time": self.inputs.matrix("ratings")}
        elif case.source == "features":
            arguments = {"item_features": self.inputs.tags()}
        floor = self._plain_fit if case.source else partial(self._inverse, case)
        return Job([lambda: EASE(**parameters).fit(X, **arguments)], floor)

    def gram(self, case: Case) -> Job:
        n_pairs = np.sum(np.diff(self.X.indptr) ** 2.0) / 2  # each reads an index and a sum
        return Job(
            [partial(ease_native.gram, self.X)],
            lambda: self._passes(2) + floors.reading(0, 1, 8 * n_pairs),
        )

    def solve(self, case: Case) -> Job:
        return Job([partial(ease_native.solve, self.X)], self._plain_fit)

    def fit_gram(self, case: Case) -> Job:
        G = ease_native.gram(self.X)
        return Job([lambda: EASE().fit_gram(G)], partial(floors.arithmetic, self.n**3))

    def accumulate(self, case: Case) -> Job:
        parts = [self.X[users] for users in np.array_split(np.arange(self.X.shape[0]), 4)]

        def fit() -> EASE:
            total = ease_native.GramAccumulator()
            for part in parts:
                total.add(part)
            return EASE().fit_gram(total)

        return Job([fit], self._plain_fit)

    def partial_fit(self, case: Case) -> Job:
        before, new = self.inputs.update()
        old = EASE().fit(before)
        return Job(
            [lambda: copy.copy(old).partial_fit(new)],
            lambda: self._passes(2) + floors.arithmetic(N_NEW_USERS * self.n**2),
        )

    def forget(self, case: Case) -> Job:
        model, users = self.model(case), self.inputs.batches(N_NEW_USERS)[0]
        return Job([lambda: copy.copy(model).forget(users)], self._plain_fit)

    def recommend(self, case: Case) -> Job:
        model, batches, X = (
            self.model(case),
            self.inputs.batches(case.batch),
            self.inputs.matrix(case.values),
        )
        user_ids, item_ids = (self.inputs.ids(role, case.ids) for role in ROLES)

        def arguments(users: np.ndarray) -> dict[str, Any]:
            given: dict[str, Any] = {}
            if case.source == "matrix":
                given["histories"] = X[users]
            elif case.source == "lists":
                given["histories"] = [item_ids[X[user].indices].tolist() for user in users]
            elif case.source == "dicts":
                given["histories"] = self.inputs.dicts(X[users])
            elif case.source:
                rows, items = X[users].nonzero()
                given["histories"] = table(
                    case.source, {"user": user_ids[users[rows]], "item": item_ids[items]}
                )
            elif case.batch != ALL:
                given["users"] = user_ids[users].tolist()
            if case.filter:
                items = self.inputs.filter(case, users)
                given[case.filter] = items if items.ndim == 1 else list(items)
            return given

        def call(**given: Any) -> Any:
            top = model.recommend(**given)
            return getattr(top, f"to_{case.output}")() if case.output else (top.items, top)[1]

        floor = self._bare_kernel if case.source or case.ids or case.filter else self._bandwidth
        k = self.inputs.depth(case)
        return Job(
            [partial(call, k=k, **arguments(users)) for users in batches],
            partial(floor, case, batches),
        )

    def top_k(self, case: Case) -> Job:
        B, everyone = self.model(case).weights(), self.inputs.batches(ALL)
        return Job(
            [partial(ease_native.top_k, self.X, B)], partial(self._bare_kernel, case, everyone)
        )

    def predict(self, case: Case) -> Job:
        batches = self.inputs.batches(case.batch)
        calls = [partial(self.model(case).predict, self.X[users]) for users in batches]
        return Job(calls, partial(self._bandwidth, case, batches))

    def similar_items(self, case: Case) -> Job:
        batches = self.inputs.batches(case.batch, "item")
        calls = [partial(self.model(case).similar_items, items.tolist()) for items in batches]
        return Job(calls, partial(self._passes, len(batches[0]) / self.n))

    def explain(self, case: Case) -> Job:
        model, batches = self.model(case), self.inputs.batches(case.batch)
        calls = [partial(model.explain, self.X[users].indices.tolist(), 7) for users in batches]
        return Job(calls, partial(self._bare_kernel, case, batches))

    def weights(self, case: Case) -> Job:
        return Job([self.model(case).weights], partial(self._passes, 2))

    def prune(self, case: Case) -> Job:
        return Job([partial(self.model(case).prune, KEEP)], partial(self._passes, 1))

    def save(self, case: Case) -> Job:
        model, path = self.model(case), self.folder / "model.npz"

        def write(content: bytes) -> None:
            with open(self.folder / "bytes", "wb") as file:
                file.write(content)
                os.fsync(file.fileno())

        return Job(
            [lambda: model.save(path) or path], lambda: fastest([partial(write, path.read_bytes())])
        )

    def load(self, case: Case) -> Job:
        path = self.save(case).calls[0]()
        return Job(
            [partial(EASE.load, path)], lambda: fastest([partial(np.fromfile, path, np.uint8)])
        )

    def split(self, case: Case) -> Job:
        draw = partial(np.random.default_rng().random, self.X.nnz)  # a number per pair, and a copy
        return Job(
            [partial(ease_native.evaluation.split, self.X)],
            lambda: fastest([draw]) + fastest([self.X.copy]),
        )

    def evaluate(self, case: Case) -> Job:
        train, test = self.inputs.holdout()
        model = EASE().fit(train)
        return Job(
            [partial(ease_native.evaluate, model, test, k=100)],
            lambda: fastest([partial(model.recommend, k=100)]),
        )

    def tune(self, case: Case) -> Job:
        fits = []

        def call() -> None:
            fits.append(ease_native.tune(self.X).trials[-1]["fit"] + 1)

        return Job([call], lambda: fits[0] * self._plain_fit())

    def _command(self, library: Callable[[], float], *arguments: str) -> Job:
        """Its floor is Python with the dependencies imported, plus the same job in the library."""

        def python(*words: str) -> None:
            subprocess.run(
                [sys.executable, *words], cwd=self.folder, check=True, capture_output=True
            )

        if not (self.folder / "pairs.csv").exists():
            table("polars", self.inputs.columns("text")).write_csv(self.folder / "pairs.csv")
            self.model(Case("fit", ids="text")).save(self.folder / "text.npz")
        start = partial(python, "-c", "import scipy.linalg, scipy.sparse, duckdb, pyarrow")
        return Job(
            [partial(python, "-m", "ease_native", *arguments)],
            lambda: fastest([start]) + library(),
        )

    def command_fit(self, case: Case) -> Job:
        return self._command(self._plain_fit, "fit", "pairs.csv", "-o", "fitted.npz")

    def command_recommend(self, case: Case) -> Job:
        return self._command(
            partial(fastest, self.recommend(case).calls), "recommend", "text.npz", "-o", "top.csv"
        )

    def command_similar(self, case: Case) -> Job:
        return self._command(
            partial(fastest, self.similar_items(case).calls), "similar", "text.npz", "-o", "top.csv"
        )

    def command_evaluate(self, case: Case) -> Job:
        return self._command(
            partial(fastest, [partial(ease_native.evaluation.holdout, self.X, k=20)]),
            "evaluate",
            "pairs.csv",
        )
