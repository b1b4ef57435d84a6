"""The command with the sequential and the higher-order model, against the library."""

import io

import numpy as np
import pandas as pd
import pytest

from ease_native import HigherOrderEASE, Recommender, SequentialEASE, evaluate
from ease_native._cli import run
from ease_native.evaluation import split_last
from tests.oracle import sequences

COLUMNS = {"user": "user", "item": "item", "time": "time"}


@pytest.fixture
def clicks(tmp_path, monkeypatch):
    """Each two steps share a day, so that the order of the rows matters too."""
    monkeypatch.chdir(tmp_path)
    rows = [
        (f"u{user:02}", f"p{item}", f"2024-03-{1 + step // 2:02}")
        for user, items in enumerate(sequences(60, 20, 9))
        for step, item in enumerate(items)
    ]
    table = pd.DataFrame(rows, columns=list(COLUMNS))
    table.to_csv("clicks.csv", index=False)
    return table


@pytest.fixture
def command(clicks, capsys):
    def call(line, status=0):
        assert run(line.split()) == status, capsys.readouterr().err
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return call


def test_a_sequential_model_is_fitted_and_asked_in_order(clicks, command):
    command("fit clicks.csv --model sequential --decay 0.5 -o first.npz")
    command("fit clicks.csv --like first.npz -o next.npz")
    model = SequentialEASE(decay=0.5).fit(clicks, **COLUMNS)
    np.testing.assert_array_equal(Recommender.load("next.npz").weights(), model.weights())
    clicks.sort_values("time", ascending=False, kind="stable").to_csv("turned.csv", index=False)
    for options, expected in {
        "--history p3 --history p9 --history p3": model.recommend(histories=[["p3", "p9", "p3"]]),
        "--histories turned.csv": model.recommend(),
    }.items():
        top = pd.read_csv(io.StringIO(command(f"recommend next.npz {options}")))
        np.testing.assert_allclose(top["score"], expected.to_pandas()["score"], rtol=1e-5)
    assert command("info next.npz").split()[:2] == ["model", "sequential"]


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("--model sequential", SequentialEASE()),
        ("--model higher-order --n-pairs 9 --split last", HigherOrderEASE(n_pairs=9)),
    ],
)
def test_evaluate_takes_a_name_or_a_file(clicks, command, options, model):
    train, test, _ = split_last(clicks, **COLUMNS)
    records = evaluate(model.fit(train, **COLUMNS), test, k=3, allow_overlap=True).records()
    model.save("ease")  # a file wins over the name
    test.to_csv("test.csv", index=False)
    for arguments in (f"clicks.csv {options}", "test.csv --model ease --allow-overlap"):
        figures = pd.read_csv(io.StringIO(command(f"evaluate {arguments} -k 3")))
        pd.testing.assert_frame_equal(figures, pd.DataFrame(records), check_dtype=False)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit clicks.csv --decay 0.5 -o new.npz", "the model ease takes no --decay"),
        ("fit clicks.csv --model sequential --stream -o new.npz", "--stream cannot fit"),
        ("fit clicks.csv --like old.npz --model ease -o new.npz", "holds the model sequential"),
        ("fit plain.csv --model sequential -o new.npz", "name it with --time"),
        ("evaluate plain.csv --split last", "name it with --time"),
        ("evaluate clicks.csv --model sequence", "neither a file nor one of ease, sequential"),
        ("update old.npz clicks.csv", "fit all the files again with --like"),
    ],
)
def test_mistakes_are_explained(clicks, command, line, message):
    clicks.drop(columns="time").to_csv("plain.csv", index=False)
    SequentialEASE().fit(clicks, **COLUMNS).save("old.npz")
    assert message in command(line, status=1)


def test_tune_takes_a_model_and_keeps_a_test(command):
    fixed = "--decay 0.5 --floor 0.1 --reverse 0 --dropout 0.5 --trend 0 --trending-weight 0"
    command(f"tune clicks.csv --model sequential {fixed} --keep-test -o m.npz")
    model = Recommender.load("m.npz")
    assert (type(model), model.decay) == (SequentialEASE, 0.5)
    assert model.metadata_["test"]["split"] == "Each user's last item was held out."
    refusal = command("tune clicks.csv --keep-test --split items -o m.npz", status=1)
    assert "--keep-test makes its own splits" in refusal


def test_a_trend_is_fitted_explained_and_exported(command):
    command("fit clicks.csv --trend 1 --trending-weight 0.5 -o m.npz")
    scores = Recommender.load("m.npz").predict([["p1"]])[0]
    weights = pd.read_csv(io.StringIO(command("export m.npz --format csv")))
    own = weights[weights["item"].isna() | (weights["item"] == "p1")]
    assert own.groupby("target")["weight"].sum().to_numpy() == pytest.approx(scores, abs=1e-6)
    shares = pd.read_csv(io.StringIO(command("explain m.npz p0 --history p1 --format csv")))
    assert shares["share"].sum() == pytest.approx(scores[0], abs=1e-6)


@pytest.mark.parametrize("model", ["ease --solver dense", "sequential"])
def test_a_refused_fit_names_the_option_as_it_is_typed(command, monkeypatch, model):
    rows = [(item // 2, item, item) for item in range(8000)]
    pd.DataFrame(rows, columns=list(COLUMNS)).to_csv("wide.csv", index=False)
    monkeypatch.setattr("ease_native._runtime._memory.available", lambda: 2 * 10**8)
    assert "Set --neighbors 100 for" in command(f"fit wide.csv --model {model} -o m.npz", 1)


def test_streaming_refuses_neighbors_before_it_reads(command):
    printed = command("fit clicks.csv --stream --neighbors 5 -o m.npz", 1)
    assert printed == "Error: --neighbors needs all the histories at once; leave out --stream\n"
