"""Serves a model file over HTTP: the extra "serve"."""

from importlib.util import find_spec

if not all(map(find_spec, ("fastapi", "prometheus_client", "uvicorn"))):
    raise ImportError('Serving needs the extra "serve": pip install ".[serve]"')
