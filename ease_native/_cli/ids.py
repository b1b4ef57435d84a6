"""Reads the files of a query, with their ids spelled as the model's are."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import ease_native
from ease_native._cli.groups import Filters, Keywords, Lookup, Spelling, Texts
from ease_native._typed_ids import Ids as Ids

if TYPE_CHECKING:
    import pyarrow as pa

    from ease_native import Recommender


def _varies_within_items(table: "pa.Table", name: str) -> bool:
    """Whether most of the items that have several rows have several values in this column."""
    counts = table.group_by("item").aggregate([(name, "count"), (name, "count_distinct")])
    n_repeated = (counts[f"{name}_count"].to_numpy() > 1).sum()
    n_varying = (counts[f"{name}_count_distinct"].to_numpy() > 1).sum()
    return bool(2 * n_varying > n_repeated)


class Reader:
    """Reads the files of a query."""

    def __init__(self, model: "Recommender", lookup: Lookup, spelling: Spelling) -> None:
        self.users, self.items = Ids(model.users_), Ids(model.items_)
        self._lookup, self._spelling = lookup, spelling

    def table(self, path: str | list[str], *roles: str, **named: str | None) -> "pa.Table":
        """--user-column and --item-column apply to those files that have such columns."""
        given = {role: getattr(self._lookup, f"{role}_column") for role in roles}
        read, options = ease_native.files.read_columns, self._spelling.of_other_files()
        try:
            return read(path, given | named, **options)
        except ease_native.MissingColumnError:
            if any(given.values()):
                with suppress(ValueError):
                    return read(path, dict.fromkeys(roles) | named, **options)
            raise

    def respelled(self, table: "pa.Table") -> "pa.Table":
        """Respell the users and items of interactions, which may be new to the model."""
        return self.users.column(self.items.column(table, "item", True), "user", True)

    def listed(self, role: str, typed: Texts, path: Texts) -> list[Any] | None:
        """The ids that were typed and those in the file, in no model's spelling yet."""
        if path is None:
            return typed
        return [*(typed or ()), *self.table(path, role)[role].to_pylist()]

    def by_item(
        self, path: str | list[str], role: str, column: str | None = None
    ) -> dict[Any, Any]:
        """The first value of each item. Of two columns, the other one is the default."""
        table = self.items.column(self.table(path, "item", **{role: column}), "item")
        table = table.filter(table[role].is_valid())
        if role == "title" and column is None and _varies_within_items(table, role):
            raise ValueError(
                f"the column that was taken for the titles in {path} differs between the rows of "
                "one item, so it may name customers; give the titles' column as --title-column"
            )
        first = table.group_by("item", use_threads=False).aggregate([(role, "first")])
        return dict(zip(first["item"].to_pylist(), first[f"{role}_first"].to_pylist(), strict=True))

    def filters(self, given: Filters) -> Keywords:
        given.check()
        options: Keywords = {}
        for name in ("allow", "deny", "reserve"):
            ids = self.listed("item", getattr(given, name), getattr(given, f"{name}_file"))
            options[name] = None if ids is None else self.items.many(ids, f"items to {name}")
        if options["reserve"] is not None:
            options["reserve"] = options["reserve"], given.reserve_places or 1
        if given.groups:
            options["groups"] = self.by_item(given.groups, "group", given.group_column)
            options["max_per_group"] = given.max_per_group
        return options | {"boost": given.boost and self.by_item(given.boost, "boost")}
