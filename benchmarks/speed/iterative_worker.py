"""Time one side's fit for `benchmarks.speed.iterative`, in a process of its own."""

import logging
from collections.abc import Iterator
from logging.handlers import BufferingHandler
from typing import Any

from scipy import sparse

from benchmarks.harness import machine, runner

REPEAT_SECONDS = 3  # a shorter fit is repeated for this long, and its best time is kept


def best_seconds(first_seconds: float, fit: Any) -> float:
    seconds = [first_seconds]
    while sum(seconds) < REPEAT_SECONDS:
        seconds.append(machine.timed(fit)[0])
    return min(seconds)


def measure(side: str, X: sparse.csr_matrix, regularization: float) -> Iterator[dict[str, Any]]:
    if side == "irspack":
        from irspack import DenseSLIMRecommender

        seconds = machine.timed(lambda: DenseSLIMRecommender(X, reg=regularization).learn())[0]
        yield {"seconds": seconds, "blas": machine.blas()}
        return

    import ease_native

    def fit() -> ease_native.EASE:
        return ease_native.EASE(regularization, solver=side).fit(X)

    ease_native.EASE().fit(X[:20, :20].toarray() + 1)  # the imports are off the clock
    log, logger = BufferingHandler(capacity=100), logging.getLogger("ease_native")
    logger.addHandler(log)
    logger.setLevel(logging.INFO)
    before = machine.peak_bytes()
    seconds = machine.timed(fit)[0]
    added_bytes = machine.peak_bytes() - before
    logged = (argument for record in log.buffer for argument in record.args or ())
    plans = [argument for argument in logged if isinstance(argument, ease_native.Plan)]
    planning_seconds, plan = machine.timed(lambda: ease_native.plan(X, regularization, solver=side))
    yield {
        "seconds": best_seconds(seconds, fit),
        "routes": "; then ".join(f"{p.route}, {p.core_size:,}" for p in plans),
        "planned_seconds": plan.seconds,
        "planning_seconds": planning_seconds,
        "added_bytes": added_bytes,
        "planned_bytes": plan.peak_bytes,
        "instruction_set": ease_native.instruction_set,
        "blas": machine.blas(),
    }


if __name__ == "__main__":
    runner.serve(measure)
