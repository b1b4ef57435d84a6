"""Run one library's measures in a fresh process, and keep whatever it finishes."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from scipy import sparse

ROOT = Path(__file__).resolve().parents[2]
OUTPUT = ROOT / ".benchmarks"

# These override OpenBLAS's own choice of kernel and block sizes.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def run(
    library: str,
    *matrices: sparse.csr_matrix,
    worker: str = "benchmarks.speed.worker",
    python: str | Path = sys.executable,
    options: dict[str, Any] | None = None,
    timeout: float | None = None,
    variables: dict[str, str] | None = None,
) -> dict[str, Any]:
    """Return the results of the module `worker`, plus "failure" if it stopped early."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.npz") for number in range(len(matrices))]
        for path, matrix in zip(paths, matrices, strict=True):
            sparse.save_npz(path, matrix, compressed=False)
        output = Path(folder, "results.jsonl")
        output.touch()
        arguments = [library, json.dumps(options or {}), output, *paths]
        failure = execute([python, "-m", worker, *arguments], timeout, variables)
        results: dict[str, Any] = {"failure": failure} if failure else {}
        for line in output.read_text().split("\n")[:-1]:  # a kill can cut the last line short
            results |= json.loads(line)
    return results


def serve(measure: Callable[..., Iterator[dict[str, Any]]]) -> None:
    """The worker's side: `measure` takes the library, the matrices and the options of `run`."""
    library, options, output, *paths = sys.argv[1:]
    with open(output, "w") as file:
        for results in measure(library, *map(sparse.load_npz, paths), **json.loads(options)):
            print(json.dumps(results), file=file, flush=True)


def execute(
    command: list[Any], timeout: float | None, variables: dict[str, str] | None = None
) -> str | None:
    """Run the command with these environment variables added. Return why it failed, if it did."""
    env = {name: value for name, value in os.environ.items() if name not in UNSET}
    env |= variables or {}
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
