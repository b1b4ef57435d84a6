"""Refuses a test set that the model has seen, and lets repeat purchases through.

A pair of a user and an item that is both trained on and tested is either a leak or a repeat. Times
settle which. Without them, the pattern of the whole test set has to.
"""

import numpy as np
from scipy.special import bdtrc

from ease_native import Message, _toolkit
from ease_native._toolkit import Events, Rows
from ease_native.evaluation._test_set import TestSet
from ease_native.typing import (
    Array,
)

# Without times, a share this large of this many pairs counts as all of them. The few others may
# be pairs that a filter kept from the fit.
NEARLY_ALL = 0.98
ENOUGH_PAIRS = 20
# Users without ids are taken for training users if a coincidence is less likely than this.
COINCIDENCE = 1e-6


def refuse_leaks(test_set: TestSet, repeats_are_possible: bool = True) -> None:
    """Raise ValueError if the training data or the given histories hold the test set.

    Without `repeats_are_possible`, and without times, any pair on both sides is a leak.
    """
    data = test_set.data
    in_history = test_set.pairs_in(test_set.histories)
    if test_set.given is not None and in_history.any():
        times = _latest(test_set, *test_set.given_events())
        leaked = _leaked_pairs(test_set, in_history, times)
        _refuse(test_set, leaked, "the histories", Message("Take them out of {histories=}"))
    if data.histories is None:
        return
    users = test_set.training_users()
    if users is None:
        leaked = _pairs_of_copied_users(test_set, data.histories)
    else:
        trained = data.histories.take(users)
        leaked = in_training = test_set.pairs_in(trained)
        if not in_training.any():
            return
        latest = _latest(test_set, data.histories, data.events, users)
        if latest is not None or repeats_are_possible:
            leaked = _leaked_pairs(test_set, in_training, latest, np.diff(trained.indptr) > 0)
        if latest is None and test_set.given is not None:
            leaked = leaked | _hidden_from_histories(test_set, trained, in_training & ~in_history)
    _refuse(test_set, leaked, "the training data", "Fit on the train part of the split alone")


def _refuse(test_set: TestSet, leaked: Array, where: str, remedy: str) -> None:
    if leaked.any():
        text = (
            "{n_leaked:,} of the {n_pairs:,} test pairs are already in {where}, so the figures "
            "would be wrong. {remedy}."
        )
        if not test_set.has_times():
            text += (
                " If they are later, repeat purchases, give both the fit and the test their times,"
                " or pass {allow_overlap=True}."
            )
        counts = {"n_leaked": np.count_nonzero(leaked), "n_pairs": len(leaked)}
        raise ValueError(Message(text, where=where, remedy=remedy, **counts))


def _latest(
    test_set: TestSet, rows: Rows, events: Events | None, users: Array
) -> tuple[Array, Array] | None:
    """For each test pair, its latest time in `events` and earliest in the test, if both exist.

    `users` has the row in `rows` of each evaluated user.
    """
    if events is None or events.times is None or not test_set.has_times():
        return None
    test = test_set.test
    source = _toolkit.from_table(test, test_set.columns_of(test), "test", test_set.items)
    tested, relevant = source.events, test_set.relevant
    assert tested is not None
    assert tested.times is not None
    events.require_like(tested.dated, "test")
    places = np.full(test_set.n_rows, -1, np.int32)
    places[test_set.evaluated_users] = np.arange(relevant.n_rows)
    earliest = -tested._replace(users=places[tested.users], times=-tested.times).latest(relevant)
    entries = rows.find(users[relevant.entry_rows()], test_set.positions[relevant.indices])
    return np.append(events.latest(rows), -np.inf)[entries], earliest


def _leaked_pairs(
    test_set: TestSet, seen: Array, times: tuple[Array, Array] | None, known: Array | None = None
) -> Array:
    """Which of the `seen` test pairs are not repeats. `known` marks the users who could be seen."""
    if times is not None:
        latest, earliest = times
        leaked = seen & (latest >= earliest)
        # A cut between rows of the same time, such as the same day, can fall between two purchases.
        first = earliest.min()
        on_the_cut = latest.max() == first and not seen[earliest == first].all()
        return np.asarray(leaked & (not on_the_cut))
    possible = ~test_set.cold_pairs()
    if known is not None:
        possible &= known[test_set.relevant.entry_rows()]
    n_seen = np.count_nonzero(seen)
    nearly_all = n_seen >= max(ENOUGH_PAIRS, NEARLY_ALL * np.count_nonzero(possible))
    return np.asarray(seen & (seen.all() or nearly_all))


def _hidden_from_histories(test_set: TestSet, trained: Rows, hidden: Array) -> Array:
    """The `hidden` test pairs, if they are all that was trained on beyond the given histories.

    That is how held-out users look once the model has been updated with some of them. A user who
    returns with a new basket has new items in it, and other items in their past.
    """
    histories = test_set.histories
    users = histories.entry_rows()
    returning = users[trained.find(users, histories.indices) < 0]
    hidden = hidden & ~np.isin(test_set.relevant.entry_rows(), returning)
    beyond = histories.find(trained.entry_rows(), trained.indices) < 0
    return np.asarray(hidden & (np.count_nonzero(hidden) >= NEARLY_ALL * np.count_nonzero(beyond)))


def _pairs_of_copied_users(test_set: TestSet, training: Rows) -> Array:
    """The test pairs of users who have no ids, but whose items are exactly a training user's.

    Short baskets are often alike by chance. How often is measured among the training users.
    """
    relevant, histories = test_set.relevant, test_set.histories
    codes = np.random.default_rng(0).integers(2**63, size=len(test_set.items), dtype=np.uint64)

    def fingerprints(rows: Rows) -> Array:
        sums = np.append(np.uint64(0), np.cumsum(codes[rows.indices], dtype=np.uint64))
        return np.diff(sums[rows.indptr])

    def on_all_items(rows: Rows) -> Rows:
        return _toolkit.reordered(rows._replace(values=None), test_set.places[:-1], len(codes))

    new = relevant.where(~test_set.pairs_in(histories))
    theirs, lengths = fingerprints(on_all_items(training)), np.diff(training.indptr)
    copied = np.isin(fingerprints(on_all_items(histories)) + fingerprints(new), theirs)
    n_copied, n_users = np.count_nonzero(copied), len(copied)
    leaked = copied[relevant.entry_rows()]
    if not n_copied:
        return leaked
    own_lengths = np.diff(histories.indptr) + np.diff(new.indptr)
    size = max(lengths.max(), own_lengths.max()) + 1
    _, kinds, counts = np.unique(theirs, return_inverse=True, return_counts=True)
    alike = np.bincount(lengths, counts[kinds] > 1, size)
    chances = (alike / np.maximum(np.bincount(lengths, minlength=size), 1))[own_lengths]
    # Doubling the odds allows for the error of that measurement.
    chance = (chances.sum() + 1) / (n_users + 2)
    surprising = bdtrc(n_copied - 1, n_users, 2 * chance / (1 + chance)) < COINCIDENCE
    return np.asarray(leaked & (surprising and 2 * n_copied >= n_users))
