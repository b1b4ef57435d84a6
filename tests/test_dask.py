"""On a real cluster of worker processes, which take too long to start for the quick tests."""

import os
import time
from contextlib import suppress
from functools import partial, wraps

import numpy as np
import pandas as pd
import pytest

from ease_native import EASE, HigherOrderEASE, SequentialEASE
from tests.oracle import assert_weights, interactions
from tests.test_docs import ROOT, run_examples

pytestmark = [pytest.mark.dask, pytest.mark.filterwarnings("ignore::ResourceWarning")]

IDS = {"user": "who", "item": "what"}
REAL = {}


@pytest.fixture(scope="module")
def rows():
    """In no order, and with repeats."""
    rng = np.random.default_rng(0)
    pairs = np.argwhere(interactions(900, 120).toarray())
    users, items = rng.permutation(np.repeat(pairs, rng.integers(1, 3, len(pairs)), axis=0)).T
    return pd.DataFrame(
        {"who": users, "what": [f"i{i}" for i in items], "n": rng.integers(1, 4, len(users))}
    ).assign(
        when=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=len(users)), "D")
    )


@pytest.fixture
def adapter():
    from ease_native.adapters import dask

    return dask


def cut(rows, n=9):
    import dask.dataframe as dd

    return dd.from_pandas(rows, npartitions=n)


def assert_same_tables(lazy, top):
    found = lazy.compute().sort_values(["user", "rank"], ignore_index=True)
    assert found.dtypes.map(str).tolist() == lazy.dtypes.map(str).tolist()
    pd.testing.assert_frame_equal(found, top.to_pandas(), check_dtype=False, atol=1e-5)


def test_an_exact_fit_refuses_a_trend_before_it_reads(adapter, rows):
    with pytest.raises(ValueError, match="cannot have a trend; set neighbors"):
        adapter.fit(EASE(trend=1), cut(rows), **IDS, time="when")


def test_without_a_cluster_one_starts_on_loopback(python):
    done = python(
        """
        import dask.dataframe as dd, pandas as pd, psutil
        from ease_native import EASE
        from ease_native.adapters import dask

        def listening(rows):
            sockets = psutil.Process().net_connections()
            assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}, sockets
            return rows

        rows = dd.from_pandas(pd.DataFrame({"u": [1, 1, 2], "i": [5, 6, 5]}), npartitions=2)
        rows = rows.map_partitions(listening, meta=rows)
        model = dask.fit(EASE(1), rows, user="u", item="i")
        print(dask.recommend(model, rows).compute()["item"].tolist())
        """
    )
    assert done.stdout.strip() == "[6]", done.stderr


def noted(result, path):
    with open(path, "a") as file:
        print(os.getpid(), file=file)
    return result


def watch(folder):
    """In a worker: note each model that is unpickled and each matrix that is summed."""
    from ease_native._state import State
    from ease_native.adapters import dask

    for owner, name in ((State, "from_arrays"), (dask, "_accumulate")):
        real = getattr(owner, name)
        setattr(
            owner,
            name,
            wraps(real)(lambda *a, real=real, name=name: noted(real(*a), folder / name)),
        )


def fatal(step, flag, home, *arguments):
    """Does the step. The first worker to finish it is killed before it can say so."""
    from ease_native.adapters import dask

    if os.getpid() == home:
        return REAL[step](*arguments)
    result = getattr(dask, step)(*arguments)
    with suppress(FileExistsError):
        flag.touch(exist_ok=False)
        time.sleep(0.2)
        os.kill(os.getpid(), 9)
    return result


class TestOnProcesses:
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls):
        import dask
        from distributed import Client

        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
        # A cluster gives up for good a worker that is down 15 s after it was first killed, even if
        # it came back in between and a later test has only just killed it again.
        patience = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
        with patience, Client(n_workers=3, threads_per_worker=1, **options) as client:
            yield client

    @pytest.mark.parametrize(
        "columns", [IDS, {**IDS, "value": "n"}, {"user": "what", "item": "who"}]
    )
    def test_it_equals_one_machine(self, client, adapter, rows, columns):
        parameters = {"regularization": 20, "user_damping": 0.3, "dropout": 0.2}
        model = adapter.fit(EASE(**parameters), cut(rows), **columns)
        single = EASE(**parameters).fit(rows, **columns)
        assert model.items_.tolist() == single.items_.tolist()
        assert model.popularity_.tolist() == single.popularity_.tolist()
        assert_weights(model.weights(), single.weights())
        options = {"k": 3, "deny": single.items_[:2]}
        assert_same_tables(
            adapter.recommend(single, cut(rows), **options), single.recommend(**options)
        )
        assert_same_tables(
            adapter.recommend(single, cut(rows[[columns["user"]]])), single.recommend()
        )

    @pytest.mark.parametrize("neighbors", [None, 7])
    def test_a_half_life_equals_one_machine(self, client, adapter, rows, neighbors):
        columns = {**IDS, "value": "n", "time": "when"}
        model = adapter.fit(EASE(2, half_life=20, neighbors=neighbors), cut(rows), **columns)
        single = EASE(2, half_life=20, neighbors=neighbors).fit(rows, **columns)
        assert_weights(model.weights(), single.weights())
        assert_same_tables(adapter.recommend(model, cut(rows)), single.recommend())
        with pytest.raises(ValueError, match="pass time="):
            adapter.fit(model, cut(rows), **IDS)

    def test_neighbors_equal_one_machine_with_a_worker_killed(
        self, client, adapter, rows, tmp_path, monkeypatch
    ):
        step, flag = "_solve_share", tmp_path / "killed"
        monkeypatch.setitem(REAL, step, getattr(adapter, step))
        monkeypatch.setattr(adapter, step, partial(fatal, step, flag, os.getpid()))
        client.wait_for_workers(3, timeout=60)
        model = adapter.fit(EASE(20, neighbors=7, user_damping=0.3), cut(rows), **IDS)
        single = EASE(20, neighbors=7, user_damping=0.3).fit(rows, **IDS)
        np.testing.assert_array_equal(model.weights(), single.weights())
        assert model.users_.tolist() == single.users_.tolist()
        assert flag.exists()
        client.wait_for_workers(3, timeout=60)

    @pytest.mark.parametrize("model", [SequentialEASE(5), HigherOrderEASE(5, n_pairs=30)])
    def test_the_other_models_rank_as_on_one_machine(self, client, adapter, rows, model):
        rows = rows.assign(when=rows["when"].dt.month)  # so that the rows' order matters too
        with pytest.raises(TypeError, match="only EASE can be fitted on Dask"):
            adapter.fit(model, cut(rows), **IDS, time="when")
        model.fit(rows, **IDS, time="when")
        assert_same_tables(adapter.recommend(model, cut(rows), k=3), model.recommend(k=3))

    def test_missing_ids_and_empty_partitions(self, client, adapter, rows):
        few = rows[:12].assign(who=lambda t: t["who"].where(t.index > 1) % 2)
        with pytest.warns(UserWarning, match="2 rows of ddf have no 'who' or no 'what'"):
            model = adapter.fit(EASE(1), cut(few), **IDS)
        single = EASE(1).fit(few.dropna(), **IDS)
        assert_weights(model.weights(), single.weights())
        assert_same_tables(adapter.recommend(single, cut(few)), single.recommend())
        with pytest.raises(ValueError, match="needs a column named 'sku'"):
            adapter.fit(EASE(), cut(few), user="who", item="sku")

    def test_empty_text_is_no_id(self, client, adapter, rows):
        named = rows.astype({"who": str})
        guests = named.assign(who=named["who"].where(named.index >= 50, ""))
        with pytest.warns(UserWarning, match="50 rows of ddf have no 'who' or no 'what'"):
            model = adapter.fit(EASE(20), cut(guests), **IDS)
        single = EASE(20).fit(named[50:], **IDS)
        assert_weights(model.weights(), single.weights())
        assert_same_tables(adapter.recommend(single, cut(guests)), single.recommend())

    def test_each_worker_gets_the_weights_once_and_sums_one_matrix(
        self, client, adapter, rows, tmp_path
    ):
        client.run(watch, tmp_path)
        ddf = cut(rows, 30).map_partitions(noted, tmp_path / "reads", meta=rows[:0])
        model = adapter.fit(EASE(), ddf, **IDS)
        assert len((tmp_path / "reads").read_text().split()) == 30
        assert len((tmp_path / "_accumulate").read_text().split()) == 3
        assert len(adapter.recommend(model, cut(rows, 30)).compute()) > 0
        workers = (tmp_path / "from_arrays").read_text().split()
        assert 1 < len(workers) == len(set(workers))

    @pytest.mark.parametrize("step", ["_compact", "_accumulate", "_merged", "_rank"])
    def test_a_worker_is_killed_halfway(self, client, adapter, rows, step, tmp_path, monkeypatch):
        monkeypatch.setitem(REAL, step, getattr(adapter, step))
        monkeypatch.setattr(
            adapter, step, partial(fatal, step, flag := tmp_path / "killed", os.getpid())
        )
        client.wait_for_workers(3, timeout=60)
        single = EASE(20).fit(rows, **IDS)
        assert_weights(adapter.fit(EASE(20), cut(rows), **IDS).weights(), single.weights())
        assert_same_tables(adapter.recommend(single, cut(rows)), single.recommend())
        assert flag.exists()

    def test_the_manual(self, client, tmp_path, monkeypatch):
        run_examples(ROOT / "docs" / "dask.md", tmp_path, monkeypatch)
