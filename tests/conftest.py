import os
import subprocess
import sys
import textwrap
from importlib import import_module

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from ease_native import EASE, _native
from ease_native._linalg import _gram, _square
from ease_native._native import _cpu
from ease_native._ranking import _rank
from ease_native._runtime import _threads
from ease_native._solvers import _reduction
from ease_native._weights import _base

pytest.register_assert_rewrite("tests.oracle")
from tests.oracle import T  # noqa: E402

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    # The fixtures only patch settings, so examples may share them.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(params=["baseline", "avx2", "avx512"])
def isa(request, monkeypatch):
    if request.param not in _cpu.instruction_sets:
        pytest.skip(f"this processor lacks {request.param}")
    monkeypatch.setattr(
        _native, "kernels", import_module(f"ease_native._native._kernels_{request.param}")
    )
    return request.param


@pytest.fixture(params=["whole", "in pieces"])
def pieces(request, monkeypatch):
    """Shrinks every block, strip and leaf, so that small inputs cross all their boundaries."""
    if request.param == "in pieces":
        monkeypatch.setattr(_square, "LEAF", 20)
        monkeypatch.setattr(_square, "STEP_FLOPS", 2e4)
        monkeypatch.setattr(_gram, "BLOCK", 100)
        monkeypatch.setattr(_base, "STEP", 2**20)
        monkeypatch.setattr(_threads, "SERIAL", 0)
        monkeypatch.setattr(_base, "HEAD", 3)
        monkeypatch.setattr(_base, "MIN_ENTRIES", 0)
        monkeypatch.setattr(_base, "BLOCK", 500)
        monkeypatch.setattr(_reduction, "STEP", 9)
        monkeypatch.setattr(_rank, "BLOCK", 100)
        monkeypatch.setattr(_rank, "SHORTLISTED", 64)
        monkeypatch.setattr(_rank, "MIN_USERS", 70)
    with threadpool_limits(1, "blas"):  # the oracle's idle BLAS threads would slow all else
        yield


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr(_threads, "usable_cores", lambda: 64)


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"])
def table(request):
    return request.param


@pytest.fixture
def known():
    return EASE(regularization=1).fit(T)


@pytest.fixture
def purchases():
    """T as columns: milk, eggs and flour are its items 0, 1 and 2."""
    users, items = T.nonzero()
    return {
        "customer": [["ann", "bo", "cy", "di"][u] for u in users],
        "product": [["milk", "eggs", "flour"][i] for i in items],
    }


@pytest.fixture
def shop(purchases):
    return EASE(regularization=1).fit(pd.DataFrame(purchases), user="customer", item="product")


@pytest.fixture
def python():
    """Runs code in a new interpreter."""

    def run(code, **options):
        command = [sys.executable, "-c", textwrap.dedent(code)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)

    return run
