"""The verdict of `benchmarks.regression`, on times that are made up."""

from benchmarks.regression import slower


def test_only_a_loss_in_most_rounds_counts():
    factors = {
        "steady": [1, 1.1, 0.9, 1, 1, 1, 1],
        "one hiccup": [3, 1, 1, 1.3, 1, 1, 1],
        "slower": [1.4, 1.1, 1.3, 1.4, 1.25, 1.5, 0.8],
        "often disturbed": [2, 2, 1, 2, 2, 1, 2],
    }
    drift = [1, 2, 1, 3, 1, 1, 2]
    rounds = [
        (dict.fromkeys(factors, speed), {"new": 9} | {c: speed * f[r] for c, f in factors.items()})
        for r, speed in enumerate(drift)
    ]
    assert slower(rounds, 0.2) == ["slower"]
    assert slower(rounds, 0.5) == []
