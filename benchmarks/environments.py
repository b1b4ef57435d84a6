"""Install each peer in a virtual environment of its own, since their requirements conflict."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.runner import OUTPUT

PEERS = {
    "irspack": "0.5.2",
    "skrecsys": "0.9.0",
    "rusket": "0.1.101",
    "lenskit": "2026.4.0",
    "rectools": "0.19.0",
}
VERSIONS = PEERS | {"implicit": "0.7.3", "recbole": "1.2.1"}

# RecBole needs NumPy 1, and a release of Ray that has no wheels after Python 3.11.
EXTRAS = {"recbole": ["numpy<2", "torch==2.13.0"]}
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
    packages = [f"{peer}=={VERSIONS[peer]}", "scipy", "threadpoolctl", *EXTRAS.get(peer, [])]
    python = PYTHONS.get(peer, python)
    try:
        subprocess.run([*uv, "venv", "--no-project", "--python", python, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", executable, *packages], check=True)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)  # or the next run would reuse half of one
        raise
    return executable
