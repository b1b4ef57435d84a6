"""What the benchmarks share: data sets, environments, worker processes, timers and tables."""
