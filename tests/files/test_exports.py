"""Files as people really save them."""

import bz2
import datetime
import gzip
import json
import logging
import lzma
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from ease_native import read_interactions
from ease_native._runtime import _memory
from ease_native.files import _reader, _sources, read_columns, stream_interactions, write_tables

HEADER = ["Customer ID", "StockCode", "Price", "InvoiceDate", "Note"]
ROWS = [
    ["17850", "007", "1.5", "2024-01-13 08:30:00", "it's"],
    ["17850", "7", "1234.25", "2024-02-01 17:00:00", "a, b"],
    ["13047", "#7.0", "-2", "2024-03-02 00:00:00", '12" pizza'],
    ["12583", "café", "0.125", "2024-12-31 12:00:00", "o'clock"],
]
CLEAN = [
    {"user": u, "item": i, "value": float(v), "time": datetime.datetime.fromisoformat(t)}
    for u, i, v, t, _ in ROWS
]


def text(delimiter=",", header=HEADER, end="\n", pad="", always_quote=False, **changes):
    def cell(name, value):
        value = changes.get(name, str)(value)
        needed = always_quote or delimiter in value
        return pad + (f'"{value.replace(chr(34), chr(34) * 2)}"' if needed else value) + pad

    names = ("user", "item", "value", "time", "note")
    rows = [[cell("", name) for name in header]] * bool(header)
    rows += [list(map(cell, names, row)) for row in ROWS]
    return "".join(delimiter.join(row) + end for row in rows)


def dates(form):
    return text(time=lambda t: datetime.datetime.fromisoformat(t).strftime(form))


@pytest.fixture
def read(tmp_path):
    def run(content, name="orders.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_interactions(path, **options).to_pylist()

    return run


VARIANTS = {
    "clean": text(),
    "tabs": text("\t"),
    "bars": text("|"),
    "two colons": text("::"),
    "semicolons and decimal commas": text(";", value=lambda v: v.replace(".", ",")),
    "thousands": text(value=lambda v: f"{float(v):,}"),
    "German thousands": text(";", value=lambda v: f"{float(v):,}".translate({44: 46, 46: 44})),
    "currency": text(value=lambda v: f"(${v[1:]})" if v[0] == "-" else f"${v}"),
    "all quoted": text(always_quote=True),
    "quoted tabs": text("\t", always_quote=True),
    "byte-order mark": "\ufeff" + text(),
    "CRLF": text(end="\r\n"),
    "CR": text(end="\r"),
    "mixed endings": text().replace("\n", "\r\n", 2),
    "no last newline": text().rstrip(),
    "title": "Orders for 2024\n\n" + text(),
    "padded title": "Orders,,,,\nMade on,2025-01-01,,,\n" + text(),
    "Excel's hint": "sep=;\n" + text(";"),
    "blank lines": text(end="\n\n") + "  \n",
    "spaces": text(pad="  ", note=lambda _: "x"),
    "no-break spaces": text(user=lambda u: f"{u}\xa0", item=lambda i: f"\xa0{i}"),
    "trailing delimiters": text(end=",\n"),
    "other case": text(header=["customer_id", "STOCKCODE", "price ", "invoice date", "n"]),
    "ids as floats": text(user=lambda u: f"{u}.0"),
    "a line break in a cell": text(always_quote=True, note=lambda n: f"{n}\nmore"),
    "day first": dates("%d/%m/%Y %H:%M"),
    "month first": dates("%m/%d/%y %I:%M %p"),
    "dots": dates("%d.%m.%Y %H:%M:%S"),
    "month names": dates("%B %d, %Y %H:%M"),
    "ISO with a zone": dates("%Y-%m-%dT%H:%M:%SZ"),
    "spreadsheet serials": text(
        time=lambda t: str((pd.Timestamp(t) - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1))
    ),
    "compact": dates("%Y%m%d%H%M"),
    "an index": "".join(
        f"{n - 1 if n else ''},{row}" for n, row in enumerate(text().splitlines(True))
    ),
    "some ids as floats": text().replace("17850", "17850.0", 1),
    "Unix seconds": text(time=lambda t: str(int(pd.Timestamp(t).timestamp()))),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_text_variants(read, variant):
    assert read(VARIANTS[variant], value="price", time=True) == CLEAN


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda raw: pa.compress(raw, "zstd", asbytes=True)),
    ],
)
def test_compressed(read, suffix, pack):
    assert read(pack(text().encode()), f"o.csv.{suffix}", value=3, time="4") == CLEAN
    with pytest.raises(ValueError, match=f"o.csv.{suffix}"):
        read(pack((text() * 50).encode())[:-12], f"o.csv.{suffix}")


def test_patterns_and_odd_names(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.jsonl", "\n".join(json.dumps(row, default=str) for row in CLEAN))
    (tmp_path / "it's [1].csv").write_text(
        text(";", [*HEADER[:2], "Value", *HEADER[3:]], user=lambda u: f"{u}.0"), "utf-8"
    )
    (tmp_path / "it's 1.csv").write_text("user,item\nx,y\n")
    paths = [tmp_path / "*.zip", tmp_path / "it's [1].csv", tmp_path / "a.zip"]
    assert read_interactions(paths, value="value", time=True).to_pylist() == CLEAN * 2
    with pytest.raises(FileNotFoundError, match=r"no file .*\*\.tsv"):
        read_interactions(tmp_path / "*.tsv")
    with pytest.raises(IsADirectoryError, match="is a folder"):
        read_interactions(tmp_path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("padding", [0, 5000])
def test_encodings_are_named_and_never_guessed(read, encoding, padding):
    raw = (
        text()
        .replace("\n", "\n" + "1,a,1,2024-01-01,abcdefghijklmnop\n" * padding, 1)
        .encode(encoding)
    )
    with pytest.raises(ValueError, match="not UTF-8 text; name its encoding with encoding="):
        read(raw)
    assert read(raw, encoding=encoding, value="Price", time=True)[padding:] == CLEAN


def test_files_without_a_header(read):
    pairs = [{"user": "1", "item": "10"}, {"user": "2", "item": "20"}]
    assert read("1::10::5::978300760\n2::20::3::978302109\n", "ratings.dat") == pairs
    assert read("1 10\n2 20\n") == read("10,x,1\n20,y,2\n", user=3, item=1) == pairs
    with pytest.raises(ValueError, match=r"no obvious user column.* The columns are 1, 2, 3"):
        read("1,10,5\n2,20,3\n")
    with pytest.raises(ValueError, match="could be data or names; say which with header="):
        read("ann,milk\nbo,eggs\n")
    assert len(read("ann,milk\nbo,eggs\n", header=False)) == 2


def test_late_surprises_are_kept_or_named(read):
    start = "user,item,n\n" + "".join(f"{n},{n % 7},1\n" for n in range(30_000))
    late = read(start + "#1,007,1\nx'y,85123A,1\n")
    assert [list(row.values()) for row in late[-3:]] == [
        ["29999", "4"],
        ["#1", "007"],
        ["x'y", "85123A"],
    ]
    assert read(start + '"1,000",85123A,1\n', where="item != '4'")[-1] == {
        "user": "1,000",
        "item": "85123A",
    }
    with pytest.warns(UserWarning, match="2 of the 30,003 rows have no user"):
        assert read(start + " 5 ,\xa06,1\n ,1,\nNULL,1,1\n", value="n")[-1] == {
            "user": "5",
            "item": "6",
            "value": 1,
        }
    for row, message in {
        "1,2,3,4": "line 30002 has more than the 3 cells of the others: '1,2,3,4'",
        "1,2": "line 30002 has fewer than the 3 cells",
        '1,"2,3': "line 30002 has a quote that does not close",
        "1,2,many": "'n' has 'many', which is not a number",
        "1,2,": "'n' has an empty cell",
        '1,2,"1,234"': "'1,234', which has two readings; give the decimal mark as decimal=",
        "1.23457E+11,2,3": "has lost digits",
    }.items():
        with pytest.raises(ValueError, match=message.replace("+", r"\+")):
            read(f"{start}{row}\n5,5,5\n", value="n")
    assert read(f'{start}1,2,"1,234"\n', value="n", decimal=",")[-1]["value"] == 1.234


def test_a_point_may_group_thousands_unless_commas_separate_the_cells(read):
    assert read("user,item,n\n1,2,1.200\n", value="n")[0]["value"] == 1.2
    for delimiter in ";\t":
        with pytest.raises(ValueError, match="has two readings"):
            read("user,item,n\n1,2,1.200\n".replace(",", delimiter), value="n")


def test_rows_that_are_left_out_are_counted(read, caplog):
    caplog.set_level(logging.INFO)
    content = "Report\nuser,item\n1,a\n,b\nNA,c\n,\nuser,item\n2,NA\n"
    with pytest.warns(UserWarning, match="left out") as caught:
        assert read(content) == [{"user": "1", "item": "a"}, {"user": "2", "item": "NA"}]
    assert [str(warning.message) for warning in caught] == [
        "3 of the 6 rows have no user or no item and were left out",
        "1 of the 6 rows repeat the header and were left out",
    ]
    for said in (
        "delimiter ','",
        "header in row 2",
        "'Report'",
        "'NA' in 'item' is taken as an id",
    ):
        assert said in caplog.text


def test_day_and_month_are_never_guessed(read, monkeypatch):
    content = "user,item,date\n" + "1,a,01/02/2024\n" * 50
    with pytest.raises(ValueError, match=r"'01/02/2024', and does not show .* date_order="):
        read(content, time=True)
    assert read(content, time=True, date_order="mdy")[0]["time"].month == 1
    with pytest.raises(ValueError, match="order of day, month and year"):
        read("user,item,date\n1,a,24-01-15\n", time=True)
    assert read("user,item,date\n1,a,24-01-15\n", time=True, date_order="ymd")[0]["time"].day == 15
    monkeypatch.setattr(_sources, "SAMPLE_CHARS", 100)
    assert read(content + "1,a,13/02/2024\n", time=True)[0]["time"].month == 2
    with pytest.raises(ValueError, match="'02/13/2024', which is not a date"):
        read(content + "1,a,02/13/2024\n", time=True, date_order="dmy")


def test_columns_that_are_missing_or_doubtful(read):
    with pytest.raises(
        ValueError, match=r"no column 'Qty'.* 1 'Customer ID', 2 'StockCode', 3 'Pri"
    ):
        read(text(), value="Qty")
    with pytest.raises(
        ValueError, match="'user_id' and 'customer_id' could each be the user column"
    ):
        read("user_id,customer_id,item\n1,2,3\n")
    with pytest.raises(ValueError, match="name the same column"):
        read(text(), user=1, item=1)
    with pytest.raises(ValueError, match="is empty"):
        read("")
    with pytest.raises(ValueError, match="header has 2 names, but the rows have 3 cells"):
        read("user,item\n1,2,3\n2,3,4\n")
    odd = """x'); DROP TABLE t; --"""
    assert read(f'"{odd}",{{b}}\n1,2\n', user=odd, item="{b}") == [{"user": "1", "item": "2"}]


@pytest.mark.parametrize(
    ("where", "items"),
    [
        ("Price > 0", "007 7 café"),
        ("price > 200 or stockcode = '007'", "007 7"),
        ("2 < PRICE", "7"),
        ("StockCode NOT LIKE '#%' AND \"customer id\" <> 17850", "café"),
        ("StockCode IN ('7', 'café')", "7 café"),
        ("InvoiceDate BETWEEN '2024-02-01' AND '2024-04-01'", "7 #7.0"),
        ("month(InvoiceDate) = 12 or length(StockCode) = 1", "7 café"),
        ("Note = 'it''s'", "007"),
        ("Price > '5'", "7"),
        ("InvoiceDate >= '2024-3-1'", "#7.0 café"),
        ("InvoiceDate::date = '2024-02-01' OR CAST(InvoiceDate AS DATE) > '2024-12-01'", "7 café"),
        ("\"Customer ID\" != '17850.0'", "#7.0 café"),
        ("StockCode != 7", "#7.0 café"),
        (["Price > 0", "Price < 2"], "007 café"),
    ],
)
def test_row_filter(read, where, items):
    content = text(
        ";",
        value=lambda v: v.replace(".", ","),
        time=lambda t: pd.Timestamp(t).strftime("%d/%m/%Y"),
    )
    assert [row["item"] for row in read(content, where=where)] == items.split()


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("Qty > 0", "names no column in 'Qty'"),
        ("Price > 0; DROP TABLE x", "one condition"),
        ("InvoiceDate >= '12/1/2024'", "letter by letter"),
        ("user = 1", "names no column in 'user'"),
        ("Price >", "not a condition in SQL"),
        ("StockCode > 0", "'StockCode' has '#7.0', which is not a number"),
    ],
)
def test_mistakes_in_a_filter(read, where, message):
    with pytest.raises(ValueError, match=message):
        read(text(), where=where)


def test_a_filter_compares_exactly_and_knows_what_is_missing(read):
    content = "user,item,a,b\n1234567890123456789,x,3,3.0\n1234567890123456788,y,NaN,NA\n"
    for where in ("user != 1234567890123456788", "a > 0", "a = b", "b IS NOT NULL"):
        assert [row["item"] for row in read(content, where=where)] == ["x"]


def test_data_is_never_taken_for_a_title_or_a_header(read):
    numbered = {"user": 1, "item": 2}
    assert len(read("al,apple,,\nbo,pear,3,x\ncy,fig,4,y\n", **numbered, header=False)) == 3
    assert len(read("Exported:,2024-01-01,\nuser,item,2024\n1,a,1\n2,b,1\n", **numbered)) == 2
    with pytest.raises(ValueError, match="could be data or names"):
        read("al,apple,NA\nbo,pear,3\n", **numbered)


@pytest.mark.parametrize(
    "content",
    ["7\n8", "user\n7\n8", ",user_id\n0,7\n1,8", "7,\n8,", "user,\n7,\n8,", "7\t\n8\t", "7.0\n8.0"],
)
def test_lists_of_ids(tmp_path, content):
    (tmp_path / "ids.csv").write_text(content)
    assert read_columns(tmp_path / "ids.csv", {"user": None})["user"].to_pylist() == ["7", "8"]


@pytest.mark.parametrize(
    "content", ['"","x"\n"1",7', ",0\n0,7\n1,8", "0,7\n1,8", "7\n8\n9,2024-01-01"]
)
def test_a_doubtful_list_of_ids_is_refused(tmp_path, content):
    (tmp_path / "ids.csv").write_text(content)
    with pytest.raises(ValueError, match=r"no obvious user column|fewer than"):
        read_columns(tmp_path / "ids.csv", {"user": None})


def test_what_r_writes(read):
    with pytest.warns(UserWarning, match="1 of the 3 rows have no user"):
        assert [row["user"] for row in read("user,item\n5,a\nNA,b\n1e+05,d\n")] == ["5", "100000"]


def test_stray_quotes_never_swallow_rows(read):
    start = 'user\titem\tsong\n1\ta\t"Heroes"\n' + "2\tb\tx\n" * 30_000
    with pytest.raises(ValueError, match="from one stray quote to another"):
        read(start + '3\tc\t"7 inch\n4\td\tx\n5\te\t12"\n')


def test_minimum_counts_hold_together(read):
    pairs = ["a,x", "a,y", "b,x", "b,y", "c,y", "c,z", "c,z", "d,z"]
    kept = read("\n".join(["user,item", *pairs]), min_items=2, min_users=2)
    assert sorted(f"{row['user']},{row['item']}" for row in kept) == pairs[:4]


def test_json_and_parquet_keep_their_types(read, tmp_path):
    records = [{**row, "user": int(row["user"])} for row in CLEAN]
    lines = [json.dumps(row, default=str, ensure_ascii=False) for row in records]
    columns = {"value": "value", "time": True}
    for content in ("\n".join(lines), "\ufeff" + "\r\n\r\n".join(lines), f"[{','.join(lines)}]"):
        assert read(content, "o.jsonl", **columns) == records
    late = '{"user": 1, "item": "a"}\n' * 2000 + '{"item": 7, "user": "007", "more": []}'
    assert read(late, "o.jsonl")[-2:] == [{"user": "1", "item": "a"}, {"user": "007", "item": "7"}]
    with pytest.raises(ValueError, match="'item' holds lists or objects"):
        read('{"user": 1, "item": [1]}', "o.jsonl")
    with pytest.raises(ValueError, match=r"o.jsonl"):
        read(late + "\n{oops", "o.jsonl")
    for user_type in ("int32", "float64"):
        pq.write_table(
            pa.Table.from_pandas(pd.DataFrame(records).astype({"user": user_type})),
            tmp_path / "o.parquet",
        )
        assert read_interactions(tmp_path / "o.parquet", **columns).to_pylist() == records
    (tmp_path / "o.csv").write_text(text(), "utf-8")
    assert (
        read_interactions([tmp_path / "o.parquet", tmp_path / "o.csv"])["user"][0].as_py()
        == "17850"
    )


def test_workbooks(tmp_path):
    def write(*sheets):
        with xlsxwriter.Workbook(
            path := tmp_path / "o.xlsx", {"default_date_format": "d/m/yy"}
        ) as book:
            book.add_worksheet("Notes").write_column(0, 0, ["Read", "me"])
            book.add_worksheet("Totals").write_row(0, 0, [1, 2])
            book.get_worksheet_by_name("Totals").write_row(1, 0, [3, 4])
            for name in sheets:
                sheet = book.add_worksheet(name)
                sheet.write(1, 1, "Orders")
                sheet.write_row(3, 1, HEADER)
                for number, row in enumerate(CLEAN):
                    sheet.write_row(4 + number, 1, [int(row["user"]), *list(row.values())[1:], "x"])
        return path

    assert read_interactions(write("A"), value="Price", time=True).to_pylist() == CLEAN
    with pytest.raises(ValueError, match=r"several sheets.* choose with sheet="):
        read_interactions(write("A", "B"))
    assert len(read_interactions(write("A", "B"), sheet=["A", "B"])) == 8
    (tmp_path / "o.xlsx").write_text(text(), "utf-8")
    with pytest.raises(ValueError, match="cannot be read as a workbook"):
        read_interactions(tmp_path / "o.xlsx")


@pytest.mark.parametrize("name", ["o.csv", "o.jsonl", "o.parquet"])
def test_a_file_beyond_memory_is_refused_before_it_is_read(tmp_path, monkeypatch, name):
    write_tables([pa.table({"user": ["ann"] * 50_000, "item": ["milk"] * 50_000})], tmp_path / name)
    needed, require = [], _memory.require
    monkeypatch.setattr(
        _memory, "require", lambda size, *a: needed.append(size) or require(size * 1e9, *a)
    )
    with pytest.raises(MemoryError, match=rf"Reading .*{name} needs .* as fit --stream does"):
        read_interactions(tmp_path / name)
    assert needed == [pytest.approx(50_000 * (8 + 3 + 8 + 4), rel=0.1)]


def test_streamed_batches_hold_their_users_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(_reader, "BATCH_ROWS", 7)
    monkeypatch.setattr(_reader, "MAX_BUCKETS", 4)
    rows = [(str(n % 13 if n % 2 else 0), str(n)) for n in range(100)]
    (path := tmp_path / "o.csv").write_text("user,item\n" + "".join(f"{u},{i}\n" for u, i in rows))
    batches = [batch.to_pylist() for batch in stream_interactions(path)]
    assert len(batches) > 4
    assert sorted(tuple(row.values()) for batch in batches for row in batch) == sorted(rows)
    assert sum(len({row["user"] for row in batch}) for batch in batches) == 13
