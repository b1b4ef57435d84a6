"""`EASE(neighbors=)`: each column is a ridge regression on a few chosen items."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from ease_native import EASE, PrecisionError, evaluate, evaluation, plan, tune
from ease_native._data._csr import Rows
from ease_native._linalg import _block_solver
from ease_native._runtime import _memory, _threads
from ease_native._solvers import _neighbors_route, _reduced_route
from tests.oracle import assert_same, assert_weights, dense, family, interactions

VARIANTS = st.fixed_dictionaries(
    {},
    optional={
        "dropout": st.just(0.4),
        "max_diagonal": st.just(0.3),
        "user_damping": st.just(0.5),
        "item_damping": st.just(0.2),
        "popularity_penalty": st.just(-0.3),
        "nonnegative": st.just(True),
    },
)


@pytest.fixture
def small_pieces(monkeypatch):
    """Small inputs then have a head, many chunks, heavy users and several threads."""
    monkeypatch.setattr(_block_solver, "MIN_CHUNK_BYTES", 0)
    monkeypatch.setattr(_block_solver, "CHUNK_BYTES_PER_ENTRY", 2)
    monkeypatch.setattr(_block_solver, "LONG_HISTORY", 12)
    monkeypatch.setattr(_block_solver, "PAUSE_NS", 1e4)
    monkeypatch.setattr(_threads, "SERIAL", 0)


def regressions(X, regularization, pattern, tags=None, **parameters):
    """The weights in float64, given each column's neighbours."""
    X, get = dense(X), lambda name: parameters.get(name, 0)
    n, k = (np.maximum((X != 0).sum(axis=axis), 1.0) for axis in (0, 1))
    G = X.T @ (k[:, None] ** -get("user_damping") * X)
    if tags is not None:
        G += get("feature_weight") * dense(tags) @ dense(tags).T
    d = regularization + n * get("dropout") / (1 - get("dropout"))
    A, B, diagonal = G + np.diag(d), np.zeros_like(G), np.empty(len(d))
    for j in range(len(d)):
        N = np.flatnonzero(pattern[:, j])
        B[N, j] = np.linalg.solve(A[np.ix_(N, N)], G[N, j])
        diagonal[j] = 1 / (A[j, j] - B[N, j] @ G[N, j])
    own = np.clip(1 - d * diagonal, 0, get("max_diagonal"))
    B = B * (1 - own) + np.diag(own)
    B *= np.outer(n ** get("item_damping"), n ** -(get("item_damping") + get("popularity_penalty")))
    return np.maximum(B, 0) if get("nonnegative") else B, diagonal


@settings(max_examples=20)
@given(
    seed=st.integers(0, 1000),
    kind=st.sampled_from(["binary", "ratings", "signed", "plays"]),
    count=st.sampled_from([1, 4, 15, 1000]),
    variant=VARIANTS,
    tagged=st.booleans(),
)
def test_each_column_is_the_regression_on_its_neighbors(
    isa, small_pieces, seed, kind, count, variant, tagged
):
    X = interactions(70, 45, seed, kind)
    tags = interactions(45, 6, seed + 1) if tagged else None
    variant = variant | {"feature_weight": 0.7}
    model = EASE(5, neighbors=count, **variant).fit(X, item_features=tags)
    signed = variant | {"nonnegative": False, "max_diagonal": 0}
    pattern = EASE(5, neighbors=count, **signed).fit(X, item_features=tags).weights() != 0
    together = dense(X).T @ dense(X) + (0 if tags is None else dense(tags @ tags.T)) != 0
    np.fill_diagonal(together, False)
    assert not (pattern & ~together).any()
    assert (pattern.sum(axis=0) == np.minimum(together.sum(axis=0), count)).all()
    expected, diagonal = regressions(X, 5, pattern, tags, **variant)
    assert model.form_ == "pruned"
    assert_weights(model.weights(), expected)
    np.testing.assert_allclose(model.precision_diagonal_, diagonal, rtol=1e-5)


def test_the_neighbors_have_the_largest_estimated_weights(small_pieces):
    X = dense(interactions(200, 90, kind="signed"))
    trust = 1 / (1 + 4 * (X**2).sum(axis=1) / 5)
    estimates = np.abs(X.T @ (trust[:, None] * X)) / ((X**2).sum(axis=0) + 5)[:, None]
    np.fill_diagonal(estimates, 0)
    expected = (estimates >= np.sort(estimates, axis=0)[-3]) & (estimates > 0)
    np.testing.assert_array_equal(EASE(5, neighbors=3).fit(X).weights() != 0, expected)


def test_with_every_item_as_a_neighbor_it_is_the_exact_model():
    X = np.vstack([dense(interactions(60, 30)), np.ones(30)])
    variant = {"dropout": 0.3, "max_diagonal": 0.2, "item_damping": 0.1}
    assert_weights(EASE(4, neighbors=29, **variant).fit(X).weights(), family(X, 4, **variant))


def test_bad_shapes_are_still_solved_exactly(small_pieces, monkeypatch):
    """A user with every item, an item that everyone has, a lone item and an unused one."""
    monkeypatch.setattr(_neighbors_route, "REACH", 10)
    X = np.zeros((81, 62))
    X[:80, :60] = dense(interactions(80, 60))
    X[0, :60] = X[:80, 7] = X[80, 60] = 1
    model = EASE(5, neighbors=8).fit(X)
    B = model.weights()
    assert_weights(B, regressions(X, 5, B != 0)[0])
    assert (B != 0).sum(axis=0).tolist() == [8] * 60 + [0, 0]
    assert model.recommend(users=[80], k=1).items.tolist() == [[7]]


@pytest.mark.parametrize("X", [[[1]], np.eye(3), [[1, 1]]])
def test_tiny_catalogues(X):
    assert_weights(EASE(1, neighbors=5).fit(X).weights(), family(X, 1))


def test_threads_and_shares_change_no_bit(small_pieces, many_cores):
    X = interactions(150, 80, kind="ratings")
    model = EASE(5, neighbors=9, n_threads=1)
    whole = model.fit(X).weights()
    model.fit(X, distribute=lambda task: [task(share, 3, 4) for share in (2, 0, 1)])
    np.testing.assert_array_equal(model.weights(), whole)
    with pytest.raises(ValueError, match="each share of its task exactly once"):
        model.fit(X, distribute=lambda task: [task(0, 2, 1)])
    with pytest.raises(ValueError, match="distribute needs neighbors"):
        EASE().fit(X, distribute=lambda task: [task(0, 1, 1)])


def test_the_block_solver_takes_any_right_sides(small_pieces):
    X, R = interactions(90, 40, kind="ratings"), interactions(25, 40, 1, "signed", density=0.2)
    weights, ridge = np.linspace(0.5, 2, 90), np.linspace(1, 3, 40)
    solver = _block_solver.BlockSolver(Rows.from_scipy(X), weights, ridge, 10, 2)
    solved = np.concatenate([part for _, part in solver.solve(Rows.from_scipy(R))])
    A = dense(X).T @ (weights[:, None] * dense(X)) + np.diag(ridge)
    expected = [np.linalg.solve(A[np.ix_(r != 0, r != 0)], r[r != 0]) for r in dense(R)]
    np.testing.assert_allclose(solved, np.concatenate(expected), rtol=1e-8)


@pytest.mark.parametrize("value", [1e12, 1e200])
def test_a_regression_that_float64_cannot_solve_is_refused(value):
    with pytest.raises(PrecisionError, match="log1p"):
        EASE(1e-9, neighbors=3).fit(sp.csr_array(np.full((4, 4), value)))


@pytest.mark.parametrize("count", [0, -1, 2.5, "many", True])
def test_a_bad_count_is_refused(count):
    with pytest.raises((TypeError, ValueError), match="neighbors"):
        EASE(neighbors=count).fit(np.eye(2))


def test_a_gram_matrix_is_refused():
    with pytest.raises(ValueError, match=r"neighbors.*use fit"):
        EASE(neighbors=2).fit_gram(np.eye(3))


def test_updates_equal_a_new_fit():
    users, items = interactions(60, 40).nonzero()
    orders = pd.DataFrame({"who": users, "what": items, "when": np.arange(len(users)) % 17})
    columns = {"user": "who", "item": "what", "time": "when"}

    def fitted(table):
        return EASE(3, neighbors=6, half_life=9).fit(table, **columns)

    model = fitted(orders[:-3]).partial_fit(orders[-3:])
    np.testing.assert_array_equal(model.weights(), fitted(orders).weights())
    model.forget(users=[0])
    np.testing.assert_array_equal(model.weights(), fitted(orders[orders.who != 0]).weights())


@pytest.mark.parametrize("mmap", [False, True])
def test_a_saved_model_ranks_and_explains_alike(tmp_path, mmap):
    model = EASE(5, neighbors=6, item_damping=0.2).fit(interactions(60, 40))
    model.save(tmp_path / "model.npz")
    loaded = EASE.load(tmp_path / "model.npz", mmap=mmap)
    assert (loaded.neighbors, loaded.dtype_) == (6, np.float32)
    assert_same(loaded.recommend(), model.recommend())
    top = loaded.recommend(users=[0], k=1)
    shares = loaded.explain(loaded.history(0), top.items[0, 0])
    assert sum(shares.values()) == pytest.approx(top.scores[0, 0], rel=1e-5)
    weights = loaded._fitted.weights
    assert weights.values.dtype == np.float32
    for array in (weights.values, weights.pattern.indices):
        assert isinstance(array.base, np.memmap) == mmap


def test_tuning_scores_what_a_new_fit_would():
    X = interactions(150, 50, density=0.15)
    split = evaluation.split_items(X)
    variants = ["item_damping", "max_diagonal", "nonnegative"]
    best = tune(X, split=split, neighbors=8, variants=variants, popularity_penalty=0.1)
    assert (best.model.neighbors, best.model.form_) == (8, "pruned")
    assert {trial["nonnegative"] for trial in best.trials} == {False, True}
    for trial in best.trials[:: len(best.trials) // 6]:
        searched = {name: trial[name] for name in ["regularization", *variants]}
        model = EASE(neighbors=8, popularity_penalty=0.1, **searched).fit(split.train)
        assert evaluate(model, split.test)["ndcg@20"] == pytest.approx(trial["score"], abs=1e-3)


def test_the_plan_describes_the_fit():
    X = interactions(300, 200)
    how, model = plan(X, neighbors=10), EASE(neighbors=10).fit(X)
    assert (how.route, how.form, how.core_size) == ("neighbors", "pruned", 10)
    assert how.dtype == model.dtype_
    assert 1 <= how.weights_bytes / (8 * model.weights(sparse=True).nnz) < 1.5


def test_the_exact_fit_is_refused_with_neighbors_as_the_first_remedy(monkeypatch):
    monkeypatch.setattr(_memory, "available", lambda: 2e8)
    # Large data that is as hopeless as this must not wait for a search.
    monkeypatch.setattr(_reduced_route, "SLOW_START_SECONDS", 0)
    monkeypatch.setattr(_reduced_route, "_start_search", lambda *_: pytest.fail("it searched"))
    rng = np.random.default_rng(0)
    pairs = np.arange(400_000) // 20, rng.integers(20_000, size=400_000)
    with pytest.raises(
        MemoryError, match=r"available\. Set neighbors=100\b.* seconds? and .* [GM]B"
    ):
        EASE().fit(sp.csr_array((np.ones(400_000), pairs)))
