"""A file that is damaged, or beyond a limit, is refused, and no row vanishes without a word."""

import bz2
import gzip
import io
import lzma
import os
import signal
import stat
import tempfile
import threading
import time
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from ease_native import read_interactions
from ease_native._runtime import _memory
from ease_native.files import _database, _delimited, _errors, _packing, stream_interactions

ROWS = "".join(f"{n},{n * 7919 % 1009}\n" for n in range(20_000))
TEXT = ("user,item\n" + ROWS).encode()


def zipped(content, name="o.csv"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def workbook(cells):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for place, value in {"A1": "user", "B1": "item", **cells}.items():
            sheet.write(place, value)
    return buffer.getvalue()


PACKERS = {
    "gz": lambda content: gzip.compress(content, 1),
    "bz2": lambda content: bz2.compress(content, 1),
    "xz": lambda content: lzma.compress(content, preset=0),
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": zipped,
}


@pytest.fixture
def read(tmp_path):
    def run(content, name="o.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_interactions(tmp_path / name, **options)

    return run


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_packed_file_that_was_cut_is_refused(read, suffix):
    packed = PACKERS[suffix](TEXT)
    assert len(read(packed, f"o.csv.{suffix}")) == len(read(packed, "unnamed")) == 20_000
    for length in (0, len(packed) * 3 // 4, len(packed) - 1):
        with pytest.raises(ValueError, match=rf"o\.csv\.{suffix} is damaged"):
            read(packed[:length], f"o.csv.{suffix}")


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_damage_to_a_second_stream_is_refused(read, suffix):
    first, second = PACKERS[suffix](b"user,item\n1,a\n"), PACKERS[suffix](b"2,b\n")
    assert read(first + second, f"o.{suffix}")["item"].to_pylist() == ["a", "b"]
    with pytest.raises(ValueError, match="is damaged"):
        read(first + b"?" + second[1:], f"o.{suffix}")


def test_a_changed_digit_fails_the_checksum(read):
    stored = gzip.compress(TEXT, 0).replace(b"\n19999,", b"\n19998,")
    with pytest.raises(ValueError, match="is damaged"):
        read(stored, "o.csv.gz")
    whole = zipfile.ZipFile(io.BytesIO(workbook({"A2": 123456, "B2": 1})))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in whole.namelist():
            archive.writestr(name, whole.read(name) + b" " * 20_000)
    with pytest.raises(ValueError, match="is damaged"):
        read(buffer.getvalue().replace(b"123456", b"123457"), "o.xlsx")


def test_other_formats_that_were_cut_are_refused(read):
    pq.write_table(pa.table({"user": [1], "item": [2]}), buffer := io.BytesIO())
    for name, content in {
        "o.parquet": buffer.getvalue()[:-9],
        "o.xlsx": workbook({"A2": 1, "B2": 2})[:-30],
        "o.json": '[{"user": 1, "item": 2},\n',
        "o.jsonl": '{"user": 1, "item": 2}\n{"user": 1, "it',
    }.items():
        with pytest.raises(ValueError, match=rf"{name}.* cut short"):
            read(content, name)


def test_a_block_of_zeros_is_refused(read):
    with pytest.raises(ValueError, match="it is damaged"):
        read(TEXT + b"1,2" + bytes(4096) + b"3\n")


@pytest.mark.parametrize("end", ["", "\n", "\n3,4\n"])
def test_a_huge_line_is_refused(read, end):
    size = 40_000_000 if end == "" else _delimited.MAX_LINE_BYTES
    with pytest.raises(ValueError, match="line that reaches the limit of 2,000,000 bytes"):
        read(TEXT + b"1," + b"x" * size + end.encode())


def test_a_long_first_line_is_read_as_a_later_one_is(read):
    table = read(f'user,item,note\n1,a,"{"x" * 300_000}"\n2,b,y\n')
    assert table["item"].to_pylist() == ["a", "b"]


@pytest.mark.parametrize("n_between", [0, 5000])
@pytest.mark.parametrize("start", ["", ROWS], ids=["early", "late"])
def test_two_stray_quotes_swallow_no_rows(read, start, n_between):
    content = f'user,item\n{start}1,"7 inch\n' + "2,b\n" * n_between + '3,12"\n4,d\n'
    with pytest.raises(ValueError, match=r"'7 inch' may run .* quote='none' .* quote='double'"):
        read(content)
    n_before = start.count("\n")
    assert len(read(content, quote="none")) == n_before + n_between + 3
    assert len(read(content, quote="double")) == n_before + 2


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_stray_quotes_are_found_with_any_line_ending_and_when_streaming(tmp_path, end):
    (path := tmp_path / "o.csv").write_text('user,item\n1,"7 inch\n3,12"\n4,d', newline=end)
    with pytest.raises(ValueError, match="from one stray quote to another"):
        list(stream_interactions(path))


def test_prose_of_several_lines_is_one_cell(read):
    table = read('user,item,note\n1,a,"Good.\nBuy it"\n2,b,"Hm.\nRed, big, cheap"\n')
    assert table["item"].to_pylist() == ["a", "b"]


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_file_that_grows_too_much_is_refused(read, monkeypatch, suffix):
    monkeypatch.setattr(_packing, "FREE_BYTES", 1000)
    monkeypatch.setattr(_packing, "MAX_GROWTH", 50)
    with pytest.raises(ValueError, match=r"grows more than 50 times .* unpack it first"):
        read(PACKERS[suffix](b"user,item\n" + b"1,1\n" * 100_000), f"o.csv.{suffix}")


def test_limits_on_json(read):
    def nested(depth):
        return '{"user": 1, "item": "[[", "x": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}\n"

    assert len(read(nested(64), "o.jsonl")) == 1
    for content in (nested(65), nested(2) * 2000 + nested(5000)):
        with pytest.raises(ValueError, match="nested more than 64 deep"):
            read(content, "o.jsonl")


def test_a_far_cell_does_not_exhaust_memory(read, monkeypatch):
    monkeypatch.setattr(_memory, "available", lambda: 1e9)
    with pytest.raises(MemoryError, match="Delete the cells that lie far from the table"):
        read(workbook({"A2": 1, "B2": 2, "ZZ100000": "note"}), "o.xlsx")


def test_long_numbers_in_a_workbook_are_no_ids(read):
    ids = {f"A{n}": 12345678901234560 + n for n in (2, 3, 4)}
    items = {"B2": "a", "B3": "b", "B4": "c"}
    with pytest.raises(ValueError, match=r"lost digits.* export the ids as text"):
        read(workbook(ids | items), "o.xlsx")
    texts = {place: str(number) for place, number in ids.items()}
    table = read(workbook(texts | items | {"C1": "card", "C2": 10**17}), "o.xlsx")
    assert table["user"].to_pylist() == list(texts.values())


def test_temporary_copies_are_private_and_removed(read, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    modes, survey = [], _delimited.survey

    def spy(path, *others):
        modes.append(stat.S_IMODE(os.stat(os.path.dirname(path)).st_mode))
        return survey(path, *others)

    monkeypatch.setattr(_delimited, "survey", spy)
    with pytest.raises(ValueError, match="more than the 2 cells"):
        read(gzip.compress(TEXT + b"1,2,3\n", 1), "o.csv.gz")
    assert set(modes) == {0o700} or os.name == "nt"
    assert not list(temporary.iterdir())


@pytest.mark.parametrize("attempt", range(4))  # Chance decides which thread runs the query.
def test_ctrl_c_ends_a_query_with_a_keyboard_interrupt(attempt):
    ended, overdue = threading.Event(), threading.Event()

    def interrupt_once_busy(database):
        # Processor time shows that the query has begun, however loaded the machine is.
        start = time.process_time()
        while time.process_time() < start + 0.1:
            if ended.wait(0.02):
                return
        signal.raise_signal(signal.SIGINT)
        while not ended.wait(30):  # The test then fails, and does not hang.
            overdue.set()
            database.interrupt()

    def query():
        with _database.connect() as database, _errors.explained("o.csv"):
            endless = database.sql("SELECT max(hash(i)) FROM range(100_000_000_000) t(i)")
            threading.Thread(target=interrupt_once_busy, args=[database]).start()
            endless.fetchall()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            query()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        ended.set()
        signal.signal(signal.SIGINT, before)
    assert not overdue.is_set()


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e999"])
def test_an_infinite_value_is_refused(read, cell):
    with pytest.raises(ValueError, match=f"'n' has '{cell}', which is not a finite number"):
        read(f"user,item,n\n1,a,2\n2,b,{cell}\n".encode(), "o.csv", value="n")


def test_a_parquet_page_that_fails_its_checksum_is_refused(read):
    table, out = pa.table({"user": ["ann", "bob"], "item": ["tea", "jam"]}), io.BytesIO()
    pq.write_table(table, out, compression="none", write_page_checksum=True)
    assert read(out.getvalue(), "o.parquet") == table
    with pytest.raises(ValueError, match=r"o\.parquet is damaged.*checksum"):
        read(out.getvalue().replace(b"jam", b"ham", 1), "o.parquet")
