"""The search, and the charts."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib import pyplot

from ease_native import EASE, PrecisionError, evaluate, plot, tune
from ease_native._linalg import _gram
from ease_native._native import _lapack
from ease_native._runtime import _memory
from ease_native._solvers import _plan, _solver
from ease_native.evaluation import _search, split, split_users
from tests.oracle import T, assert_weights, family


def tastes(n_users=600, n_items=80, seed=0):
    """Data in which the best λ is neither tiny nor huge."""
    rng = np.random.default_rng(seed)
    liking = rng.normal(size=(n_users, 4)) @ rng.normal(size=(4, n_items)) + rng.normal(
        size=n_items
    )
    return sp.csr_array(liking + 1.5 * rng.normal(size=liking.shape) > 3, dtype=float)


X = tastes()


@pytest.fixture(scope="module")
def tuned():
    return tune(X)


@pytest.mark.parametrize("peak", [-40, -3.3, 0, 0.4, 2.5, 30])
def test_the_range_widens_until_it_holds_the_peak(peak):
    places = []

    def score(x):
        places.append(x)
        return -((x - peak) ** 2)

    best, _ = _search.bracket(score, _search.Axis(0, -1, -50, 50), score(0), 2)
    assert best == pytest.approx(peak, abs=0.13)
    assert len(places) == len(set(places)) <= (6 if abs(peak) < 3 else 12)


def test_the_search_keeps_to_its_limits_and_ends_on_a_plateau():
    axis = _search.Axis(0, 0.4, 0, 1)
    assert _search.bracket(lambda x: x, axis, 0, 2) == (1, 1)
    assert _search.bracket(lambda x: -x, axis, 0, 2) == (0, 0)
    assert _search.bracket(lambda x: 0, axis, 0, 2) == (0, 0)


def test_tune_finds_what_a_fine_grid_finds(tuned):
    train, test, _ = split(X)
    grid = [evaluate(EASE(x).fit(train), test, k=20)["ndcg@20"] for x in np.geomspace(1, 1e4, 25)]
    assert tuned.validation["ndcg@20"] == max(trial["score"] for trial in tuned.trials)
    assert tuned.validation["ndcg@20"] > max(grid) - 0.05 * np.ptp(grid)
    assert 4 <= len(tuned.trials) <= 7
    assert_weights(tuned.model.weights(), family(X, tuned.params["regularization"]))


@pytest.mark.parametrize("scale", [1e-2, 1e3])
def test_the_scale_of_the_values_does_not_matter(tuned, scale):
    best = tune(X * scale)
    assert best.validation["ndcg@20"] == pytest.approx(tuned.validation["ndcg@20"], rel=0.01)


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_each_trial_scores_what_a_fresh_fit_would(exclude_seen, monkeypatch):
    parts, inverses, invert = split_users(X, 200), [], _lapack.invert
    monkeypatch.setattr(_lapack, "invert", lambda *a: inverses.append(invert(*a)))
    best = tune(X, variants=True, split=parts, metric="recall@10", exclude_seen=exclude_seen)
    assert len(inverses) == best.trials[-1]["fit"] + 1 < len(best.trials) / 4
    for name in best.params:
        assert len({trial[name] for trial in best.trials}) > 1
    for trial in best.trials[::9]:
        model = EASE(**{name: trial[name] for name in best.params}).fit(parts.train)
        result = evaluate(model, *parts[1:], k=10, exclude_seen=exclude_seen)
        assert result["recall@10"] == pytest.approx(trial["score"], abs=2e-3)
    assert_weights(best.model.weights(), family(X, **best.params))


def test_the_gram_matrix_is_computed_once(monkeypatch):
    fills, fill = [], _gram.SparseGram.fill
    monkeypatch.setattr(_gram.SparseGram, "fill", lambda *a: fills.append(fill(*a)))
    assert len(tune(X, variants=["dropout"]).trials) > 6
    assert len(fills) == 2  # and once for all the data


def test_factored_weights_are_tuned_too(monkeypatch):
    monkeypatch.setattr(_memory, "available", lambda: 2e9)
    wide = sp.hstack([X[:200], sp.csr_array((200, 30_000))])
    best = tune(wide, regularization=30, variants=["item_damping", "nonnegative"])
    assert best.model.form_ == "factored"
    assert "nonnegative was not tried" in str(best)
    train, test, _ = split(wide)
    for trial in best.trials:
        result = evaluate(EASE(30, item_damping=trial["item_damping"]).fit(train), test, k=20)
        assert result["ndcg@20"] == pytest.approx(trial["score"], abs=2e-3)


def test_nonnegative_is_tried_wherever_dense_weights_fit(monkeypatch):
    monkeypatch.setattr(_plan, "DENSE_BYTES", 0)
    wide = sp.hstack([X[:100], sp.csr_array((100, 3000))])
    assert EASE().fit(wide).form_ == "factored"
    trials = tune(wide, regularization=30, variants=["nonnegative"]).trials
    assert [trial["nonnegative"] for trial in trials] == [False, True]


def test_times_bring_a_time_split_and_a_half_life():
    """Everyone's taste changes at day 300."""
    rng, parts = np.random.default_rng(0), []
    for seed, days in ((1, (0, 300)), (2, (300, 360))):
        users, items = tastes(seed=seed).nonzero()
        parts.append(pd.DataFrame({"u": users, "i": items, "t": rng.uniform(*days, len(users))}))
    columns = {"user": "u", "item": "i", "time": "t", "trend": 0, "trending_weight": 0}
    best, plain = (tune(pd.concat(parts), **columns, **more) for more in ({}, {"half_life": None}))
    assert best.params["half_life"] < 150
    assert plain.model.half_life is None
    assert best.validation["ndcg@20"] > 1.2 * plain.validation["ndcg@20"]
    assert "The latest tenth" in str(best)
    assert "no half_life" in [line.get_label() for line in plot.tuning(best, "half_life").lines]


def test_fixed_parameters_stay_and_features_are_weighed():
    best = tune(X, regularization=0, variants=["dropout"], item_features=X[:20].T, n_threads=1)
    assert list(best.trials[0]) == ["feature_weight", "dropout", "score", "fit"]
    assert (best.model.regularization, best.model.n_threads) == (0, 1)
    assert best.model.dropout > 0


def test_trials_that_cannot_be_solved_are_skipped(monkeypatch):
    def fit(problem, fit=_solver.fit):
        if problem.settings.regularization < limit:
            raise PrecisionError("too small")
        return fit(problem)

    monkeypatch.setattr(_solver, "fit", fit)
    limit = 1000
    assert tune(X).model.regularization >= 1000
    limit = np.inf
    with pytest.raises(PrecisionError, match="too small"):
        tune(X)


def test_mistakes():
    with pytest.raises(ValueError, match="metric must be like 'ndcg@20'"):
        tune(X, metric="ndcg")
    with pytest.raises(ValueError, match="variants must be True, False or a list"):
        tune(X, variants="dropout")
    with pytest.raises(TypeError, match="no option 'regularisation'"):
        tune(X, regularisation=3)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def test_histogram_of_weights(tuned, monkeypatch):
    B, ax = family(X, tuned.model.regularization), plot.weights(tuned.model)
    assert ax.get_title() == f"{(B < -1e-12).sum() / (80 * 79):.0%} of the weights are negative"
    assert sum(bar.get_height() for bar in ax.patches) == 80 * 79
    monkeypatch.setattr(plot, "MAX_WEIGHTS", 800)
    assert plot.weights(tuned.model).get_title().endswith("in 10 of 80 rows")


def test_tuning_curve(tuned):
    curve, chosen, popular = plot.tuning(tuned).lines
    assert sorted((t["regularization"], t["score"]) for t in tuned.trials) == list(
        map(tuple, curve.get_xydata())
    )
    assert chosen.get_xdata() == [tuned.model.regularization]
    assert popular.get_ydata()[0] == tuned.validation.baselines["popular"]["ndcg@20"]
    with pytest.raises(ValueError, match="'dropout' was not searched"):
        plot.tuning(tuned, "dropout")


def test_popularity_curves(shop):
    recommended, trained = plot.popularity(shop, shop.recommend(["ann", "bo"], k=2)).lines
    assert recommended.get_ydata().tolist() == [0, 0.5, 1]
    assert trained.get_ydata().tolist() == [0.5, 0.75, 1]


def test_explanation_shows_ids_as_text():
    names = [r"$\bad{$", "$5 or $6", "c"]
    model = EASE(1).fit_gram(T.T @ T, items=names)
    ax = plot.explanation(model, names[:2], "c", titles={"c": r"$\worse$"})
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == names[:2]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([4 / 11, 1 / 11])
    assert (
        plot.explanation(model, names[:2], "c", n_bars=1).get_yticklabels()[1].get_text()
        == "1 more"
    )
