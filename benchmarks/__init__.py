"""Benchmarks, run from the repository root, as in ``python -m benchmarks.speed.peers``.

`speed` measures time and memory, `accuracy` measures the quality of the recommendations, and
`harness` holds what the two share. `regression` compares the working tree with a base commit.
`publish` runs a benchmark and puts its table into the manual, from `methods` and `results`.
"""
