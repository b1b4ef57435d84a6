"""The search behind `tune`: an outer one over the fits, and for each an inner one that is free."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ease_native import PrecisionError, Recommender, _toolkit, _trials
from ease_native._toolkit import Dataset, Progress, Rows, Weights
from ease_native.evaluation import _baselines, _search
from ease_native.evaluation._metrics import Hits
from ease_native.evaluation._report import has_common_repeats
from ease_native.evaluation._search import Axis, Point
from ease_native.evaluation._space import Space
from ease_native.evaluation._test_set import TestSet
from ease_native.parameters import Declaration
from ease_native.typing import Duration

logger = logging.getLogger("ease_native")

# Trials are compared on the same users, so this many tell apart any that differ by a percent.
SAMPLE_USERS = 10_000
# About how often an inner search ranks with each fit.
RANKINGS_PER_FIT = 6
# With this many users and items, an exact fit takes so long that approximate ones, with this many
# neighbors, guide a search of several parameters.
GUIDED_SIZE, GUIDE_NEIGHBORS = 15_000, 100


@dataclass
class Best:
    """The best trial so far."""

    score: float
    parameters: dict[str, Any]
    point: Point  # on the free axes
    hits: dict[bool, Hits]  # of all the validation users, by the value of exclude_seen


class Tuner:
    """Searches some of a model's parameters for the best metric on a test set."""

    def __init__(
        self,
        model: Recommender,
        test_set: TestSet,
        searched: Mapping[str, Declaration],
        start: dict[str, Any],
        metric: tuple[str, int],
        seed: int,
    ) -> None:
        self.test_set, self.names, self.start = test_set, list(searched), start
        self.metric, self.k = metric
        # Coverage is no mean over users, so a sample would not estimate it.
        self.sample = test_set if self.metric == "coverage" else test_set.sample(SAMPLE_USERS, seed)
        self.fitter = _trials.trials_of(model, test_set.data)
        self.space = Space(self.fitter, test_set.data, searched, start)
        self.trials: list[dict[str, Any]] = []
        self.fits: dict[tuple[Any, ...], float] = {}
        self.best: Best | None = None
        self.guide: Best | None = None
        self.is_guiding, self.n_guiding_fits = False, 0
        self.failure: PrecisionError | None = None

    def run(self) -> Best:
        """Search, and return the best trial."""
        axes = self.space.fit_axes
        with Progress("Tuning", 6 * len(axes) + 1) as self.progress:
            if self._needs_guide():
                _search.climb(self._fit, self._guided(axes), n_rounds=1, n_refinements=0)
            elif len(axes) > 1:
                _search.climb(self._fit, axes, n_rounds=2)
            else:
                _search.climb(self._fit, axes, n_rounds=1, n_refinements=3)
        if self.best is None:
            assert self.failure is not None
            raise self.failure
        return self.best

    def _needs_guide(self) -> bool:
        data, axes = self.test_set.data, self.space.fit_axes
        is_exact = self.start.get("neighbors", 0) is None and self.start.get("solver") == "auto"
        is_large = min(len(data.items), len(data.users or ())) >= GUIDED_SIZE
        return is_exact and is_large and "strength" in axes and len(axes) > 2

    def _guided(self, axes: Mapping[str, Axis]) -> dict[str, Axis]:
        """Search with approximate fits, and return the axes that are left for the exact ones.

        An approximate fit has fewer weights to shrink, so only its strength does not carry over.
        """
        self.is_guiding = True
        point, _ = _search.climb(self._fit, axes, n_rounds=2)
        self.guide, self.n_guiding_fits = self.best, len(self.fits)
        self.is_guiding, self.best, self.trials, self.fits = False, None, [], {}
        held = {name: Axis(place, 1, place, place) for name, place in point.items()}
        strength = axes["strength"]._replace(start=point["strength"], step=math.log(2.5))
        return held | {"strength": strength}

    def _fit(self, point: Point) -> float:
        """The best score of any trial that shares the fit at this point."""
        parameters = self.space.of_fit(point)
        if self.is_guiding:
            parameters["neighbors"] = GUIDE_NEIGHBORS
        key = tuple(parameters.values())
        if key not in self.fits:
            self.fits[key] = -math.inf
            try:
                self.fits[key] = self._search_within(parameters)
            except PrecisionError as error:
                logger.info("Skipped a trial: %s", error)
                self.failure = error.with_traceback(None)
            self.progress.advance(1)
        return self.fits[key]

    def _search_within(self, parameters: dict[str, Any]) -> float:
        data, free_axes = self.fitter.solve(parameters), self.space.free_axes
        histories, tries_nonnegative = self.sample.histories_in(data), "nonnegative" in self.names
        # Factored weights cannot drop their negatives, so dense ones are then worth any price.
        n_rankings = math.inf if tries_nonnegative else RANKINGS_PER_FIT * bool(free_axes)
        self.fitter.prepare(histories, n_rankings)
        leader = self.best or self.guide
        point = leader.point if leader else {name: axis.start for name, axis in free_axes.items()}
        n_rounds = 2 if leader is None else 0 if self.best and self.guide else 1
        if not tries_nonnegative:
            return self._climb(parameters, histories, point, n_rounds)[1]
        # Dropping the negative weights cannot be undone, so the signed ones go first. The free axes
        # are searched for whichever has been better so far.
        dropped_leads = leader is not None and leader.parameters["nonnegative"]
        point, signed = self._climb(parameters, histories, point, n_rounds * (not dropped_leads))
        if not self.fitter.drop_negative():
            return signed
        parameters = parameters | {"nonnegative": True}
        return max(signed, self._climb(parameters, histories, point, n_rounds * dropped_leads)[1])

    def _climb(
        self, of_fit: dict[str, Any], histories: Rows, start: Point, n_rounds: int
    ) -> tuple[Point, float]:
        """Search the free axes, and rank all the validation users if that finds a new best."""
        former, scores = self.best, dict[tuple[Any, ...], float]()
        usual_score = self._usual_score(of_fit, histories) if "trending_weight" in start else 0.0

        def score(point: Point) -> float:
            parameters = self.space.of_trial(of_fit, point, usual_score)
            if (key := tuple(parameters.values())) not in scores:
                weights, data = self.fitter.weights(parameters), self.fitter.data(parameters)
                hits = self._rank(self.sample, weights, data, histories)
                scores[key] = self._record(parameters, hits)
                if self.best is None or scores[key] > self.best.score:
                    known = {self.sample.exclude_seen: hits} if self.sample is self.test_set else {}
                    self.best = Best(scores[key], parameters, dict(point), known)
            return scores[key]

        axes = {name: a._replace(start=start[name]) for name, a in self.space.free_axes.items()}
        found = _search.climb(score, axes, n_rounds)
        if (best := self.best) is not None and best is not former and not self.is_guiding:
            weights = self.fitter.weights(best.parameters)
            self._complete(best.hits, weights, self.fitter.data(best.parameters))
        return found

    def _usual_score(self, parameters: dict[str, Any], histories: Rows) -> float:
        """The mean score of some users' recommendations, before any trend."""
        some, order = histories.take(histories.filled()[:200]), self.test_set.order
        weights, test_set = self.fitter.weights(parameters), self.test_set
        k = min(self.k, weights.n_items)
        _, scores = _toolkit.rank(
            weights, some, k, order, test_set.n_threads, test_set.exclude_seen
        )
        return float(scores[scores > 0].mean()) if (scores > 0).any() else 1.0

    def _rank(self, test_set: TestSet, weights: Weights, data: Dataset, histories: Rows) -> Hits:
        return test_set.rank(weights, histories, self.k, test_set.order_in(data), data.trend)

    def _complete(self, hits: dict[bool, Hits], weights: Weights, data: Dataset) -> None:
        """Add the rankings that the report lacks, while these weights exist."""
        tests = [self.test_set]
        if self.test_set.exclude_seen and has_common_repeats(self.test_set):
            tests.append(self.test_set.with_repeats())
        for test in tests:
            if test.exclude_seen not in hits:
                hits[test.exclude_seen] = self._rank(test, weights, data, test.histories_in(data))

    def _score(self, hits: Hits) -> float:
        return float(hits.per_user(self.metric, self.k).mean())

    def _record(self, parameters: dict[str, Any], hits: Hits) -> float:
        searched, score = {name: parameters[name] for name in self.names}, self._score(hits)
        self.trials.append({**searched, "score": score, "fit": len(self.fits)})
        logger.info("Trial %d: %s", len(self.trials), self.trials[-1])
        return score

    def or_bestsellers(self, best: Best, recent: Duration | None) -> Best:
        """The best trial, or the model that ranks as the baseline "recent" does if that is better.

        The two are compared on all the validation users. A trend that was fixed stays as it is.
        """
        data, rule = self.test_set.data, self.test_set.exclude_seen
        is_free = {"trending_weight", "trend_half_life"} <= set(self.names)
        if not is_free or data.events is None or self.start["trend_window"] is not None:
            return best
        parameters = best.parameters | {
            "trending_weight": _toolkit.ONLY_TRENDING,
            "trend_half_life": None,
            "trend_window": _baselines.recent_window(data.events, recent),
        }
        hits: dict[bool, Hits] = {}
        no_weights = _toolkit.diagonal_weights(np.zeros(len(data.items)))
        self._complete(hits, no_weights, data.with_trend(parameters))
        if self._score(hits[rule]) <= self._score(best.hits[rule]):
            return best
        return replace(
            best, score=self._record(parameters, hits[rule]), parameters=parameters, hits=hits
        )
