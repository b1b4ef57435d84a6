"""Run one library's measures in a fresh process, and keep whatever it finishes."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from scipy import sparse

ROOT = Path(__file__).resolve().parent.parent
OUTPUT = ROOT / ".benchmarks"

# These override OpenBLAS's own choice of kernel and block sizes.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def run(
    library: str,
    X: sparse.csr_matrix,
    *,
    python: str | Path = sys.executable,
    options: dict[str, Any] | None = None,
    timeout: float | None = None,
) -> dict[str, Any]:
    """Return the results of `benchmarks.worker.measure`, plus "failure" if it stopped early.

    `options` go to the library's adapter; ease-native's passes them on to `EASE`.
    """
    with tempfile.TemporaryDirectory() as folder:
        matrix, output = Path(folder, "X.npz"), Path(folder, "results.jsonl")
        sparse.save_npz(matrix, X, compressed=False)
        output.touch()
        arguments = [library, matrix, json.dumps(options or {}), output]
        failure = _execute([python, "-m", "benchmarks.worker", *arguments], timeout)
        results: dict[str, Any] = {"failure": failure} if failure else {}
        for line in output.read_text().split("\n")[:-1]:  # a kill can cut the last line short
            results |= json.loads(line)
    return results


def _execute(command: list[Any], timeout: float | None) -> str | None:
    """Return why the command failed, if it did."""
    env = {name: value for name, value in os.environ.items() if name not in UNSET}
    try:
        done = subprocess.run(
            command, cwd=ROOT, env=env, timeout=timeout, capture_output=True, text=True
        )
    except subprocess.TimeoutExpired:
        return f"timed out after {timeout:g} s"
    if done.returncode < 0:
        return f"killed by {signal.Signals(-done.returncode).name}"
    if done.returncode > 0:
        print(done.stderr, file=sys.stderr)
        return done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
    return None
