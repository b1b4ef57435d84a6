"""The sequential model equals its float64 formula."""

import logging
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ease_native import NotEnoughMemoryError, PrecisionError, SequentialEASE
from ease_native._linalg import _block_solver, _lagged, _square
from ease_native._runtime import _memory
from ease_native._runtime._progress import Progress
from ease_native._solvers import _inverse, _sequential
from tests.oracle import assert_top, assert_weights, next_item_system, sequences

PARAMETERS = st.fixed_dictionaries(
    {
        "regularization": st.sampled_from([0.01, 1, 200, 1e6]),
        "dropout": st.sampled_from([0, 2 / 3]),
        "decay": st.sampled_from([0, 0.7, 1]),
        "floor": st.sampled_from([0, 0.3]),
        "reverse": st.sampled_from([0, 0.3, 1]),
    }
)


def formula(lists, **parameters):
    return np.linalg.solve(*next_item_system(lists, **parameters))


@pytest.fixture
def small_steps(pieces, request, monkeypatch):
    if request.node.callspec.params["pieces"] == "in pieces":
        for name, value in {"STEP": 500, "BLOCK": 100}.items():
            monkeypatch.setattr(_lagged, name, value)
        for name, value in {"STEP": 1, "STRIP": 7}.items():
            monkeypatch.setattr(_sequential, name, value)
        for name, value in {"MIN_CHUNK_BYTES": 800, "CHUNK_BYTES_PER_ENTRY": 0}.items():
            monkeypatch.setattr(_block_solver, name, value)


@settings(max_examples=12)
@given(
    n_items=st.sampled_from([1, 2, 17, 90, 150]),
    longest=st.sampled_from([2, 6, 130]),
    dense_share=st.sampled_from([0, 1]),
    seed=st.integers(0, 99),
    parameters=PARAMETERS,
)
def test_the_weights_equal_the_formula(
    isa, small_steps, monkeypatch, n_items, longest, dense_share, seed, parameters
):
    monkeypatch.setattr(_sequential, "DENSE_SHARE", dense_share)
    lists = sequences(4 + 200 // longest, n_items, longest, seed)
    model = SequentialEASE(**parameters).fit(lists)
    assert_weights(model.weights(), formula(lists, **parameters))


@pytest.mark.parametrize("n_histories", [1, 300])
def test_histories_are_scored_with_their_decayed_items(isa, pieces, n_histories):
    lists = sequences(120, 40, 12)
    model, weights = SequentialEASE(regularization=5).fit(lists), formula(lists, regularization=5)
    histories, rows = sequences(n_histories, 40, 9, seed=1), np.zeros((n_histories, 40))
    assert model.items_.tolist() == list(range(40))
    for row, history in zip(rows, histories, strict=True):
        np.add.at(row, history[::-1], 0.7 ** np.arange(len(history)))
    np.testing.assert_allclose(model.predict(histories), rows @ weights, atol=1e-6)
    assert_top(model.recommend(histories=histories), rows @ weights, rows == 0)


def restricted_formula(lists, count, **parameters):
    """Each column on its own item and its neighbours; and whether near-ties leave those open."""
    A, M = next_item_system(lists, **parameters)
    weights, is_clear = np.zeros_like(M), np.ones(len(M), bool)
    for j, scores in enumerate(M.T / np.sqrt(A.diagonal())):
        scores[j] = 0
        best = np.argsort(-scores)[: np.count_nonzero(scores)]
        is_clear[j] = len(best) <= count or scores[best[count]] < scores[best[count - 1]] * 0.99999
        own = np.append(best[:count], j)
        weights[own, j] = np.linalg.solve(A[np.ix_(own, own)], M[own, j])
    return weights, is_clear


@settings(max_examples=8)
@given(
    n_items=st.sampled_from([1, 17, 60]),
    longest=st.sampled_from([6, 70]),
    count=st.sampled_from([1, 5, 1000]),
    seed=st.integers(0, 99),
    parameters=PARAMETERS,
)
def test_neighbors_solve_the_restricted_formula(
    isa, small_steps, n_items, longest, count, seed, parameters
):
    lists = sequences(4 + 300 // longest, n_items, longest, seed)
    model = SequentialEASE(neighbors=count, **parameters).fit(lists)
    expected, is_clear = restricted_formula(lists, count, **parameters)
    assert model.form_ == "pruned"
    assert is_clear.any()
    tolerance = 1e-6 * np.abs(expected).max()
    np.testing.assert_allclose(model.weights()[:, is_clear], expected[:, is_clear], atol=tolerance)


def test_an_awkward_fit_is_repeated_in_float64(caplog):
    lists = [[0, 1, 2, 3] * 200, [3, 1], [4, 5]]
    parameters = {"regularization": 1e-3, "dropout": 0, "decay": 1}
    with caplog.at_level(logging.INFO, "ease_native"):
        model = SequentialEASE(**parameters).fit(lists)
    assert "float32 is not precise enough" in caplog.text
    assert model.dtype_ == np.float64
    assert_weights(model.weights(), formula(lists, **parameters))


def test_an_ordinary_fit_stays_in_float32():
    assert SequentialEASE().fit(sequences(200, 100, 30)).dtype_ == np.float32


@pytest.mark.parametrize("step", ["inverse", "product"])
def test_one_wrong_number_fails_the_check(monkeypatch, step):
    invert, multiply = _inverse.invert, _sequential._multiply_sparsely

    def spoiled_inverse(*arguments):
        matrix = invert(*arguments)
        matrix[3, 3] *= 1.002
        return matrix

    def spoiled_product(matrix, *arguments):
        multiply(matrix, *arguments)
        matrix[3, 5] += 1e-4 * np.abs(matrix).max()

    monkeypatch.setattr(_sequential, "DENSE_SHARE", 1)
    if step == "inverse":
        monkeypatch.setattr(_inverse, "invert", spoiled_inverse)
    else:
        monkeypatch.setattr(_sequential, "_multiply_sparsely", spoiled_product)
    with pytest.raises(PrecisionError, match="Raise regularization"):
        SequentialEASE().fit(sequences(60, 40, 12))


@pytest.mark.parametrize(("dense_share", "neighbors"), [(0, None), (1, None), (1, 5)])
def test_progress_comes_in_steps_at_which_an_interrupt_loses_nothing(
    monkeypatch, dense_share, neighbors
):
    for name, value in {"DENSE_SHARE": dense_share, "STEP": 1, "STRIP": 7}.items():
        monkeypatch.setattr(_sequential, name, value)
    monkeypatch.setattr(_lagged, "BLOCK", 500)
    monkeypatch.setattr(_square, "STEP_FLOPS", 2e4)
    lists, model = sequences(60, 150, 12), SequentialEASE(neighbors=neighbors)
    done, steps = Counter(), Counter()

    def count(progress, work):
        done[progress] += work / progress._total
        steps[progress._label] += 1

    monkeypatch.setattr(Progress, "advance", count)
    before = model.fit(lists).weights()
    assert list(done.values()) == pytest.approx([1, 1], abs=0.05)
    assert steps["Choosing neighbours" if neighbors else "Multiplying"] > 1

    def interrupt(progress, work):
        if progress._label.startswith(("Multiplying", "Solving")):
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(lists[::2])
    np.testing.assert_array_equal(model.weights(), before)


def test_a_fit_that_is_too_large_is_refused_before_its_work(monkeypatch):
    monkeypatch.setattr(_memory, "available", lambda: 1e9)
    with pytest.raises(NotEnoughMemoryError, match=r"20,000 items.*neighbors"):
        SequentialEASE().fit([list(range(20_000))])
