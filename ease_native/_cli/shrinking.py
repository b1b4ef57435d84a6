"""Keeps a retraining on a cut or nearly empty export from replacing a good model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import ease_native
from ease_native._cli import conditions, recipe

if TYPE_CHECKING:
    import pyarrow as pa

    from ease_native.files import ReadingRecord


def _scope(reading: recipe.Options) -> list[Any]:
    """The options that decide who and what is in a model. Changing one may rightly shrink it."""
    return [
        *(conditions.plain(reading.get(role)) for role in ("user", "item")),
        *(reading.get(name) or 1 for name in recipe.MINIMUMS),
        {conditions.key_without_bounds(clause) for clause in reading.get("where", ())},
        reading.get("sheet"),
        reading.get("layout") or "table",
    ]


class Guard:
    """Compares new data with the model that it is to replace, unless `force` is true."""

    def __init__(self, target: Path, force: bool) -> None:
        self._target, self._scope = target, None
        if force or not target.is_file():
            return
        try:
            old = ease_native.Recommender.load(target, mmap=True, verify=False)
        except ease_native.DamagedModelError:  # A retraining is the way to mend such a file.
            return
        if reading := old.metadata_.get("reading"):
            self._scope = _scope(reading)
        n_users = old.metadata_.get("n_users", 0) if old.users_ is None else len(old.users_)
        # Items that are known only by their tags do not come from the interactions.
        self._counts = {"users": n_users, "items": int((old.popularity_ > 0).sum())}

    def check(self, record: "ReadingRecord", n_users: int, n_items: int) -> None:
        """Refuse data that was read as the old model's was, and has under half as much."""
        if self._scope != _scope(recipe.remembered(record, {})):
            return
        for name, count in (("users", n_users), ("items", n_items)):
            if 2 * count < self._counts[name]:
                raise ValueError(
                    f"{self._target} was fitted on {self._counts[name]:,} {name}, and these files, "
                    f"read the same way, have only {count:,}. The model is unchanged. Check that "
                    "the export is complete, or pass --force to replace the model all the same"
                )

    def check_table(self, record: "ReadingRecord", table: "pa.Table") -> None:
        if self._scope is not None:
            self.check(record, len(table["user"].unique()), len(table["item"].unique()))
