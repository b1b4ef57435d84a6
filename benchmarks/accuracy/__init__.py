"""Benchmarks of the quality of the recommendations, beside published figures and other models."""
