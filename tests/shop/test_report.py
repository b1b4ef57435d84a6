"""The report's figures and words, and the page in a browser."""

import html
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ease_native import EASE, SequentialEASE, evaluate
from ease_native._cli import run
from ease_native.evaluation import split_time
from tests.shop.conftest import PATIENCE_SECONDS, blocks

COLUMNS = {"user": "CustomerID", "item": "StockCode", "time": "InvoiceDate"}
MARKUP = "<script>document.title='ran'</script><img src=x.png>{{ 7 * 7 }} & " + "W" * 80


def report(command="report orders.csv --titles orders.csv -o report.html"):
    """The page's text, without its markup."""
    assert run(shlex.split(command)) == 0
    body = Path("report.html").read_text("utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", body)).split())


def test_the_figures_are_those_of_the_library(orders):
    (command,) = blocks("report.md", "sh")
    text, kept = report(command.removeprefix("ease-native ")), orders[orders["Quantity"] > 0]
    train, test, _ = split_time(kept, **COLUMNS)
    result, model = evaluate(EASE().fit(train, **COLUMNS), test, k=10), EASE().fit(kept, **COLUMNS)
    assert result.verdict in text
    for name, scores in [("The model", result), ("Recent bestsellers", result.baselines["recent"])]:
        assert f"{name} {scores['hit_rate@10']:.1%}" in text
        assert f"{name} {scores['ndcg@10']:.3f}" in text
    assert (
        f"{len(kept)} purchases {len(model.users_)} customers {len(model.items_)} products" in text
    )
    assert f"Rows that were returns: {len(orders) - len(kept)}" in text
    assert "from 1 January 2011 to 27 October 2011" in text
    best, top = model.items_[model.popularity_.argmax()], model.recommend(k=10)
    shown = re.search(r"places in the lists ([\d.]+)% Of the purchases ([\d.]+)%", text).groups()
    shares = [np.mean(top.items[top.valid] == best), np.mean(kept["StockCode"] == best)]
    assert list(map(float, shown)) == pytest.approx(100 * np.array(shares), abs=0.5)
    assert f"In at least one list {len(set(top.items[top.valid]))}" in text


def test_the_examples_are_the_models_own(orders):
    text, kept = (
        report("report orders.csv --name-users -o report.html"),
        orders.query("Quantity > 0"),
    )
    model = EASE().fit(kept, **COLUMNS)
    users = re.findall(r"Customer (\d+) (.*?)(?=Customer \d|What goes)", text)
    assert len(users) == 4
    for user, card in users:
        for item in model.recommend([int(user)], k=5).items[0]:
            reason = next(iter(model.explain(model.history(int(user)), item)))
            assert f"{item} chiefly because of {reason}" in card
    buyers = kept.groupby("StockCode")["CustomerID"].agg(set)
    products = re.findall(r"(\S+) Customers who bought it: (\d+) (\S+) bought by (\d+)% of", text)
    assert len(products) == 4
    for item, count, other, percent in products:
        assert (int(count), other) == (len(buyers[item]), model.similar_items([item]).items[0, 0])
        assert percent == f"{100 * len(buyers[item] & buyers[other]) / int(count):.0f}"


def test_it_names_no_customer_and_is_as_private_as_its_data(orders):
    os.chmod("orders.csv", 0o600)
    text = report("report orders.csv --where 'CustomerID <> 17801' -o report.html")
    assert "Customer A" in text
    assert not re.search(r"178\d\d", Path("report.html").read_text("utf-8"))
    assert os.name == "nt" or Path("report.html").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("columns", [["CustomerID"], ["CustomerID", "Name", "Description"]])
def test_customers_are_not_taken_for_titles(orders, capsys, columns):
    named = orders.assign(Name="Shopper " + orders["CustomerID"].astype(str))
    named[["StockCode", *columns]].to_csv("orders.csv", index=False)
    assert run(shlex.split("report orders.csv --titles orders.csv -o report.html")) == 1
    assert "it may name customers" in capsys.readouterr().err
    assert not Path("report.html").exists()


def test_a_few_reworded_titles_are_still_titles(orders):
    orders.loc[len(orders) - 5 :, "Description"] = "damaged"
    orders.to_csv("orders.csv", index=False)
    assert "Mug number" in report()


def tastes(n_users):
    """Each user has six of the eight items of one of five tastes."""
    rng = np.random.default_rng(0)
    return [(user, 8 * (user % 5) + i) for user in range(n_users) for i in rng.permutation(8)[:6]]


def a_new_craze():
    """At the end everyone buys an item that has only just come out."""
    old = [(user, item, 1 + user % 50) for user, item in tastes(100)]
    return (
        old
        + [(100 + user, 99, 95 + user // 4) for user in range(10)]
        + [(user, 99, 100) for user in range(100)]
    )


@pytest.mark.parametrize(
    ("rows", "headline"),
    [
        (tastes(100), "The model does better than offering everyone the bestsellers"),
        (tastes(5), "The test cannot tell the model apart from"),
        (a_new_craze(), "The model does worse than offering everyone the recent bestsellers"),
    ],
    ids=["better", "too few users", "worse"],
)
def test_the_headline_follows_the_verdict(tmp_path, monkeypatch, rows, headline):
    monkeypatch.chdir(tmp_path)
    columns = ["user", "item", "timestamp"][: len(rows[0])]
    pd.DataFrame(rows, columns=columns).to_csv("rows.csv", index=False)
    assert headline in report("report rows.csv -o report.html")


def test_like_takes_the_models_reading_parameters_and_serving(orders):
    assert run(shlex.split("fit orders.csv --where Quantity>1 --regularization 7 -o m.npz")) == 0
    EASE.load("m.npz").annotate(serving={"exclude_seen": False}).save("m.npz")
    text = report("report orders.csv --like m.npz -o report.html")
    assert f"{(orders['Quantity'] > 1).sum()} purchases" in text
    assert "regularization=7" in text
    assert "What they bought before" in text


def test_like_says_that_tuning_flatters_the_test(orders):
    model = EASE(neighbors=5).fit(orders, **COLUMNS)
    model.save("m.npz")
    assert "flatter" not in report("report orders.csv --like m.npz -o report.html")
    model.annotate(validation={"metric": "ndcg@20"}).save("m.npz")
    text = report("report orders.csv --like m.npz --reset neighbors -o report.html")
    assert "these figures flatter the model" in text
    assert "neighbors=" not in text


def test_like_takes_the_kind_of_model(orders):
    SequentialEASE(decay=0.25).fit(orders, **COLUMNS).save("m.npz")
    assert "decay=0.25" in report("report orders.csv --like m.npz -o report.html")


def test_a_trend_is_given_as_the_reason(orders):
    text = report("report orders.csv --trending-weight 100 -o report.html")
    assert "chiefly because it sells well now" in text


def test_it_replaces_no_data(orders, capsys):
    assert run(["report", "orders.csv", "-o", "orders.csv"]) == 1
    assert "report.html" in capsys.readouterr().err
    shutil.copy("orders.csv", "orders.html")
    assert run(["report", "orders.html", "-o", "orders.html"]) == 1
    assert "would replace an input" in capsys.readouterr().err


@pytest.fixture
def marked_up(orders):
    """The report on an export whose titles and ids are markup, and which has repeat purchases."""
    again = orders[::2].assign(InvoiceDate=orders["InvoiceDate"].max())
    rows = pd.concat([orders, again]).assign(Description=MARKUP)
    rows.assign(CustomerID="<u>" + rows["CustomerID"].astype(str)).to_csv("orders.csv", index=False)
    return report("report orders.csv --titles orders.csv --name-users -o report.html")


def test_titles_stay_text(marked_up):
    assert MARKUP in marked_up
    assert "With repeat purchases" in marked_up
    assert not re.search("<(script|img|u)>?\\b", Path("report.html").read_text("utf-8"))


@pytest.mark.services
def test_the_page_in_a_browser(marked_up):
    from playwright.sync_api import sync_playwright

    address, chromium = Path("report.html").resolve().as_uri(), shutil.which("chromium")
    assert chromium, "this test needs Chromium on the PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        # With the page's own policy lifted, a request that it would have blocked is seen too.
        context = browser.new_context(offline=True, bypass_csp=True)
        context.set_default_timeout(1000 * PATIENCE_SECONDS)
        page, requests = context.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        for width in (1280, 320):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            bars = [bar.bounding_box() for bar in page.locator("#test svg rect").all()]
            assert len(bars) == 2 * 3 + 2 * 4
            assert all(0 < bar["width"] <= width - bar["x"] for bar in bars)
        assert page.title() == "Recommendations report"
        assert page.locator("#products h3").first.inner_text() == MARKUP
        assert requests == [address]
