"""The iterative route against the float64 formula, and when the planner takes it."""

import logging
import signal
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ease_native
from ease_native import EASE
from ease_native._runtime import _memory, _progress
from ease_native._solvers import _iteration, _iterative_route, _planner, _reduced_route, _solver
from ease_native._solvers._tail import ordered_columns
from tests.oracle import B_OF_T, T, assert_weights, dense, family, interactions, textbook
from tests.solvers.test_reduction import awkward


def force(patch, core_share, heavy_share=0.1, n_steps=1000):
    """Make the planner take this route, with these shares of the items as its core."""

    def improve(problem, best, *_):
        estimates = _iterative_route.Estimates(problem, best.plan.dtype)
        guess = estimates.first_guess()
        guess = guess._replace(n_core_items=int(core_share * len(guess.order)))
        columns = ordered_columns(problem.gram, guess.order, 1)
        split = _iterative_route.try_split(problem, columns, guess, best.plan.dtype, 1000) or guess
        return estimates.offer(split._replace(n_steps=n_steps))

    patch.setattr(_iterative_route, "improve", improve)
    patch.setattr(_reduced_route, "improve", lambda _, best, *__: best)
    patch.setattr(_iterative_route, "HEAVY_SHARE", heavy_share)
    patch.setattr(_iteration, "CHUNK_ROWS", 25)


def fit(X, regularization, core_share=0.2, heavy_share=0.1, types=(np.float32,), **parameters):
    """The model from this route alone, in the first of these types that passes the check."""
    with pytest.MonkeyPatch.context() as patch:
        force(patch, core_share, heavy_share)
        patch.setattr(
            _solver,
            "_attempts",
            lambda problem, _: (
                _planner.choose(problem, False, np.dtype(dtype)) for dtype in types
            ),
        )
        features = parameters.pop("item_features", None)
        return EASE(regularization, **parameters).fit(X, item_features=features)


BOTH = np.float32, np.float64
core_shares = st.sampled_from([0, 0.05, 0.3, 0.3, 0.9, 1])


@settings(max_examples=20)
@given(awkward(), st.sampled_from([1.0, 20.0, 500.0]), core_shares, st.sampled_from([0, 0.1, 2]))
@example(sp.csr_array(T), 1.0, 0, 0)  # an empty core
@example(sp.csr_array(T), 1.0, 0, 2)  # a core of users alone
@example(sp.csr_array(T), 1.0, 1, 2)  # an empty tail
def test_weights(isa, pieces, X, regularization, core_share, heavy_share):
    """The data has values, twins, disconnected parts, and empty rows and columns."""
    model = fit(X, regularization, core_share, heavy_share, BOTH)
    assert_weights(model.weights(), textbook(X, regularization))
    A = dense(X).T @ dense(X) + regularization * np.eye(X.shape[1])
    np.testing.assert_allclose(model.precision_diagonal_, np.diag(np.linalg.inv(A)), rtol=1e-4)


@pytest.fixture(scope="module")
def long_tail():
    """More users than one sum takes, and enough items for several stages in the core and tail."""
    return interactions(2500, 500, density=0.02)


@pytest.mark.parametrize("dtype", BOTH)
@pytest.mark.parametrize("n_threads", [1, 3])
def test_each_type_suffices_alone(isa, many_cores, long_tail, dtype, n_threads):
    model = fit(long_tail, 100, 0.45, types=[dtype], n_threads=n_threads)
    assert model.dtype_ == dtype
    assert_weights(model.weights(), textbook(long_tail, 100))
    # A batch reads a row of P for a column, so it scores as one user does only if P is symmetric.
    alone = [model.recommend([user]).scores[0] for user in range(5)]
    np.testing.assert_array_equal(model.recommend().scores[:5], alone)


@pytest.mark.parametrize(
    "parameters",
    [
        {"dropout": 0.5},
        {"max_diagonal": 0.2, "nonnegative": True},
        {"user_damping": 0.5, "item_damping": 0.5},
        {"popularity_penalty": 1},
        {"feature_weight": 3},
    ],
)
def test_variants(long_tail, parameters):
    tags = interactions(500, 6, seed=1) if "feature_weight" in parameters else None
    model = fit(long_tail, 50, item_features=tags, **parameters)
    assert_weights(model.weights(), family(long_tail, 50, tags, **parameters))


@pytest.mark.parametrize("heavy_share", [0, 0.1])
def test_a_tail_with_one_huge_user(long_tail, heavy_share):
    X = sp.vstack([sp.hstack([long_tail, sp.csr_array((2500, 30))]), np.ones((1, 530))], "csr")
    assert_weights(fit(X, 100, heavy_share=heavy_share).weights(), textbook(X, 100))


def test_items_of_very_different_sizes(long_tail):
    """A weak item's column is partly copied from its row, which strong items' columns solved."""
    X = long_tail.multiply(10.0 ** np.random.default_rng(0).uniform(-6, 0.5, 500)).tocsr()
    assert_weights(fit(X, 100).weights(), textbook(X, 100))


def with_twins(X):
    return sp.hstack([X, X[:, 60:]], "csr")


def test_twins_under_a_tiny_regularization():
    X = with_twins(interactions(300, 80))
    assert_weights(fit(X, 1e-3, types=BOTH).weights(), textbook(X, 1e-3))


def test_twins_with_huge_values_end_on_another_route(monkeypatch):
    X = with_twins(interactions(300, 80, kind="plays"))
    with pytest.raises(ease_native.PrecisionError):
        fit(X, 500, types=BOTH)
    force(monkeypatch, 0.2)
    assert_weights(EASE(500).fit(X).weights(), textbook(X, 500))


def test_a_slow_tail_is_given_up_at_once(monkeypatch, caplog, long_tail):
    force(monkeypatch, 0.3, n_steps=1)
    reported = []
    monkeypatch.setattr(_progress.Progress, "advance", lambda bar, _: reported.append(bar))
    with caplog.at_level(logging.INFO, "ease_native"):
        model = EASE(2).fit(long_tail)
    assert "conjugate gradients need more than 12 steps" in caplog.text
    assert len(set(reported)) == 1  # only the next route got as far as reporting work
    assert model.dtype_ == np.float32
    assert_weights(model.weights(), textbook(long_tail, 2))


def test_denormal_numbers_work_again_after_a_fit(long_tail):
    fit(long_tail, 100, n_threads=1)
    assert np.float32(2e-38) / np.float32(16) * np.float32(16) > 1e-38


@pytest.mark.parametrize("after", [0.1, 0.7])
def test_ctrl_c_stops_it_at_the_next_call(monkeypatch, request, long_tail, after):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    model, shares = EASE(1).fit(T), []

    def advance(progress, work):
        shares.append(work / progress._total)
        if sum(shares) > after:
            signal.raise_signal(signal.SIGINT)

    force(monkeypatch, 0.2)
    monkeypatch.setattr(_iteration, "CALL_NS", 1)
    monkeypatch.setattr(_progress.Progress, "advance", advance)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(regularization=100, n_threads=1).fit(long_tail)
    assert after < sum(shares) < after + 0.15
    assert_weights(model.weights(), B_OF_T)


@pytest.fixture(scope="module")
def catalogue():
    """8,000 items whose popularity follows a power law, and too many users to eliminate."""
    rng = np.random.default_rng(0)
    items = rng.permutation(8000)[(8001 ** rng.random(400_000)).astype(int) - 1]
    users = rng.integers(20_000, size=len(items))
    return sp.csr_array((np.ones(len(items), bool), (users, items)), shape=(20_000, 8000))


def test_the_planner_takes_it_only_where_it_pays(monkeypatch, catalogue):
    monkeypatch.setattr(_memory, "available", lambda: 16e9)
    plan, usual = (ease_native.plan(catalogue, solver=name) for name in ("auto", "dense"))
    assert (plan.route, plan.form, usual.route) == ("iterative", "dense", "dense")
    assert plan.core_size < 2000
    assert plan.peak_bytes < 1.2 * usual.peak_bytes
    counts = catalogue.astype(float)
    counts.data = np.ceil(np.random.default_rng(0).lognormal(3, 2.5, counts.nnz))
    assert ease_native.plan(counts).route != "iterative"
    monkeypatch.setattr(_memory, "available", lambda: usual.peak_bytes)
    assert ease_native.plan(catalogue).route != "iterative"


@pytest.mark.slow
def test_a_planned_fit_is_exact_repeatable_and_in_one_buffer(catalogue):
    plan = ease_native.plan(catalogue, n_threads=2)
    assert plan.route == "iterative"
    tracemalloc.start()
    try:
        model = EASE(n_threads=2).fit(catalogue)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0.9 * plan.peak_bytes < peak < 1.05 * plan.peak_bytes
    np.testing.assert_array_equal(model.weights(), EASE(n_threads=2).fit(catalogue).weights())
    assert_weights(model.weights(), EASE(solver="dense").fit(catalogue).weights())
