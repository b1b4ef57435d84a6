"""Paths, Parquet folders, nested fields, lists, and what a filter can reach."""

import gzip
import hashlib
import json
import os
import threading

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ease_native import read_interactions
from ease_native.files import _database, _inputs


def pairs(path, **options):
    table = read_interactions(path, **options)
    return list(zip(table["user"].to_pylist(), table["item"].to_pylist(), strict=True))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        pq.write_table(pa.table(content), path)
    else:
        path.write_text(content, "utf-8")
    return path


def test_the_folders_above_a_file_change_nothing(tmp_path):
    own = write(tmp_path / "user=all" / "p.parquet", {"user": ["ann"], "item": ["a"]})
    other = write(tmp_path / "user=all" / "q.parquet", {"customer": ["bo"], "item": ["b"]})
    assert pairs([own, other]) == [("ann", "a"), ("bo", "b")]


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no such names")
@pytest.mark.parametrize("name", ["a*", "a?", "a\\[1]"])
def test_a_name_is_not_a_pattern(tmp_path, name):
    write(tmp_path / "a1", "user,item\nwrong,file\n")
    assert pairs(write(tmp_path / name, "user,item\nann,a\n")) == [("ann", "a")]


def test_a_folder_in_a_pattern_is_meant_as_written(tmp_path):
    write(tmp_path / "data1" / "o.csv", "user,item\nwrong,file\n")
    write(tmp_path / "data[1]" / "o.csv", "user,item\nann,a\n")
    assert pairs(tmp_path / "data[1]" / "*.csv") == [("ann", "a")]


def test_a_folder_of_parquet_parts(tmp_path):
    folder = tmp_path / "item=no" / "orders"
    for name in ("_SUCCESS", "user=007/.part-0.crc", "_temporary/0/part-9"):
        write(folder / name, "")
    write(folder / "user=007/day=1/part-0.snappy.parquet", {"sku": [b"caf\xc3\xa9"], "day": [5]})
    write(folder / "user=a%2Fb/day=2/000000_0", {"day": [6], "sku": [b"x"]})
    assert pairs(folder) == [("007", "café"), ("a/b", "x")]
    assert pairs(folder, where="day = 6") == [("a/b", "x")]
    write(folder / "user=8/part-0.parquet", "")
    with pytest.raises(IsADirectoryError, match="in it is not Parquet, or is damaged"):
        pairs(folder)
    write(folder / "_delta_log" / "0.json", "{}")
    with pytest.raises(ValueError, match="Delta Lake table, whose files may hold deleted rows"):
        pairs(folder)


@pytest.mark.parametrize("name", ["r.parquet.gzip", "r.gz.parquet", "r.parquet.gz", "r"])
def test_parquet_under_any_name(tmp_path, name):
    path = write(tmp_path / name, {"user": [b"ann"], "item": [7]})
    assert pairs(path) == [("ann", 7)]
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert pairs(path) == [("ann", 7)]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no named pipes among its files")
def test_a_pipe_has_the_digest_of_its_bytes(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[b"1,2\n"]).start()
    assert _inputs.fetch(str(pipe), tmp_path).digests == [hashlib.sha256(b"1,2\n").hexdigest()]


@pytest.mark.parametrize("name", ["o.jsonl", "o.parquet"])
def test_nested_fields(tmp_path, name):
    fields = [{"product_id": "007", "price": 2}, {"product_id": "b", "price": 0}]
    lines = "\n".join(json.dumps({"user": "ann", "properties": p}) for p in fields)
    columns = {"user": ["ann", "ann"], "properties": fields}
    path = write(tmp_path / name, lines if name == "o.jsonl" else columns)
    options = {"item": "properties.product_id", "where": "properties.price > 0"}
    assert pairs(path, **options) == [("ann", "007")]


def test_json_keys_and_types_come_from_every_record(tmp_path):
    path, start = tmp_path / "o.jsonl", '{"user": "ann", "item": "a"}\n' * 2000
    write(path, start + '{"user": "bo", "item": "b", "kind": "buy", "Kind": 1}')
    assert pairs(path, where="\"kind\" = 'buy'") == [("bo", "b")]
    write(path, start + '{"user": "bo", "item": ["b", "c"]}')
    with pytest.raises(ValueError, match="'item' holds lists or objects"):
        pairs(path)
    write(path, start + "[1, 2]")
    with pytest.raises(ValueError, match="must hold JSON objects"):
        pairs(path)


def test_an_object_whose_keys_are_ids_is_one_column(tmp_path):
    records = (json.dumps({"user": n, "item": 1, "seen": {n: 1}}) for n in range(1100))
    assert len(pairs(write(tmp_path / "o.jsonl", "\n".join(records)))) == 1100


def test_backslash_escapes(tmp_path):
    path = write(tmp_path / "o.csv", '"User-ID";"ISBN";"Book-Rating"\n"1";"\\"0456\\"";"0"\n')
    with pytest.raises(ValueError, match="give escape='backslash'"):
        pairs(path)
    assert pairs(path, escape="backslash") == [("1", '"0456"')]


@pytest.mark.parametrize(
    "content",
    ["milk,eggs,rye bread\ntea\n\nmilk,tea\n", "milk,eggs,rye bread\r\ntea,,\r\n,,\r\nmilk,tea,"],
)
def test_a_basket_on_each_line(tmp_path, content):
    path = write(tmp_path / "o.csv", content)
    with pytest.raises(ValueError, match="layout='baskets'"):
        pairs(path)
    lines = [(user.split("@")[0], item) for user, item in pairs(path, layout="baskets")]
    assert lines == [
        *[("1", "milk"), ("1", "eggs"), ("1", "rye bread")],
        *[("2", "tea"), ("4", "milk"), ("4", "tea")],
    ]
    other = write(tmp_path / "p.csv", "jam,tea\n")
    assert len({user for user, _ in pairs([path, other], layout="baskets")}) == 4


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("0 5 6 7\n1 5\n", {}),
        ("0,5,6,7\n1,5\n", {}),
        ("0\t5,6,7\n1\t5\n", {"delimiter": ","}),
        ("user,items\n0,5 6 7\n1,5\n", {"delimiter": " ", "header": True}),
    ],
)
def test_a_user_and_then_their_items(tmp_path, content, options):
    path = write(tmp_path / "train.txt", content)
    expected = [("0", "5"), ("0", "6"), ("0", "7"), ("1", "5")]
    assert pairs(path, layout="user-items", **options) == expected
    with pytest.raises(ValueError, match="say which" if options else "layout='user-items'"):
        pairs(path, layout="user-items" if options else None)


def test_two_delimiters_that_fit_are_both_named(tmp_path):
    path = write(tmp_path / "o.csv", "1,5|6\n2,7|8\n")
    with pytest.raises(ValueError, match=r"either '\|' or ',' could separate the cells"):
        pairs(path)
    assert pairs(path, delimiter=",") == [("1", "5|6"), ("2", "7|8")]


@pytest.mark.parametrize(("cell", "item"), [('"b"', "b"), ('"7 inch', '"7 inch')])
@pytest.mark.parametrize("n_before", [1, 15_000])
def test_quotes_mean_the_same_early_and_late(tmp_path, n_before, cell, item):
    content = "user\titem\n" + "ann\tabcdef\n" * n_before + f"bo\t{cell}\ncy\tc\n"
    assert pairs(write(tmp_path / "o.tsv", content))[-2:] == [("bo", item), ("cy", "c")]


def test_data_is_not_taken_for_a_header_or_for_titles(tmp_path):
    path = write(tmp_path / "o.csv", "guest,POST\n" + "12345,67890\n" * 15_000 + "guest,5\n")
    with pytest.raises(ValueError, match="could be data or names"):
        pairs(path, user=1, item=2)
    with pytest.raises(ValueError, match="could be data or titles"):
        pairs(write(path, "1,a\n2,b\nuser,item\n3,c\n"))


def test_a_filter_reaches_no_other_file(tmp_path):
    path, other = write(tmp_path / "o.csv", "user,item\n1,a\n"), write(tmp_path / "other.txt", "x")
    for where in (f"EXISTS (FROM read_text('{other}'))", "true) OR (true"):
        with pytest.raises(ValueError, match="without a subquery"):
            pairs(path, where=where)
    assert pairs(path, where="item != 'select; read_text'") == [("1", "a")]
    with _database.connect() as database:
        _database.confine(database, [os.path.realpath(path)], str(tmp_path / "temporary"))
        assert database.sql(f"SELECT count(*) FROM read_text('{path}')").fetchall() == [(1,)]
        with pytest.raises(duckdb.PermissionException):
            database.sql(f"FROM read_text('{other}')").fetchall()


def test_a_filter_tells_long_ids_apart_after_short_ones(tmp_path):
    late = "1234567890123456788,b\n1234567890123456789,c\n"
    path = write(tmp_path / "o.csv", "user,item\n" + "12345,abcde\n" * 15_000 + late)
    assert pairs(path, where="user = 1234567890123456788") == [("1234567890123456788", "b")]
