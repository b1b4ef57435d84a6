"""Describes a model in one HTML page: the extra "report"."""

from importlib.util import find_spec

if not find_spec("jinja2"):
    raise ImportError('The report needs the extra "report": pip install ".[report]"')
