"""Timings of ease-native alone, on a catalogue of 3,000 items: ``pytest benchmarks``."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest_benchmark.fixture import BenchmarkFixture
from scipy import sparse

import ease_native
from benchmarks import datasets
from ease_native import EASE

K = 10


@pytest.fixture(scope="module")
def X() -> sparse.csr_matrix:
    return datasets.load("small")


@pytest.fixture(scope="module")
def model(X: sparse.csr_matrix) -> EASE:
    return EASE().fit(X)


@pytest.fixture(scope="module")
def everyone(model: EASE) -> Any:
    return model.recommend(k=K)


def assert_same_scores(actual: np.ndarray, expected: np.ndarray) -> None:
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_gram(benchmark: BenchmarkFixture, X: sparse.csr_matrix) -> None:
    G = benchmark(ease_native.gram, X)
    np.testing.assert_array_equal(G.diagonal(), np.bincount(X.indices))


def test_fit_matrix(benchmark: BenchmarkFixture, X: sparse.csr_matrix, everyone: Any) -> None:
    fitted = benchmark(lambda: EASE().fit(X))
    assert_same_scores(fitted.recommend(k=K).scores, everyone.scores)


@pytest.mark.parametrize(
    "make_table", [pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"]
)
def test_fit_table(
    benchmark: BenchmarkFixture, X: sparse.csr_matrix, everyone: Any, make_table: Callable
) -> None:
    users, items = X.nonzero()
    table = make_table({"user": [f"u{u}" for u in users], "item": [f"i{i}" for i in items]})
    fitted = benchmark(lambda: EASE().fit(table, user="user", item="item"))
    assert_same_scores(fitted.recommend(users=["u7"], k=K).scores[0], everyone.scores[7])


def test_recommend_all(benchmark: BenchmarkFixture, model: EASE, X: sparse.csr_matrix) -> None:
    top = benchmark(model.recommend, k=K)
    assert top.valid.all()
    assert not np.take_along_axis(X.toarray(), top.items, axis=1).any()


def test_recommend_100_users(benchmark: BenchmarkFixture, model: EASE, everyone: Any) -> None:
    top = benchmark(model.recommend, users=list(range(100)), k=K)
    assert_same_scores(top.scores, everyone.scores[:100])


def test_recommend_one_history(
    benchmark: BenchmarkFixture, model: EASE, X: sparse.csr_matrix, everyone: Any
) -> None:
    user = np.argsort(np.diff(X.indptr))[X.shape[0] // 2]
    top = benchmark(model.recommend, histories=[X[user].indices.tolist()], k=K)
    assert_same_scores(top.scores[0], everyone.scores[user])


def test_recommend_deny(benchmark: BenchmarkFixture, model: EASE, X: sparse.csr_matrix) -> None:
    top = benchmark(model.recommend, k=K, deny=list(range(0, X.shape[1], 2)))
    assert top.valid.all()
    assert (top.items % 2 == 1).all()


def test_recommend_candidates(
    benchmark: BenchmarkFixture, model: EASE, X: sparse.csr_matrix
) -> None:
    candidates = datasets.generate(*X.shape, 100 * X.shape[0], seed=1)
    top = benchmark(model.recommend, k=K, candidates=candidates)
    assert top.valid.any()
    assert np.take_along_axis(candidates.toarray(), top.items, axis=1)[top.valid].all()


def test_predict(benchmark: BenchmarkFixture, model: EASE, X: sparse.csr_matrix) -> None:
    scores = benchmark(model.predict, X)
    assert_same_scores(scores[:100], X[:100] @ model.weights())


def test_similar_items(benchmark: BenchmarkFixture, model: EASE) -> None:
    items = np.arange(100)
    similar = benchmark(model.similar_items, items.tolist(), k=K)
    assert similar.items.shape == (100, K)
    assert (similar.items != items[:, None]).all()


def test_evaluate(benchmark: BenchmarkFixture, X: sparse.csr_matrix) -> None:
    train, test, _ = ease_native.evaluation.split(X)
    result = benchmark(ease_native.evaluate, EASE().fit(train), test)
    assert result.differences["popular"]["ndcg@100"] > 0


def test_partial_fit(benchmark: BenchmarkFixture, X: sparse.csr_matrix, everyone: Any) -> None:
    old, new = EASE().fit(X[:-20]), sparse.vstack([X[:-20] * 0, X[-20:]], "csr")
    new.eliminate_zeros()
    updated = benchmark(lambda: copy.copy(old).partial_fit(new))
    assert_same_scores(updated.recommend(k=K).scores, everyone.scores)


def test_save(benchmark: BenchmarkFixture, model: EASE, tmp_path: Path) -> None:
    benchmark(model.save, tmp_path / "model.npz")
    np.testing.assert_array_equal(EASE.load(tmp_path / "model.npz").weights(), model.weights())


@pytest.mark.parametrize("mmap", [False, True], ids=["read", "mmap"])
def test_load(benchmark: BenchmarkFixture, model: EASE, tmp_path: Path, mmap: bool) -> None:
    model.save(tmp_path / "model.npz")
    loaded = benchmark(EASE.load, tmp_path / "model.npz", mmap=mmap)
    np.testing.assert_array_equal(loaded.weights(), model.weights())
