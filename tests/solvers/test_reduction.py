"""Every route and form against the float64 formula."""

import copy
import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ease_native
from ease_native import EASE, _native
from ease_native._runtime import _memory
from ease_native._solvers import _accuracy, _iterative_route, _ordering, _plan, _reduced_route
from ease_native._storage import _archive
from ease_native._weights._factored import FactoredWeights
from tests.oracle import (
    T,
    assert_same,
    assert_top,
    assert_weights,
    boosted,
    dense,
    interactions,
    textbook,
)

ROUTES = ["dual", "usual", "items first", "users first", "minimum degree", "nearly all"]


def forced(route, form, share=1.0):
    """A planner that takes the given elimination, or a share of it, whatever it costs."""

    def improve(problem, best, *_):
        rows, strength, usual = problem.gram.rows, problem.gram.diagonal / problem.ridge, best.plan
        n, m = rows.n_columns, rows.n_rows
        items, users = range(n), range(n, n + m)
        first = {"dual": items, "items first": items, "usual": users, "users first": users}
        cost = 20 if "first" in route or route == "minimum degree" else 0
        first = first.get(route, range(0))
        search = _native.kernels.MinimumDegree(rows, rows.transpose(), cost, 0, first)
        while search.run(1000):
            pass
        n_steps = len(first) if route in ("dual", "usual") else int(share * search.n_steps)
        order = _ordering.order_of(search, n_steps)
        eliminated = strength[order.nodes[order.nodes < n]].max(initial=0)
        dtype = _accuracy.reduced_type(_accuracy.is_mild(rows), strength.max(), eliminated)
        dtype = np.promote_types(dtype, usual.dtype)
        size = n + m - n_steps
        plan = replace(usual, route="reduced", form=form, core_size=size, dtype=dtype)
        return _plan.Offer(plan, partial(_reduced_route.run, plan=plan, order=order))

    return improve


def fit(
    X, regularization, route="items first", form="factored", share=1.0, fitting=None, **parameters
):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_reduced_route, "improve", forced(route, form, share))
        model = EASE(regularization, **parameters).fit(X, **fitting or {})
    assert model.form_ == form  # and so it did not fall back to the dense route
    return model


@st.composite
def awkward(draw, kinds=("binary", "binary", "ratings", "signed")):
    """Disconnected parts, twin items, twin users, and empty rows and columns, shuffled."""
    sizes, seed = st.sampled_from([1, 7, 33, 65, 130]), draw(st.integers(0, 2**32))
    kind, density = draw(st.sampled_from(kinds)), draw(st.sampled_from([0.02, 0.1, 0.5]))
    shapes = draw(st.lists(st.tuples(sizes, sizes), min_size=1, max_size=2))
    X = sp.block_diag([interactions(*shape, seed, kind, density) for shape in shapes]).toarray()
    X = np.pad(X, ((0, draw(st.integers(0, 2))), (0, draw(st.integers(0, 2)))))
    rng = np.random.default_rng(seed)
    users, items = (np.r_[:n, rng.integers(n, size=draw(st.integers(0, 3)))] for n in X.shape)
    return sp.csr_array(X[rng.permutation(users)][:, rng.permutation(items)])


routes = st.sampled_from(ROUTES)
shares = st.sampled_from([1.0, 1.0, 0.7, 0.2])


@given(awkward(), st.sampled_from([0.01, 1.0, 20.0, 500.0]), routes, shares, st.booleans())
@example(sp.csr_array(T), 1.0, "nearly all", 1.0, True)
@example(sp.csr_array(T), 1.0, "nearly all", 0.0, True)
def test_weights(isa, pieces, X, regularization, route, share, factored):
    model = fit(X, regularization, route, "factored" if factored else "dense", share)
    B = textbook(X, regularization)
    assert_weights(model.weights(), B)
    assert_weights(model.weights(sparse=True).toarray(), B)
    A = dense(X).T @ dense(X) + regularization * np.eye(len(B))
    np.testing.assert_allclose(model.precision_diagonal_, np.diag(np.linalg.inv(A)), rtol=1e-4)


@pytest.mark.parametrize("route", ROUTES)
def test_play_counts_on_every_route(route):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 300_000, (50, 200)) * (rng.random((50, 200)) < 0.2)
    B = textbook(X, 500)
    model = fit(X, 500, route)
    assert_weights(model.weights(), B)
    expected = np.argsort(-np.where(X == 0, X @ B, -np.inf))[:, :10]
    assert (model.recommend().items == expected).mean() > 0.98


@settings(max_examples=25)
@given(awkward(), routes, shares, st.sampled_from([1, 5, 70, 300]), st.booleans(), st.booleans())
def test_factored_queries(isa, pieces, many_cores, X, route, share, count, by_columns, filtered):
    model, B = fit(X, 20, route, share=share, n_threads=3), textbook(X, 20)
    rng, (m, n) = np.random.default_rng(count), X.shape
    users, H = rng.integers(m, size=count), interactions(count, n, count, "signed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FactoredWeights, "prefers_columns", lambda *_: by_columns)
        for rows, query in ((X, {}), (X[users], {"users": users}), (H, {"histories": H})):
            scores, eligible = dense(rows) @ B, dense(rows) == 0
            if filtered:
                query |= {"candidates": rng.random(rows.shape) < 0.5, "deny": [0]}
                eligible &= query["candidates"] & (np.arange(n) > 0)
            boost = rng.uniform(0.5, 2, n)
            assert_top(model.recommend(k=7, boost=boost, **query), boosted(scores, boost), eligible)
        error = np.abs(model.predict(H) - H @ B)
        # A seen item's score is the difference of two numbers of the size of its value.
        assert (error <= 1e-4 * (abs(H) @ np.abs(B)).max() + 1e-6 * np.abs(dense(H)) + 1e-12).all()
        assert_top(model.similar_items(k=3), B, ~np.eye(n, dtype=bool))
    assert_top(model.recommend([m - 1]), X[[m - 1]] @ B, dense(X[[m - 1]]) == 0)
    shares = model.explain(list(range(n)), n - 1)
    assert [shares[i] for i in range(n)] == pytest.approx(
        B[:, -1], abs=1e-4 * np.abs(B).max() + 1e-12
    )


def test_factored_ties_and_strangers():
    X = sp.block_diag([sp.csr_array(T), np.ones((5, 1)), np.ones((1, 1))])
    top = fit(X, 1).recommend([9, 99], k=4, unknown_users="popular")
    assert top.items.tolist() == [[3, 0, 1, 2], [3, 0, 1, 2]]
    assert not top.scores.any()


@pytest.fixture(scope="module")
def sparse_data():
    return interactions(150, 400, density=0.02)


@pytest.fixture(scope="module", params=["factored", "densified", "pruned", "pruned, densified"])
def model(request, sparse_data):
    model = fit(sparse_data, 20)
    model = model.prune(30) if "pruned" in request.param else model
    return model.densify() if "densified" in request.param else model


@pytest.mark.parametrize("mmap", [False, True])
def test_every_form_travels(model, tmp_path, mmap):
    model.save(tmp_path / "model.npz")
    loaded = EASE.load(tmp_path / "model.npz", mmap=mmap)
    for other in (loaded, pickle.loads(pickle.dumps(loaded)), copy.deepcopy(model)):
        assert (other.form_, other.dtype_) == (model.form_, model.dtype_)
        assert_same(other.recommend(), model.recommend())
        assert other.explain([1, 2, 3], 5) == model.explain([1, 2, 3], 5)
        np.testing.assert_array_equal(other.precision_diagonal_, model.precision_diagonal_)


def test_every_form_answers_from_its_own_weights(isa, pieces, model, sparse_data):
    model = copy.deepcopy(model)  # pruned weights keep the kernels that they were made with
    B, X = dense(model.weights()), sp.vstack([sparse_data] * 5).tocsr()
    np.testing.assert_allclose(model.weights(sparse=True).toarray(), B, atol=1e-7)
    candidates = np.random.default_rng(0).random(X.shape) < 0.2
    for rows in (slice(0, 1), slice(0, 20), slice(None)):
        H, scores, unseen = X[rows], X[rows] @ B, dense(X[rows]) == 0
        np.testing.assert_allclose(model.predict(H), scores, atol=2e-6)
        assert_top(model.recommend(histories=H), scores, unseen)
        top = model.recommend(histories=H, candidates=candidates[rows])
        assert_top(top, scores, unseen & candidates[rows])
    shares = model.explain(list(range(400)), 7)
    assert [shares[i] for i in range(400)] == pytest.approx(B[:, 7], abs=1e-7)


def test_no_form_leaks_histories(model, tmp_path):
    model.save(tmp_path / "model.npz", include_users=False)
    with np.load(tmp_path / "model.npz") as arrays:
        others = {
            "format_version",
            "contents",
            "about",
            "items",
            "popularity",
            "precision_diagonal",
        }
        pruned = {"pruned_indptr", "pruned_indices", "pruned_values"}
        assert set(arrays) - others in ({"precision"}, {"weights"}, pruned)
    np.testing.assert_allclose(
        EASE.load(tmp_path / "model.npz").weights(), model.weights(), atol=1e-7
    )


@pytest.mark.parametrize("form", ["dense", "factored"])
@pytest.mark.parametrize("keep", [1, 30, 399, 1000])
def test_prune_keeps_the_largest_of_each_row(isa, pieces, sparse_data, form, keep):
    model, B = fit(sparse_data, 20, form=form), textbook(sparse_data, 20)
    pruned = model.prune(keep)
    assert (model.form_, pruned.form_, pruned.get_params()) == (form, "pruned", model.get_params())
    kept = pruned.weights(sparse=True)
    assert kept.format == "csr"
    assert kept.data.all()
    assert np.diff(kept.indptr).max() <= keep
    rows, columns = kept.nonzero()
    np.testing.assert_allclose(kept.data, B[rows, columns], atol=1e-6)
    largest = [-np.sort(-np.abs(matrix))[:, :keep] for matrix in (kept.toarray(), B)]
    np.testing.assert_allclose(*largest, atol=1e-6)
    kept.data[:] = 0
    assert pruned.weights().any()
    again = np.abs(pruned.prune(1).weights())
    np.testing.assert_allclose(again.sum(axis=1), np.abs(B).max(axis=1), atol=1e-6)


def test_bad_arguments(known):
    with pytest.raises(ValueError, match="keep must be"):
        known.prune(0)
    with pytest.raises(ValueError, match="solver must be 'auto' or 'dense', not 'lu'"):
        EASE(solver="lu").fit(T)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("item_nodes", lambda a: a + 1000),
        ("item_nodes", lambda a: a - 1000),
        ("user_nodes", lambda a: a - 1000),
        ("user_nodes", lambda a: a[1:]),
        ("lower_indices", lambda a: a + 1),
        ("lower_indices", lambda a: a - a.min()),
        ("pivots", lambda a: a[1:]),
        ("core", lambda a: a[1:]),
        ("core", lambda a: a[1:, 1:].copy()),
    ],
)
def test_damaged_factors_are_refused(sparse_data, tmp_path, name, change):
    path = tmp_path / "model.npz"
    fit(sparse_data, 20).save(path)
    arrays = _archive.read(path, ())
    _archive.write(path, {**arrays, name: change(arrays[name])})
    with pytest.raises(ValueError, match=r"out of range|wrong shape"):
        EASE.load(path, mmap=True)


def wide(n_users, n_items, per_item=3):
    rng = np.random.default_rng(0)
    entries = (
        rng.integers(n_users, size=per_item * n_items),
        np.repeat(np.arange(n_items), per_item),
    )
    return sp.csr_array((np.ones(per_item * n_items, bool), entries), shape=(n_users, n_items))


@pytest.mark.parametrize(
    ("X", "route", "form"),
    [
        (T, "dense", "dense"),
        (interactions(3000, 1000, density=0.05), "dense", "dense"),
        (wide(500, 5000), "reduced", "dense"),
        (wide(500, 22_000), "reduced", "dense"),
        (wide(500, 24_000), "reduced", "factored"),
        (wide(2000, 400_000), "reduced", "factored"),
    ],
)
def test_the_planner_chooses(monkeypatch, X, route, form):
    monkeypatch.setattr(_memory, "available", lambda: 16e9)
    plan, usual = ease_native.plan(X), ease_native.plan(X, solver="dense")
    assert (plan.route, plan.form) == (route, form)
    assert (usual.route, usual.form, usual.core_size) == ("dense", "dense", X.shape[1])
    assert 4 * plan.core_size**2 <= plan.weights_bytes < plan.peak_bytes
    assert plan.seconds > 0
    if route == "reduced":
        assert plan.core_size <= X.shape[0] * 1.05
        assert plan.seconds < usual.seconds


def scattered(n_users, n_items, n_entries):
    rng = np.random.default_rng(n_items)
    entries = rng.integers(n_users, size=n_entries), rng.integers(n_items, size=n_entries)
    return sp.csr_array((np.ones(n_entries, bool), entries), shape=(n_users, n_items))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("n_rare", "per_item"), [(70_000, 0), (19_000, 0), (60_000, 1), (25_000, 3)]
)
def test_a_long_tail_does_not_mislead_the_planner(monkeypatch, n_rare, per_item, transposed):
    """This is about the elimination order, so the iterative route does not compete."""
    monkeypatch.setattr(_iterative_route, "improve", lambda _, best, *__: best)
    monkeypatch.setattr(_memory, "available", lambda: 8e9)
    X = sp.hstack([scattered(20_000, 2000, 400_000), scattered(20_000, n_rare, n_rare * per_item)])
    plan = ease_native.plan(X.T if transposed else X)
    assert plan.route == "reduced"
    assert plan.core_size < (16_000 if per_item == 3 else 6000)


def test_seen_items_score_right_under_a_huge_regularization():
    X = wide(100, 600)
    scores = X @ textbook(X, 1e7)
    assert_top(fit(X, 1e7).recommend(exclude_seen=False), scores, np.ones(X.shape, bool))


@pytest.mark.parametrize(
    "options", [{}, {"deny": range(0, 3000, 3)}, {"boost": np.arange(3000) % 3}]
)
def test_sparse_scores_rank_as_dense_ones_do(isa, pieces, options):
    """Short histories touch few items: untouched ones score 0, above the negative scores."""
    X = interactions(1500, 3000, density=0.001)
    pruned = EASE(2).fit(X).prune(4)
    assert pruned.weights(sparse=True).min() < 0
    for k in (3, 40, 3000):
        top, same = (m.recommend(range(200), k=k, **options) for m in (pruned, pruned.densify()))
        np.testing.assert_allclose(top.scores, same.scores, atol=1e-6)
        zero = (same.scores == 0) & (top.scores == 0)
        assert zero.any()
        assert (top.items[zero] == same.items[zero]).all()


def test_the_planner_fits_the_memory(monkeypatch, tmp_path):
    X = wide(300, 6000)
    monkeypatch.setattr(_memory, "available", lambda: 1e8)
    users, items = X.nonzero()
    plan = ease_native.plan(pd.DataFrame({"u": users, "i": items}), user="u", item="i")
    model = EASE().fit(X)
    assert plan.form == model.form_ == "factored"
    with pytest.raises(MemoryError, match=r"made of the users' histories.*prune"):
        model.save(tmp_path / "model.npz", include_users=False)
    for call in (model.densify, model.weights, lambda: ease_native.solve(X)):
        with pytest.raises(MemoryError, match="only 100,000,000 bytes"):
            call()


def test_a_catalogue_that_no_dense_inverse_could_hold():
    X = wide(400, 200_000).astype(np.float64)
    model = EASE().fit(X)
    # By the Woodbury identity, P = (I - X' inverse(X X' + λI) X) / λ.
    inverse = np.linalg.inv(dense(X @ X.T) + 500 * np.eye(400))
    diagonal = np.concatenate(
        [
            1 - (part.T @ inverse * dense(part.T)).sum(axis=1)
            for part in (X[:, a : a + 20_000] for a in range(0, 200_000, 20_000))
        ]
    )
    scores = dense(X[:70]) - 500 * (inverse[:70] @ X) / diagonal
    assert_top(model.recommend(range(70)), scores, dense(X[:70]) == 0)


def test_solve_gives_dense_weights_by_the_reduction(caplog):
    X = wide(200, 3000)
    with caplog.at_level("INFO", "ease_native"):
        assert_weights(ease_native.solve(X, 20), textbook(X, 20))
    assert "route='reduced'" in caplog.text


@pytest.mark.parametrize("failures", [1, 2])
def test_a_failed_check_leads_to_float64_and_then_to_the_dense_route(monkeypatch, failures):
    check, left = _accuracy.check, [failures]

    def fail_at_first(*arguments, **options):
        left[0] -= 1
        if left[0] >= 0:
            raise _accuracy.Inaccurate
        check(*arguments, **options)

    monkeypatch.setattr(_accuracy, "check", fail_at_first)
    monkeypatch.setattr(_plan, "DENSE_BYTES", 5 * 3000**2)  # so that float64 changes the form
    model = EASE(20).fit(wide(200, 3000))
    assert (model.dtype_, model.form_) == (np.float64, ["factored", "dense"][failures - 1])
