"""Install each peer in a virtual environment of its own, since their requirements conflict."""

import argparse
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from benchmarks.harness.runner import OUTPUT, ROOT

PEERS = ("irspack", "skrecsys", "rusket", "lenskit", "rectools")
# RecBole needs a release of Ray that has no wheels after Python 3.11.
PYTHONS = {"recbole": "3.11"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--envs", type=Path, default=OUTPUT / "envs", help="folder of the peers' environments")
    add("--python", default="3.13", help="version or path of the interpreter for new environments")


def interpreter(peer: str, envs: Path, python: str) -> Path:
    """Return the peer's interpreter under `envs`, building its environment if there is none."""
    folder = envs.absolute() / peer
    executable = folder / "bin" / "python"
    if folder.exists():
        return executable
    uv = [sys.executable, "-m", "uv", "--quiet"]
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["dependency-groups"]
    packages = [*groups[peer], "scipy", "threadpoolctl"]
    python = PYTHONS.get(peer, python)
    try:
        subprocess.run([*uv, "venv", "--no-project", "--python", python, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", executable, *packages], check=True)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)  # or the next run would reuse half of one
        raise
    return executable
