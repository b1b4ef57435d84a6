"""Leaves out users with few items and items with few users, until both minimums hold."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from ease_native._runtime import _memory
from ease_native.files._names import IDS
from ease_native.typing import Array

# Leaving out a user can leave an item short, and so on. Real data settles in a few rounds, which
# DuckDB runs in little memory. A long chain would need a round per link, so it is followed instead.
MAX_ROUNDS = 12


def frequent(database: DuckDBPyConnection, query: str, min_items: int, min_users: int) -> str:
    """A condition that holds for those of this query's rows whose user and item both stay."""
    for role in IDS:
        distinct = f'SELECT DISTINCT "{role}" AS id FROM ({query})'
        database.execute(
            f"CREATE TABLE {role}s AS SELECT id, row_number() OVER ()::INT n FROM ({distinct})"
        )
    database.execute(
        f"CREATE TABLE pairs AS SELECT DISTINCT users.n u, items.n i FROM ({query}) "
        'JOIN users ON "user" = users.id JOIN items ON item = items.id'
    )
    few = " OR ".join(
        f"{key} IN (SELECT {key} FROM pairs GROUP BY 1 HAVING count(*) < {least})"
        for key, least in (("u", min_items), ("i", min_users))
    )
    for _ in range(MAX_ROUNDS):
        if not database.execute(f"DELETE FROM pairs WHERE {few}").fetchall()[0][0]:
            break
    else:
        n_pairs = database.sql("SELECT count(*) FROM pairs").fetchall()[0][0]
        _memory.require(64 * n_pairs, "Applying the minimum counts", "Give only one of them")
        pairs = database.sql('SELECT u "user", i item FROM pairs').to_arrow_table()
        database.register("staying", apply_minimums(pairs, min_items, min_users))
        database.execute("CREATE OR REPLACE TABLE pairs(u, i) AS FROM staying")
    return " AND ".join(
        f'"{role}" IN (SELECT id FROM {role}s WHERE n IN (SELECT {role[0]} FROM pairs))'
        for role in IDS
    )


def apply_minimums(
    table: pa.Table,
    min_items: int = 1,
    min_users: int = 1,
    exempt: Mapping[str, Array | None] | None = None,
) -> pa.Table:
    """Leave out users with few items and items with few users, until both minimums hold.

    Parameters
    ----------
    table : pyarrow.Table
        Interactions with the columns "user" and "item", as `read_interactions` returns them.
    min_items, min_users : int
        The fewest different items that a user must have, and users that an item must have.
    exempt : dict, optional
        Under "user" and "item", the ids that need no minimum, such as those that a model has.

    Returns
    -------
    pyarrow.Table
        The rows whose user and item both stay.

    Raises
    ------
    KeyError
        If the table lacks one of the two columns.

    Examples
    --------
    >>> table = pa.table({"user": [1, 1, 2], "item": ["tea", "jam", "tea"]})
    >>> apply_minimums(table, min_items=2)["user"].to_pylist()
    [1, 1]
    """
    from scipy import sparse  # Most readings do without it, and it is slow to import.

    # Users and then items are the nodes of one graph, whose edges are the distinct pairs.
    ends, minimums, n_nodes = [], [], 0
    for role, minimum in zip(IDS, (min_items, min_users), strict=True):
        ids, free = pc.unique(table[role]), (exempt or {}).get(role)
        is_free = pc.is_in(ids, pa.array([] if free is None else free, ids.type))
        ends.append(n_nodes + pc.index_in(table[role], ids).to_numpy())
        minimums.append(np.where(is_free.to_numpy(zero_copy_only=False), 0, minimum))
        n_nodes += len(ids)
    pairs = sparse.csr_array((np.ones(len(table), bool), ends), shape=(n_nodes, n_nodes))
    graph = (pairs + pairs.T).tocsr()
    surplus = np.diff(graph.indptr) - np.concatenate(minimums)
    leaving = np.flatnonzero(surplus < 0).tolist()
    starts, neighbors, surplus_of = graph.indptr.data, graph.indices.data, surplus.data
    while leaving:  # Each node leaves once, so a chain of departures takes linear time.
        node = leaving.pop()
        for neighbor in neighbors[starts[node] : starts[node + 1]]:
            surplus_of[neighbor] -= 1
            if surplus_of[neighbor] == -1:
                leaving.append(neighbor)
    return table.filter((surplus[ends[0]] >= 0) & (surplus[ends[1]] >= 0))
