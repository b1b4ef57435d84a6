"""What one reading did, so that a later export can be read in the same way."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from ease_native.files._inputs import InputFile
from ease_native.files._options import Options

logger = logging.getLogger("ease_native.files")

OptionValue = str | int | list[str] | dict[str, str]


@dataclass
class ReadingRecord:
    """Pass one as `record=` to `read_interactions` or `stream_interactions`, which fill it in.

    Parameters
    ----------
    known_digests : collection of str
        The SHA-256 digests, in hexadecimal, of files that must not be read again.

    Attributes
    ----------
    options : dict
        Keyword arguments that read another export of the same kind with the same meaning. They
        can be saved as JSON.
    files : list of dict
        The "name", without its folder, and the "sha256" of each file that was read.
    skipped : list of dict
        The same for files that were not read, because their digest was known or came twice.
    left_out : dict
        The number of rows that were left out for each cause that occurred: "filter", "no_id",
        "repeated_header", "return", "zero_value" or "minimums".

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from ease_native.files import read_interactions
    >>> record = ReadingRecord()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "orders.csv")).write_text("Customer;SKU\\n007;a\\n")
    ...     table = read_interactions(path, record=record)
    >>> record.options
    {'user': 'Customer', 'item': 'SKU'}
    """

    known_digests: Collection[str] = ()
    options: dict[str, OptionValue] = field(default_factory=dict, init=False)
    files: list[dict[str, str]] = field(default_factory=list, init=False)
    skipped: list[dict[str, str]] = field(default_factory=list, init=False)
    left_out: dict[str, int] = field(default_factory=dict, init=False)


def unseen(files: Sequence[InputFile], record: ReadingRecord) -> list[InputFile]:
    """The files, without the parts whose digests are known or come a second time."""
    seen, remaining = set(record.known_digests), []
    for file in files:
        parts = []
        for part, digest in zip(file.parts, file.digests, strict=True):
            name = os.path.basename(part if file.is_folder else file.label)
            if digest in seen:
                record.skipped.append({"name": name, "sha256": digest})
                logger.info("%s was skipped, as a file with the same bytes was read before", name)
            else:
                record.files.append({"name": name, "sha256": digest})
                parts.append(part)
            seen.add(digest)
        if parts:
            remaining.append(replace(file, parts=parts))
    return remaining


def options_to_remember(
    columns: Mapping[str, str | int], options: Options, assume: Mapping[str, str]
) -> dict[str, OptionValue]:
    """What says which rows and cells are meant is binding. How they were spelled is assumed."""
    given = {name: value for name, value in asdict(options).items() if value not in (None, (), [])}
    given.pop("assume", None)
    for name in given.keys() & {"where", "sheet"}:
        value: str | Sequence[str] = given[name]
        given[name] = [value] if isinstance(value, str) else list(value)
    spellings = ["encoding", "decimal"]
    # With another delimiter, names would be missed, but numbers would silently find other cells.
    if all(isinstance(column, str) for column in columns.values()):
        spellings.append("delimiter")
    assumed = {**assume, **{name: given.pop(name) for name in spellings if name in given}}
    return {**columns, **given, **({"assume": assumed} if assumed else {})}
