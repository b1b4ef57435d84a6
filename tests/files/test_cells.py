"""What a file's columns and cells mean, wherever in the file they stand."""

import datetime
import hashlib
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ease_native import files, read_interactions
from ease_native.files import _minimums, _sources

MOMENT = datetime.datetime(2017, 11, 14, 11, 37, 35)
SECONDS = 1510659455
N_CLEAN = 60

pytestmark = pytest.mark.filterwarnings("ignore:.*were left out")


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes a file, of which the reader's first look takes in only some twenty rows."""
    monkeypatch.setattr(_sources, "SAMPLE_CHARS", 200)

    def run(content, name="orders.csv", encoding="utf-8"):
        (tmp_path / name).write_text(content, encoding)
        return tmp_path / name

    return run


@pytest.fixture(params=["first", "last"])
def among(request, save):
    """Writes an odd row before or after many usual ones, and reads one column in sorted order."""

    def run(header, usual, odd, column, **options):
        rows = [odd, *[usual] * N_CLEAN] if request.param == "first" else [*[usual] * N_CLEAN, odd]
        table = read_interactions(save("\n".join([header, *rows]) + "\n"), **options)
        return sorted(set(table[column].to_pylist()))

    return run


@pytest.mark.parametrize(
    ("header", "rivals"),
    [
        ("Order Number,SKU,Item #", "'SKU' and 'Item #' could each be the item"),
        ("user_id,artist_id,track_name", "'artist_id' and 'track_name' could each be the item"),
        ("user,customer_id,item", "'user' and 'customer_id' could each be the user"),
        ("session_id,order_no,item", "'session_id' and 'order_no' could each be the user"),
    ],
)
def test_rival_columns_are_both_named(save, header, rivals):
    with pytest.raises(ValueError, match=rivals):
        read_interactions(save(f"{header}\n1,2,3\n"))


@pytest.mark.parametrize(
    "header",
    [
        "Customer ID,SKU,Product Name,Stock",
        "reviewerID,asin,reviewerName,order_id",
        "user_id:token,item_id:token,rating:float,x:token_seq",
    ],
)
def test_labels_and_types_are_no_rivals(save, header):
    assert read_interactions(save(f"{header}\n1,2,3,4\n")).to_pylist() == [
        {"user": "1", "item": "2"}
    ]


def test_users_in_one_file_and_orders_in_another_are_refused(save):
    paths = [save("customer,sku\n1,a\n", "a.csv"), save("order_id,sku\n1,b\n", "b.csv")]
    with pytest.raises(ValueError, match=r"'customer' in .*a\.csv, but 'order_id' in"):
        read_interactions(paths)


@pytest.mark.parametrize("word", ["\\N", "NULL", "None", "undefined"])
def test_guests_never_become_one_user(among, word):
    with pytest.warns(UserWarning, match=f"1 of the {N_CLEAN + 1} rows have no user"):
        assert among("user,item", "ann,milk", f"{word},tea", "user") == ["ann"]


def test_whether_ids_are_numbers_depends_on_all_of_them(among):
    assert among("user,item", "ann,1.0", "ann,1.5", "item") == ["1.0", "1.5"]
    assert among("user,item", "ann,10", "ann,10.0", "item") == ["10"]
    assert among("user,item", "ann,10", "ann,NA\nann,US", "item") == ["10", "NA", "US"]
    assert among("user,item", "ann,10", "ann,NA", "item") == ["10"]


def test_ids_are_spelled_alike_in_all_files(save):
    paths = [save("user,item\n7.0,a\n", "a.csv"), save("user,item\n7.0,a\nbo,a\n", "b.csv")]
    assert read_interactions(paths)["user"].to_pylist() == ["7", "7", "bo"]


def test_a_decimal_mark_counts_wherever_it_shows(among):
    assert among("user,item,n", "u,i,1.200", 'u,i,"0,5"', "value", value="n") == [0.5, 1200]
    assert among("user;item;n", "u;i;1,200", "u;i;0,5", "value", value="n") == [0.5, 1.2]
    with pytest.raises(ValueError, match=r"'1\.200', which has two readings"):
        among("user;item;n", "u;i;0.5", "u;i;0,5\nu;i;1.200", "value", value="n")


def test_the_unit_of_time_depends_on_all_rows(among):
    def times(usual, odd, **options):
        return among("user,item,time", f"u,i,{usual}", f"u,i,{odd}", "time", time=True, **options)

    assert times(SECONDS, 0) == times(0, SECONDS) == [datetime.datetime(1970, 1, 1), MOMENT]
    assert times(SECONDS, SECONDS * 1000) == [MOMENT]
    assert times(30_000, 70_000) == [30_000, 70_000]
    with pytest.raises(ValueError, match="give time_format= as seconds or number"):
        times(5_000_000, SECONDS)
    assert times(5_000_000, SECONDS, time_format="number") == [5_000_000, SECONDS]


def test_the_order_of_dates_depends_on_all_rows(among):
    with pytest.raises(ValueError, match="does not show the order of day, month and year"):
        among("user,item,date", "u,i,24/01/15", "u,i,24/01/16", "time", time=True)


def test_one_file_settles_another_unless_a_third_disagrees(save):
    rows = {"a": "1.200;01/02/2024", "b": "0,5;13/02/2024", "c": "1;02/13/2024", "d": None}
    a, b, c, empty = (
        save("user;item;n;date\n" + (f"u;i;{row}\n" if row else ""), f"{name}.csv")
        for name, row in rows.items()
    )
    first = read_interactions([empty, a, b], value="n", time=True).to_pylist()[0]
    assert (first["value"], first["time"]) == (1200, datetime.datetime(2024, 2, 1))
    with pytest.raises(ValueError, match=r"a\.csv: 'date' has '01/02/2024'"):
        read_interactions([a, b, c], time=True)


@pytest.mark.parametrize(
    ("cell", "time_format"),
    [
        (SECONDS * 10**6, None),
        (SECONDS * 10**9, None),
        ("Tue, 14 Nov 2017 11:37:35 GMT", None),
        ("Tue, 14 Nov 2017 12:37:35 +0100 (CET)", None),
        ("Tue Nov 14 03:37:35 -0800 2017", None),
        ("14/Nov/2017:12:37:35 +0100", "%d/%b/%Y:%H:%M:%S %z"),
        (SECONDS * 1000, "milliseconds"),
    ],
)
def test_units_and_spellings_of_time(save, cell, time_format):
    path = save(f"user;item;time\nu;i;{cell}\n")
    assert read_interactions(path, time=True, time_format=time_format)["time"].to_pylist() == [
        MOMENT
    ]


def test_a_time_that_cannot_be_read_names_the_option(save):
    with pytest.raises(ValueError, match=r"'14 of 11', which is not a date; .* time_format="):
        read_interactions(save("user,item,time\nu,i,14 of 11\n"), time=True)
    with pytest.raises(ValueError, match="'11 14, 2017', which is not a date"):
        read_interactions(save("user;item;reviewTime\nu;i;11 14, 2017\n"), time=True)
    path = save(f"user,item,time\nu,i,{SECONDS}000\n")
    with pytest.raises(ValueError, match="which is no date in seconds"):
        read_interactions(path, time=True, time_format="seconds")
    with pytest.raises(ValueError, match="time_format= must be a pattern"):
        read_interactions(path, time_format="YYYY")


@pytest.mark.parametrize(
    "content",
    [
        f"1::2::5::{SECONDS}",
        f"t_dat,customer_id,article_id\n{MOMENT},1,2",
        f'reviewerID,asin,reviewTime,unixReviewTime\n1,2,"11 14, 2017",{SECONDS}',
        f"user,item,date_updated,date_created\n1,2,2020-01-01,{MOMENT}",
        f"user,item,birth_date,watch_time,when\n1,2,1990-01-01,35,{MOMENT}",
        f"user:token,item:token,timestamp:float\n1,2,{SECONDS}.0",
    ],
)
def test_times_are_found(save, content):
    assert read_interactions(save(content + "\n"), time=True)["time"].to_pylist() == [MOMENT]


def test_times_are_never_made_up_or_picked_among_rivals(save):
    header = "user,item,release_date,play_time,cents,candidate"
    path = save(f"{header}\n1,2,2001-01-01,35,30000,{SECONDS}\n")
    assert read_interactions(path, time=True).column_names == ["user", "item"]
    with pytest.raises(ValueError, match="'date' and 'viewed_at' could each be the time column"):
        read_interactions(save("user,item,date,viewed_at\n1,2,2001-01-01,2002-01-01\n"), time=True)


def test_returns_are_no_purchases(save):
    path = save("CustomerID,StockCode,Quantity,Price\n1,a,-1,2\n1,b,2,2\n1,c,(3),2\n1,d,n/a,2\n")
    for options in ({}, {"value": "Price"}, {"where": "Price > 0"}):
        with pytest.warns(UserWarning, match="2 of the 4 rows have a negative quantity"):
            assert read_interactions(path, **options)["item"].to_pylist() == ["b", "d"]
    assert sum(map(len, files.stream_interactions(path))) == 2
    assert len(read_interactions(path, where="quantity IS NOT NULL")) == 4
    table = read_interactions(path, value="Quantity", where="StockCode != 'd'")
    assert table["value"].to_pylist() == [-1, 2, -3]


def test_values_of_zero_are_counted(save):
    with pytest.warns(UserWarning, match="1 of the 2 rows have the value 0"):
        table = read_interactions(save("user,item,rating\n1,a,0.0\n1,b,4\n"), value="rating")
    assert table["item"].to_pylist() == ["b"]


@pytest.mark.parametrize(
    "odd",
    ["u;9,78292E+12;1;{};x", "u;i;many;{};x", "u;i;1;never;x", ";i;1;{};x", "u;i;1;5000000;x"],
)
@pytest.mark.filterwarnings("error")
def test_the_filter_comes_before_every_check(among, odd):
    rows = "user;item;n;time;kind", f"u;i;1;{SECONDS};sale", odd.format(SECONDS)
    assert among(*rows, "time", value="n", time=True, where="n > 0 AND kind = 'sale'") == [MOMENT]


@pytest.mark.parametrize(
    "cells", [["a|b", "c"], ["a; b;a", "c"], ['"a, b"', "c", "a"], ["\"['a', 'b']\"", "['c']"]]
)
def test_several_tags_in_a_cell(save, cells):
    rows = "".join(f'{item},{cell},"Acme, Inc."\n' for item, cell in enumerate(cells))
    path = save(f"item,genres,brand\n{rows}")
    tags = files.read_tags(path, ["genres", "brand"])
    pairs = zip(tags["item"].to_pylist(), tags["feature 1"].to_pylist(), strict=True)
    assert list(pairs)[:3] == [("0", "a"), ("0", "b"), ("1", "c")]
    assert tags["feature 2"].drop_null().to_pylist() == ["Acme, Inc."] * len(cells)
    assert len(files.read_tags(path, ["brand"], separator=",")) == 2 * len(cells)


def test_tags_in_a_list_column(tmp_path):
    pq.write_table(pa.table({"item": [1], "tags": [["a, b", "c"]]}), path := tmp_path / "t.parquet")
    assert files.read_tags(path, ["tags"])["feature 1"].to_pylist() == ["a, b", "c"]


def test_a_chain_of_users_who_drop_out_one_after_another(save):
    core = [f"{user},{item}" for user in "ab" for item in ("x", "0")]
    chain = [f"{n},{n + step}" for n in range(20_000) for step in (0, 1)]
    table = read_interactions(
        save("\n".join(["user,item", *core, *chain])), min_items=2, min_users=2
    )
    assert sorted(f"{row['user']},{row['item']}" for row in table.to_pylist()) == sorted(core)


def test_following_the_drop_outs_agrees_with_rounds(save, monkeypatch):
    monkeypatch.setattr(_minimums, "MAX_ROUNDS", 0)
    draw = random.Random(0).randrange
    pairs = {(str(draw(60)), str(draw(80))) for _ in range(250)}
    path = save("user,item\n" + "".join(f"{user},{item}\n" for user, item in sorted(pairs)))
    for _ in range(len(pairs)):
        users, items = zip(*pairs, strict=True)
        pairs = {(u, i) for u, i in pairs if users.count(u) >= 3 and items.count(i) >= 2}
    table = read_interactions(path, min_items=3, min_users=2)
    assert {(row["user"], row["item"]) for row in table.to_pylist()} == pairs


def test_a_record_reads_the_next_export_alike(save, tmp_path):
    content = "Customer;SKU;Kind;n;Date\nzoë;1;tea;0,5;13/02/2024\n;1;tea;1;\nbo;1;tea;-1;\n"
    given = {"item": 3, "value": "N", "time": True, "where": "n > 0", "encoding": "cp1252"}
    read_interactions(
        save(content, encoding="cp1252"), record=(record := files.ReadingRecord()), **given
    )
    options = json.loads(json.dumps(record.options))
    assert options == {
        **{"user": "Customer", "item": "Kind", "value": "n", "time": "Date", "where": ["n > 0"]},
        "assume": {"encoding": "cp1252", "decimal": ",", "date_order": "dmy"},
    }
    assert record.left_out == {"filter": 1, "no_id": 1}
    row = {"user": "zoë", "item": "tea", "value": 1200, "time": datetime.datetime(2024, 2, 1)}
    small = "Customer;SKU;Kind;n;Date\nzoë;1;tea;1.200;01/02/2024\n"
    columns = {"customer": ["zoë"], "kind": ["tea"], "n": [1200], "date": [row["time"]]}
    pq.write_table(pa.table(columns), tmp_path / "next.parquet")
    for path in (save(small, "a.csv", "cp1252"), save(small, "b.csv"), tmp_path / "next.parquet"):
        assert read_interactions(path, **options).to_pylist() == [row]
    american = save("Customer,Kind,n,Date\nbo,tea,1.5,02/13/2024\n")
    assert read_interactions(american, **options)["time"][0].as_py().day == 13


def test_a_record_keeps_plain_numbers_plain(save):
    read_interactions(
        save("user,item,time\nu,i,19999\n"), time=True, record=(record := files.ReadingRecord())
    )
    table = read_interactions(save("user,item,time\nu,i,20000\n"), **record.options)
    assert table["time"].to_pylist() == [20000]


@pytest.mark.parametrize("streams", [False, True])
def test_a_file_that_was_read_before_is_skipped(save, streams):
    def n_rows(paths, record):
        if streams:
            return sum(map(len, files.stream_interactions(paths, record=record)))
        return len(read_interactions(paths, record=record))

    paths = [save(f"user,item\n{user},a\n", f"{n}.csv") for n, user in enumerate("xyy")]
    entries = [
        {"name": p.name, "sha256": hashlib.sha256(p.read_bytes()).hexdigest()} for p in paths
    ]
    record = files.ReadingRecord(known_digests=[entries[0]["sha256"]])
    assert n_rows(paths, record) == 1
    assert (record.files, record.skipped) == ([entries[1]], [entries[0], entries[2]])
    assert n_rows(paths[0], files.ReadingRecord(record.known_digests)) == 0
    assert n_rows(paths, None) == 3


@pytest.mark.parametrize(("kind", "large"), [("float32", 2**24), ("float64", 2**53)])
def test_floats_that_cannot_tell_ids_apart_are_refused(tmp_path, kind, large):
    users = pa.array([1.0, float(large)], kind)
    pq.write_table(pa.table({"user": users, "item": ["a", "b"]}), path := tmp_path / "o.parquet")
    with pytest.raises(ValueError, match="has lost digits"):
        read_interactions(path)
    assert read_interactions(path, where="item = 'a'")["user"].to_pylist() == [1]


@pytest.mark.parametrize(
    "text", ["user,item\n9007199254740994.0,a\n", '{"user": "9007199254740994.0", "item": "a"}\n']
)
def test_a_rounded_id_is_refused_although_it_needs_no_tidying(tmp_path, text):
    (path := tmp_path / "orders").write_text(text)
    with pytest.raises(ValueError, match="has lost digits"):
        read_interactions(path)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize("usual", ["7", "u7"])
def test_late_ids_are_tidied_in_json_and_parquet(tmp_path, suffix, usual):
    def last_users(cell):
        table = pa.table({"user": [usual] * 1500 + [cell], "item": ["a"] * 1501})
        files.write_tables([table], path := tmp_path / f"orders.{suffix}")
        return read_interactions(path)["user"].to_pylist()[1499:]

    assert last_users(" 8 ") == [usual, "8"]
    for missing in ("", None, "NULL"):
        with pytest.warns(UserWarning, match="1 of the 1,501 rows have no user"):
            assert last_users(missing) == [usual]


def test_accents_are_the_same_however_they_are_stored(among):
    assert among("user,item", "u,cr\xe8me", "u,cre\u0300me", "item") == ["cr\xe8me"]
