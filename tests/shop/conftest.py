"""A small shop's export, and real servers on loopback."""

import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.oracle import interactions

DOCS = Path(__file__).parents[2] / "docs"
PATIENCE_SECONDS = 120  # a bound for a machine that is very busy; no test waits this long to pass


def blocks(page, language):
    """The code blocks of a page of the manual."""
    text = (DOCS / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def shell(script, **variables):
    """Run commands of the manual, and give what they print."""
    done = subprocess.run(
        ["bash", "-c", f"set -e\n{script}"],
        env=os.environ | {"no_proxy": "*"} | variables,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def orders(tmp_path, monkeypatch):
    """The rows of orders.csv, in a folder that becomes the current one."""
    monkeypatch.chdir(tmp_path)
    rng, (users, items) = np.random.default_rng(0), interactions(80, 40, density=0.3).nonzero()
    codes = ["85123A", "POST", "007", *(f"{22_400 + i}" for i in range(37))]
    table = pd.DataFrame(
        {
            "CustomerID": 17_800 + users,
            "StockCode": [codes[i] for i in items],
            "Description": [f"Mug number {i}" for i in items],
            "Quantity": rng.choice([-1, 1, 1, 2, 6], len(users)),
            "InvoiceDate": pd.Timestamp("2011-01-01")
            + pd.to_timedelta(rng.integers(300, size=len(users)), "D"),
        }
    )
    table.to_csv("orders.csv", index=False)
    return table


@pytest.fixture
def start_server(tmp_path):
    """Runs `ease-native` with these arguments and a free port. Gives a client and the process."""
    import httpx2

    log = tmp_path / "server.log"

    @contextmanager
    def running(arguments, variables):
        command = [sys.executable, "-m", "ease_native", *map(str, arguments), "--port", "0"]
        with (
            log.open("w") as file,
            subprocess.Popen(command, stderr=file, env=os.environ | variables) as process,
        ):

            def address():
                assert process.poll() is None, log.read_text()
                return re.search(r"running on (http://127\.0\.0\.1:\d+) ", log.read_text())

            def is_up():
                try:
                    return address() and client.get("/health").is_success
                except httpx2.TransportError:
                    return False

            try:
                url = wait_until(address)[1]
                # On a busy machine, the server could close an idle connection as it is reused.
                options = {"timeout": PATIENCE_SECONDS, "headers": {"Connection": "close"}}
                with httpx2.Client(base_url=url, trust_env=False, **options) as client:
                    wait_until(is_up)
                    yield client, process
            finally:
                process.terminate()
                process.wait(PATIENCE_SECONDS)
        assert "Traceback" not in log.read_text()

    with ExitStack() as stack:
        yield lambda *arguments, **variables: stack.enter_context(running(arguments, variables))
