"""`ease-native serve` as real processes on loopback."""

import http.client
import json
import os
import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from ease_native import EASE
from tests.oracle import T, interactions
from tests.shop.conftest import PATIENCE_SECONDS, blocks, shell, wait_until

pytestmark = pytest.mark.services

TOKEN = "0123456789abcdef"
N_CLIENTS = 4


def model_of(generation):
    """A model whose answer for the history [0] tells its generation."""
    first = 10 * (generation + 1)
    return EASE(1).fit_gram(T.T @ T, items=[0, first, first + 1])


def generation_of(answer):
    first, second = sorted(answer["items"])
    assert second == first + 1
    return first // 10 - 1


@contextmanager
def load(port):
    """Clients that ask without a pause, and fail the test at any error. Gives what each got."""
    stopped, seen = threading.Event(), [[] for _ in range(N_CLIENTS)]

    def ask_on(generations):
        with closing(http.client.HTTPConnection("127.0.0.1", port, PATIENCE_SECONDS)) as connection:
            while not stopped.is_set():
                connection.request("POST", "/recommend", b'{"history": [0]}')
                answer = connection.getresponse()
                assert answer.status == 200
                generations.append(generation_of(json.load(answer)))

    def all_have(generation):
        for client in clients:
            if client.done():
                client.result()
        return all(generations[-1:] == [generation] for generations in seen)

    with ThreadPoolExecutor(N_CLIENTS) as pool:
        clients = [pool.submit(ask_on, generations) for generations in seen]
        try:
            yield seen, all_have
        finally:
            stopped.set()
    for client in clients:
        client.result()


@pytest.mark.parametrize("workers", [1, 2])
def test_swaps_and_damage_under_load_lose_no_request(tmp_path, start_server, workers):
    model_of(0).save(path := tmp_path / "model.npz")
    (private := tmp_path / "private").mkdir()
    client, process = start_server("serve", path, "--workers", workers, TMPDIR=str(private))

    def is_refused():
        return client.get("/health").json()["replacement_refused"]

    with load(client.base_url.port) as (seen, all_have):
        for generation in range(21):
            model_of(generation).save(path)
            wait_until(lambda generation=generation: all_have(generation))
        # Overwriting the file where it lies, as `cp` does, would crash a process that maps it.
        model_of(21).save(other := tmp_path / "other.npz")
        path.write_bytes(b"")
        wait_until(is_refused)
        counts = list(map(len, seen))
        wait_until(lambda: all_have(20) and all(map(int.__lt__, counts, map(len, seen))))
        path.write_bytes(other.read_bytes())
        wait_until(lambda: all_have(21) and not is_refused())
    for generations in seen:
        assert generations == sorted(generations)
        assert set(generations) == set(range(22))
    total = sum(map(len, seen))
    line = f'ease_native_request_seconds_count{{path="/recommend",status="200"}} {total}.0'
    assert line in client.get("/metrics").text
    assert "was refused" in (tmp_path / "server.log").read_text()
    process.terminate()
    assert process.wait(PATIENCE_SECONDS) in (0, 143)
    assert not list(private.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="this reads /proc")
def test_workers_map_one_file_and_ask_for_the_token(tmp_path, start_server):
    EASE().fit(interactions(60, 30, density=0.3)).densify().save(path := tmp_path / "model.npz")
    variables = {"EASE_NATIVE_TOKEN": TOKEN, "TMPDIR": str(tmp_path)}
    client, process = start_server("serve", path, "--workers", 2, **variables)
    (shared,) = tmp_path.glob("ease-native-*/model.npz")
    assert shared.parent.stat().st_mode & 0o077 == 0

    def mapping_workers():
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        return [pid for pid in children if str(shared) in Path(f"/proc/{pid}/maps").read_text()]

    wait_until(lambda: len(mapping_workers()) == 2)
    assert client.post("/recommend", json={"user": 1}).status_code == 401
    client.headers["Authorization"] = f"Bearer {TOKEN}"
    assert client.post("/recommend", json={"user": 1}).status_code == 200


def test_schemathesis_finds_no_server_error(tmp_path, start_server):
    EASE().fit(interactions(60, 30, density=0.3)).save(path := tmp_path / "model.npz")
    client, _ = start_server("serve", path, EASE_NATIVE_TOKEN=TOKEN)
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance,ignored_auth"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{client.base_url}/openapi.json"]
    command += ["--checks", checks, "--header", f"Authorization: Bearer {TOKEN}", "--seed", "0"]
    command += ["--max-examples", "60", "--suppress-health-check", "all"]
    command += ["--request-timeout", str(PATIENCE_SECONDS)]
    environment = os.environ | {"no_proxy": "*"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    metrics = client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
    assert 'path="/recommend",status="200"' in metrics
    assert 'status="500"' not in metrics


def test_the_way_from_an_export_to_a_nightly_model(orders, start_server):
    tune, report, serve, queries, retrain, health = blocks("nightly.md", "sh")
    shell(tune + report)
    assert "Mug number" in Path("report.html").read_text("utf-8")
    client, _ = start_server(*shlex.split(serve)[1:])

    def curl(commands):
        commands = commands.replace(":8000", f":{client.base_url.port}")
        return [json.loads(shell(command)) for command in commands.splitlines()]

    def ask_for_the_newcomer():
        return client.post("/recommend", json={"user": 99_999}).json()

    by_user, by_history = curl(queries)
    assert by_user["items"] == EASE.load("model.npz").recommend(["17850"], k=5).items[0].tolist()
    assert (len(by_history["items"]), by_history["unknown"]) == (5, {})
    assert ask_for_the_newcomer()["fallback"]

    with open("orders.csv", "a") as file:
        file.write("99999,85123A,Mug number 0,1,2011-10-28\n")
    assert blocks("nightly.md", "text")[-1].endswith(retrain)  # which is what cron runs
    shell(retrain)
    wait_until(lambda: not ask_for_the_newcomer()["fallback"])
    assert curl(health)[0]["updated"] == EASE.load("model.npz").metadata_["created"]

    served = Path("model.npz").read_bytes()
    orders[:100].to_csv("orders.csv", index=False)
    with pytest.raises(AssertionError, match="--force"):
        shell(retrain)
    assert Path("model.npz").read_bytes() == served
