"""Stand-ins for other frameworks' models, and Dask. Each module imports only its own framework.

A stand-in keeps the fitted `ease_native.EASE` as `native`, whose ids are the framework's own
user and item numbers.
"""
