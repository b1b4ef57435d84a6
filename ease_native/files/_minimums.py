"""Leaves out users with few items and items with few users, until both minimums hold."""

import numpy as np
from duckdb import DuckDBPyConnection

from ease_native._runtime import _memory
from ease_native.files._names import IDS
from ease_native.typing import Array

# Leaving out a user can leave an item short, and so on. Real data settles in a few rounds, which
# DuckDB runs in little memory. A long chain would need a round per link, so it is followed instead.
MAX_ROUNDS = 12


def frequent(database: DuckDBPyConnection, query: str, min_items: int, min_users: int) -> str:
    """A query for those of this query's rows whose user and item both stay."""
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
        _memory.require(48 * n_pairs, "Applying the minimum counts", "Give only one of them")
        pairs = database.sql("FROM pairs").to_arrow_table()
        stays = _peel(pairs["u"].to_numpy(), pairs["i"].to_numpy(), min_items, min_users)
        database.register("staying", pairs.filter(stays))
        database.execute("CREATE OR REPLACE TABLE pairs AS FROM staying")
    return f"FROM ({query}) WHERE " + " AND ".join(
        f'"{role}" IN (SELECT id FROM {role}s WHERE n IN (SELECT {role[0]} FROM pairs))'
        for role in IDS
    )


def _peel(users: Array, items: Array, min_items: int, min_users: int) -> Array:
    """Which distinct pairs stay. Each user or item that drops out tells its neighbours once."""
    n_users = int(users.max(initial=0)) + 1
    items = items + n_users  # Users and items are now the nodes of one graph.
    nodes = np.concatenate([users, items])
    neighbours = np.concatenate([items, users])[np.argsort(nodes)].data
    counts = np.bincount(nodes)
    starts = np.append(0, np.cumsum(counts)).data
    spare = counts - np.where(np.arange(len(counts)) < n_users, min_items, min_users)
    dropping, spare_of = np.flatnonzero(spare < 0).tolist(), spare.data
    while dropping:
        node = dropping.pop()
        for neighbour in neighbours[starts[node] : starts[node + 1]]:
            spare_of[neighbour] -= 1
            if spare_of[neighbour] == -1:
                dropping.append(neighbour)
    return np.asarray((spare[users] >= 0) & (spare[items] >= 0))
