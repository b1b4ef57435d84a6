"""Fitting and ranking across a Dask cluster: the extra "dask".

Both use the current `distributed.Client`. Without one they start a cluster in this process, which
listens on loopback only.
"""

import copy
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import dask
import dask.dataframe as dd
from distributed import Client, default_client, get_worker

from ease_native import EASE, GramAccumulator

__all__ = ["fit", "recommend"]

_started: list[Any] = []  # a lazy result needs its cluster to stay


def _current() -> Any:
    try:
        return default_client()
    except ValueError:
        return None


def _local() -> Any:
    # The kernels release the GIL, so one process does as well as many, and holds one matrix.
    loopback = "127.0.0.1:0"
    return Client(
        processes=False,
        n_workers=1,
        host="127.0.0.1",
        dashboard_address=loopback,
        worker_dashboard_address=loopback,
        scheduler_kwargs={"dashboard": False},
    )


def _by_user(ddf: Any, columns: dict[str, Any]) -> Any:
    """Only these columns, with each user's rows in one partition."""
    if not isinstance(ddf, dd.DataFrame):
        raise TypeError(f"ddf must be a Dask DataFrame, not {type(ddf).__name__}")
    for role, name in columns.items():
        if name not in ddf.columns:
            raise ValueError(
                f"ddf needs a column named {name!r}, for the {role}s, but has {list(ddf.columns)}"
            )
    ids = [columns[role] for role in ("user", "item") if role in columns]
    rows = ddf[list(dict.fromkeys(columns.values()))].dropna(subset=ids)
    return rows.shuffle(columns["user"], ignore_index=True)


def _compact(partition: Any, ids: list[Any]) -> Any:
    return partition.astype(dict.fromkeys(ids, "category"))


def _accumulate(partitions: list[Any], columns: dict[str, Any], damping: float) -> GramAccumulator:
    total = GramAccumulator(user_damping=damping, n_threads=get_worker().state.nthreads)
    for partition in partitions:
        total.add(partition, **columns)
    return total


def _merged(first: GramAccumulator, second: GramAccumulator) -> GramAccumulator:
    return copy.copy(first).merge(second)  # a retry needs its inputs as they were


def fit(model: EASE, ddf: Any, *, user: Any, item: Any, value: Any = None) -> EASE:
    """Fit `model` on a Dask DataFrame in any row order, and return it.

    Each worker sums one Gram matrix, they are merged in pairs, and this process inverts the sum.
    As after `fit_gram`, the model has no users. The arguments are as for `EASE.fit`.
    """
    if model.half_life is not None:
        raise ValueError("half_life is not supported here; put the decayed values in a column")
    EASE(**model.get_params()).fit([[1]])  # refuse bad parameters before the long part
    columns = {"user": user, "item": item} | ({} if value is None else {"value": value})
    partitions = _by_user(ddf, columns).to_delayed()
    with nullcontext(current) if (current := _current()) else _local() as client:
        compact = [dask.delayed(_compact)(partition, [user, item]) for partition in partitions]
        missing = ddf[[user, item]].isna().any(axis=1).sum()
        *parts, missing = client.compute([*compact, missing.to_delayed()[0]])
        workers = list(client.nthreads())[: len(parts)] or [None]
        sums = [
            client.submit(
                _accumulate,
                parts[number :: len(workers)],
                columns,
                model.user_damping,
                workers=worker,
                allow_other_workers=worker is not None,
            )
            for number, worker in enumerate(workers)
        ]
        del parts
        while len(sums) > 1:
            sums = [*sums[2:], client.submit(_merged, *sums[:2])]
        total, n_missing = sums.pop().result(), int(missing.result())
    if n_missing:
        message = f"{n_missing:,} rows of ddf have no {user!r} or no {item!r} and were left out"
        warnings.warn(message, stacklevel=2)
    return model.fit_gram(total)


def _held(model: EASE) -> EASE:
    return model


def _rank(partition: Any, model: EASE, columns: dict[str, Any], options: dict[str, Any]) -> Any:
    # A worker runs a task on each of its threads.
    model = copy.copy(model).set_params(n_threads=1)
    if "item" not in columns:
        return model.recommend(partition[columns["user"]].unique(), **options).to_pandas()
    named = {name: model.columns_[role] for role, name in columns.items()}
    return model.recommend(histories=partition.rename(columns=named), **options).to_pandas()


@contextmanager
def _large_graphs() -> Iterator[None]:
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        yield


def recommend(model: EASE, ddf: Any, *, user: Any = None, item: Any = None, **options: Any) -> Any:
    """A lazy Dask DataFrame of user, item, rank and score.

    Parameters
    ----------
    ddf : Dask DataFrame
        The users' histories, in any row order. If it has no column but `user`, training users.
    user, item : str, optional
        Its columns; by default those of the fit. Values and times have the names that they had.
    **options
        Those of `EASE.recommend`. Per user, give pandas tables, which are matched by id.
    """
    named = {
        **model.columns_,
        **{r: n for r, n in (("user", user), ("item", item)) if n is not None},
    }
    if model.half_life is None:
        named["time"] = None
    columns = {role: name for role, name in named.items() if name is not None}
    if item is None and list(getattr(ddf, "columns", ())) == [columns["user"]]:
        columns = {"user": columns["user"]}
    rows = _by_user(ddf, columns)
    meta = _rank(rows._meta, model, columns, options)  # which also checks the options
    is_text = (
        not hasattr(ddf[columns["user"]].dtype, "categories")
        and ddf[columns["user"]].dtype.kind in "OU"
    )
    meta = meta.astype({"user": "string"}) if is_text else meta
    if _current() is None:
        _started.append(_local())
    # Unlike scattered data, a task's result can be made again if the workers that hold it die.
    with _large_graphs():
        held = default_client().submit(_held, model, key=f"ease-native-{uuid.uuid4().hex}")
    return rows.map_partitions(_rank, dask.delayed(held), columns, options, meta=meta)
