"""Chooses a route to the weights, runs it and checks the result. Start at _solver.py."""
