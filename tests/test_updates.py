"""partial_fit, forget and the accumulator, against a fresh fit."""

import copy
import logging
import pickle
import re
import tempfile
import threading
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from ease_native import EASE, GramAccumulator, UnknownIdError, _native
from ease_native._solvers import (
    _inverse,
    _reduced_route,
    _woodbury,
)
from tests.oracle import T, assert_same, assert_weights, dense, family, interactions, textbook
from tests.solvers.test_reduction import forced
from tests.solvers.test_variants import VALUES

IDS = {"user": "user", "item": "item"}
TAGS = {f"i{i}": [i % 3] for i in range(0, 50, 4)}


def events(seed, count, n_users=60, n_items=40):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "user": [f"u{u}" for u in rng.integers(n_users, size=count)],
            "item": [f"i{i}" for i in (n_items * rng.random(count) ** 2).astype(int)],
            "value": rng.choice([1, 1, 2, -1], count),
            "time": rng.integers(100, size=count),
        }
    )


def assert_fresh(model, fresh):
    assert model.items_.tolist() == fresh.items_.tolist()
    assert model.users_.tolist() == fresh.users_.tolist()
    assert model.popularity_.tolist() == fresh.popularity_.tolist()
    assert_weights(model.weights(), fresh.weights())
    ours, theirs = model.recommend(k=60), fresh.recommend(k=60)
    np.testing.assert_allclose(
        ours.scores, theirs.scores, atol=2e-4 * np.abs(fresh.weights()).max()
    )


class Life(RuleBasedStateMachine):
    """A model, beside the table of all that it should know."""

    def __init__(self, parameters, columns, form):
        super().__init__()
        self.parameters, self.columns, self.form = parameters, columns, form
        self.data, self.tags = (
            events(0, 400),
            dict(TAGS) if "feature_weight" in parameters else None,
        )
        self.model, self.folder = (
            self.fresh(),
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True),
        )
        self.n_saved = 0

    def fresh(self):
        return EASE(5, **self.parameters).fit(self.data, **self.columns, item_features=self.tags)

    def check(self):
        assert self.model.form_ == self.form
        assert_fresh(self.model, self.fresh())

    @rule(seed=st.integers(1, 99), count=st.sampled_from([0, 1, 2, 40]))
    def partial_fit(self, seed, count):
        new = events(seed, count, 80, 55)
        self.model.partial_fit(new)
        self.data = pd.concat([self.data, new])
        self.check()

    @rule(
        users=st.sets(st.integers(0, 80), max_size=3),
        items=st.sets(st.integers(0, 55), max_size=2),
        before=st.integers(-9, 30),
    )
    def forget(self, users, items, before):
        users, items = [f"u{u}" for u in users], [f"i{i}" for i in items]
        timed = "time" in self.columns
        self.model.forget(users, items, before if timed else None, missing_ok=True)
        self.data = self.data.query("user not in @users and item not in @items")
        self.data = self.data[self.data["time"] >= before] if timed else self.data
        self.tags = self.tags and {
            item: tags for item, tags in self.tags.items() if item not in items
        }
        self.check()

    @rule(mmap=st.booleans())
    def save_and_load(self, mmap):
        self.n_saved += 1
        self.model.save(path := Path(self.folder.name, f"{self.n_saved}.npz"))
        self.model = EASE.load(path, mmap=mmap)
        self.check()

    def teardown(self):
        self.folder.cleanup()


@pytest.mark.parametrize(
    ("variant", "form"),
    [
        (variant, form)
        for variant in ["plain", "values", *VALUES]
        for form in ("dense", "factored")
        if (variant, form) != ("nonnegative", "factored")
    ],
)
def test_any_sequence_equals_a_fresh_fit(variant, form, monkeypatch):
    if form == "factored":
        monkeypatch.setattr(_reduced_route, "improve", forced("items first", form))
    parameters = {variant: VALUES[variant]} if variant in VALUES else {}
    columns = IDS | {
        "values": {"value": "value", "time": "time"},
        "half_life": {"time": "time"},
    }.get(variant, {})
    run_state_machine_as_test(
        lambda: Life(parameters, columns, form),
        settings=settings(max_examples=4, stateful_step_count=8),
    )


@pytest.mark.parametrize("kind", ["binary", "ratings"])
def test_a_thousand_small_updates(kind, caplog):
    caplog.set_level(logging.INFO)
    X, rng = dense(interactions(1000, 100, kind=kind)), np.random.default_rng(0)
    model, waiting = (
        EASE(20).fit(X * (np.arange(1000) < 200)[:, None]),
        X * (np.arange(1000) >= 200)[:, None],
    )
    for step in range(1000):
        batch = np.zeros(X.shape)
        if step < 800:
            batch[[200 + step]] = waiting[200 + step]
        else:
            batch[user := rng.integers(1000), item := rng.integers(100)] = 1
            X[user, item] += 1
        model.partial_fit(batch)
    assert_weights(model.weights(), textbook(X, 20))
    assert caplog.text.count("Updated 100 items") > 950


def test_the_update_is_low_rank_with_new_items_and_falls_back_on_drift(isa, caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    old, new = (
        events(0, 900, 200, 90),
        pd.DataFrame({"user": ["u3", "u3", "a", "a"], "item": ["a", "i5", "i50x", "z"]}),
    )
    fresh = EASE(5).fit(pd.concat([old, new]), **IDS)
    assert_fresh(EASE(5).fit(old, **IDS).partial_fit(new), fresh)
    assert "at rank 3" in caplog.text
    monkeypatch.setattr(_woodbury, "_subtract", lambda *_: None)
    assert_fresh(EASE(5).fit(old, **IDS).partial_fit(new), fresh)
    assert "drifted" in caplog.text


def test_an_update_keeps_exact_zeros_and_so_the_ties(caplog):
    caplog.set_level(logging.INFO)
    X, new = np.random.default_rng(0).random((200, 100)) < 0.1, np.zeros((205, 101))
    new[[5, 200, 201, 203, 204], :9] = new[202, 100] = 1
    model, fresh = EASE().fit(X).partial_fit(new), EASE().fit(np.pad(X, ((0, 5), (0, 1))) + new)
    assert "at rank 7" in caplog.text
    assert_same(model.recommend([202]), fresh.recommend([202]))


def test_returns_across_batches():
    def purchases(user, item, *values):
        return pd.DataFrame({"user": user, "item": item, "value": values})

    data = pd.concat(
        [events(0, 50), purchases("a", "i1", 1000.1, -1000), purchases("b", "i1", 1, -1)]
    )
    model = EASE().fit(data, **IDS, value="value").partial_fit(purchases("a", "i1", -0.1))
    assert model.history("a") == model.forget(data["user"][:1]).history("b") == {}


def test_new_parameters_and_features_apply():
    old, new = events(0, 900, 200, 90), events(1, 2)
    both = pd.concat([old, new])
    assert_fresh(
        EASE(5).fit(old, **IDS).set_params(regularization=9).partial_fit(new),
        EASE(9).fit(both, **IDS),
    )
    assert_fresh(
        EASE(5).partial_fit(old, **IDS).partial_fit(new, item_features=TAGS),
        EASE(5).fit(both, **IDS, item_features=TAGS),
    )
    model = EASE(5).fit(old, **IDS, item_features={"discontinued": [1], **TAGS})
    assert_fresh(
        model.partial_fit(new, item_features=TAGS), EASE(5).fit(both, **IDS, item_features=TAGS)
    )


def test_matrices_grow_and_keep_their_shape():
    model = EASE(1).fit(T[:3, :2]).partial_fit(T * [[0, 0, 1], [0, 0, 1], [0, 0, 1], [1, 1, 1]])
    assert_weights(model.weights(), textbook(T, 1))
    with pytest.raises(ValueError, match=r"shape \(1, 3\), but the model has \(4, 3\). Rows and"):
        model.partial_fit(T[:1])
    model = pickle.loads(pickle.dumps(model.forget(users=[0], items=[1])))
    assert_weights(model.weights(), textbook(T * [[0], [1], [1], [1]] * [1, 0, 1], 1))
    assert model.recommend([0], k=3).items.tolist() == [[0, 2, -1]]
    assert model.partial_fit(T).recommend(histories=[[]], k=3).valid.all()


@pytest.mark.parametrize("form", ["dense", "factored"])
def test_forgetting_leaves_the_very_file_of_a_fresh_fit(form, tmp_path, monkeypatch):
    if form == "factored":
        monkeypatch.setattr(_reduced_route, "improve", forced("items first", form))
    columns, data = {**IDS, "value": "value", "time": "time"}, events(0, 400)
    secret = pd.DataFrame(
        {
            "user": "secret",
            "item": ["i1", "rare", "sent back", "sent back"],
            "value": [1, 1, 1, -1],
            "time": 110,  # the latest, from which the half-life counts
        }
    )
    model = EASE(half_life=30).fit(pd.concat([secret, data]), **columns)
    dates = {"created": "then", "updated": "now"}  # all that may differ
    model.forget(["secret"]).annotate(**dates).save(tmp_path / "a.npz")
    EASE(half_life=30).fit(data, **columns).annotate(**dates).save(tmp_path / "b.npz")
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()


def test_a_mapped_file_is_never_changed(tmp_path):
    EASE(5).fit(events(0, 900, 200, 90), **IDS).save(path := tmp_path / "m.npz")
    raw = path.read_bytes()
    EASE.load(path, mmap=True).partial_fit(events(1, 2)).forget(["u1"])
    assert path.read_bytes() == raw


@pytest.mark.parametrize("failure", [MemoryError, KeyboardInterrupt])
def test_a_failed_update_leaves_the_old_model(failure, monkeypatch):
    def fail(*_):
        raise failure

    model = EASE(5).fit(events(0, 900, 200, 90), **IDS)
    before = model.recommend()
    monkeypatch.setattr(_inverse, "checked_weights", fail)
    for update in (lambda: model.partial_fit(events(1, 2)), lambda: model.forget(["u1"])):
        with pytest.raises(failure):
            update()
        assert_same(model.recommend(), before)


def test_threads_see_old_or_new_and_lose_no_update():
    data = events(0, 900, 200, 90)
    model, new = EASE(5).fit(data, **IDS), pd.DataFrame({"user": ["u1", "a"], "item": ["a", "i0"]})
    answers = [m.recommend(k=3).to_pandas() for m in (model, copy.copy(model).partial_fit(new))]
    writer, seen = threading.Thread(target=model.partial_fit, args=[new]), []
    writer.start()
    while writer.is_alive() or not seen:
        seen.append(model.recommend(k=3).to_pandas())
    assert all(top.equals(answers[0]) or top.equals(answers[1]) for top in seen)

    batches = [events(seed, 3, 300) for seed in range(1, 7)]
    writers = [threading.Thread(target=model.partial_fit, args=[batch]) for batch in batches]
    for action in (threading.Thread.start, threading.Thread.join):
        for writer in writers:
            action(writer)
    assert_fresh(model, EASE(5).fit(pd.concat([data, new, *batches]), **IDS))


def test_mistakes(shop, known):
    with pytest.raises(UnknownIdError, match="'nobody'; to skip them, pass missing_ok=True"):
        shop.forget(["ann", "nobody"])
    with pytest.raises(TypeError, match=r"must be a list of ids, such as \['ann'\]"):
        shop.forget("ann")
    with pytest.raises(ValueError, match="no interactions"):
        shop.forget(shop.users_)
    with pytest.raises(TypeError, match="fitted on a table"):
        shop.partial_fit(T)
    with pytest.raises(TypeError, match="of type int"):
        shop.partial_fit(pd.DataFrame({"customer": [1], "product": ["milk"]}))
    with pytest.raises(ValueError, match="fitted without value="):
        shop.partial_fit(events(0, 3), value="value")
    with pytest.raises(ValueError, match="needs the training users"):
        known.fit_gram(T.T @ T).partial_fit(T)
    assert len(shop.users_) == 4


@pytest.mark.parametrize("columns", [IDS, {**IDS, "value": "value"}], ids=["binary", "values"])
@pytest.mark.parametrize(
    "parameters", [{}, {"dropout": 0.5, "user_damping": 0.5, "item_damping": 0.2}]
)
def test_accumulated_batches_equal_one_fit(isa, table, columns, parameters):
    data = events(0, 600, 90, 120)
    halves = [GramAccumulator(user_damping=parameters.get("user_damping", 0)) for _ in range(2)]
    for number, (_, batch) in enumerate(data.groupby(data["user"].str[-1])):
        halves[number % 2].add(table(batch.to_dict("list")), **columns)
        halves[0] = pickle.loads(pickle.dumps(halves[0], 5))
    total = (
        halves[0]
        .merge(halves[1])
        .merge(copy.copy(GramAccumulator(user_damping=halves[0].user_damping)))
    )
    model, fresh = EASE(5, **parameters).fit_gram(total), EASE(5, **parameters).fit(data, **columns)
    assert model.items_.tolist() == total.items.tolist() == fresh.items_.tolist()
    assert model.popularity_.tolist() == total.counts.tolist() == fresh.popularity_.tolist()
    assert total.n_users == len(fresh.users_)
    assert_weights(model.weights(), fresh.weights())
    np.testing.assert_allclose(
        model.recommend(histories=data).scores, fresh.recommend().scores, atol=1e-5
    )


def test_accumulated_counts_stay_exact_past_float32():
    total = GramAccumulator().add([[1, 1]])
    for _ in range(24):
        total.merge(copy.copy(total))
    for _ in range(3):
        total.add([[1, 1, 1]])
    assert total.counts.tolist() == [2**24 + 3, 2**24 + 3, 3]
    assert_weights(
        EASE(2**24).fit_gram(total).weights(), family([[2**12, 2**12, 0], *[[1, 1, 1]] * 3], 2**24)
    )


def test_a_refused_batch_changes_nothing_and_an_interrupted_one_is_never_used(monkeypatch):
    total = GramAccumulator().add(T)
    with pytest.raises(TypeError, match="of type str"):
        total.add(events(0, 5), **IDS)
    with pytest.raises(MemoryError, match="Gram matrix of 400,000 items"):
        total.add(sp.eye(1, 400_000))
    assert_weights(EASE(1).fit_gram(total).weights(), textbook(T, 1))

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(_native.kernels, "packed_add_gram", interrupt)
    with pytest.raises(KeyboardInterrupt):
        total.add(T)
    with pytest.raises(ValueError, match="interrupted in the middle of a batch"):
        EASE().fit_gram(total)


@pytest.mark.parametrize("spell", [int, "u{}".format, lambda n: uuid.UUID(int=n)])
def test_a_user_in_two_batches_is_refused_and_changes_nothing(spell):
    def batch(*users):
        return pd.DataFrame({"user": [spell(u) for u in users], "item": [u % 7 for u in users]})

    total = GramAccumulator()
    for first in range(0, 60, 3):
        total.add(batch(first, first + 1, first + 2), **IDS)
    before = pickle.dumps(total)
    for user in (0, 41, 59):
        again, name = batch(user, 100).assign(item=99), re.escape(repr(spell(user)))
        with pytest.raises(ValueError, match=f"user {name} is in this batch and an earlier one"):
            total.add(again, **IDS)
        with pytest.raises(ValueError, match=f"user {name} is in both accumulators"):
            total.merge(GramAccumulator().add(again, **IDS))
    assert pickle.dumps(total) == before
    merged = copy.copy(total).merge(GramAccumulator().add(batch(100), **IDS))
    with pytest.raises(ValueError, match="as are 1 more"):
        merged.add(batch(5, 100, 101), **IDS)
    assert total.add(batch(100), **IDS).n_users == 61


def test_an_accumulator_knows_its_users_in_another_process_at_8_bytes_each(python, tmp_path):
    users = [f"user {number}" for number in range(30_000)]
    total = GramAccumulator().add(pd.DataFrame({"user": users, "item": 1}), **IDS)
    assert len(pickle.dumps(total)) < 8 * len(users) + 110_000
    with pytest.raises(TypeError, match=r"mix user ids of type str \('user \d+'\) and int \(7\)"):
        total.add(pd.DataFrame({"user": [7], "item": 1}), **IDS)
    (tmp_path / "total").write_bytes(pickle.dumps(total))
    code = """
        import pickle, pyarrow as pa
        total = pickle.load(open("total", "rb"))
        total.add(pa.table({"user": ["user 29999"], "item": [2]}), user="user", item="item")
    """
    path = str(tmp_path / "total")
    assert "'user 29999' is in this batch" in python(code.replace('"total"', repr(path))).stderr


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_an_accumulator_decays_all_batches_to_the_latest_time(order):
    users, items = interactions(90, 30).nonzero()
    orders = pd.DataFrame({"who": users, "what": items, "when": items % 7 + 4 * (users % 3)})
    columns = {"user": "who", "item": "what", "time": "when"}
    first, second, third = (orders[users % 3 == number] for number in order)
    settings = {"half_life": 5, "user_damping": 0.2}
    total = GramAccumulator(**settings).add(first, **columns).add(second, **columns)
    total.merge(GramAccumulator(**settings).add(third, **columns))
    model, whole = EASE(1, **settings).fit_gram(total), EASE(1, **settings).fit(orders, **columns)
    assert_weights(model.weights(), whole.weights())
    for histories in (orders, [[]]):
        found, expected = (m.recommend(histories=histories, k=5) for m in (model, whole))
        np.testing.assert_allclose(found.scores, expected.scores, atol=1e-5)
    assert found.items.tolist() == expected.items.tolist()
    with pytest.raises(ValueError, match="GramAccumulator with the same values"):
        EASE(1, half_life=6, user_damping=0.2).fit_gram(total)
