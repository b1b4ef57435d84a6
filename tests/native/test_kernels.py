"""The kernels whose every branch the model's own tests would seldom reach."""

import sys

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import ease_native
from ease_native import EASE, _native
from ease_native._data._csr import Rows
from ease_native._data._events import Events
from ease_native._data._ids import Labels
from ease_native._linalg import _square
from ease_native._native import _lapack
from ease_native._weights._dense import DenseWeights
from tests.oracle import assert_top, assert_weights, boosted, dense, interactions, textbook

seeds = st.integers(0, 2**32)
int64s = st.integers(-(2**63), 2**63 - 1) | st.integers(-5, 70) | st.sampled_from([2**63 - 1, -1])


@given(st.lists(int64s, unique=True), st.lists(int64s), st.booleans())
def test_integer_ids_are_found(ids, others, numbered):
    ids = list(range(len(ids))) if numbered else ids
    labels, asked = Labels(np.array(ids, np.int64)), others + ids
    expected = [ids.index(i) if i in ids else -1 for i in asked]
    for form in (asked, np.array(asked, np.int64), np.array(asked[::-1], ">i8")[::-1]):
        assert labels.find(form, "ids").tolist() == expected
    assert labels.find([2**64 - 1, -(2**70), None], "ids").tolist() == [-1] * 3


@pytest.mark.parametrize("n_distinct", [1, 511, 512, 513, 70_000])
def test_factorize_as_its_table_grows(n_distinct):
    keys = np.random.default_rng(0).permutation(3 * n_distinct) % n_distinct << 40
    codes, firsts = _native.kernels.factorize(keys)
    assert firsts.tolist() == sorted(np.unique(keys, return_index=True)[1])
    assert (keys[firsts][codes] == keys).all()


def test_ids_whose_hashes_collide_stay_apart(monkeypatch):
    real = pl.Series.hash
    monkeypatch.setattr(pl.Series, "hash", lambda self, seed: real(self, seed) * bool(seed))
    table = pl.DataFrame({"user": ["a", "b", "b"], "item": ["x", "y", "x"]})
    assert EASE().fit(table, user="user", item="item").history("b") == {"x": 1, "y": 1}


@given(st.sampled_from([1, 64, 65, 5000, 300_000]), st.sampled_from([0, 9, 90, 3000]), seeds)
def test_events_become_canonical_rows(isa, n_items, n_events, seed):
    rng, shape = np.random.default_rng(seed), (4, n_items)
    users = rng.choice(4, n_events, p=[0.01, 0.9, 0, 0.09])
    items = rng.choice(np.append(rng.integers(n_items, size=700), [0, n_items - 1]), n_events)
    for values in (None, rng.integers(-2, 3, n_events)):
        rows = Events(users, items, shape, values).rows("X")
        summed = sp.coo_array(
            (np.ones(n_events) if values is None else values, (users, items)), shape
        )
        assert rows.is_canonical()
        assert rows.numbers().all()
        assert (
            dense(rows.to_scipy()) == (dense(summed) > 0 if values is None else dense(summed))
        ).all()


def test_indices_that_were_changed_to_nonsense_are_refused():
    X = sp.coo_array(np.eye(3))
    X.row[1] = 3
    with pytest.raises(ValueError, match="exceeds"):
        EASE().fit(X)


@pytest.mark.parametrize("n_threads", [1, 3, 16])
@pytest.mark.parametrize("shape", [(1, 1), (2, 50), (400, 70)])
def test_transpose(n_threads, shape):
    X = interactions(*shape, kind="ratings")
    rows = Rows(*_native.kernels.transpose(Rows.from_scipy(X), None, n_threads), shape[0])
    assert rows.is_canonical()
    assert (dense(rows.to_scipy()) == dense(X).T).all()


@pytest.mark.parametrize("n_threads", [2, 3, 5, 16])
@pytest.mark.parametrize(("n", "n_negative", "leaf"), [(7, 3, 2), (230, 100, 36), (1200, 0, 1024)])
def test_any_number_of_threads_shares_an_inverse(n_threads, n, n_negative, leaf):
    noise = np.random.default_rng(0).normal(size=(n, n))
    A = noise + noise.T + np.diag(np.where(np.arange(n) < n_negative, -4.0, 4.0) * n**0.5)
    matrix, flops = np.where(np.tri(n), A, np.nan), []
    with _square.blas_job(float, 1):  # BLAS itself stays on one thread
        _lapack.invert(matrix, n_negative, _lapack.Job(flops.append, leaf, n**3 / 40, 0, n_threads))
    np.testing.assert_allclose(np.tril(matrix), np.tril(np.linalg.inv(A)), atol=1e-12)
    assert sum(flops) == pytest.approx(n**3, rel=0.01)


@given(
    st.sampled_from([1, 20, 22, 100, 1400, 5000, 9000]),
    st.sampled_from([2, 50, 10**6]),
    st.sampled_from([0, 0.5, 0.99]),
    st.sampled_from([np.float32, np.float64]),
    seeds,
)
def test_a_row_is_ranked_as_a_stable_sort_would(isa, k, n_levels, denied, dtype, seed):
    rng, n = np.random.default_rng(seed), 9000 + seed % 99
    row = rng.integers(-n_levels // 2, n_levels // 2, n).astype(dtype)
    row = np.sort(row) if seed % 3 == 0 else row
    deny = np.flatnonzero(rng.random(n) < denied).astype(np.int32)
    order, places = _native.kernels.restrict_order(rng.permutation(n).astype("i4"), n, None, deny)
    assert (places[order] == np.arange(n - len(deny))).all()
    assert (places[deny] == -1).all()
    expected = order[np.argsort(-row[order], kind="stable")[:k]]
    selection = _native.kernels.Selection(1, k, order, places, None, None, None)
    (items,), (scores,) = selection.top_of(row[None].copy())
    assert items.tolist() == expected.tolist() + [-1] * (k - len(expected))
    assert (scores[: len(expected)] == row[expected]).all()


@given(
    st.sampled_from([17, 33, 100, 2048, 4096, 4097]),
    st.sampled_from([1e-320, 1e-301, 1e-290, 1.0, 1e299, 1.7e308]),
    st.sampled_from([0.0, 1.0]),
    st.sampled_from([1, 9, 99]),
    seeds,
)
def test_scores_of_any_spread_are_sorted(isa, k, size, offset, power, seed):
    rng, order = np.random.default_rng(seed), np.arange(4097, dtype=np.int32)
    row = offset + size * rng.uniform(-1, 1, len(order)) ** power
    selection = _native.kernels.Selection(1, k, order, order, None, None, None)
    selection.offer_pairs(Rows(np.array([0, len(row)]), order, row, len(row)), 1)
    items, scores = np.empty((1, k), np.int32), np.empty((1, k))
    selection.drain(items, scores, 1)
    assert items[0].tolist() == np.argsort(-row, kind="stable")[:k].tolist()


@given(st.sampled_from([1, 5, 2**32]), seeds)
def test_the_least_keys_of_each_row_are_kept(isa, n_levels, seed):
    rng, counts = np.random.default_rng(seed), [0, 1, 2, 32, 33, 0, 700, 5000, 0]
    keys = [rng.integers(n_levels, size=count) for count in counts]
    quotas = np.array([rng.integers(count + 1) for count in counts])
    least = [np.sort(np.argsort(k, kind="stable")[:q]) for k, q in zip(keys, quotas, strict=True)]
    columns = np.concatenate([np.arange(count, dtype=np.int32) for count in counts])
    rows = Rows(np.cumsum([0, *counts]), columns, columns + 0.5, 5000)
    kept = rows.where(_native.kernels.mark_least(rows.indptr, np.concatenate(keys), quotas))
    assert np.diff(kept.indptr).tolist() == quotas.tolist()
    assert kept.indices.tolist() == np.concatenate(least).tolist() == (kept.values - 0.5).tolist()


@pytest.mark.parametrize("by_pairs", [False, True])
@pytest.mark.parametrize("n_users", [1, 3, 200])
def test_candidates_by_either_route(monkeypatch, pieces, by_pairs, n_users):
    X, rng = interactions(200, 150, kind="ratings"), np.random.default_rng(0)
    monkeypatch.setattr(DenseWeights, "prefers_pairs", lambda *_: by_pairs)
    mask, boost = rng.random((n_users, 150)) < 0.1, rng.uniform(0, 2, 150)
    options = {"candidates": [*map(np.flatnonzero, mask)], "boost": boost, "deny": [3]}
    top = EASE(20).fit(X).recommend(range(n_users), **options)
    eligible = mask & (dense(X)[:n_users] == 0) & (np.arange(150) != 3)
    assert_top(top, boosted((X @ textbook(X, 20))[:n_users], boost), eligible)


@pytest.mark.parametrize(
    "at", [(0, 0), (31, 32), (32, 31), (127, 128), (299, 0), (5, 299), (299, 299)]
)
def test_a_fault_anywhere_in_g_is_named(isa, at):
    X = interactions(100, 300)
    G = ease_native.gram(X) + np.eye(300)
    G[at] = np.nan
    with pytest.raises(ValueError, match=f"nan at row {at[0]}, column {at[1]};"):
        EASE().fit_gram(G)
    G[at] = G[at[::-1]] + 50
    if at[0] != at[1]:
        with pytest.raises(ValueError, match=rf"symmetric, but G\[{min(at)}, {max(at)}\]"):
            EASE().fit_gram(G)
        G[at] = G[at[::-1]] + 1e-6
        assert_weights(EASE(19).fit_gram(G).weights(), textbook(X, 20))


def test_huge_values_do_not_hide_an_asymmetry():
    with pytest.raises(ValueError, match="symmetric"):
        EASE().fit_gram([[1e200, 1e199], [0, 1e200]])


@pytest.mark.skipif(sys.platform != "linux", reason="needs a sparse file")
def test_an_order_whose_square_passes_32_bits_is_still_cut_up(tmp_path):
    matrix, steps = np.memmap(tmp_path / "zeros", np.float32, "w+", shape=(46_341,) * 2), []
    np.fill_diagonal(matrix[:100, :100], 1)
    with pytest.raises(_lapack.NotDefinite):
        _lapack.invert(matrix, 0, _lapack.Job(steps.append, _square.LEAF, 1, 2**21, 1))
    assert steps


def test_an_unknown_user_has_no_entries(isa):
    # The row starts are a view, so that what lies before them would pass for a row.
    rows = Rows(np.array([0, 1, 2])[1:], np.array([0, 0], np.int32), None, 1)
    users, items = np.array([-1, 0], np.int32), np.zeros(2, np.int32)
    assert rows.find(users, items).tolist() == [-1, 1]
