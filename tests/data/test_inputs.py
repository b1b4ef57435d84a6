"""Input means one thing, and ids come back as they went in."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp

import ease_native
from ease_native import EASE
from tests.oracle import B_OF_T, T, assert_same, assert_weights, textbook

USERS, ITEMS = T.nonzero()


def fit(data, **columns):
    return EASE(1).fit(data, user="u", item="i", **columns)


def test_a_matrix_is_summed_and_left_unchanged():
    data, indices = np.int8([100, 1, 100, 0, 3]), np.int32([1, 0, 1, 0, 1])
    X = sp.csr_array((data.copy(), indices.copy(), [0, 3, 5]))
    model = EASE(1).fit(X)
    assert_weights(model.weights(), textbook([[1, 200], [0, 3]], 1))
    model.recommend(histories=X, candidates=X, exclude=X)
    assert X.data.tolist() == data.tolist()
    assert X.indices.tolist() == indices.tolist()


def test_the_model_keeps_its_own_copy(known):
    X = sp.csr_array(T * 2.0)
    model = EASE(1).fit(X)
    before = model.recommend()
    X.indices[:], X.data[:] = 0, 7
    model.weights()[:] = 0
    model.precision_diagonal_[:] = 0
    assert_same(model.recommend(), before)
    with pytest.raises(ValueError, match="read-only"):
        model.items_[0] = 5


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array, sp.coo_array])
@pytest.mark.parametrize("index", [-1, 7, 2**32 + 1])
def test_a_corrupt_matrix_is_refused(form, index):
    X = form(T)
    field = "col" if form is sp.coo_array else "indices"
    indices = getattr(X, field).astype(np.int64)
    indices[1] = index
    if form is sp.coo_array and hasattr(X, "coords"):
        X.coords = X.row, indices
    else:
        setattr(X, field, indices)
    with pytest.raises(ValueError, match=r"ind(ex|ices)"):
        EASE().fit(X)


@pytest.mark.parametrize("X", [None, "file.csv", [1, 2], T * 1j, [["a"]], np.ones((2, 2, 2))])
def test_not_a_matrix(X):
    with pytest.raises(TypeError, match="two-dimensional matrix of real numbers"):
        EASE().fit(X)


def test_masked_values_are_no_interactions():
    assert_weights(ease_native.solve(np.ma.masked_array(np.ones((4, 3)), T == 0), 1), B_OF_T)


def test_values_are_summed(table):
    data = table({"u": [0, 0, 0, 1], "i": [0, 0, 1, 1], "v": np.int8([100, 100, 1, 3])})
    assert_weights(fit(data, value="v").weights(), textbook([[200, 1], [0, 3]], 1))
    assert_weights(fit(data).weights(), textbook([[1, 1], [0, 1]], 1))


def test_row_order_does_not_matter(table):
    ordered = fit(table({"u": USERS, "i": ITEMS}))
    assert_same(fit(table({"u": USERS[::-1], "i": ITEMS[::-1]})).recommend(), ordered.recommend())


def arrow_backed(array):
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


TEXT = [" A", "B ", "é\n\U0001f95b"]
INTEGERS = [-5, 7, 2**62 + 1]


@pytest.mark.parametrize(
    ("ids", "column"),
    [
        (TEXT, lambda ids: pd.Series(ids, dtype=object)),
        (TEXT, lambda ids: pd.Series(ids, dtype="string")),
        (TEXT, lambda ids: pd.Series(pd.Categorical(ids, ["unused", *TEXT[::-1]]))),
        (TEXT, lambda ids: pl.Series(ids, dtype=pl.Categorical)),
        (TEXT, lambda ids: pl.Series(ids, dtype=pl.Enum(["unused", *TEXT]))),
        (TEXT, lambda ids: pa.array(ids, pa.large_string())),
        (TEXT, lambda ids: pa.array(["unused", *ids]).dictionary_encode()[1:]),
        (TEXT, lambda ids: pa.chunked_array([ids[:1], ids[1:]])),
        (INTEGERS, lambda ids: pd.Series(ids, dtype="Int64")),
        (INTEGERS, lambda ids: pd.Series(ids, dtype=object)),
        (INTEGERS, lambda ids: pd.Series(pd.Categorical(ids, INTEGERS))),
        (TEXT, lambda ids: arrow_backed(pa.array([*ids, "unused"]).dictionary_encode())[:-1]),
        (TEXT, lambda ids: arrow_backed(pa.array(ids, pa.string_view()))),
        (TEXT, lambda ids: pa.table(pl.DataFrame({"i": pl.Series(ids, dtype=pl.Categorical)}))[0]),
        (INTEGERS, lambda ids: pa.array(ids, pa.decimal128(38))),
        (INTEGERS, lambda ids: pl.Series(ids, dtype=pl.Int128)),
        ([0, 1, 2], lambda ids: pa.array([-0.0, *ids[1:]], pa.float64())),
        (INTEGERS, pl.Series),
        (INTEGERS, pa.array),
        ([1, 2, 17850], lambda ids: pd.Series(ids, dtype=float)),
        ([1, 2, 17850], lambda ids: pl.Series([np.nan if i is None else float(i) for i in ids])),
        ([1, 2, 255], lambda ids: pl.Series(ids, dtype=pl.UInt8)),
        ([1, 2**63, 2**64 - 1], lambda ids: pa.array(ids, pa.uint64())),
    ],
)
def test_id_columns(ids, column, tmp_path):
    items = column([ids[i] for i in ITEMS] + [None])
    make = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
    data = make[type(items).__module__.split(".")[0]]({"u": np.r_[USERS, 0], "i": items})
    with pytest.warns(UserWarning, match="1 of the 9 rows"):
        fit(data).save(tmp_path / "model.npz")
    model = EASE.load(tmp_path / "model.npz")
    assert_weights(model.weights(), B_OF_T)
    assert [(i, type(i)) for i in model.items_.tolist()] == [(i, type(i)) for i in ids]
    top = model.recommend(histories=[[ids[1]]], k=3)
    assert top.items.tolist() == [[ids[0], ids[2], None if ids is TEXT else -1]]
    assert top.to_pandas()["item"].tolist() == [ids[0], ids[2]]
    assert top.to_polars()["item"].to_list() == [ids[0], ids[2]]
    assert top.to_arrow()["item"].to_pylist() == [ids[0], ids[2]]


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([22423, "85123A"], r"mixes ids of type int \(22423\) and str \('85123A'\)"),
        ([1.5, 2.0], "1.5 of type float"),
        ([True, False], "of type bool"),
        ([1e17, 2.0], "lost digits"),
        (np.float32([2e7, 1]), "lost digits"),
        (pd.to_datetime(["2020-01-01", "2020-01-02"]).as_unit("ns"), "of type datetime64"),
        ([2**70, 1], "beyond 64 bits"),
    ],
)
def test_unusable_ids(ids, message):
    with pytest.raises((TypeError, ValueError), match=f"column 'i'.*{message}"):
        fit(pd.DataFrame({"u": [1, 2], "i": ids}))


def test_column_errors(table):
    data = table({"u": [1, 2], "i": ["a", "b"], "v": [1.0, None]})
    with pytest.raises(ValueError, match=r"must name columns.*\['u', 'i', 'v'\]"):
        EASE().fit(data)
    with pytest.raises(ValueError, match="X needs one column named 'V', for the values"):
        fit(data, value="V")
    with pytest.raises(ValueError, match="both name"):
        EASE().fit(data, user="u", item="u")
    with pytest.raises(ValueError, match="nan at row 1, column 'v'"):
        fit(data, value="v")
    with pytest.raises(TypeError, match="'i' must hold numbers"):
        fit(data, value="i")
    with pytest.raises(TypeError, match="not a table"):
        ease_native.solve(data)
    with pytest.raises(TypeError, match="but X is ndarray"):
        fit(T)


def test_lazy_frames_and_numbered_columns():
    assert_weights(fit(pl.LazyFrame({"u": USERS, "i": ITEMS})).weights(), B_OF_T)
    headless = pd.DataFrame(np.c_[USERS, ITEMS], index=[5] * 8)
    assert_weights(EASE(1).fit(headless, user=0, item=1).weights(), B_OF_T)


def test_record_batches_and_repeated_or_nested_column_names():
    assert_weights(fit(pa.record_batch({"u": USERS, "i": ITEMS})).weights(), B_OF_T)
    for data in (
        pd.DataFrame(np.c_[USERS, ITEMS, USERS, USERS], columns=list("uixx")),
        pa.table([USERS, ITEMS, USERS, USERS], names=list("uixx")),
    ):
        assert_weights(fit(data).weights(), B_OF_T)
        with pytest.raises(ValueError, match="one column named 'x'"):
            fit(data, value="x")
    nested = pd.DataFrame({("id", "u"): USERS, ("id", "i"): ITEMS})
    model = copy.deepcopy(EASE(1).fit(nested, user=("id", "u"), item=("id", "i")))
    assert_same(model.recommend(histories=nested), model.recommend())


@pytest.mark.parametrize("dtype", [object, "category", "Sparse[int]", "Int8"])
def test_value_columns(dtype):
    data = pd.DataFrame({"u": [0, 0, 1], "i": [0, 1, 1], "v": pd.Series([2, 1, 3], dtype=dtype)})
    assert_weights(fit(data, value="v").weights(), textbook([[2, 1], [0, 3]], 1))


def test_gram_that_was_summed_in_float32():
    rng = np.random.default_rng(0)
    X = rng.random((50, 200), np.float32)
    G = (X.T * rng.random(50, np.float32)) @ X
    assert (G != G.T).any()
    P = np.linalg.inv((G.astype(float) + G.T) / 2 + 0.5 * np.eye(200))
    assert_weights(EASE(0.5).fit_gram(G).weights(), np.eye(200) - P / np.diag(P))


def test_integer_ids_in_any_form():
    model = EASE(1).fit_gram(T.T @ T, items=[30, 10, 20])
    for history in ([10, 5, 99], [np.int64(10), 2**70, None], np.full(100, 10)):
        assert model.recommend(histories=[history], k=2).items.tolist() == [[30, 20]]
    assert model.recommend(histories=[[]], k=1).items.tolist() == [[30]]


@pytest.mark.parametrize(
    ("G", "items", "message"),
    [
        (T, None, r"square.*\(4, 3\)"),
        (np.triu(T.T @ T), None, r"symmetric, but G\[0, 1\] is 2.0 and G\[1, 0\] is 0.0"),
        (sp.csr_array(np.tril(T.T @ T)), None, "symmetric"),
        ([[1, np.nan], [np.nan, 1]], None, "nan at row 0, column 1"),
        ([[1, 9], [9, 1]], None, "positive semidefinite"),
        (T.T @ T, ["a", "b"], "2 ids, but G has 3 rows"),
        (T.T @ T, ["a", "b", "a"], "repeated"),
    ],
)
def test_bad_gram(G, items, message):
    with pytest.raises(ValueError, match=message):
        EASE(1).fit_gram(G, items=items)


def test_gram_model_has_no_users():
    G = np.float32(T.T @ T)[::-1, ::-1].copy()
    model = EASE(1).fit_gram(G, items=["flour", "eggs", "milk"])
    assert (G[::-1, ::-1] == T.T @ T).all()
    assert model.users_ is None
    assert model.recommend(histories=[[]], k=3).items.tolist() == [["milk", "flour", "eggs"]]
    for users in (None, [0]):
        with pytest.raises(ValueError, match=r"no users.*fit_gram"):
            model.recommend(users)
