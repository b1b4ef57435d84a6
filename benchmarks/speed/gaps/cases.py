"""What is timed, and the seeded arguments that every library gets for it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.harness import datasets

ALL, LONGEST = "all", "longest"
TABLES = ("pandas", "polars", "arrow")
N_NEW_USERS = 10
KEEP = 100


class Case(NamedTuple):
    call: str  # the method of a library that sets it up
    batch: int | str = ALL  # of users, or of items
    k: int = 10
    values: str = "binary"  # "ratings", or "counts", which need float64
    ids: str | None = None  # "int" or "text"; by default a matrix's numbers
    source: str | None = None  # the form of the data; by default CSR for a fit, and known users
    output: str | None = None  # a kind of table; by default arrays
    filter: str | None = None  # an option of `recommend`
    length: int = 0  # of the filter
    form: str | None = None  # "pruned", or a key of VARIANTS

    def __str__(self) -> str:
        changed = (
            f"{n}={getattr(self, n)}"
            for n, d in self._field_defaults.items()
            if getattr(self, n) != d
        )
        return " ".join([self.call, *changed])

    def for_peers(self) -> "Case":
        """The job that a peer would do instead: it refits, and has one kind of table."""
        if self.call in ("solve", "accumulate", "partial_fit", "forget") or self.source == "coo":
            return Case("fit")
        if self.call == "top_k":
            return Case("recommend")
        return self._replace(
            **{f: "pandas" for f in ("source", "output") if getattr(self, f) in TABLES}
        )


VARIANTS: dict[str | None, dict[str, Any]] = {
    None: {},
    "damped": {"dropout": 0.3, "user_damping": 0.5, "item_damping": 0.2},
    "nonnegative": {"nonnegative": True},
}

CASES = [
    *(Case("fit", values=values) for values in ("binary", "ratings", "counts")),
    *(Case("fit", form=form) for form in ("damped", "nonnegative")),
    *(Case("fit", source=source) for source in ("coo", "times", "features")),
    *(Case("fit", source=table, ids=ids) for table in TABLES for ids in ("int", "text")),
    *(Case(call) for call in ("gram", "solve", "fit_gram", "accumulate", "partial_fit", "forget")),
    *(Case("recommend", batch) for batch in (1, LONGEST, 10, 1000, ALL)),
    *(Case("recommend", batch, k) for batch in (1, 1000) for k in (1, 100, 1000)),
    Case("recommend", k=100),
    *(Case("recommend", b, values=v) for b in (1, ALL) for v in ("ratings", "counts")),
    *(Case("recommend", batch, form=form) for batch in (1, ALL) for form in ("damped", "pruned")),
    *(Case("recommend", batch, source="matrix") for batch in (1, ALL)),
    *(Case("recommend", batch, ids="text", source="lists") for batch in (1, 1000)),
    *(Case("recommend", batch, values="ratings", source="dicts") for batch in (1, 1000)),
    *(Case("recommend", ids=ids, output=table) for table in TABLES for ids in ("int", "text")),
    *(Case("recommend", ids="text", source=table, output=table) for table in TABLES),
    Case("recommend", 1, ids="text", source="pandas", output="pandas"),
    *(
        Case("recommend", batch, filter=name, length=length)
        for batch in (1, 1000)
        for name in ("allow", "deny", "candidates", "exclude")
        for length in (20, 2000)
    ),
    *(Case("recommend", batch, filter="boost") for batch in (1, 1000)),
    Case("top_k"),
    *(Case("predict", batch) for batch in (1, 1000)),
    *(Case("similar_items", batch) for batch in (1, ALL)),
    Case("explain", 1),
    *(Case(call) for call in ("weights", "prune", "save", "load", "split", "evaluate", "tune")),
    *(Case(f"command_{name}") for name in ("fit", "recommend", "similar", "evaluate")),
]


class Inputs:
    """Users and items are positions here. Their ids sort in the same order."""

    def __init__(self, X: sparse.csr_matrix) -> None:
        self.X, (self.n_users, self.n_items) = X, X.shape

    def matrix(self, values: str = "binary") -> sparse.csr_matrix:
        rng, X = np.random.default_rng(1), self.X.copy()
        if values == "ratings":
            X.data[:] = rng.integers(1, 11, X.nnz) / 2
        elif values == "counts":
            X = datasets.with_play_counts(X)
        return X

    def ids(self, role: str, kind: str | None) -> np.ndarray:
        positions = np.arange(self.n_users if role == "user" else self.n_items)
        if kind == "text":
            return np.array([f"{role}-{position:07}" for position in positions], object)
        return positions if kind is None else 10**9 + 37 * positions

    def columns(
        self, kind: str | None, X: sparse.csr_matrix | None = None
    ) -> dict[str, np.ndarray]:
        """A log of the pairs, in no order."""
        users, items = (self.X if X is None else X).nonzero()
        order = np.random.default_rng(2).permutation(len(users))
        return {
            "user": self.ids("user", kind)[users[order]],
            "item": self.ids("item", kind)[items[order]],
        }

    @staticmethod
    def dicts(rows: sparse.csr_matrix) -> list[dict[int, float]]:
        return [dict(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in rows]

    def only(self, users: np.ndarray) -> sparse.csr_matrix:
        """X with the other users' rows emptied."""
        kept = sparse.diags(np.isin(np.arange(self.n_users), users).astype(np.float32))
        return sparse.csr_matrix(kept @ self.X).sorted_indices()

    def update(self) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
        """The data before some users came, and theirs."""
        new = self.only(self.batches(N_NEW_USERS)[0])
        return self.X - new, new

    def holdout(self) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
        """Every fifth entry is held out."""
        test = self.X.copy()
        test.data[:] = np.arange(test.nnz) % 5 == 0
        test.eliminate_zeros()
        return self.X - test, test

    def tags(self) -> sparse.csr_matrix:
        """Items x features."""
        return sparse.csr_matrix(np.random.default_rng(3).random((self.n_items, 100)) < 0.03)

    def batches(self, size: int | str, of: str = "user") -> list[np.ndarray]:
        """Small requests come in numbers, so that none finds its own weights in the cache."""
        count = self.n_users if of == "user" else self.n_items
        if size == LONGEST:
            return list(np.argsort(-np.diff(self.X.indptr), kind="stable")[:3, None])
        if size == ALL or size >= count:
            return [np.arange(count)]
        order = np.random.default_rng(4).permutation(count)
        return list(np.sort(order[: size * max(1, 100 // size)].reshape(-1, size)))

    def filter(self, case: Case, users: np.ndarray) -> np.ndarray:
        """Multipliers; items; or a row of items for each user. At most half are filtered out."""
        rng = np.random.default_rng(users[0])
        if case.filter == "boost":
            return rng.uniform(0.5, 2, self.n_items)
        length, shared = min(case.length, self.n_items // 2), case.filter in ("allow", "deny")
        rows = [
            rng.choice(self.n_items, length, replace=False) for _ in users[: 1 if shared else None]
        ]
        return rows[0] if shared else np.array(rows)

    def depth(self, case: Case) -> int:
        return min(case.k, self.n_items // 4)
