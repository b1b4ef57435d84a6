"""Every build of the kernels against the float64 formula."""

from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import example, given
from hypothesis import strategies as st

import ease_native
from ease_native import EASE, PrecisionError
from ease_native._data import _interactions
from ease_native._weights import _base
from tests.oracle import (
    B_OF_T,
    T,
    assert_top,
    assert_weights,
    boosted,
    dense,
    interactions,
    textbook,
)

# On and around the widths of vectors, panels, tiles and leaves.
sizes = st.sampled_from([1, 2, 15, 16, 17, 31, 33, 63, 64, 65, 127, 129, 257]) | st.integers(1, 300)
seeds = st.integers(0, 2**32)
kinds = st.sampled_from(["binary", "ratings", "signed", "plays"])
densities = st.sampled_from([0.01, 0.1, 0.6])
matrices = st.builds(interactions, sizes, sizes, seeds, kinds, densities)


@given(matrices)
def test_gram(isa, pieces, X):
    G = dense(X).T @ dense(X)
    np.testing.assert_allclose(ease_native.gram(X), G, rtol=1e-13, atol=1e-12)


@given(matrices, st.sampled_from([1.0, 20.0, 500.0, 1e5]))
@example(interactions(300, 1100, density=0.02), 20.0)
def test_weights(isa, pieces, X, regularization):
    model = EASE(regularization).fit(X)
    assert_weights(model.weights(), textbook(X, regularization))
    A = dense(X).T @ dense(X) + regularization * np.eye(X.shape[1])
    np.testing.assert_allclose(model.precision_diagonal_, np.diag(np.linalg.inv(A)), rtol=1e-3)


def test_weights_where_the_recursion_splits_every_routine():
    X = interactions(1500, 2300, density=0.02)
    model = EASE(100).fit(X)
    assert model.dtype_ == np.float32
    assert_weights(model.weights(), textbook(X, 100))


@given(matrices, st.sampled_from([np.asarray, np.asfortranarray, sp.csr_array, np.longdouble]))
def test_fit_gram(isa, pieces, X, form):
    G = dense(X).T @ dense(X)
    assert_weights(EASE(20).fit_gram(form(G)).weights(), textbook(X, 20))


@given(matrices, sizes, seeds, st.integers(1, 70), st.sets(st.integers(0, 5)))
def test_recommend(isa, pieces, X, n_histories, seed, k, chosen):
    rng, n = np.random.default_rng(seed), X.shape[1]
    model = EASE(20).fit(X)
    H = interactions(n_histories, n, seed, ["binary", "ratings"][seed % 2], 0.2)
    scores, eligible = dense(H) @ textbook(X, 20), np.ones(H.shape, bool)
    options = {"exclude_seen": 0 in chosen}
    if 0 in chosen:
        eligible &= dense(H) == 0
    if 1 in chosen:
        options["allow"] = rng.integers(n, size=n)
        eligible &= np.isin(np.arange(n), options["allow"])
    if 2 in chosen:
        options["deny"] = rng.integers(n, size=n // 4)
        eligible[:, options["deny"]] = False
    if 3 in chosen:
        options["candidates"] = rng.random(H.shape) < 0.4
        eligible &= options["candidates"]
    if 4 in chosen:
        mask = rng.random(H.shape) < 0.3
        options["exclude"] = [np.flatnonzero(row)[::-1] for row in mask]
        eligible &= ~mask
    if 5 in chosen:
        options["boost"] = rng.uniform(0, 3, n)
        scores = boosted(scores, options["boost"])
    assert_top(model.recommend(histories=H, k=k, **options), scores, eligible)


@cache
def sparse_users(kind):
    return interactions(3000, 4300, kind=kind, density=0.004)


@pytest.fixture(scope="module")
def many_panels():
    return EASE().fit(sparse_users("binary"))


@pytest.mark.parametrize("kind", ["binary", "ratings", "signed"])
def test_skipping_panels_loses_no_item(many_panels, isa, monkeypatch, kind):
    X, model = sparse_users(kind), many_panels
    monkeypatch.setattr(_base, "HEAD", 64)
    monkeypatch.setattr(_base, "MIN_ENTRIES", 0)
    boost = np.random.default_rng(0).lognormal(size=4300)
    H = sp.vstack([X] * 2)
    assert model._fitted.weights.prefers_columns(_interactions.from_matrix(H, "H"), range(4300))
    top = model.recommend(histories=H, boost=boost)
    losses = -boosted(model.predict(X), boost)
    losses[X.nonzero()] = np.inf
    losses.partition(10)
    best = -np.sort(losses[:, :10])
    np.testing.assert_allclose(top.scores[:3000], best, rtol=1e-4, atol=1e-7)


@given(matrices, st.integers(1, 40))
def test_predict_similar_and_explain(isa, pieces, X, n_histories):
    model, n = EASE(20).fit(X), X.shape[1]
    B, H = dense(model.weights()), X[:n_histories]
    for histories in (H, X):
        error = np.abs(model.predict(histories) - histories @ B)
        assert (error <= 1e-5 * (abs(histories) @ np.abs(B))).all()
    assert_top(model.similar_items(k=5), B, ~np.eye(n, dtype=bool), tolerance=1e-6)
    shares = model.explain(X[[0]], n - 1)
    assert shares == pytest.approx({i: X[0, i] * B[i, -1] for i in X[[0]].indices}, rel=1e-5)
    assert list(shares.values()) == sorted(shares.values(), reverse=True)


@given(sizes, sizes, seeds, st.integers(1, 70), st.sampled_from([np.float32, np.float64, np.int8]))
@example(2, 9000, 0, 3, np.int8)  # several strips to a row
def test_top_k_with_exact_ties(isa, pieces, n_users, n_items, seed, k, dtype):
    X = interactions(n_users, n_items, seed, "ratings")
    B = np.random.default_rng(seed).integers(-1, 2, (n_items, n_items), np.int8).astype(dtype)
    scores = np.where(dense(X) == 0, X.astype(np.float32) @ B, -np.inf)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    best_scores = np.take_along_axis(scores, best, 1)
    top = ease_native.top_k(X, B, k)
    assert (top.items[:, :n_items] == np.where(np.isfinite(best_scores), best, -1)).all()
    assert (top.scores[:, :n_items] == best_scores).all()


@pytest.mark.parametrize("n_users", [1, 3000])
def test_ties_go_to_the_popular_then_the_earlier(isa, pieces, n_users):
    counts = np.random.default_rng(0).integers(0, 5, 200)
    model = EASE().fit(np.repeat(np.eye(200), counts, axis=0))  # no pairs, so B = 0
    expected = sorted(range(1, 200), key=lambda item: (-counts[item], item))[:90]
    for options in ({}, {"candidates": np.ones((n_users, 200))}):
        top = model.recommend(histories=[[0]] * n_users, k=90, **options)
        assert (top.items == expected).all()
        assert not np.signbit(top.scores).any()


def test_results_do_not_depend_on_batch_or_threads(isa, pieces, many_cores):
    X = interactions(500, 150, kind="ratings")
    scores, unseen = X @ textbook(X, 50), dense(X) == 0
    for n_threads in (1, 3, 7):
        model = EASE(50, n_threads=n_threads).fit(X)
        for size in (1, 7, 500):
            assert_top(model.recommend(range(size)), scores[:size], unseen[:size])


@pytest.mark.parametrize("kind", ["binary", "ratings"])
def test_a_user_gets_the_same_bits_alone_and_in_a_batch(isa, kind):
    X = interactions(500, 150, kind=kind)
    model, H = EASE(50).fit(X), sp.vstack([X, 0.3 * sp.eye(150)], "csr")
    alone = np.concatenate([model.predict(H[[user]]) for user in range(650)])
    assert (model.predict(H) == alone).all()


@pytest.mark.parametrize("scale", [1e-25, 1e-6, 1e6, 1e25])
def test_the_unit_of_the_values_does_not_matter(scale):
    assert_weights(ease_native.solve(T * scale, scale**2), B_OF_T)


def test_tiny_weights_do_not_underflow():
    np.testing.assert_allclose(ease_native.solve(T, 1e30)[0], [0, 2e-30, 2e-30], rtol=1e-6)


@pytest.fixture(scope="module")
def unrelated():
    return sp.random(30_000, 1000, 0.002, "csc", random_state=0, data_rvs=np.ones)


@pytest.mark.parametrize("n_twins", [300, 3000, 30_000])
@pytest.mark.parametrize("regularization", [1, 10, 100])
def test_one_pair_of_twins_in_a_large_catalogue(unrelated, n_twins, regularization):
    """The error is confined to a few rows, where an average over all rows would hide it."""
    twin = (np.arange(30_000) < n_twins)[:, None] * 1.0
    X = sp.hstack([unrelated, sp.csc_array(twin), sp.csc_array(twin)]).tocsr()
    P = np.linalg.inv(dense(X.T @ X) + regularization * np.eye(1002))
    assert_weights(ease_native.solve(X, regularization), np.eye(1002) - P / np.diag(P))


@pytest.mark.parametrize("plays", [600, 1000, 1950, 3500, 9000])
@pytest.mark.parametrize("items", [[0, 1, 2], [157, 200, 290], [5, 99, 100, 222]])
def test_one_listener_with_a_few_tracks_on_repeat(plays, items):
    X = np.zeros((1, 300))
    X[0, items] = plays
    assert_weights(ease_native.solve(X, 500), textbook(X, 500))


@pytest.mark.parametrize("seed", range(40))
def test_the_check_holds_where_float32_barely_does(pieces, seed):
    rng = np.random.default_rng(seed)
    X = interactions(200, 100, seed, density=0.2).toarray()
    X[:, rng.choice(100, 4)] = (rng.random(200) < 0.8)[:, None]
    regularization = 10 ** rng.uniform(-1, 1)
    assert_weights(ease_native.solve(X, regularization), textbook(X, regularization))


@pytest.mark.parametrize("seed", range(40))
def test_faint_columns_among_play_counts_and_unused_items(pieces, seed):
    X = interactions(200, 300, seed, "plays", 0.003)
    assert_weights(ease_native.solve(X, 40), textbook(X, 40))


@pytest.mark.parametrize("X", [np.full((5, 4), 1e9), T * 1e200])
def test_hopeless_input_is_refused(X):
    with pytest.raises(PrecisionError, match=r"log1p.*regularization"):
        EASE(1).fit(X)


def test_scores_that_are_not_numbers_are_refused(isa, known):
    B = np.ones((70, 70))
    B[0, 5] = np.nan
    for n_users in (1, 3000):
        with pytest.raises(ValueError, match="NaN"):
            ease_native.top_k(np.eye(70)[[0] * n_users], B)
    for call in (known.predict, lambda h: known.recommend(histories=h)):
        for value in (1e300, -1e300):
            with pytest.raises(ValueError, match="too large for float32"):
                call([{1: value}])
