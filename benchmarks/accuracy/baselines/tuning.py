"""Choose each model's setting on the validation split."""

import argparse
import json
import sys
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

import ease_native
from benchmarks.accuracy.baselines import search
from benchmarks.accuracy.baselines.models import MODELS, OURS, Model
from benchmarks.harness import environments, runner
from ease_native.evaluation import Split

TARGET = "ndcg@100"

Record = dict[str, Any]


def fit(
    model: Model,
    setting: search.Setting,
    epochs: int,
    args: argparse.Namespace,
    *matrices: sparse.csr_matrix,
) -> Record:
    """Train on the first matrix in a new process. A second one, if given, stops it early."""
    library, python = model.library, sys.executable
    if library != OURS:
        python = environments.interpreter(library, args.envs, args.python)
    options = {"fit": model.fit, "setting": setting, "epochs": epochs}
    worker = f"{__package__}.worker"
    results = runner.run(library, *matrices, worker=worker, python=python, options=options)
    if "failure" in results:
        sys.exit(f"{model.fit} failed with {setting}: {results['failure']}")
    return results


class Tuning:
    """The trials on one validation split, kept in a file so that a search can be resumed."""

    def __init__(self, split: Split, args: argparse.Namespace) -> None:
        self.split, self.args = split, args
        # Trials on any other split may have seen this one's test items.
        pairs = np.hstack([split.train.nonzero(), split.test.nonzero()]).astype("<i8")
        self.path = runner.OUTPUT / f"baselines-{args.data}-{zlib.crc32(pairs):08x}.json"
        self.records = json.loads(self.path.read_text()) if self.path.exists() else {}

    def best(self, name: str) -> Record:
        """Return the best "setting", with its "epochs", "n_trials" and "notes" on the search."""
        model, trials = MODELS[name], []
        if model.library == OURS:
            return self._cached(name, model.tune, self._ease)

        def score(setting: search.Setting) -> float:
            trials.append(self._cached(name, setting, self._trial))
            return trials[-1][TARGET]

        peak = search.climb(model.space, score, self.args.trials or model.trials)
        best = max(trials, key=lambda trial: trial[TARGET])
        notes = [] if peak else ["the search was cut short"]
        notes += [f"{edge} is at an edge" for edge in search.edges(model.space, best["setting"])]
        if best["epochs"] == model.epochs > 1:
            notes.append("it was still improving in the last epoch")
        return best | {"n_trials": len(trials), "notes": notes}

    def _ease(self, model: Model, fixed: search.Setting) -> Record:
        X = self.split.train + self.split.test
        tuned = ease_native.tune(X, split=self.split, metric=TARGET, **fixed)
        return {"setting": tuned.params, "epochs": 1, "n_trials": len(tuned.trials), "notes": []}

    def _trial(self, model: Model, setting: search.Setting) -> Record:
        train, held_out = self.split.train, self.split.test
        results = fit(model, setting, model.epochs, self.args, train, held_out)
        scores = ease_native.evaluate(np.array(results.pop("items")), held_out, k=100, train=train)
        return results | {"setting": setting, TARGET: scores[TARGET]}

    def _cached(
        self, name: str, setting: search.Setting, run: Callable[[Model, search.Setting], Record]
    ) -> Record:
        key = f"{name} {json.dumps(setting, sort_keys=True)}"
        if key not in self.records:
            print(f"Trying {key}", file=sys.stderr)
            self.records[key] = run(MODELS[name], setting)
            self.path.parent.mkdir(exist_ok=True)
            self.path.with_suffix(".tmp").write_text(json.dumps(self.records, indent=1))
            self.path.with_suffix(".tmp").replace(self.path)
        return self.records[key]
