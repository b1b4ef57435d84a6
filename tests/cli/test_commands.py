"""The command line, against the library."""

import errno
import io
import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

from ease_native import EASE, evaluate
from ease_native._cli import app, querying, run
from ease_native.evaluation import split_time
from ease_native.parameters import declarations
from tests.oracle import assert_weights, interactions

IDS = {"user": "CustomerID", "item": "StockCode"}
WITH_RETURNS = "--where Quantity<>0"  # which are otherwise left out


@pytest.fixture(scope="module")
def orders():
    rng, (users, items) = np.random.default_rng(0), interactions(80, 40, density=0.3).nonzero()
    return pd.DataFrame(
        {
            "CustomerID": (17_800 + users).astype(str),
            "StockCode": [f"{22_400 + i}" if i % 5 else f"851{i:02}A" for i in items],
            "Quantity": rng.choice([-1, 1, 2, 6], len(users)),
            "InvoiceDate": pd.Timestamp("2011-01-01")
            + pd.to_timedelta(rng.integers(300, size=len(users)), "D"),
        }
    )


@pytest.fixture
def cli(tmp_path, monkeypatch, capsysbinary, orders):
    """Runs a command in a folder with orders.csv and m.npz, and gives what it printed."""
    monkeypatch.chdir(tmp_path)
    orders.assign(CustomerID=orders["CustomerID"] + ".0").to_csv("orders.csv", index=False)
    EASE(10).fit(orders, **IDS).save("m.npz")

    def call(command, *more, status=0):
        found = run([*command.split(), *more])
        out, call.err = (text.decode() for text in capsysbinary.readouterr())
        assert found == status, call.err
        return out

    return call


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype={"user": str, "item": str, "similar_item": str})


def same(text, top):
    pd.testing.assert_frame_equal(frame(text), top.to_pandas(), check_dtype=False, atol=1e-6)


def write(name, text):
    with open(name, "w", encoding="utf-8") as file:
        file.write(text)


def test_fit(cli, orders):
    assert not cli("fit orders.csv -o new.npz --user customerid --item 2 --where", "Quantity > 0")
    assert "user 'CustomerID', item 'StockCode'" in cli.err
    assert f"left out {(orders['Quantity'] < 0).sum()} of the {len(orders)} rows" in cli.err
    assert_weights(
        EASE.load("new.npz").weights(), EASE().fit(orders.query("Quantity > 0"), **IDS).weights()
    )

    write("tags.csv", "sku;brand\n22401;x\nNEW;x\n")
    cli(
        "fit orders.csv -o new.npz --value quantity --half-life 90 --dropout 0.5 --nonnegative "
        "--features tags.csv --feature brand --no-users"
    )
    expected = EASE(half_life=90, dropout=0.5, nonnegative=True).fit(
        orders,
        **IDS,
        value="Quantity",
        time="InvoiceDate",
        item_features={"22401": "x", "NEW": "x"},
    )
    assert_weights(EASE.load("new.npz").weights(), expected.weights())
    facts = dict(line.split(None, 1) for line in cli("info new.npz").splitlines())
    assert (facts["users"], facts["items"], facts["half_life"]) == (
        "none",
        str(orders["StockCode"].nunique() + 1),
        "90.0",
    )


def test_fit_streams(cli, orders):
    cli("fit orders.csv -o new.npz --stream --value Quantity --user-damping 0.5")
    expected = EASE(user_damping=0.5).fit(orders, **IDS, value="Quantity")
    assert_weights(EASE.load("new.npz").weights(), expected.weights())
    top = expected.recommend(k=2)
    same(cli("recommend new.npz -k 2 --histories orders.csv --value-column Quantity"), top)


def test_recommend(cli, orders, monkeypatch):
    model = EASE.load("m.npz")
    monkeypatch.setattr(querying, "BATCH_ROWS", 50)
    write("gone.csv", "StockCode\n22401\n85100A\nnever\n")
    write("boost.csv", "sku,factor\n22402,3\n")
    everyone = model.recommend(k=3, deny=["22401", "85100A", "22403"], boost={"22402": 3})
    same(cli("recommend m.npz -k 3 --deny-file gone.csv --deny 22403 --boost boost.csv"), everyone)
    assert "does not know 1 of the 4 items to deny, such as 'never'" in cli.err
    cli("recommend m.npz -k 2 -o sent.csv")
    sent = model.recommend(k=2).to_pandas()
    same(cli("recommend m.npz --exclude sent.csv"), model.recommend(exclude=sent))
    same(
        cli(f"recommend m.npz --histories orders.csv --candidates sent.csv {WITH_RETURNS}"),
        model.recommend(k=2),
    )
    some = model.recommend(["17850", "0"], exclude_seen=False, unknown_users="popular")
    same(
        cli("recommend m.npz --user 17850.0 --user 0 --include-seen --unknown-users popular"), some
    )
    top = frame(cli("recommend m.npz --history 85100A --history 22401"))
    assert (
        top["item"].tolist() == model.recommend(histories=[["85100A", "22401"]]).items[0].tolist()
    )
    write("none.csv", "")
    same(
        cli("recommend m.npz --deny-file gone.csv --deny-file none.csv"),
        model.recommend(deny=["22401", "85100A"]),
    )
    write("other.csv", "ref,factor\nx,3\n")
    cli("recommend m.npz --boost other.csv --deny-file gone.csv --item-column ref")
    assert "None of that file's items is known, such as 'x'" in cli.err
    same(cli("recommend m.npz --deny-file none.csv"), model.recommend())
    assert frame(cli("recommend m.npz --allow-file none.csv")).empty


def test_typed_ids_find_the_models_own(cli):
    for users in ([17850, 2], ["17850.0", "x"]):
        EASE(1).fit(pd.DataFrame({"u": users, "i": [5, 6]}), user="u", item="i").save("m.npz")
        assert frame(cli("recommend m.npz --user 17850 --deny 85A"))["item"].tolist() == ["6"]
    table = pd.DataFrame({"u": ["Zoe\u0308", "x"], "i": [5, 6]})
    EASE(1).fit(table, user="u", item="i").save("m.npz")
    assert frame(cli("recommend m.npz --user Zo\u00eb"))["item"].tolist() == ["6"]


def test_similar_and_explain(cli):
    model = EASE.load("m.npz")
    same(cli("similar m.npz -k 2"), model.similar_items(k=2))
    same(cli("similar m.npz 22401 --allow 22402"), model.similar_items(["22401"], allow=["22402"]))
    write("titles.csv", "StockCode,Price,Description\n22401,1,Mug\n")
    shares = frame(cli("explain m.npz 22402 --history 22401 --history 85100A --titles titles.csv"))
    assert dict(shares[["item", "share"]].values) == pytest.approx(
        model.explain(["22401", "85100A"], "22402")
    )
    assert shares.dropna()[["item", "title"]].values.tolist() == [["22401", "Mug"]]
    top = model.recommend(["17850"], k=1)
    total = frame(cli(f"explain m.npz {top.items[0, 0]} --user 17850"))["share"].sum()
    assert total == pytest.approx(top.scores[0, 0], rel=1e-5)


def test_evaluate_and_tune(cli, orders):
    train, test, _ = split_time(orders, "2011-09-01", 30, **IDS, time="InvoiceDate")
    expected = evaluate(model := EASE(10).fit(train, **IDS, time="InvoiceDate"), test, k=5)
    model.save("m.npz")
    test.to_csv("test.csv")
    for command in (
        "orders.csv --regularization 10 --cutoff 2011-09-01 --horizon 30",
        "test.csv --model m.npz",
    ):
        pd.testing.assert_frame_equal(
            frame(cli(f"evaluate -k 5 {command} {WITH_RETURNS}")), pd.DataFrame(expected.records())
        )
        assert "Users tested" in cli.err
        assert expected.verdict in cli.err
    assert set(frame(cli("evaluate orders.csv --split users"))["ranker"]) == {"model", "popular"}
    trials = frame(cli("tune orders.csv -o best.npz --metric recall@5"))
    held_out = EASE.load("best.npz").metadata_["validation"]["split"]
    assert "time" in held_out
    assert held_out in " ".join(cli.err.split())
    assert (
        EASE.load("best.npz").regularization == trials["regularization"][trials["score"].idxmax()]
    )


def test_update_and_forget(cli, orders):
    columns = {**IDS, "time": "InvoiceDate"}
    orders[:500].to_parquet("old.parquet")
    orders[500:].to_csv("new.csv", sep=";")
    cli(f"fit old.parquet -o m.npz --time InvoiceDate {WITH_RETURNS}")
    cli("update m.npz new.csv")
    assert_weights(EASE.load("m.npz").weights(), EASE().fit(orders, **columns).weights())
    write("users.txt", "17800\n99\n")
    cli("forget m.npz --user-file users.txt", status=1)
    assert "does not know '99'; to skip them, pass --missing-ok" in cli.err
    cli(
        "forget m.npz --user-file users.txt --user 17850 --item 22401 "
        "--before 2011-02-01 --missing-ok"
    )
    rest = orders.query(
        "CustomerID not in ('17850', '17800') and StockCode != '22401' "
        "and InvoiceDate >= '2011-02-01'"
    )
    assert_weights(EASE.load("m.npz").weights(), EASE().fit(rest, **columns).weights())


def test_text_stays_text(cli, monkeypatch):
    items = ["=1+1", "@x", "-5", "[red]a[/]", "\x1b[2Jb", 'q"\nq']
    EASE(1).fit(pd.DataFrame({"u": ["+u"] * 6, "i": items}), user="u", item="i").save("m.npz")
    cli("recommend m.npz --include-seen -o top.csv")
    assert "8 cells that a spreadsheet would run" in cli.err
    assert set(pd.read_csv("top.csv")["item"]) == {"'=1+1", "'@x", *items[2:]}
    assert frame(cli("recommend m.npz --include-seen --exclude top.csv")).empty
    cli("recommend m.npz --include-seen -o top.parquet")
    assert set(pd.read_parquet("top.parquet")["item"]) == set(items)
    lines = cli("recommend m.npz --include-seen --format jsonl").splitlines()
    assert {json.loads(line)["item"] for line in lines} == set(items)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = cli("recommend m.npz --include-seen")
    assert "[red]a[/]" in shown
    assert r"\x1b[2Jb" in shown


@pytest.mark.parametrize("format", ["csv", "tsv", "jsonl"])
def test_no_format_can_steer_a_terminal(cli, monkeypatch, format):
    items = ["\x1b]0;title\x07", "\x9b2J", "a\rb", "\u202eabc"]
    model = EASE(1).fit(pd.DataFrame({"u": "u", "i": items}), user="u", item="i")
    model.annotate(note=items).save("m.npz")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = cli(f"recommend m.npz --include-seen --format {format}").split("\n")[:-1]
    assert r"\u009b2J" in "".join(lines)
    assert all(line.replace("\t", "").isprintable() for line in lines)
    if format == "jsonl":
        assert {json.loads(line)["item"] for line in lines} == set(items)
    assert cli("info m.npz").replace("\n", "").isprintable()
    assert not cli("recommend m.npz --format parquet", status=1)


def test_uuids_are_typed_and_written_as_text(cli):
    ann, bo, tea, jam = (uuid.UUID(int=n) for n in range(1, 5))
    table = pd.DataFrame({"u": [ann, ann, bo], "i": [tea, jam, tea]})
    EASE(1).fit(table, user="u", item="i").save("m.npz")
    write("titles.csv", f"item,title\n{jam},Jam\n")
    for who in ("", f"--user {bo}"):
        top = frame(cli(f"recommend m.npz {who} --titles titles.csv"))
        assert top[["user", "item", "title"]].values.tolist() == [[str(bo), str(jam), "Jam"]]
    assert json.loads(cli("recommend m.npz --format jsonl"))["item"] == str(jam)


def test_the_command_serves_as_it_was_tuned(cli):
    cli("tune orders.csv -o best.npz --include-seen")
    model = EASE.load("best.npz")
    same(cli("recommend best.npz"), model.recommend(exclude_seen=False))
    same(cli("recommend best.npz --exclude-seen"), model.recommend(exclude_seen=True))
    facts = dict(line.split(None, 1) for line in cli("info best.npz").splitlines())
    assert facts["serving.exclude_seen"] == "False"
    assert facts["reading.time"] == "InvoiceDate"
    assert facts["validation.verdict"] == model.metadata_["validation"]["verdict"]


def test_layout_and_time_format_are_options_that_a_model_keeps(cli):
    write("a.txt", "ann,tea,jam\nbo,tea\n")
    write("b.txt", "bo,mug,pot,jam\n")
    cli("fit a.txt -o m.npz --layout user-items")
    cli("update m.npz b.txt")
    assert EASE.load("m.npz").history("bo").keys() == {"tea", "mug", "pot", "jam"}
    write("a.csv", "user,item,day\nann,tea,2024x01x05\n")
    write("b.csv", "user,item,day\nbo,jam,2024x03x05\n")
    cli("fit a.csv -o m.npz --time day --time-format %Yx%mx%d")
    cli("update m.npz b.csv")
    cli("forget m.npz --before 2024-02-01")
    assert EASE.load("m.npz").users_.tolist() == ["bo"]


@pytest.mark.parametrize(
    "command",
    [
        "recommend m.npz",
        "similar m.npz",
        "explain m.npz 22402 --user 17850",
        "evaluate orders.csv --model m.npz",
        "update m.npz orders.csv",
        "forget m.npz --user 17850",
        "fit orders.csv --like m.npz -o new.npz",
        "info m.npz",
    ],
)
def test_damaged_weights_are_an_error(cli, command):
    data = bytearray(Path("m.npz").read_bytes())
    start = data.index(b"precision.npy") + 1024
    assert any(data[start : start + 512])
    data[start : start + 512] = bytes(512)
    Path("m.npz").write_bytes(data)
    assert not cli(command, status=1)
    assert "not an intact ease-native model" in cli.err


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "moment",
    [
        "ease_native._cli",  # while the command is imported
        pytest.param("duckdb", marks=pytest.mark.slow),
        "a query",
    ],
)
def test_ctrl_c_ends_with_130_and_no_traceback(cli, python, moment):
    done = python(
        f"""
        import os, signal, sys, threading, time
        import ease_native.__main__

        def interrupt(event, arguments):
            if event == "import" and arguments[0] == {moment!r}:
                signal.raise_signal(signal.SIGINT)

        def interrupt_once_busy():
            # Processor time shows that the query has begun, however loaded the machine is.
            start = time.process_time()
            while time.process_time() < start + 0.2:
                time.sleep(0.02)
            os.kill(os.getpid(), signal.SIGINT)

        def endless_query(*_, **__):
            from ease_native.files._database import connect
            with connect() as database:
                threading.Thread(target=interrupt_once_busy).start()
                database.execute("SELECT sum(hash(range)) FROM range(1e13::BIGINT)")

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        sys.addaudithook(interrupt)
        ease_native.read_interactions = endless_query
        sys.argv[1:] = ["fit", "orders.csv", "-o", "new.npz"]
        ease_native.__main__.main()
        """
    )
    assert (done.returncode, done.stderr.strip()) == (128 + signal.SIGINT, "")
    assert sorted(os.listdir()) == ["m.npz", "orders.csv"]


def test_a_closed_pipe_on_windows_is_no_error_message(cli, monkeypatch):
    def closed(*_):
        monkeypatch.setattr(sys, "platform", "win32")
        raise OSError(errno.EINVAL, "Invalid argument")

    with open("out.txt", "w") as stdout, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        patch.setattr(querying, "show", closed)
        cli("similar m.npz", status=1)
    monkeypatch.undo()
    assert not cli.err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit nothing.csv -o x.npz", "there is no file nothing.csv"),
        ("fit orders.csv -o orders.csv", "would replace an input"),
        ("similar m.npz --titles o*.csv -o orders.csv", "would replace an input"),
        ("similar m.npz user=1", "does not know 'user=1'"),
        ("similar m.npz --deny-file orders.csv --item-column x --no-header", "as --item-column."),
        ("fit orders.csv -o no/x.npz", "a folder that exists"),
        (
            "fit orders.csv -o x.npz --user who",
            "no column 'who'; give its name or number as --user.",
        ),
        ("fit orders.csv -o x.npz --regularization 0", "regularization must be"),
        ("fit orders.csv -o x.npz --encoding klingon", "no encoding 'klingon'"),
        ("fit orders.csv -o x.npz --where Quantity>9", "no interactions"),
        ("fit m.npz -o x.npz", "unpack it and name one"),
        ("fit orders.csv", "Missing option"),
        ("recommend m.npz -k 0", "-k"),
        ("recommend orders.csv", "not an intact ease-native model"),
        ("recommend m.npz -o x.xlsx", "must be csv, tsv, parquet, jsonl"),
        ("recommend m.npz --user 17850 --user 1 -o x.csv", "does not know '1'"),
        ("similar m.npz nothing", "does not know 'nothing'"),
        ("explain m.npz 22401", "either --user or --history"),
        ("forget m.npz", "forget needs --user, --item or --before"),
        ("forget m.npz --before 2011-01-01", "the fit had no --time"),
        ("frobnicate", "No such command"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_file(
    cli, tmp_path, monkeypatch, capsysbinary, command, message
):
    monkeypatch.setattr(querying, "BATCH_ROWS", 1)  # so that some rows have been written
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert run(command.split()) in (1, 2)
    out, err = capsysbinary.readouterr()
    assert not out
    assert err.decode().splitlines()[-1].startswith("Error: ")
    assert message in err.decode().splitlines()[-1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_loads_no_numerical_library(python):
    done = python(
        """
        import sys
        from ease_native._cli import run
        assert run(["--help"]) == run(["fit", "--help"]) == 0
        assert not {"numpy", "scipy", "duckdb", "pyarrow"} & set(sys.modules)
        """
    )
    assert not done.returncode, done.stderr
    assert "--where" in done.stdout


def test_pipes(cli, tmp_path, orders):
    command = [sys.executable, "-m", "ease_native"]
    subprocess.run(
        [*command, "fit", "-", "-o", "x.npz"], input=orders.to_csv().encode(), check=True
    )
    assert len(EASE.load("x.npz").users_) == orders["CustomerID"].nunique()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "recommend", "x.npz", "-k", "40"], **pipes) as process:
        process.stdout.close()
        assert not process.stderr.read()


def test_every_option_has_help_and_every_parameter_has_an_option():
    commands = typer.main.get_command(app).commands
    assert all(option.help for command in commands.values() for option in command.params)
    for name in ("fit", "evaluate", "tune"):
        assert {option.name for option in commands[name].params} >= declarations().keys()


@pytest.mark.parametrize("command", ["fit -o new.npz", "tune -o new.npz", "evaluate"])
def test_parameters_are_checked_before_a_file_is_read(cli, command):
    cli(command, "missing.csv", "--dropout", "2", status=1)
    assert "dropout must be" in cli.err


def test_arguments_are_spelled_as_options_and_the_users_text_is_not(cli):
    Path("user=1.csv").write_text("user,item,day\n1,a,2024-01-02\n2,b,{time=} CSV\n")
    cli("fit user=1.csv -o new.npz --time day", status=1)
    assert cli.err.startswith("Error: user=1.csv: 'day' has '{time=} CSV', which is not a date")
    assert "as --time-format, such as" in cli.err
