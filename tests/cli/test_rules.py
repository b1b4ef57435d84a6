"""Caps, reserved places and audiences in the command, and its guard against a cut export."""

from pathlib import Path

import pandas as pd
import pytest

import ease_native
from ease_native import EASE, evaluate
from tests.cli import test_commands
from tests.cli.test_commands import frame, same

cli, orders = test_commands.cli, test_commands.orders
OPTIONS = "--groups items.csv --max-per-group 1 --reserve-file new.csv --reserve-places 2"


@pytest.fixture
def rules(cli):
    items = EASE.load("m.npz").items_
    aisles = [None if n % 10 == 0 else f"aisle {n % 4}" for n in range(len(items))]
    catalogue = pd.DataFrame({"StockCode": items, "Category": aisles, "Shelf": aisles})
    catalogue.to_csv("items.csv", index=False)
    catalogue[["StockCode"]][:6].to_csv("new.csv", index=False)
    return {"groups": aisles, "max_per_group": 1, "reserve": (items[:6], 2)}


def test_lists_follow_the_rules(cli, rules):
    model = EASE.load("m.npz")
    same(cli(f"recommend m.npz -k 6 {OPTIONS}"), model.recommend(k=6, **rules))
    similar = cli(f"similar m.npz -k 6 {OPTIONS} --group-column Shelf")
    same(similar, model.similar_items(k=6, **rules))
    same(cli("recommend m.npz -k 2 --reserve 22401"), model.recommend(k=2, reserve=(["22401"], 1)))


def test_an_evaluation_follows_the_rules(cli, rules, orders):
    test = orders.assign(StockCode=orders["StockCode"].to_numpy()[::-1])[
        ["CustomerID", "StockCode"]
    ]
    test.to_csv("test.csv", index=False)
    found = frame(cli(f"evaluate test.csv --model m.npz -k 5 --allow-overlap {OPTIONS}"))
    expected = evaluate(EASE.load("m.npz"), test, k=5, allow_overlap=True, **rules)
    pd.testing.assert_frame_equal(
        found.select_dtypes(float), pd.DataFrame(expected.records()).select_dtypes(float)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--max-per-group 2", "go together"),
        ("--groups items.csv", "go together"),
        ("--reserve-places 2", "needs the items"),
        ("--groups orders.csv --max-per-group 2", "--group-column"),
        ("--groups items.csv --max-per-group 2 -o items.csv", "items.csv"),
    ],
)
def test_incomplete_rules_are_refused(cli, rules, options, message):
    cli(f"recommend m.npz {options}", status=1)
    assert message in cli.err


def test_an_audience(cli):
    model, items = EASE.load("m.npz"), ["22401", "85105A"]
    same(cli("audience m.npz 22401 85105A -k 7"), model.audience(items, 7))
    best = model.audience(items[:1], 1, exclude_seen=False).users[0]
    Path("out.csv").write_text(f"CustomerID\n{best[0]}.0\n")
    expected = model.audience(items[:1], exclude_seen=False, deny=best)
    same(cli("audience m.npz 22401 --include-seen --deny-file out.csv"), expected)


def write_export(n_users, n_items):
    rows = [(f"u{n % n_users}", f"i{n % n_items}", "x") for n in range(0, n_users * n_items, 3)]
    pd.DataFrame(rows, columns=["user", "item", "shop"]).to_csv("export.csv", index=False)


@pytest.mark.parametrize("command", ["fit", "fit --no-users", "fit --stream", "tune"])
@pytest.mark.parametrize(("shape", "message"), [((19, 20), "40 users"), ((40, 7), "20 items")])
def test_a_cut_export_does_not_replace_a_model(cli, monkeypatch, command, shape, message):
    write_export(40, 20)
    cli(f"{command.replace('tune', 'fit')} export.csv -o shop.npz")
    before = Path("shop.npz").read_bytes()
    write_export(*shape)
    with monkeypatch.context() as patch:  # The refusal comes before any of these.
        for owner, name in ((EASE, "fit"), (EASE, "fit_gram"), (ease_native, "tune")):
            patch.setattr(owner, name, None)
        cli(f"{command} export.csv -o shop.npz", status=1)
    assert f"fitted on {message}" in cli.err
    assert "--force" in cli.err
    assert Path("shop.npz").read_bytes() == before
    if command != "tune":
        cli(f"{command} export.csv -o shop.npz --force")
        assert Path("shop.npz").read_bytes() != before


@pytest.mark.parametrize(
    ("condition", "status"),
    [
        ("day >= '2024-03-0{}'", 1),
        ("day BETWEEN DATE '2024-03-0{0}' AND DATE '2024-04-0{0}'", 1),
        ("shop = 'branch {}'", 0),
    ],
)
def test_a_window_that_moves_is_still_the_same_reading(cli, condition, status):
    for night, n_users, expected in ((1, 40, 0), (2, 5, status)):
        write_export(n_users, 19)
        rows = pd.read_csv("export.csv").assign(day="2024-03-15", shop=f"branch {night}")
        rows.to_csv("export.csv", index=False)
        cli("fit export.csv -o shop.npz --where", condition.format(night), status=expected)
    assert len(EASE.load("shop.npz").users_) == (40 if status else 5)


@pytest.mark.parametrize(
    ("n_users", "options"), [(20, ""), (5, "--where shop='x'"), (5, "--user shop --item item")]
)
def test_half_as_much_or_another_reading_may_replace_a_model(cli, n_users, options):
    write_export(40, 19)
    cli("fit export.csv -o shop.npz")
    write_export(n_users, 19)
    cli(f"fit export.csv -o shop.npz {options}")
    assert len(EASE.load("shop.npz").users_) <= n_users


def test_reset_switches_off_a_parameter_of_like(cli):
    write_export(40, 19)
    cli("fit export.csv -o shop.npz --neighbors 3 --user-damping 0.5 --regularization 7")
    cli("fit export.csv -o shop.npz --like shop.npz --reset neighbors --reset user-damping")
    assert EASE.load("shop.npz").get_params() == EASE(7).get_params()
    cli("fit export.csv -o shop.npz --like shop.npz --reset neighbours", status=1)
    assert "no parameter 'neighbours'" in cli.err
    cli("fit export.csv -o shop.npz --reset neighbors", status=1)
    assert "--like, which is not given" in cli.err
