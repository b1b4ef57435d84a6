"""Where a command's results go: a terminal, a pipe, or a file that is none of its inputs."""

import glob
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ease_native
from ease_native._cli.groups import Output
from ease_native._cli.typed import Reader

SHOWN_ROWS = 200


def printable(text: str) -> str:
    """With control characters spelled out, so that no id can steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda m: repr(m[0])[1:-1], text)


def refuse_overwriting(output: Path | None, *inputs: Any) -> None:
    """Each input is a path, a pattern, a list of them, or None."""
    if output is None or not output.exists():
        return
    names = [str(name) for i in inputs if i for name in (i if isinstance(i, list) else [i])]
    for path in {*names, *(path for name in names for path in glob.glob(name, recursive=True))}:
        if os.path.exists(path) and output.samefile(path):
            raise ValueError(f"the output {output} would replace an input")


def check_target(target: Path, *inputs: Any) -> None:
    """Before the long part."""
    if not target.resolve().parent.is_dir() or (target.exists() and not target.is_file()):
        raise ValueError(f"cannot save to {target}: it must be a file in a folder that exists")
    refuse_overwriting(target, *inputs)


def show(tables: Iterable[Any], out: Output, reader: Reader | None = None) -> None:
    """To a terminal as a table, and to a file or pipe as data."""
    if out.titles and reader:
        titles = reader.by_item(out.titles, "title", out.title_column)
        tables = (_titled(table, titles) for table in tables)
    if out.path or out.format or not sys.stdout.isatty():
        return ease_native.files.write_tables(tables, out.path, out.format)
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    first = next(tables := iter(tables))
    rows = first.slice(0, SHOWN_ROWS).to_pylist()
    view = Table(*(Column(name, overflow="fold") for name in first.column_names))
    for row in rows:
        cells = (
            f"{c:.4g}" if isinstance(c, float) else "" if c is None else str(c)
            for c in row.values()
        )
        view.add_row(*(Text(printable(cell)) for cell in cells))
    if len(first) > SHOWN_ROWS or next(tables, None) is not None:
        view.caption = f"The first {len(rows)} rows. Pass -o FILE for all."
    Console().print(view)


def _titled(table: Any, titles: dict[Any, str]) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    ids = table["similar_item" if "similar_item" in table.column_names else "item"]
    found = pc.index_in(ids, pa.array(list(titles), ids.type))
    return table.append_column(
        "title", pa.array(list(titles.values()), pa.large_string()).take(found)
    )
