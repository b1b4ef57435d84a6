"""Stand-ins for other frameworks' models. Each module imports its own framework, and no other.

An adapter keeps the fitted `ease_native.EASE` as `native`, whose ids are the framework's own
user and item numbers.
"""
