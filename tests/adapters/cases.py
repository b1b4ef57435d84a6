"""Faults that other recommenders have had, as tests that every adapter inherits."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from ease_native import EASE
from ease_native._runtime import _memory
from tests.oracle import T, dense, interactions, textbook


def as_table(X):
    users, items = np.nonzero(X := dense(X))
    return pd.DataFrame({"user": users, "item": items, "value": X[users, items]})


def as_matrix(table):
    """Users x items, both in the order of their ids."""
    users, items = (pd.factorize(table[name], sort=True)[0] for name in ("user", "item"))
    return sp.csr_matrix((table.value, (users, items)))


def assert_close(scores, expected):
    """Equal but for float32's rounding, relative to the largest score."""
    scores, expected = np.asarray(scores), np.asarray(expected)
    assert scores.shape == expected.shape
    np.testing.assert_allclose(scores, expected, rtol=0, atol=2e-5 * np.nanmax(np.abs(expected)))


class Cases:
    framework = None
    # Whether the framework passes the interactions' values to its EASE, and its ids are free.
    has_values = has_ids = True

    def fit(self, table, regularization):
        """Return a fitted adapter, and whatever else `scores` and `top` need."""
        raise NotImplementedError

    def scores(self, model, data, user):
        """Return every item's score, by id."""
        raise NotImplementedError

    def top(self, model, data, user, k):
        """Return the ids of the best unseen items, by the framework's own route."""
        raise NotImplementedError

    def test_weights_are_not_transposed(self):
        scores = self.scores(*self.fit(as_table(T), 1), 3)
        assert scores == pytest.approx({0: 0, 1: 4 / 11, 2: 4 / 11}, abs=1e-6)

    def test_values_count_as_in_the_original(self):
        X = np.array([[2, 1], [0, 3]])
        scores = self.scores(*self.fit(as_table(X), 1), 1)
        assert scores == pytest.approx({0: 6 / 11 if self.has_values else 1 / 3, 1: 0}, abs=1e-6)

    def test_play_counts(self):
        X = dense(interactions(50, 200, kind="plays"))
        X = X[X.any(axis=1)][:, X.any(axis=0)]
        fitted = self.fit(as_table(X), 500)
        X = X if self.has_values else X != 0
        for user, expected in enumerate(X @ textbook(X, 500)):
            scores = self.scores(*fitted, user)
            assert_close([scores[item] for item in range(len(expected))], expected)

    def test_k_beyond_the_candidates(self):
        fitted = self.fit(as_table(T), 1)
        assert self.top(*fitted, 0, 3) == [2]
        assert self.top(*fitted, 2, 3) == []

    def test_ids_come_back_as_typed(self):
        table = as_table(T)
        if self.has_ids:
            table["item"] = np.array(["7.0", "007", "7"], object)[table.item]
        assert self.top(*self.fit(table, 1), 1, 1) == ["007" if self.has_ids else 1]

    @pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
    def test_model_travels(self, clone):
        model, data = self.fit(as_table(T), 1)
        expected = {0: 1 / 2, 1: 4 / 11, 2: 5 / 11}
        assert self.scores(clone(model), data, 0) == pytest.approx(expected, abs=1e-6)

    @pytest.mark.parametrize("regularization", [0, -1, np.nan])
    def test_nonsense_regularization(self, regularization):
        with pytest.raises(ValueError, match="regularization"):
            self.fit(as_table(T), regularization)

    def test_out_of_memory(self, purchases, monkeypatch):
        monkeypatch.setattr(_memory, "UNCHECKED_BYTES", 0)
        monkeypatch.setattr(_memory, "available", lambda: 1000)
        with pytest.raises(MemoryError, match="available"):
            self.fit(purchases, 500)

    def test_our_kernels_do_the_work(self, purchases, kernels, monkeypatch):
        monkeypatch.setattr(EASE, "weights", lambda *_: pytest.fail("B was copied"))
        fitted = self.fit(purchases, 500)
        assert any("gram" in name for name in kernels)
        kernels.clear()
        assert len(self.top(*fitted, purchases.user[0].item(), 10)) == 10
        assert "score_rows" in kernels

    def test_framework_is_imported_only_when_used(self):
        code = "import sys, ease_native.adapters; print(*sys.modules)"
        modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
        assert "ease_native.adapters" in modules
        assert not {self.framework.lower(), "torch"} & set(modules)

    def test_docs(self, run_docs):
        run_docs(self.framework)


def assert_weights_on_request(model, name, expected):
    """The attribute is B, is built once, cannot be changed in vain, and enters no pickle."""
    size = len(pickle.dumps(model))
    weights = getattr(model, name)
    assert_close(weights, expected)
    assert getattr(model, name) is weights
    assert len(pickle.dumps(model)) < size + weights.nbytes / 10
    with pytest.raises(ValueError, match="read-only"):
        weights[0, 1] = 0
