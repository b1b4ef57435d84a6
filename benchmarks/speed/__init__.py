"""Benchmarks of time and memory, beside other libraries and the limits of the hardware."""
