"""Ranking from pruned weights skips most of a long row, and changes no result by it."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from ease_native import EASE
from ease_native._weights import _pruned
from tests.oracle import assert_same, interactions

N_ITEMS = 1500


def model_with_long_rows(rng, dtype):
    """A few items speak of most others, with weights that fall steeply, and that often tie."""
    B = sp.random(N_ITEMS, N_ITEMS, 0.002, random_state=rng).toarray()
    B[:12] = rng.random((12, N_ITEMS)) ** 40 * (rng.random((12, N_ITEMS)) < 0.7)
    B[:12] *= np.where(rng.random(N_ITEMS) < 0.1, 1, 0.05)
    B = np.ceil(256 * B) / 256 * rng.choice([-1, 1, 1], B.shape)
    model = EASE(neighbors=1).fit(interactions(20, N_ITEMS))
    weights = _pruned.PrunedWeights.of_scipy(sp.csr_array(B.astype(dtype)), np.ones(N_ITEMS))
    model._fitted = replace(model._fitted, weights=weights)
    return model


@settings(max_examples=8)
@given(
    seed=st.integers(0, 1000),
    dtype=st.sampled_from([np.float32, np.float64]),
    k=st.sampled_from([1, 3, 10, 200]),
    filters=st.sets(st.sampled_from(["allow", "deny", "exclude", "candidates", "boost"])),
)
def test_the_results_are_those_of_dense_weights(isa, monkeypatch, seed, dtype, k, filters):
    """Every number here is a short binary fraction, so no sum is rounded."""
    monkeypatch.setattr(_pruned, "EXCERPT_LENGTHS", (16, 64))
    rng = np.random.default_rng(seed)
    model = model_with_long_rows(rng, dtype)
    chance = np.where(np.arange(N_ITEMS) < 12, 0.15, 0.002)
    values = rng.choice([1, 1, 2, 0.5, -1], (60, N_ITEMS))
    histories = sp.csr_array(values * (rng.random(values.shape) < chance))
    choices = {
        "allow": rng.permutation(N_ITEMS)[:700],
        "deny": rng.permutation(N_ITEMS)[:300],
        "exclude": sp.csr_array(rng.random(values.shape) < 0.2),
        "candidates": sp.csr_array(rng.random(values.shape) < rng.choice([0.003, 0.3])),
        "boost": rng.choice([0, 0.5, 1, 1, 2], N_ITEMS),
    }
    options, exact = {name: choices[name] for name in filters}, model.densify()
    top = model.recommend(histories=histories, k=k, **options)
    assert_same(top, exact.recommend(histories=histories, k=k, **options))
    np.testing.assert_array_equal(model.predict(histories), exact.predict(histories))
    for user in range(0, 60, 4):
        own = {name: v[[user]] if sp.issparse(v) else v for name, v in options.items()}
        alone = model.recommend(histories=histories[[user]], k=k, **own)
        np.testing.assert_array_equal(alone.scores[0], top.scores[user])
        np.testing.assert_array_equal(alone.items[0], top.items[user])


def test_many_small_omitted_weights_can_still_win(monkeypatch):
    """No excerpt has item 99, whose sum is the largest."""
    monkeypatch.setattr(_pruned, "EXCERPT_LENGTHS", (4,))
    B = np.zeros((100, 100), np.float32)
    B[:3, 20:], B[:3, 99] = 0.01, 0.4
    for item in range(3):
        B[item, 3 + 4 * item : 7 + 4 * item] = 1
    model = EASE(neighbors=1).fit(np.eye(100))
    weights = _pruned.PrunedWeights.of_scipy(sp.csr_array(B), np.ones(100))
    model._fitted = replace(model._fitted, weights=weights)
    assert model.recommend(histories=[[0, 1, 2]], k=2).items.tolist() == [[99, 3]]


def test_a_weight_that_is_not_finite_is_an_error():
    model = EASE(1, neighbors=2).fit(sp.block_diag([np.ones((2, 2)), sp.eye(100)]))
    model._fitted.weights.values[0] = np.nan
    with pytest.raises(ValueError, match="NaN or infinite"):
        model.recommend(histories=[[0]])
