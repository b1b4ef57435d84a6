"""Rows come back in the order of the files, which a sequence follows where times are equal."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ease_native import read_interactions
from ease_native.files import apply_minimums


def test_minimum_counts_keep_the_order_of_the_rows(tmp_path):
    """The files are large enough for several threads to share them."""
    rng, n_rows = np.random.default_rng(0), 400_000
    table = pa.table({name: rng.integers(n_rows // 8, size=n_rows) for name in ("user", "item")})
    paths = [tmp_path / "first.parquet", tmp_path / "second.parquet"]
    pq.write_table(table[:300_000], paths[0], row_group_size=50_000)
    pq.write_table(table[300_000:], paths[1])
    expected = apply_minimums(table, min_items=3)
    assert len(expected) < n_rows
    assert read_interactions(paths, min_items=3).equals(expected)
