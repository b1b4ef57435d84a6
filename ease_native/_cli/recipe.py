"""What a model remembers of how its files were read, and reading other files the same way."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ease_native
from ease_native import Argument, Message
from ease_native._cli import conditions

if TYPE_CHECKING:
    import pyarrow as pa

    from ease_native import Recommender
    from ease_native.files import ReadingRecord

Options = dict[str, Any]  # keyword arguments of read_interactions
FileEntry = dict[str, Any]  # one of metadata_["files"]

ROLES = ("user", "item", "value", "time")
MINIMUMS = ("min_items", "min_users")
WAY_OUT = "or pass --as-given to read these files with only the options that you give"


def _contradiction(how: str, given: object) -> ValueError:
    template = "the model was read with {how}, not {given!r}; leave the option out, {way_out}"
    return ValueError(Message(template, how=how, given=given, way_out=WAY_OUT))


def _unnamed(role: str) -> ValueError:
    template = "the model was fitted with {role}s, so name their column with {option}"
    return ValueError(Message(template, role=role, option=Argument(role)))


def _is_pipe(name: str) -> bool:
    return name == "-" or Path(name).is_fifo()


def without(options: Mapping[str, Any], *names: str) -> Options:
    return {name: value for name, value in options.items() if name not in names}


def remembered(record: "ReadingRecord", given: Options) -> Options:
    """The reading options, as a model may keep them."""
    reading = {name: given[name] for name in ("quote", "escape") if name in given} | record.options
    if "where" in reading:
        reading["where"] = _safe_clauses(reading)
    return reading


def remember(model: "Recommender", record: "ReadingRecord", given: Options) -> None:
    """Note in a model that was just fitted how it was read, and from which files."""
    model.annotate(reading=remembered(record, given), files=file_entries(record))


def _safe_clauses(options: Options) -> list[str]:
    clauses = conditions.clauses(options.get("where", ()))
    return [conditions.without_ids(clause, options.get("user")) for clause in clauses]


def file_entries(record: "ReadingRecord", selection: Options | None = None) -> list[FileEntry]:
    """A file's name is not kept, since it may be a user's."""
    added = datetime.now(UTC).isoformat(timespec="seconds")
    extra = {"selection": selection} if selection else {}
    return [{"sha256": file["sha256"], "added": added, **extra} for file in record.files]


def selection_of(given: Options, user_column: object) -> Options:
    """The options that pick some of a file's rows, as a model may keep them."""
    chosen = {"where": _safe_clauses(given | {"user": user_column}), "sheet": given.get("sheet")}
    return {name: value for name, value in chosen.items() if value}


class Recipe:
    """How to read more files for a model, given the options of this command.

    With `as_given`, or for a model that does not remember, those options are all there is.
    """

    def __init__(self, model: "Recommender", given: Options, as_given: bool) -> None:
        self.given, self.columns = given, model.columns_
        self.remembered: Options = {} if as_given else model.metadata_.get("reading", {})
        self.minimums = {
            name: self.remembered[name] for name in MINIMUMS if name in self.remembered
        }
        for name, value in without(given, "where", *MINIMUMS).items():
            if not (name in ROLES and value.isdecimal()):  # a position is checked once it is read
                self._check(name, value)
        self.options = without(self.remembered, *MINIMUMS) | given
        if self.remembered:
            self.options["where"] = self._filter()
        # A model from Python knows at least what its table's columns were called.
        self.likely = {
            role: name
            for role, name in self.columns.items()
            if isinstance(name, str) and name != role and not (as_given or self.remembered)
        }

    def _check(self, name: str, value: object) -> None:
        if name not in self.remembered:
            return
        own = self.remembered[name]
        if name in ROLES:
            agrees = conditions.plain(own) == conditions.plain(value)
        else:
            agrees = own == value or [own] == value
        if not agrees:
            raise _contradiction(Message("{name} {own!r}", name=Argument(name), own=own), value)

    def _filter(self) -> list[str]:
        """The fit's clauses. Those that name a user were not kept, and must be given again."""
        kept = self.remembered.get("where", ())
        own = {conditions.key(clause): clause for clause in kept}
        counts = Counter(map(conditions.key, kept))
        given: dict[tuple[str, ...], list[str]] = {}
        for clause in conditions.clauses(self.given.get("where", ())):
            key = conditions.key(conditions.without_ids(clause, self.remembered.get("user")))
            if key not in own:
                how = f"--where {' AND '.join(own.values())!r}" if own else "no filter"
                raise _contradiction(how, clause)
            given.setdefault(key, []).append(clause)
        for key, clause in own.items():
            if len(given.get(key, ())) < counts[key] and conditions.is_withheld(clause):
                raise ValueError(
                    f"the model was read with --where {' AND '.join([clause] * counts[key])!r}, "
                    f"but keeps no user's id in a filter; give that condition again in full, "
                    f"{WAY_OUT}"
                )
        return [clause for key in own for clause in given.get(key, [own[key]])]

    def read(
        self, files: list[str], timed: bool, known_digests: Collection[str] = ()
    ) -> tuple["pa.Table", "ReadingRecord"]:
        """The interactions in the files whose digests are not known.

        They have values if the model had them, and times if `timed`.
        """
        has_values = self.columns["value"] is not None
        unused = [role for role, used in (("value", has_values), ("time", timed)) if not used]
        for role in unused:
            if role in self.given and role not in self.remembered:
                template = "the model takes no {role}s here; leave out {option}"
                raise ValueError(Message(template, role=role, option=Argument(role)))
        options = without({"time": True} | self.options, *unused)
        self.require_values(self.likely | options)
        table, record = self._read(files, options, without(self.likely, *unused), known_digests)
        if record.files:
            self.require_values(record.options)
            if timed and "time" not in table.column_names:
                raise _unnamed("time")
        return table, record

    def read_test(self, files: list[str]) -> "pa.Table":
        """Interactions to test on. Any times tell a repeat purchase from a pair of the fit."""
        options = {"time": self.columns["time"] is not None} | self.options
        return self._read(files, options, without(self.likely, "value"), ())[0]

    def _read(
        self, files: list[str], options: Options, likely: Options, known_digests: Collection[str]
    ) -> tuple["pa.Table", "ReadingRecord"]:
        record = ease_native.files.ReadingRecord(known_digests=known_digests)
        likely = without(likely, *self.given)
        try:
            table = ease_native.read_interactions(files, record=record, **options | likely)
        except ease_native.MissingColumnError as error:
            if likely and not any(map(_is_pipe, files)):  # which cannot be read twice
                return self._read(files, options, {}, known_digests)
            if self.remembered:
                template = "{error}. The model was read with that column; supply it, {way_out}"
                raise ValueError(Message(template, error=error.args[0], way_out=WAY_OUT)) from error
            raise
        self.check_positions(record)
        return table, record

    def require_values(self, options: Options) -> None:
        if self.columns["value"] is not None and "value" not in options:
            raise _unnamed("value")

    def check_positions(self, record: "ReadingRecord") -> None:
        """Check that the columns that were given by number turned out to be the fit's."""
        for role in ROLES:
            if role in self.given and role in record.options:
                self._check(role, record.options[role])
