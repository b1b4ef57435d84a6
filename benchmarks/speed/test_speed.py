"""The cases of `benchmarks.speed.gaps` through ease-native alone: ``pytest benchmarks``.

`benchmarks.regression` runs these on two builds. The sum of each result's scores or weights is
checked, so that no build can win by doing less.
"""

import numpy as np
import pandas as pd
import pytest

import ease_native
from benchmarks.harness import datasets
from benchmarks.speed.gaps.cases import CASES, Case, Inputs
from benchmarks.speed.gaps.formula import Formula
from benchmarks.speed.gaps.ours import Ours


@pytest.fixture(scope="module")
def inputs():
    return Inputs(datasets.generate(6_000, 2_000, 300_000, seed=5))


@pytest.fixture(scope="module")
def ours(inputs, tmp_path_factory):
    return Ours(inputs, tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def formula(inputs, tmp_path_factory):
    return Formula(inputs, tmp_path_factory.mktemp("formula"))


@pytest.mark.parametrize("case", [case for case in CASES if hasattr(Formula, case.call)], ids=str)
def test_case(benchmark, ours, formula, case):
    calls = ours.calls(case)
    results = benchmark(lambda: [call() for call in calls])
    assert ours.digest(results[0]) == pytest.approx(formula.digest(formula.calls(case)[0]()), 1e-3)


def test_split(benchmark, ours):
    train, test, _ = benchmark(*ours.calls(Case("split")))
    assert not (train + test != ours.X).nnz


def test_tune(benchmark, ours):
    best = benchmark(ease_native.tune, ours.X)
    assert best.validation["ndcg@20"] > best.validation.baselines["popular"]["ndcg@20"]


def test_command(benchmark, ours):
    benchmark(*ours.calls(Case("command_recommend")))
    expected = ours.model(Case("fit")).recommend().scores.ravel()
    np.testing.assert_allclose(pd.read_csv(ours.folder / "top.csv")["score"], expected, atol=1e-5)


@pytest.fixture(scope="module")
def long_tail():
    return datasets.generate(2_000, 30_000, 100_000, seed=6)


def test_factored_fit(benchmark, long_tail):
    assert benchmark(ease_native.EASE().fit, long_tail).form_ == "factored"


@pytest.mark.parametrize("n_users", [1, 1000])
def test_factored_recommend(benchmark, long_tail, n_users):
    model = ease_native.EASE().fit(long_tail)
    top = benchmark(model.recommend, list(range(n_users)), exclude_seen=False)
    np.testing.assert_allclose(top.scores[0, 0], model.predict(long_tail[:1]).max(), 1e-3)
