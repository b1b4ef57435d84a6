"""A model remembers how the command made it, and later commands do the same."""

import hashlib
import json
import shlex
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import csv

from ease_native import EASE
from ease_native._cli import conditions, run
from tests.oracle import assert_weights

HEADER = "CustomerID,StockCode,Category,Quantity\n"
JANUARY = "12345,1,tea,3\n12345,2,jam,1\n7,1,tea,1\n7,3,mug,2\n8,2,jam,1\n8,3,mug,1\n8,4,pot,-1\n"
TODAY = "12345,3,mug,1\n7,1,tea,2\n9,2,jam,1\n9,5,pan,-2\n"
FIT = 'fit jan.csv -o m.npz --item Category --value Quantity --where "Quantity > 0"'


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command beside jan.csv and today.csv, and gives all that it printed."""
    monkeypatch.chdir(tmp_path)
    Path("jan.csv").write_text(HEADER + JANUARY)
    Path("today.csv").write_text(HEADER + TODAY)

    def call(command, status=0):
        found = run(shlex.split(command))
        call.out, err = capsys.readouterr()
        assert found == status, err
        return call.out + err

    return call


def histories(path="m.npz"):
    model = EASE.load(path)
    return {user: model.history(user) for user in model.users_.tolist()}


def test_update_and_histories_read_as_the_fit_did(cli):
    cli(FIT)
    cli("recommend m.npz --histories jan.csv")
    from_file = cli.out
    cli("recommend m.npz")
    assert from_file == cli.out
    assert "recall@10" in cli("evaluate today.csv --model m.npz --allow-overlap")
    cli("update m.npz today.csv -o plain.npz")
    cli('update m.npz today.csv --item 3 --user customer_id --where "quantity>0"')
    assert histories() == histories("plain.npz")
    assert histories() == {
        "12345": {"tea": 3, "jam": 1, "mug": 1},
        "7": {"tea": 3, "mug": 2},
        "8": {"jam": 1, "mug": 1},
        "9": {"jam": 1},
    }


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("update m.npz today.csv --item StockCode", "--item 'Category', not 'StockCode'"),
        ("update m.npz today.csv --item 2", "--item 'Category', not 'StockCode'"),
        ("update m.npz today.csv --value StockCode", "--value 'Quantity', not 'StockCode'"),
        ("update m.npz today.csv --where Quantity>1", "--where 'Quantity > 0', not 'Quantity>1'"),
        ("recommend m.npz --histories jan.csv --item-column StockCode", "--item-column 'Category'"),
        ("evaluate today.csv --model m.npz --item StockCode", "--item 'Category'"),
        ("fit today.csv --like m.npz -o m.npz --user 2", "--user 'CustomerID', not 'StockCode'"),
        ("update m.npz other.csv", "no column 'CustomerID'"),
    ],
)
def test_what_contradicts_the_model_is_an_error(cli, command, message):
    cli(FIT)
    Path("other.csv").write_text("user,item,n\n7,pan,2\n")
    before = Path("m.npz").read_bytes()
    error = cli(command, status=1).splitlines()[-1]
    assert message in error
    assert "--as-given" in error
    assert Path("m.npz").read_bytes() == before


def test_a_file_with_other_columns_is_read_as_given(cli):
    cli(FIT)
    reading = EASE.load("m.npz").metadata_["reading"]
    Path("other.csv").write_text("user,item,n\n7,pan,2\n8,pan,1\n")
    cli("update m.npz other.csv --as-given --value n --where n=2")
    assert histories()["7"]["pan"] == 2
    assert EASE.load("m.npz").metadata_["reading"] == reading
    assert "Nothing has changed" in cli("update m.npz other.csv --as-given --value n --where n=2")
    assert "--again" in cli("update m.npz other.csv --as-given --value n --where n=1", status=1)
    cli("update m.npz other.csv --as-given --value n --where n=1 --again")
    assert histories()["8"]["pan"] == 1


def test_a_retried_update_changes_nothing(cli):
    cli(FIT)
    cli("update m.npz today.csv --value Quantity")
    cli("forget m.npz --user 9")
    before = Path("m.npz").read_bytes()
    Path("today.csv").rename("renamed.csv")
    assert "Nothing has changed" in cli("update m.npz renamed.csv jan.csv --value Quantity")
    assert Path("m.npz").read_bytes() == before
    cli("update m.npz renamed.csv -o copy.npz")
    assert histories("copy.npz") == histories()
    Path("next.csv").write_text(HEADER + "7,1,tea,10\n")
    cli("update m.npz *.csv")
    assert histories()["7"]["tea"] == 13
    assert "9" not in histories()


def test_a_model_from_python_is_updated_by_its_own_columns(cli):
    table = csv.read_csv("jan.csv")
    EASE().fit(table, user="CustomerID", item="Category", value="Quantity").save("m.npz")
    for _ in range(2):
        cli("update m.npz today.csv")
        assert histories()[7] == {"tea": 3, "mug": 2}
    Path("other.csv").write_text("user,item,n\n7,pan,2\n")
    assert "name their column" in cli("update m.npz other.csv", status=1)
    cli("update m.npz other.csv --value n")
    assert histories()[7]["pan"] == 2


def test_an_id_in_a_filter_is_neither_kept_nor_dropped(cli, tmp_path):
    Path("jan.csv").rename(path := tmp_path / "without-12345.csv")
    cli(f'fit "{path}" -o m.npz --where "Quantity > 0 AND CustomerID <> 12345"')
    metadata = EASE.load("m.npz").metadata_
    assert metadata["reading"]["where"] == ["Quantity > 0", "CustomerID <> ?"]
    assert metadata["files"][0]["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert "12345" not in json.dumps(metadata)
    assert tmp_path.name not in json.dumps(metadata)
    for command in ("update m.npz today.csv", "fit today.csv --like m.npz -o new.npz"):
        assert "give that condition again" in cli(command, status=1)
    cli('update m.npz today.csv --where "CustomerID != 12345"')
    assert histories().keys() == {"7", "8", "9"}
    assert histories()["9"] == {"2": 1}
    assert b"12345" not in Path("m.npz").read_bytes()


@pytest.mark.parametrize(
    ("condition", "user", "kept"),
    [
        (
            "n BETWEEN 1 AND 5 AND who NOT IN (1, 'x')",
            "Who",
            ["n BETWEEN 1 AND 5", "who NOT IN (?)"],
        ),
        (
            "n > 0 AND a = 1 OR \"The Buyer\" = 'é'",
            "the_buyer",
            ['n > ? AND a = ? OR "The Buyer" = ?'],
        ),
        ("event.uid <> 77", "event.uid", ["event.uid <> ?"]),
        ("column3 > 0 and column1 <> 77", 1, ["column3 > 0", "column1 <> ?"]),
        ("lower(Email) NOT LIKE 'ann@%'", "InvoiceNo", ["lower(Email) NOT LIKE ?"]),
        (
            "user IS NOT NULL AND note <> 'why? and'",
            "user",
            ["user IS NOT NULL", "note <> 'why? and'"],
        ),
    ],
)
def test_only_the_clauses_about_a_user_lose_their_constants(condition, user, kept):
    clauses = conditions.clauses([condition])
    assert [conditions.without_ids(clause, user) for clause in clauses] == kept
    assert list(map(conditions.is_withheld, kept)) == [
        a != b for a, b in zip(clauses, kept, strict=True)
    ]


def test_minimums_apply_to_the_newcomers_of_an_update(cli):
    Path("jan.csv").write_text("user,item\nann,a\nann,b\nbo,a\nbo,b\nbo,c\ncy,a\ncy,c\n")
    # Once "rare" is out, so is "ed"; and then "new", and with it "flo".
    today = "ann,c\ndi,a\ndi,b\ned,rare\ned,new\nflo,new\nflo,a\ngus,a\ngus,a\n"
    Path("today.csv").write_text("user,item\n" + today)
    cli("fit jan.csv -o m.npz --min-items 2 --min-users 2")
    assert '"gus"' in cli("recommend m.npz --histories today.csv")
    assert "left out 6 of the 9 rows" in cli("update m.npz today.csv")
    cli("fit jan.csv today.csv --like m.npz -o all.npz")
    assert histories() == histories("all.npz")
    assert histories().keys() == {"ann", "bo", "cy", "di"}


def test_fit_like_retrains_the_same_way(cli):
    Path("tags.csv").write_text("Category,genres\ntea,hot|drink\nmug,hot\njam,sweet|drink\n")
    options = "--regularization 3 --dropout 0.2 --no-users --features tags.csv --feature genres"
    cli(f"{FIT} {options} --feature-item Category")
    EASE.load("m.npz").annotate(serving={"exclude_seen": False}).save("m.npz")
    assert "fitted with features" in cli("fit *n.csv today.csv --like m.npz -o new.npz", status=1)
    cli("fit jan.csv today.csv --like m.npz --features tags.csv --dropout 0.4 -o m.npz")
    rows = [row.split(",") for row in (JANUARY + TODAY).split() if "-" not in row]
    table = pa.Table.from_pylist([{"u": u, "i": i, "n": int(n)} for u, _, i, n in rows])
    tags = {"tea": ["hot", "drink"], "mug": ["hot"], "jam": ["sweet", "drink"]}
    expected = EASE(3, dropout=0.4).fit(table, user="u", item="i", value="n", item_features=tags)
    model = EASE.load("m.npz")
    assert_weights(model.weights(), expected.weights())
    assert model.users_ is None
    assert model.metadata_["serving"] == {"exclude_seen": False}
    facts = [line.split(None, 1) for line in cli("info m.npz").splitlines()]
    for fact in (["reading.where", "Quantity > 0"], ["features.feature", "genres"]):
        assert fact in facts
    assert [name for name, _ in facts].count("files") == 2


def test_a_streamed_fit_remembers_too(cli):
    cli(f"{FIT} --stream")
    cli("recommend m.npz --histories today.csv -k 1")
    assert cli.out.splitlines()[1].startswith('"12345","')
    cli("fit today.csv --like m.npz --stream -o new.npz")
    assert EASE.load("new.npz").items_.tolist() == ["jam", "mug", "tea"]
