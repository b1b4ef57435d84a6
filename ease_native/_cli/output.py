"""Where a command's results go: a terminal, a pipe, or a file that is none of its inputs."""

import hashlib
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import ease_native
from ease_native._cli.groups import Output
from ease_native._cli.ids import Reader

if TYPE_CHECKING:
    import pyarrow as pa

    from ease_native import EASE

SHOWN_ROWS = 200
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out the control characters, so that no id can steer the terminal."""
    return CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def reserve(
    path: Path | None, *inputs: str | Path | list[str] | None, model: bool = False
) -> AbstractContextManager[None]:
    """Reserve the output file, if there is one. An input may be missing, or a list of inputs."""
    if path is None:
        return nullcontext()
    lists = (given if isinstance(given, list) else [given] for given in inputs if given)
    return ease_native.writing(path, inputs=[name for each in lists for name in each], model=model)


@contextmanager
def answering(model_file: Path, out: Output, *inputs: list[str] | None) -> Iterator["EASE"]:
    """Open a model for a query, unless the results would replace an input or the model's data."""
    with reserve(out.path, model_file, out.titles, *inputs):
        model = ease_native.EASE.load(model_file, mmap=True)
        if out.path and out.path.exists() and (known := model.metadata_.get("files")):
            with open(out.path, "rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            if any(entry["sha256"] == digest for entry in known):
                raise FileExistsError(
                    f"the output {out.path} would replace the model's data; name another"
                )
        yield model


def show(tables: Iterable["pa.Table"], out: Output, reader: Reader | None = None) -> None:
    """Draw a table on a terminal, or write the data to a file or a pipe."""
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


def _titled(table: "pa.Table", titles: dict[int | str, str]) -> "pa.Table":
    import pyarrow as pa
    import pyarrow.compute as pc

    ids = table["similar_item" if "similar_item" in table.column_names else "item"]
    if ids.type == pa.uuid():
        ids = pa.array(map(str, ids.to_pylist()), pa.large_string())
    found = pc.index_in(ids, pa.array(list(titles), ids.type))
    return table.append_column(
        "title", pa.array(list(titles.values()), pa.large_string()).take(found)
    )
