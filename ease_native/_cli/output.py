"""Where a command's results go: a terminal, a pipe, or a file that is none of its inputs."""

import hashlib
import re
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ease_native
from ease_native._cli.groups import Output
from ease_native._cli.typed import Reader

if TYPE_CHECKING:
    from ease_native import EASE

SHOWN_ROWS = 200
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """With control characters spelled out, so that no id can steer the terminal."""
    return CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def results_to(
    path: Path | None, *inputs: str | Path | list[str] | None
) -> AbstractContextManager[None]:
    """Reserve the file for the results, if there is one. An input may be a list of them."""
    if path is None:
        return nullcontext()
    lists = (given if isinstance(given, list) else [given] for given in inputs if given)
    return ease_native.writing(path, inputs=[name for each in lists for name in each], model=False)


def load_for(path: Path | None, model_file: Path) -> "EASE":
    """Open a model to serve, unless the results would replace a file that it was fitted on."""
    model = ease_native.EASE.load(model_file, mmap=True)
    if path and path.exists() and (known := model.metadata_.get("files")):
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if any(entry["sha256"] == digest for entry in known):
            raise FileExistsError(f"the output {path} would replace the model's data; name another")
    return model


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
    if ids.type == pa.uuid():
        ids = pa.array(map(str, ids.to_pylist()), pa.large_string())
    found = pc.index_in(ids, pa.array(list(titles), ids.type))
    return table.append_column(
        "title", pa.array(list(titles.values()), pa.large_string()).take(found)
    )
