"""Starts uvicorn, with one worker in this process or with several beside it."""

import os
import tempfile
from functools import partial
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from ease_native._server import access
from ease_native._server.answers import ServedModel
from ease_native._server.app import create_app
from ease_native._server.following import SHARED_MODEL, Follower, share

# The workers find their folder by the variable through which prometheus_client finds it.
FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
SECONDS_TO_FINISH = 10  # for the requests under way, once the server is told to stop

# An access log would slow each request, and the metrics count them already.
run_uvicorn = partial(
    uvicorn.run,
    access_log=False,
    proxy_headers=False,
    server_header=False,
    ws="none",
    timeout_graceful_shutdown=SECONDS_TO_FINISH,
)


def serve(path: Path, host: str, port: int, workers: int) -> None:
    """Serve until a signal says to stop."""
    token = os.environ.get(access.TOKEN_VARIABLE)
    access.check_settings(host, token)
    if workers == 1:
        # With nobody to share it with, the model is read into memory, where no writer can harm it.
        run_uvicorn(create_app(Follower(path, ServedModel), token), host=host, port=port, workers=1)
        return
    with tempfile.TemporaryDirectory(prefix="ease-native-") as folder:
        os.environ[FOLDER_VARIABLE] = folder
        with Follower(path, partial(share, folder=Path(folder))).following():
            run_uvicorn(
                f"{__name__}:worker_app",
                factory=True,
                host=host,
                port=port,
                workers=workers,
                timeout_worker_healthcheck=60,  # reading millions of ids holds the GIL for seconds
            )


def worker_app() -> FastAPI:
    """The application of one of several workers. The main process has verified what it maps."""
    folder = Path(os.environ[FOLDER_VARIABLE])
    models = Follower(folder / SHARED_MODEL, partial(ServedModel, mmap=True, verify=False))
    return create_app(models, os.environ.get(access.TOKEN_VARIABLE), folder)
