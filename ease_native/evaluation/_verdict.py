"""An evaluation in one or two plain sentences."""

from typing import TYPE_CHECKING, Literal, TypeAlias

from scipy.special import stdtrit

if TYPE_CHECKING:
    from ease_native.evaluation._report import Comparison, Evaluation

Subject: TypeAlias = Literal["model", "tuned model", "rankings"]

MIN_USERS = 10  # with fewer, a standard error says little
CHANCE = 0.05

# What to try when a baseline is ahead, before and after tuning.
ADVICE = {
    "model": {
        "popular": "tune the model, as its regularization may not suit this data",
        "recent": "tune the model with times, so that a trend favours what sells now",
        "buy again": "tune with seen items allowed, as in the manual's recipe for repeat purchases",
    },
    "tuned model": {
        "popular": "try EASE with its variants or item features, and else serve the bestsellers",
        "recent": "refit often, as what sells now matters more here than a user's history",
        "buy again": "offer users their own items first, and the model's for what is new to them",
    },
    "rankings": {
        "popular": "tune what made the rankings, or serve the bestsellers",
        "recent": "give recent events more weight, or serve the recent bestsellers",
        "buy again": "let the rankings offer users their own items",
    },
}


def is_beyond_chance(table: "Comparison", metric: str, n_trials: int) -> bool:
    """A paired t-test against the best baseline. The best of many trials must lead by more."""
    difference = table.differences[table.best_baseline(metric)]
    chance = CHANCE / (n_trials if difference[metric] > 0 else 1)
    return table.n_users >= MIN_USERS and bool(
        abs(difference[metric])
        > stdtrit(table.n_users - 1, 1 - chance / 2) * difference.errors[metric]
    )


def _lead(table: "Comparison", metric: str) -> float:
    return table[metric] - table.baselines[table.best_baseline(metric)][metric]


def _outcome(table: "Comparison", metric: str, subject: Subject, n_trials: int) -> str:
    """Who is best, by how much, and whether that could be chance."""
    name = table.best_baseline(metric)
    ours, theirs = table[metric], table.baselines[name][metric]
    own = "your ranking" if subject == "rankings" else "the model"
    rival = f'the baseline "{name}"'
    if ours == theirs:
        return f"{own} ties with {rival}, at {metric} of {ours:.4f}"
    winner, loser = (own, rival) if ours > theirs else (rival, own)
    high, low = max(ours, theirs), min(ours, theirs)
    if not low:
        margin = ""
    elif high >= 2 * low:
        margin = f" ({high / low:.1f} times as high)"
    else:
        margin = f" ({high / low - 1:.{0 if high > 1.1 * low else 1}%} higher)"
    chance = "is unlikely to be" if is_beyond_chance(table, metric, n_trials) else "could be"
    return (
        f"{winner} is best, with {metric} of {high:.4f} against {low:.4f} for {loser}{margin}, a "
        f"lead that {chance} chance"
    )


def _advice(table: "Comparison", metric: str, subject: Subject, n_trials: int) -> str:
    """What to try, or nothing if no baseline is ahead."""
    if _lead(table, metric) > 0:
        return ""
    name, known = table.best_baseline(metric), table.known_users
    if known is not None and table.new_visitors is not None and _lead(known, metric) > 0:
        clearly = "" if is_beyond_chance(known, metric, n_trials) else " narrowly"
        return f'serve "{name}" to new visitors only, as it{clearly} loses among known users'
    return ADVICE[subject][name]


def verdict(result: "Evaluation", metric: str, subject: Subject, n_trials: int) -> str:
    """The first sentence is on the main table, and the second on repeats or on what to try."""

    def judged(table: "Comparison") -> str:
        advice = _advice(table, metric, subject, n_trials)
        return _outcome(table, metric, subject, n_trials) + (advice and f"; {advice}")

    if result.with_repeats is not None:
        return (
            f"For items new to the user, {judged(result)}. "
            f"With repeats allowed, {judged(result.with_repeats)}."
        )
    sentences = (
        _outcome(result, metric, subject, n_trials),
        _advice(result, metric, subject, n_trials),
    )
    return " ".join(f"{text[0].upper()}{text[1:]}." for text in sentences if text)
