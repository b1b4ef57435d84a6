"""The exported weights, and the manual's SQL in DuckDB and in PostgreSQL."""

import io
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from ease_native import EASE
from ease_native._cli import deploying, run
from tests.oracle import T
from tests.shop.conftest import PATIENCE_SECONDS, blocks, shell

NAMES = {"CustomerID": "customer", "StockCode": "product", "Quantity": "quantity"}


@pytest.fixture
def rows(orders):
    """The manual's table, in which some products were bought twice."""
    return pd.concat([orders, orders[::3]])[list(NAMES)].rename(columns=NAMES)


def fitted(rows, **parameters):
    return EASE(**parameters).fit(rows[rows["quantity"] > 0], user="customer", item="product")


def assert_ranks_as(model, found):
    expected = model.recommend(k=10).to_pandas().query("score > 0")
    assert len(expected) > 300
    columns = ["user", "item", "rank"]
    assert found.iloc[:, :3].to_numpy().tolist() == expected[columns].to_numpy().tolist()
    np.testing.assert_allclose(found["score"], expected["score"], atol=1e-6)


@pytest.mark.parametrize("parameters", [{}, {"item_damping": 0.3, "popularity_penalty": 0.2}])
def test_the_query_ranks_as_the_pruned_model_does(rows, parameters, monkeypatch):
    monkeypatch.setattr(deploying, "BATCH_ROWS", 100)
    (model := fitted(rows, **parameters)).save("model.npz")
    assert run(["export", "model.npz", "--keep", "12", "-o", "weights.parquet"]) == 0
    weights = pd.read_parquet("weights.parquet")
    assert list(weights) == ["item", "target", "weight"]
    assert set(weights.groupby("item").size()) == {12}
    with duckdb.connect() as database:
        database.register("orders", rows)
        database.register("weights", weights)
        found = database.sql(*blocks("sql.md", "sql")).df()
    assert_ranks_as(model.prune(12), found)


def test_the_query_follows_the_trend(orders, rows):
    columns = {"user": "CustomerID", "item": "StockCode", "time": "InvoiceDate"}
    model = EASE(trend=0.5, trending_weight=0.02, trend_half_life=60)
    model.fit(orders[orders["Quantity"] > 0], **columns).save("model.npz")
    assert run(["export", "model.npz", "-o", "weights.parquet"]) == 0
    with duckdb.connect() as database:
        database.register("orders", rows)
        database.sql("CREATE TABLE weights AS FROM 'weights.parquet'")
        assert_ranks_as(model, database.sql(*blocks("sql.md", "sql")).df())


@pytest.mark.parametrize("spell", [int, lambda n: uuid.UUID(int=int(n))])
def test_ids_of_other_kinds(tmp_path, capsysbinary, spell):
    users, items = T.nonzero()
    table = pd.DataFrame({"user": users, "item": list(map(spell, items))})
    (model := EASE(1).fit(table, user="user", item="item")).save(path := tmp_path / "model.npz")
    assert run(["export", str(path)]) == 0
    weights = pd.read_csv(io.BytesIO(capsysbinary.readouterr().out))
    matrix = weights.pivot(index="item", columns="target", values="weight").fillna(0)
    assert list(map(str, matrix.index)) == list(map(str, model.items_))
    np.testing.assert_allclose(matrix, model.weights(), atol=1e-7)


@pytest.fixture
def postgres():
    """Starts a server that listens only on a socket in a private folder. Gives psql's variables."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs = Path(initdb).resolve().parent
    owner = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as folder:  # whose short path suits a socket
        if owner:
            shutil.chown(folder, owner)

        def call(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=owner, check=True, env={"PATH": os.defpath})

        call("initdb", "--no-sync", "--auth=trust", "--username=shop", "--encoding=UTF8")
        options = f"-c listen_addresses= -c fsync=off -k {folder} -p 5432"
        call("pg_ctl", "start", "-l", "log", "-t", str(PATIENCE_SECONDS), "-o", options)
        try:
            yield {"PGHOST": folder, "PGPORT": "5432", "PGUSER": "shop", "PGDATABASE": "postgres"}
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


@pytest.mark.services
def test_the_way_through_postgresql(rows, postgres, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)  # so that psql can reach no other server
    rows["product"] = rows["product"].replace({"22400": 'Mug, "tall"', "22401": "thé'); --"})
    rows.to_csv("rows.csv", index=False)
    create = "CREATE TABLE orders (customer bigint, product text, quantity integer)"
    shell(
        f"psql -c '{create}' -c 'COPY orders FROM STDIN (FORMAT csv, HEADER)' <rows.csv", **postgres
    )
    fit, export = blocks("sql.md", "sh")
    shell(fit + export, **postgres)
    Path("top.sql").write_text(*blocks("sql.md", "sql"))
    found = pd.read_csv(io.StringIO(shell("psql --csv -f top.sql", **postgres)))
    assert_ranks_as(fitted(rows).prune(200), found)

    # An export that fails near its end must not replace the model.
    before = Path("model.npz").read_bytes()
    failing = fit.replace("quantity > 0", "quantity > 0 AND 1 / (customer - 17879) < 9")
    with pytest.raises(AssertionError, match="division by zero"):
        shell(failing, **postgres)
    assert Path("model.npz").read_bytes() == before

    # Nor must a table that was nearly emptied, although its export succeeds.
    Path("new.npz").unlink(missing_ok=True)
    with pytest.raises(AssertionError, match="--force"):
        shell(fit.replace("quantity > 0", "quantity > 0 AND customer < 17805"), **postgres)
    assert Path("model.npz").read_bytes() == before
