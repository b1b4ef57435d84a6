"""The higher-order model equals one ridge regression per item, in float64."""

import logging
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ease_native import EASE, HigherOrderEASE, Recommender, evaluate
from ease_native._solvers import _higher_order
from ease_native.evaluation import split_items
from tests.oracle import assert_top, assert_weights, dense, interactions, textbook


def frequent_pairs(X, n_pairs):
    held = (dense(X) != 0).astype(int)
    counts = np.tril(held.T @ held, -1).ravel()
    best = np.argsort(-counts, kind="stable")[: min(n_pairs, np.count_nonzero(counts))]
    return np.column_stack(np.divmod(np.sort(best), X.shape[1])[::-1])


def features(X, pairs):
    X = dense(X)
    return np.hstack([X, X[:, pairs[:, 0]] * X[:, pairs[:, 1]]])


def regressions(X, pairs, regularization, pair_regularization):
    F, n = features(X, pairs), X.shape[1]
    G = F.T @ F
    A = G + np.diag(np.repeat([regularization, pair_regularization], [n, len(pairs)]))
    weights = np.zeros((len(A), n))
    for j in range(n):
        free = np.append(np.arange(n) != j, (pairs != j).all(axis=1))
        weights[free, j] = np.linalg.solve(A[np.ix_(free, free)], G[free, j])
    return weights


def all_weights(model):
    return np.vstack([model.weights(), model.pair_weights()[1]])


@settings(max_examples=12)
@given(
    n_items=st.sampled_from([1, 2, 9, 33]),
    n_pairs=st.sampled_from([1, 20, 70]),
    kind=st.sampled_from(["binary", "ratings", "signed"]),
    ridges=st.sampled_from([(0.1, 0.01), (5, 50), (500, 5000)]),
    seed=st.integers(0, 99),
)
def test_the_weights_equal_the_regressions(
    isa, pieces, monkeypatch, n_items, n_pairs, kind, ridges, seed
):
    monkeypatch.setattr(_higher_order, "BLOCK", 100)
    X = interactions(120, n_items, seed, kind, density=0.3)
    model = HigherOrderEASE(ridges[0], n_pairs=n_pairs, pair_regularization=ridges[1]).fit(X)
    pairs = frequent_pairs(X, n_pairs)
    assert model.pair_weights()[0].tolist() == pairs.tolist()
    assert_weights(all_weights(model), regressions(X, pairs, *ridges))


@pytest.fixture(params=["binary", "ratings"])
def fitted(request):
    X = interactions(200, 30, kind=request.param, density=0.3)
    pairs = frequent_pairs(X, 40)
    model = HigherOrderEASE(5, n_pairs=40, pair_regularization=20).fit(X)
    return model, X, features(X, pairs) @ regressions(X, pairs, 5, 20)


def test_every_query_counts_the_pairs(isa, pieces, fitted):
    model, X, scores = fitted
    unseen, wanted = dense(X) == 0, interactions(200, 30, seed=3, density=0.2)
    np.testing.assert_allclose(model.predict(X), scores, atol=1e-3)
    assert_top(model.recommend(), scores, unseen)
    assert_top(model.recommend(candidates=wanted), scores, unseen & (dense(wanted) != 0))
    user = int(unseen.sum(axis=1).argmin())
    assert_top(model.recommend([user], exclude_seen=False), scores[[user]], np.ones((1, 30), bool))
    shares = model.explain(model.history(user), 4)
    assert shares.keys() == model.history(user).keys()
    assert sum(shares.values()) == pytest.approx(scores[user, 4], abs=1e-3)


def test_it_is_saved_whole(fitted, tmp_path):
    model, X, _ = fitted
    model.save(path := tmp_path / "model.npz", include_users=False)
    for copy in (
        Recommender.load(path),
        EASE.load(path, mmap=True),
        pickle.loads(pickle.dumps(model)),
    ):
        assert repr(copy) == repr(model)
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))


def test_forgetting_equals_a_fit_without_the_user():
    users, items = interactions(60, 12, density=0.4).nonzero()
    table = pd.DataFrame({"u": users, "i": items})
    forgotten = HigherOrderEASE(5, n_pairs=9).fit(table, user="u", item="i").forget(users=[0])
    fresh = HigherOrderEASE(5, n_pairs=9).fit(table[table.u != 0], user="u", item="i")
    np.testing.assert_array_equal(all_weights(forgotten), all_weights(fresh))


def test_with_silenced_pairs_it_is_plain_ease():
    train, test, _ = split_items(interactions(200, 30, density=0.3))
    model = HigherOrderEASE(5, pair_regularization=1e9).fit(train)
    assert_weights(model.weights(), textbook(train, 5))
    plain = evaluate(EASE(5).fit(train), test, k=5)["ndcg@5"]
    assert evaluate(model, test, k=5)["ndcg@5"] == pytest.approx(plain, abs=0.005)


def test_a_spoiled_correction_is_repeated_in_float64(monkeypatch, caplog):
    errors = _higher_order._errors

    def spoiled(problem, precision, matrix, barred, items):
        if matrix.dtype == np.float32:
            matrix[(items[0] + 1) % 30, items[0]] += 1e-3
        return errors(problem, precision, matrix, barred, items)

    monkeypatch.setattr(_higher_order, "_errors", spoiled)
    X = interactions(200, 30, density=0.3)
    with caplog.at_level(logging.INFO, "ease_native"):
        model = HigherOrderEASE(50, n_pairs=40).fit(X)
    assert "pairs' weights are not precise enough" in caplog.text
    assert_weights(all_weights(model), regressions(X, frequent_pairs(X, 40), 50, 5000))


def test_what_it_refuses():
    with pytest.raises(ValueError, match="no interactions to learn from"):
        HigherOrderEASE().fit(np.zeros((3, 3)))
    with pytest.raises(ValueError, match="pair_regularization must be a finite number above 0"):
        HigherOrderEASE(pair_regularization=0).fit(np.ones((3, 3)))
    with pytest.raises(TypeError, match="no place for its pairs; use plain EASE"):
        HigherOrderEASE().fit(np.ones((3, 3))).prune()
