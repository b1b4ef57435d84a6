"""A table that Python's csv module writes in a random dialect is read back the same."""

import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ease_native import read_interactions

# Ids have letters at both ends, as spaces around them and a numeric look have rules of their own.
ids = st.text("ab7é,;|:\t \"'\\#", max_size=5).map(lambda middle: f"x{middle}z")
notes = st.text("ab ,;|\t\"'\\\n", max_size=8)
rows = st.lists(st.tuples(ids, ids, notes), min_size=1, max_size=6)
files = st.fixed_dictionaries(
    {
        "end": st.sampled_from(["\n", "\r\n", "\r"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "title": st.sampled_from(["", "Orders\n", "\nOrders\n\n"]),
        "order": st.permutations(range(3)),
        "is_packed": st.booleans(),
    }
)
delimiters = st.sampled_from(",;\t|")


def save(path, table, end, encoding, title, order, is_packed, **dialect):
    """Write the table, and return the options that its encoding needs."""
    text = io.StringIO(title, newline="")
    text.seek(0, io.SEEK_END)
    csv.writer(text, lineterminator="\n", **dialect).writerows(
        [row[at] for at in order] for row in [("user", "item", "note"), *table]
    )
    content = text.getvalue().replace("\n", end).encode(encoding)
    path.write_bytes(gzip.compress(content) if is_packed else content)
    return {} if encoding.startswith("utf-8") else {"encoding": encoding}


def pairs(path, **options):
    return [(row["user"], row["item"]) for row in read_interactions(path, **options).to_pylist()]


@pytest.fixture(scope="module", params=[12, pytest.param(500, marks=pytest.mark.slow)])
def seeded(request):
    return settings(max_examples=request.param, derandomize=True, deadline=None)


def test_a_named_dialect_is_read_back(tmp_path, seeded):
    quotes, escapes = ["double", "single"], ["doubled", "backslash"]

    @seeded
    @given(rows, files, delimiters, st.sampled_from(quotes), st.sampled_from(escapes))
    def check(table, file, delimiter, quote, escape):
        dialect = {"delimiter": delimiter, "quotechar": "'" if quote == "single" else '"'}
        if escape == "backslash":
            dialect |= {"doublequote": False, "escapechar": "\\", "quoting": csv.QUOTE_ALL}
        options = save(tmp_path / "o", table, **file, **dialect)
        found = pairs(tmp_path / "o", delimiter=delimiter, quote=quote, escape=escape, **options)
        assert found == [row[:2] for row in table]

    check()


def test_an_unnamed_dialect_is_read_back_or_asked_about(tmp_path, seeded):
    n_read = []

    @seeded
    @given(rows, files, delimiters, st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    def check(table, file, delimiter, quoting):
        options = save(tmp_path / "o", table, **file, delimiter=delimiter, quoting=quoting)
        try:
            found = pairs(tmp_path / "o", **options)
            n_read.append(1)
        except ValueError as error:
            if "quote='double' if it is one cell" not in str(error):
                raise
            found = pairs(tmp_path / "o", quote="double", **options)
        assert found == [row[:2] for row in table]

    check()
    assert len(n_read) > 0.8 * seeded.max_examples


def test_a_quoted_cell_whose_lines_could_be_rows_is_asked_about(tmp_path):
    (path := tmp_path / "o").write_text('user\tnote\titem\nann\t"\t\n\t"\ttea\n')
    with pytest.raises(ValueError, match=r"quote='none' if .* quote='double' if it is one cell"):
        pairs(path)
    assert pairs(path, quote="double") == [("ann", "tea")]
