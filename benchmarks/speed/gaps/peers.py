"""The cases through the peers that are the fastest at something, on the routes of `adapters`.

A peer's own table of text ids stands for every kind of table.
"""

import pickle
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness.machine import Calls, n_cores
from benchmarks.speed import adapters
from benchmarks.speed.adapters import REGULARIZATION
from benchmarks.speed.gaps.cases import Case, Inputs


class Peer:
    def __init__(self, inputs: Inputs, folder: Path) -> None:
        self.inputs, self.X, self.folder = inputs, inputs.X, folder
        self.models: dict[tuple[Any, ...], Any] = {}

    def calls(self, case: Case) -> Calls | None:
        """None if the library lacks the feature."""
        lacks = (
            case.form
            or case.source in ("times", "features", "dicts")
            or not hasattr(self, case.call)
        )
        return None if lacks else getattr(self, case.call)(case)

    def model(self, case: Case) -> Any:
        key = case.values, case.ids, case.form
        if key not in self.models:
            self.models[key] = self.fit(case)[0]()
        return self.models[key]

    def fit(self, case: Case) -> Calls:
        raise NotImplementedError

    def scores(self, ranked: Any) -> Any:
        """Those in a result of `recommend`."""
        raise NotImplementedError


class Irspack(Peer):
    def fit(self, case: Case) -> Calls:
        import irspack
        import pandas as pd

        X = self.inputs.matrix(case.values)
        table = pd.DataFrame(self.inputs.columns(case.ids)) if case.ids else None

        def call() -> Any:
            data = X if table is None else irspack.df_to_sparse(table, "user", "item")[0]
            return irspack.DenseSLIMRecommender(data, reg=REGULARIZATION).learn()

        return [call]

    def recommend(self, case: Case) -> Calls | None:
        if case.ids or case.filter in ("deny", "exclude", "boost"):
            return None  # its id mapper's calls are far slower than the formula
        adapter = adapters.Irspack(self.inputs.matrix(case.values))
        adapter.model = self.model(case)
        return [
            partial(
                adapter.rank,
                users,
                self.inputs.depth(case),
                np.atleast_2d(self.inputs.filter(case, users)).tolist() if case.filter else [],
            )
            for users in self.inputs.batches(case.batch)
        ]

    def scores(self, ranked: Any) -> Any:
        return [score for block in ranked for row in block for _, score in row]

    def predict(self, case: Case) -> Calls:
        score = self.model(case).get_score_cold_user
        return [partial(score, self.X[users]) for users in self.inputs.batches(case.batch)]

    def save(self, case: Case) -> Calls:
        def call(model: Any) -> None:
            with open(self.folder / "pickle", "wb") as file:
                pickle.dump(model, file, pickle.HIGHEST_PROTOCOL)

        return [partial(call, self.model(case))]

    def load(self, case: Case) -> Calls:
        def call() -> Any:
            with open(self.folder / "pickle", "rb") as file:
                return pickle.load(file)

        self.save(case)[0]()
        return [call]

    def split(self, case: Case) -> Calls:
        from irspack import rowwise_train_test_split

        return [partial(rowwise_train_test_split, self.X, 0.2)]

    def evaluate(self, case: Case) -> Calls:
        from irspack import DenseSLIMRecommender, EvaluatorWithColdUser

        train, test = self.inputs.holdout()
        model = DenseSLIMRecommender(train, reg=REGULARIZATION).learn()
        options = {"cutoff": 100, "n_threads": n_cores(), "mb_size": adapters.Irspack.BLOCK}
        return [lambda: EvaluatorWithColdUser(train, test, **options).get_score(model)]


class Skrecsys(Peer):
    def pairs(self, X: Any, kind: str | None = None) -> np.ndarray:
        users, items = X.nonzero()
        return np.column_stack(
            [self.inputs.ids("user", kind)[users], self.inputs.ids("item", kind)[items]]
        )

    def fit(self, case: Case) -> Calls:
        from skrecsys.recommendation import EASE

        X = self.inputs.matrix(case.values)
        pairs = self.pairs(X, case.ids)
        if case.source:
            pairs = np.column_stack(list(self.inputs.columns(case.ids).values()))
        return [lambda: EASE(l2_reg=REGULARIZATION, n_jobs=-1).fit(pairs, X.data)]

    def recommend(self, case: Case) -> Calls | None:
        if case.source or case.filter in ("candidates", "boost"):
            return None
        model, user_ids, calls = self.model(case), self.inputs.ids("user", case.ids), []
        for users in self.inputs.batches(case.batch):
            options, items = {}, case.filter and self.inputs.filter(case, users)
            if case.filter == "exclude":
                options["exclude_interactions"] = np.column_stack(
                    [users.repeat(items.shape[1]), items.ravel()]
                )
            elif case.filter:
                options["candidates"] = (
                    items
                    if case.filter == "allow"
                    else np.setdiff1d(np.arange(self.X.shape[1]), items)
                )
            calls.append(
                partial(
                    model.recommend,
                    user_ids[users],
                    n_recommendations=self.inputs.depth(case),
                    **options,
                )
            )
        try:
            for call in calls[: None if case.filter or case.k > 10 else 0]:
                call()
        except ValueError:  # it refuses if any user has fewer than k items left
            return None
        return calls

    def scores(self, ranked: Any) -> Any:
        return ranked[1]


class Rusket(Peer):
    def fit(self, case: Case) -> Calls | None:
        adapter = adapters.Rusket(self.inputs.matrix(case.values))
        return None if case.ids else [lambda: adapter.fit() or adapter.model]

    def recommend(self, case: Case) -> Calls | None:
        if case.source or case.ids or case.filter:
            return None
        rank, k = self.model(case).recommend_items, self.inputs.depth(case)
        return [
            partial(lambda users: [rank(user, k) for user in users], users.tolist())
            for users in self.inputs.batches(case.batch)
        ]

    def scores(self, ranked: Any) -> Any:
        return np.concatenate([scores for _, scores in ranked])
