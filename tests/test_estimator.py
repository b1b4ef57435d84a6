"""Subclasses of the estimator, and threads that share one."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from sklearn.base import clone

from ease_native import EASE
from ease_native._solvers import _solver
from tests.oracle import B_OF_T, T, assert_weights


class OneArgument(EASE):
    def __init__(self, regularization=1):
        super().__init__(regularization)


class OwnArgument(EASE):
    def __init__(self, strength=0.5):
        super().__init__(regularization=2 * strength)
        self.strength = strength


class PassesKeywords(EASE):
    def __init__(self, label="mine", regularization=1, **keywords):
        super().__init__(regularization, **keywords)
        self.label = label


@pytest.mark.parametrize("subclass", [OneArgument, OwnArgument, PassesKeywords])
def test_a_subclass_with_its_own_constructor(subclass, tmp_path):
    model = clone(subclass()).fit(T)
    model.save(tmp_path / "model.npz")
    loaded = subclass.load(tmp_path / "model.npz")
    for twin in (model, loaded, pickle.loads(pickle.dumps(model)), subclass().fit_gram(T.T @ T)):
        assert repr(twin) == f"{subclass.__name__}()"
        assert_weights(twin.weights(), B_OF_T)
    assert_weights(loaded.partial_fit(0 * T).forget(users=[]).weights(), B_OF_T)


def test_keywords_that_a_subclass_passes_on_are_its_parameters_too():
    assert clone(PassesKeywords(dropout=0.25)).dropout == 0.25


def test_two_first_updates_both_count(monkeypatch):
    both_have_begun, waited, solve = threading.Barrier(2), set(), _solver.fit

    def solve_together(problem):
        if threading.get_ident() not in waited:
            waited.add(threading.get_ident())
            both_have_begun.wait(timeout=60)
        return solve(problem)

    def update(user):
        orders = pd.DataFrame({"user": user, "item": ["milk", "eggs"]})
        model.partial_fit(orders, user="user", item="item")

    monkeypatch.setattr(_solver, "fit", solve_together)
    model = EASE(1)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(update, ["ann", "bo"]))
    assert model.users_.tolist() == ["ann", "bo"]
