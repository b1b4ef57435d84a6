"""Containers and column types are read whole and as they were meant, or are refused."""

import collections
import datetime
import pickle
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp

from ease_native import EASE, GramAccumulator
from ease_native.evaluation import holdout, split_items
from tests.oracle import B_OF_T, T, assert_same, assert_weights

USERS, ITEMS = T.nonzero()
IDS = {"user": "u", "item": "i"}
RATINGS = [
    pd.Series({2: 1}),
    pd.Series({2: 1.0, 0: 2.0}, name="rating"),
    pd.Series({2: Decimal(1)}),
    pd.Series([2, 1]).rename_axis("item"),
]


@pytest.mark.parametrize("ratings", RATINGS)
def test_a_series_of_ratings_is_not_read_as_ids(known, ratings):
    for ask in (
        lambda: known.recommend(histories=[ratings]),
        lambda: known.recommend([0], candidates=[ratings]),
        lambda: known.recommend([0], exclude=[ratings]),
        lambda: known.explain(ratings, 1),
    ):
        with pytest.raises(TypeError, match=r"tolist\(\) or its to_dict\(\)"):
            ask()


def test_a_column_of_ids_is_read_whatever_its_index():
    orders = pd.DataFrame({"u": USERS, "i": ITEMS})
    model = EASE(1).fit(orders, **IDS)
    columns = [own["i"] for _, own in orders.groupby("u")]
    assert_same(model.recommend(histories=columns), model.recommend())
    assert_same(model.recommend(deny=columns[1]), model.recommend(deny=[0, 2]))


@pytest.mark.parametrize("ids", [{1: True, 2: False}, pd.Series({2: 1}), pd.Series({2: True})])
def test_no_list_of_ids_takes_half_of_a_mapping(known, ids):
    for ask in (
        lambda: known.recommend(ids),
        lambda: known.recommend(allow=ids),
        lambda: known.recommend(deny=ids),
        lambda: known.similar_items(ids),
        lambda: known.forget(users=ids),
        lambda: EASE().fit(T, item_features={0: ids}),
    ):
        with pytest.raises(TypeError, match=r"values would be ignored|its values or its index"):
            ask()


def test_masks_and_boosts_that_could_mean_two_things(known):
    with pytest.raises(TypeError, match="allow must be a list of ids, but looks like a mask"):
        EASE().fit(np.eye(10)).recommend(allow=np.arange(10) % 2)
    with pytest.raises(ValueError, match="boost repeats items, such as 1"):
        known.recommend(boost=pd.Series([2, 3], index=[1, 1]))
    with pytest.raises(TypeError, match="item ids or row numbers"):
        EASE(1).fit_gram(T.T @ T, items=[1, 2, 3]).recommend(
            histories=[[1]], boost=pd.Series([1, 2, 3])
        )
    masked = np.ma.masked_array([1, 9, 2], [False, True, False])
    assert_same(known.recommend(boost=masked), known.recommend(boost={2: Decimal(2)}))


Rating = collections.namedtuple("Rating", "user item value")
TRIPLES = [(10, 100, 5), (10, 101, 3)]


@pytest.mark.parametrize(
    "records",
    [
        TRIPLES,
        [(0, 1), (1, 0)],
        [list(triple) for triple in TRIPLES],
        np.array(TRIPLES, float),
        [Rating(*triple) for triple in TRIPLES],
        [{"user": 1, "item": 2}],
        [["ann", "milk"]],
        np.array(TRIPLES, "i8,i8,f4"),
    ],
)
def test_records_are_not_read_as_a_matrix(known, records):
    for read in (EASE().fit, known.partial_fit, GramAccumulator().add, split_items):
        with pytest.raises(TypeError, match=r"one record per .*DataFrame.*csr_array"):
            read(records)
    assert len(EASE().fit(sp.csr_array(np.array(TRIPLES))).items_) == 3


def test_sparse_rows(known):
    row = sp.csr_array(T)[1] if sp.coo_array(T[1]).ndim == 1 else sp.csr_array(T[[1]])
    assert_same(known.recommend(histories=row), known.recommend(histories=T[[1]]))
    assert_same(known.recommend([3], exclude=row), known.recommend([3], exclude=[[0, 2]]))
    assert_same(known.recommend(histories=[row, row]), known.recommend(histories=T[[1, 1]]))
    np.testing.assert_array_equal(known.predict(row), known.predict(T[[1]]))


UUIDS = [uuid.UUID(int=(2 * n + 9) << 123) for n in range(6)]  # they end in zero bytes


def arrow_uuids(columns):
    return pa.table({k: pa.array([i.bytes for i in v], pa.uuid()) for k, v in columns.items()})


def duckdb_uuids(columns):
    rows = ", ".join(f"('{u}'::UUID, '{i}'::UUID)" for u, i in zip(*columns.values(), strict=True))
    return duckdb.sql(f"FROM (VALUES {rows}) AS orders(u, i)")


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pl.DataFrame,
        arrow_uuids,
        duckdb_uuids,
        lambda columns: pd.DataFrame(columns).astype("category"),
        lambda columns: arrow_uuids(columns).to_pandas(types_mapper=pd.ArrowDtype),
        lambda columns: pl.DataFrame({k: [i.bytes for i in v] for k, v in columns.items()}),
    ],
)
def test_uuids_come_back_as_they_went_in(make):
    orders = make({"u": [UUIDS[u] for u in USERS], "i": [UUIDS[i] for i in ITEMS]})
    model = EASE(1).fit(orders, **IDS)
    assert_weights(model.weights(), B_OF_T)
    assert (model.users_.tolist(), model.items_.tolist()) == (UUIDS[:4], UUIDS[:3])
    assert_same(model.recommend(histories=orders), model.recommend())
    top = model.recommend([UUIDS[1]], k=2)
    assert top.items.tolist() == [[UUIDS[1], None]]
    assert top.to_pandas()["item"].tolist() == top.to_arrow()["item"].to_pylist() == [UUIDS[1]]
    assert top.to_polars()["item"].to_list() == [str(UUIDS[1])]
    assert not model.recommend([str(UUIDS[1])], exclude=top.to_polars()).valid.any()
    train, test, _ = split_items(orders, **IDS)
    assert (len(train), len(test)) == (5, 3)
    assert EASE(1).fit(train, **IDS).users_.tolist() == UUIDS[:4]


@pytest.mark.parametrize(("first", "then"), [(str, uuid.UUID), (uuid.UUID, str)])
def test_a_uuid_and_its_text_are_one_id(first, then):
    def orders(spell, users, items):
        ids = [spell(str(i)) for i in UUIDS]
        return pd.DataFrame({"u": [ids[u] for u in users], "i": [ids[i] for i in items]})

    model = EASE(1).fit(orders(first, USERS, ITEMS), **IDS)
    model.partial_fit(orders(then, [0, 5, 5], [4, 4, 0])).forget(users=[then(str(UUIDS[3]))])
    fresh = EASE(1).fit(orders(first, [*USERS[:-1], 0, 5, 5], [*ITEMS[:-1], 4, 4, 0]), **IDS)
    assert model.users_.tolist() == fresh.users_.tolist()
    assert model.items_.tolist() == fresh.items_.tolist()
    assert_weights(model.weights(), fresh.weights())


def test_uuids_are_not_matched_with_other_text(shop):
    with pytest.raises(TypeError, match="of type UUID, but the ids it is matched with are of type"):
        shop.recommend(deny=UUIDS)
    with pytest.raises(TypeError, match=r"mixes ids of type str \('guest'\) and UUID"):
        EASE().fit(pd.DataFrame({"u": ["guest", UUIDS[0]], "i": 1}), **IDS)


def test_uuids_are_saved_and_pickled(tmp_path):
    orders = pd.DataFrame({"u": [UUIDS[u] for u in USERS], "i": [UUIDS[i] for i in ITEMS]})
    model = EASE(1).fit(orders, **IDS)
    model.save(tmp_path / "model.npz")
    for restored in (EASE.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert restored.history(UUIDS[1]) == {UUIDS[0]: 1, UUIDS[2]: 1}
        assert_same(restored.recommend(), model.recommend())


DAYS = [0, 10, 20, 10, 0, 20, 20, 10]


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([Decimal(day) for day in DAYS]),
        pd.Series(DAYS, dtype=object),
        pd.Series(DAYS, dtype="category"),
        pd.Series([str(1_701_011_200_000 + day) for day in DAYS]),
        pd.Series(pd.to_timedelta(DAYS, unit="D")),
        pd.Series([pd.Period("2024-01-01", "D") + day for day in DAYS]),
        pd.Series([f"202401{day + 1:02}" for day in DAYS]),
        pd.Series([datetime.datetime(2024, 1, day + 1) for day in DAYS], dtype=object),
        pl.Series([Decimal(day) for day in DAYS]),
        pl.Series(DAYS, dtype=pl.Object),
        pa.array([Decimal(day) for day in DAYS]),
        pa.array(DAYS).dictionary_encode(),
    ],
)
def test_time_columns(column):
    make = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
    orders = make[type(column).__module__.split(".")[0]]({"u": USERS, "i": ITEMS, "t": column})
    plain = pd.DataFrame({"u": USERS, "i": ITEMS, "t": DAYS})
    ours, expected = (EASE(1, half_life=10).fit(x, **IDS, time="t") for x in (orders, plain))
    assert_weights(ours.weights(), expected.weights())


def test_decimal_values(known):
    np.testing.assert_array_equal(known.predict([{1: Decimal("2.5")}]), known.predict([{1: 2.5}]))


def test_blank_ids_are_left_out_and_counted(table, purchases, shop):
    orders = table(
        {
            "customer": [*purchases["customer"], "", " ", "\xa0", "eve"],
            "product": [*purchases["product"], "milk", "tea", "eggs", ""],
        }
    )
    with pytest.warns(UserWarning, match="4 of the 12 rows of X have no 'customer' or no"):
        model = EASE(1).fit(orders, user="customer", item="product")
    assert_same(model.recommend(), shop.recommend())


def test_blank_text_is_no_tag(table, purchases, shop):
    for features in (
        {"milk": "", "eggs": [""]},
        table({"product": ["milk", "eggs"], "a": [""] * 2}),
    ):
        model = EASE(1).fit(
            table(purchases), user="customer", item="product", item_features=features
        )
        assert_weights(model.weights(), shop.weights())


def with_notes(orders, notes):
    return pa.table({**orders.to_dict("list"), "notes": notes})


@pytest.mark.parametrize(
    "convert",
    [
        lambda orders: duckdb.from_df(orders).select("*, [u, i] AS notes"),
        lambda orders: with_notes(orders, pa.array([["a"]] * 8, pa.list_(pa.string_view()))),
        lambda orders: with_notes(orders, pa.RunEndEncodedArray.from_arrays([8], ["a"])),
        lambda orders: pa.table(pl.DataFrame({"u": USERS, "i": ITEMS, "n": [{"a": ["b"]}] * 8})),
        lambda orders: with_notes(orders, pa.array(["a"] * 8, pa.string_view())).to_pandas(
            types_mapper=pd.ArrowDtype
        ),
        lambda orders: pa.record_batch(orders.to_dict("list")),
        lambda orders: pl.LazyFrame(orders.to_dict("list")),
    ],
)
def test_the_splits_take_what_fit_takes(convert):
    orders = pd.DataFrame({"u": USERS, "i": ITEMS})
    ours, expected = (split_items(x, **IDS).test for x in (convert(orders), orders))
    assert np.asarray(ours["i"]).tolist() == expected["i"].tolist()
    ours, expected = (holdout(x, **IDS, k=1)["recall@1"] for x in (convert(orders), orders))
    assert ours == expected


@pytest.mark.parametrize(
    "counts",
    [
        [[20, 11], [13, 30]],
        np.random.default_rng(0).poisson(20, (200, 3)),
        np.random.default_rng(0).integers(1, 101, (50, 4)),
    ],
    ids=["tiny", "play counts", "marks out of 100"],
)
def test_a_full_matrix_of_few_items_is_not_taken_for_records(counts):
    expected = EASE().fit(sp.csr_array(np.array(counts))).weights()
    np.testing.assert_array_equal(EASE().fit(counts).weights(), expected)


@pytest.mark.parametrize("highs", [(50, 50), (50, 50, 6), (900, 40, 100), (50, 50, 6, 10**9)])
def test_an_array_of_records_is_refused(highs):
    with pytest.raises(TypeError, match="one record per interaction"):
        EASE().fit(np.random.default_rng(0).integers(1, highs, (200, len(highs))))
