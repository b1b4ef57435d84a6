"""The server under wrk, beside an idle endpoint: ``python -m benchmarks.speed.serving``."""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from signal import SIGINT

import numpy as np
from fastapi import FastAPI

from benchmarks.harness import datasets, machine
from ease_native import EASE

N_QUERIES, N_SWAPS = 20_000, 20
PATIENCE_SECONDS = 180  # for the server to start, or to take all the replacements

# wrk sends the lines of a file in turn, and ends with its figures as a line of JSON.
WRK_SCRIPT = """
local requests, sent = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  sent = sent + 1
  return requests[1 + sent % #requests]
end
function done(summary, latency)
  local e = summary.errors
  print(string.format("[%d, %d, %d, %d, %d]", summary.requests, summary.duration,
    latency:percentile(50), latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


def serve_nothing(port: int) -> None:
    """A plain FastAPI endpoint that does not even read its body, under the same uvicorn."""
    from ease_native._server.processes import run_uvicorn

    app = FastAPI()

    @app.post("/recommend")
    @app.get("/health")
    async def nothing() -> dict[str, int]:
        return {}

    run_uvicorn(app, host="127.0.0.1", port=port)


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {PATIENCE_SECONDS} s for {what}.")
        time.sleep(0.05)


def health(url: str) -> dict | None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(f"{url}/health", timeout=10) as answer:
        return json.load(answer)
    return None


@contextmanager
def server(*arguments: object) -> Iterator[str]:
    """Run Python with these arguments and a free port as the last, and give the server's URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, command = f"http://127.0.0.1:{port}", [sys.executable, *map(str, arguments), str(port)]
    with subprocess.Popen(command, stdout=sys.stderr) as process:
        try:
            wait_until(lambda: process.poll() is not None or health(url) is not None, "the server")
            if process.poll() is not None:
                raise RuntimeError(f"The server ended with the status {process.returncode}.")
            yield url
        finally:
            process.terminate()


def write_queries(model: EASE, folder: Path) -> float:
    """Write queries for random users, by id and by history. Return the mean history's length."""
    users = np.random.default_rng(0).permutation(model.users_)[:N_QUERIES].tolist()
    histories = [list(model.history(user)) for user in users]
    for field, values in (("user", users), ("history", histories)):
        lines = (json.dumps({field: value, "k": 10}) for value in values)
        (folder / f"{field}.jsonl").write_text("\n".join(lines))
    return float(np.mean(list(map(len, histories))))


def under_load(
    url: str, queries: Path, connections: int, seconds: int, work: Callable[[], None] | None = None
) -> str:
    """The cells of one run of wrk, which lasts `seconds`, or else for as long as `work` does."""
    script = queries.with_name("wrk.lua")
    script.write_text(WRK_SCRIPT)
    duration = PATIENCE_SECONDS if work else seconds
    command = ["wrk", "-t1", f"-c{connections}", f"-d{duration}s", "--timeout=10s", "-s", script]
    command += [f"{url}/recommend", "--", queries]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        if work:
            try:
                work()
                if wrk.poll() is not None:
                    raise TimeoutError("The load ended before the work did.")
            finally:
                wrk.send_signal(SIGINT)
        count, microseconds, median, slow, errors = json.loads(wrk.stdout.readlines()[-1])
    return (
        f"{count / microseconds * 1e6:,.0f} | {median / 1e3:.2f} ms | {slow / 1e3:.2f} ms | "
        f"{errors:,} of {count:,}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="ml20m", choices=datasets.DATASETS)
    parser.add_argument("--model", type=Path, help="A model of that data, saved here if missing.")
    parser.add_argument("--seconds", type=int, default=5, help="The length of each steady run.")
    parser.add_argument("--connections", type=int, default=8)
    options = parser.parse_args()
    machine.announce()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        saved = (options.model or folder / "saved.npz").resolve()
        if not saved.exists():
            EASE().fit(datasets.load(options.data)).save(saved)
        model = EASE.load(saved, mmap=True, verify=False)
        length = write_queries(model, folder)
        print(
            f"{len(model.users_):,} users and {len(model.items_):,} items, in a file of "
            f"{saved.stat().st_size / 1e6:,.0f} MB. A history has {length:.0f} items on average, "
            f"and wrk keeps {options.connections} connections busy.\n\n"
            "| Request | A second | Median | 99th percentile | Errors |\n|---|--:|--:|--:|--:|"
        )
        del model

        def measure(title: str, url: str, field: str, work: Callable[[], None] | None = None):
            queries = folder / f"{field}.jsonl"
            cells = under_load(url, queries, options.connections, options.seconds, work)
            print(f"| {title} | {cells} |", flush=True)

        start = f"import sys, {__spec__.name} as own; own.serve_nothing(int(sys.argv[1]))"
        with server("-c", start) as url:
            measure("An endpoint that does nothing", url, "history")
        with server("-m", "ease_native", "serve", saved, "--port") as url:

            def swap() -> None:
                for done in range(N_SWAPS):
                    saved.touch()  # so the server reads, verifies and swaps in the whole file
                    wait_until(lambda done=done: health(url)["swaps"] > done, "a swap")

            measure("Top 10 for a history", url, "history")
            measure("Top 10 for a known user", url, "user")
            measure(f"Top 10 for a history, during {N_SWAPS} swaps", url, "history", swap)


if __name__ == "__main__":
    main()
