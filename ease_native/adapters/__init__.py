"""Models that replace those of other frameworks, and functions that run on Dask.

Each module imports only its own framework, which you install yourself. A replacement keeps the
fitted `ease_native.EASE` in its attribute `native`. The ids of that model are the framework's own
user and item numbers.
"""
