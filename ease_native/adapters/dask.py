"""Fitting and ranking across a Dask cluster: the extra "dask".

Both use the current `distributed.Client`. Without one they start a cluster in this process, which
listens on loopback only.
"""

import copy
import uuid
import warnings
from contextlib import nullcontext
from functools import partial
from typing import Any

import dask
import dask.dataframe as dd
from distributed import Client, default_client, get_worker

from ease_native import EASE, GramAccumulator, Recommender, SequentialEASE
from ease_native.typing import ShareTask

__all__ = ["fit", "recommend"]

# A column of each row's place, as a shuffle loses the order that settles a sequence's equal times.
_PLACE = "ease_native_place"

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
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=loopback,
        worker_dashboard_address=loopback,
        scheduler_kwargs={"dashboard": False},
    )


def _select(ddf: Any, columns: dict[str, Any]) -> Any:
    if not isinstance(ddf, dd.DataFrame):
        raise TypeError(f"ddf must be a Dask DataFrame, not {type(ddf).__name__}")
    for role, name in columns.items():
        if name not in ddf.columns:
            raise ValueError(
                f"ddf needs a column named {name!r}, for the {role}s, but has {list(ddf.columns)}"
            )
    return ddf[list(dict.fromkeys(columns.values()))]


def _with_ids(partition: Any, ids: list[Any]) -> Any:
    """The rows that have all these ids. As in `EASE.fit`, empty text is no id."""
    return partition[~(partition[ids].isna() | partition[ids].isin([""])).any(axis=1)]


def _by_user(rows: Any, user: Any) -> Any:
    """Each user's rows in one partition. Guests would all land in the same one."""
    return rows.map_partitions(_with_ids, [user], meta=rows._meta).shuffle(user, ignore_index=True)


def _count_missing(partition: Any, ids: list[Any]) -> int:
    return len(partition) - len(_with_ids(partition, ids))


def _compact(partition: Any, ids: list[Any]) -> Any:
    return _with_ids(partition, ids).astype(dict.fromkeys(ids, "category"))


def _accumulate(
    partitions: list[Any], columns: dict[str, Any], settings: dict[str, Any]
) -> GramAccumulator:
    total = GramAccumulator(**settings, n_threads=get_worker().state.nthreads)
    for partition in partitions:
        total.add(partition, **columns)
    return total


def _merged(first: GramAccumulator, second: GramAccumulator) -> GramAccumulator:
    return copy.copy(first).merge(second)  # a retry needs its inputs as they were


def _held(value: object) -> object:
    return value


def _hold(client: Any, value: object) -> Any:
    """A future of the value. Unlike scattered data, it outlives the workers that hold it."""
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        return client.submit(_held, value, key=f"ease-native-{uuid.uuid4().hex}")


def _solve_share(task: ShareTask, share: int, n_shares: int) -> object:
    return task(share, n_shares, get_worker().state.nthreads)


def _distribute(client: Any, task: ShareTask) -> list[object]:
    """Each worker solves one share of the columns, with all of its threads."""
    held, workers = _hold(client, task), list(client.nthreads()) or [None]
    futures = [
        client.submit(
            _solve_share,
            held,
            share,
            len(workers),
            workers=worker,
            allow_other_workers=worker is not None,
        )
        for share, worker in enumerate(workers)
    ]
    return list(client.gather(futures))


def fit(
    model: EASE, ddf: Any, *, user: Any, item: Any, value: Any = None, time: Any = None
) -> EASE:
    """Fit `model` on a Dask DataFrame in any row order, and return it.

    For an exact model, each worker sums one Gram matrix, they are merged in pairs, and this process
    inverts the sum. As after `fit_gram`, the model has no users. With `neighbors`, this process
    reads the interactions, each worker solves a share of the items, and the model keeps its users.
    The arguments are as for `EASE.fit`.
    """
    if not isinstance(model, EASE):
        raise TypeError(
            f"only EASE can be fitted on Dask, not {type(model).__name__}; fit it on "
            "ddf.compute(), and then use Dask to recommend"
        )
    model.check_parameters()  # before the long part
    if model.half_life is not None and time is None:
        raise ValueError("half_life needs the interactions' times; pass time= to fit")
    if (model.trend or model.trending_weight) and model.neighbors is None:
        raise ValueError(
            "an exact fit on Dask keeps no interactions, so it cannot have a trend; set neighbors, "
            "or leave out trend and trending_weight"
        )
    named = {"user": user, "item": item, "value": value, "time": time}
    columns = {role: name for role, name in named.items() if name is not None}
    rows, ids = _select(ddf, columns), [user, item]
    if model.neighbors is not None:
        with nullcontext(current) if (current := _current()) else _local() as client:
            table = client.compute(rows).result()
            return model.fit(table, **columns, distribute=partial(_distribute, client))
    read = rows.to_delayed()  # so that the count and the shuffle share one reading
    shuffled = _by_user(dd.from_delayed(read, rows._meta, verify_meta=False), user)
    compact = [dask.delayed(_compact)(part, ids) for part in shuffled.to_delayed()]
    missing = dask.delayed(sum)([dask.delayed(_count_missing)(part, ids) for part in read])
    with nullcontext(current) if (current := _current()) else _local() as client:
        *parts, missing = client.compute([*compact, missing])
        workers = list(client.nthreads())[: len(parts)] or [None]
        sums = [
            client.submit(
                _accumulate,
                parts[number :: len(workers)],
                columns,
                {"user_damping": model.user_damping, "half_life": model.half_life},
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


def _with_places(partition: Any, partition_info: dict[str, Any]) -> Any:
    first = partition_info["number"] << 40
    return partition.assign(**{_PLACE: range(first, first + len(partition))})


def _rank(
    partition: Any,
    model: Recommender,
    columns: dict[str, Any],
    options: dict[str, Any],
    texts: list[str],
) -> Any:
    if _PLACE in partition.columns:
        partition = partition.sort_values(_PLACE)
    model = copy.copy(model).set_params(n_threads=1)  # a worker runs a task on each of its threads
    if "item" in columns:
        named = {name: model.columns_[role] for role, name in columns.items()}
        top = model.recommend(histories=partition.rename(columns=named), **options)
    else:
        top = model.recommend(partition[columns["user"]].unique(), **options)
    return top.to_pandas().astype(dict.fromkeys(texts, "string"))  # even if it is empty


def recommend(
    model: Recommender, ddf: Any, *, user: Any = None, item: Any = None, **options: Any
) -> Any:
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
    is_sequential = isinstance(model, SequentialEASE)
    if not is_sequential and getattr(model, "half_life", None) is None:
        named["time"] = None
    columns = {role: name for role, name in named.items() if name is not None}
    if item is None and list(getattr(ddf, "columns", ())) == [columns["user"]]:
        columns = {"user": columns["user"]}
    rows = _select(ddf, columns)
    if is_sequential:
        rows = rows.map_partitions(_with_places, meta=rows._meta.assign(**{_PLACE: 0}))
    rows = _by_user(rows, columns["user"])
    users = rows._meta[columns["user"]].dtype
    kinds = {
        "user": getattr(users, "categories", rows._meta[columns["user"]]).dtype,
        "item": model.items_.dtype,
    }
    texts = [role for role, dtype in kinds.items() if dtype.kind in "OU"]
    meta = _rank(rows._meta, model, columns, options, texts)  # which also checks the options
    if _current() is None:
        _started.append(_local())
    held = _hold(default_client(), model)
    return rows.map_partitions(_rank, dask.delayed(held), columns, options, texts, meta=meta)
