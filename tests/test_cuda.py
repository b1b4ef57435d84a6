"""device="cuda": on a real GPU with `pytest -m cuda`, and else on a CuPy made of NumPy."""

import ctypes
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import ease_native
from ease_native import EASE, PrecisionError, _cuda, _lapack
from tests.oracle import B_OF_T, T, assert_same, assert_weights, family, interactions, textbook
from tests.test_docs import ROOT, run_examples
from tests.test_reduction import awkward, fit, routes, shares


class OnDevice(np.ndarray):
    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)


def copy_rows(target, target_pitch, source, source_pitch, width, height, kind):
    for row in range(height):
        ctypes.memmove(target + row * target_pitch, source + row * source_pitch, width)


def syrk(trans, a, out, alpha, beta, lower):
    assert (trans, beta, lower) == ("N", 1, True)
    out += np.tril(alpha * a @ a.T)


def imitate_cupy(monkeypatch):
    runtime = SimpleNamespace(
        memGetInfo=lambda: (2**34, 2**34),
        memcpy2D=copy_rows,
        memcpyDefault=4,
        deviceSynchronize=lambda: None,
        CUDARuntimeError=OSError,
    )
    cuda = SimpleNamespace(
        runtime=runtime,
        MemoryPool=lambda: SimpleNamespace(malloc=None, free_all_blocks=lambda: None),
        using_allocator=nullcontext,
        get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
    )
    cupy = SimpleNamespace(
        **{
            name: getattr(np, name)
            for name in ("linalg", "concatenate", "eye", "ascontiguousarray")
        },
        empty=lambda shape, dtype: np.full(shape, np.nan, dtype).view(OnDevice),
        cublas=SimpleNamespace(syrk=syrk),
        cuda=cuda,
    )
    cupyx = SimpleNamespace(errstate=lambda linalg: np.errstate(all="ignore"))
    for name, module in (("cupy", cupy), ("cupyx", cupyx), ("cupyx.scipy.linalg", scipy.linalg)):
        monkeypatch.setitem(sys.modules, name, module)


@pytest.fixture(params=["imitation", pytest.param("gpu", marks=pytest.mark.cuda)])
def gpu(request, monkeypatch):
    if request.param == "imitation":
        imitate_cupy(monkeypatch)
    monkeypatch.setattr(_lapack, "invert", None)  # so that no fit can pass on the CPU
    return request.param


@given(awkward(), st.sampled_from([0.01, 1.0, 500.0]), routes, shares, st.sampled_from([9, 256]))
def test_every_route(gpu, monkeypatch, X, regularization, route, share, block):
    monkeypatch.setattr(_cuda, "BLOCK", block)
    model = fit(X, regularization, route, "factored", share, device="cuda")
    assert_weights(model.weights(), textbook(X, regularization))


@pytest.mark.parametrize(("kind", "dtype"), [("binary", np.float32), ("plays", np.float64)])
def test_several_blocks(gpu, kind, dtype):
    X = interactions(900, 700, kind=kind)
    model = EASE(50, solver="dense", device="cuda").fit(X)
    assert model.dtype_ == dtype
    assert_weights(model.weights(), textbook(X, 50))


def test_variants_and_the_other_ways_in(gpu):
    X, variant = interactions(200, 90), {"dropout": 0.2, "user_damping": 0.5, "nonnegative": True}
    assert_weights(ease_native.solve(X, 5, device="cuda", **variant), family(X, 5, **variant))
    assert_weights(EASE(1, device="cuda").fit_gram(T.T @ T).weights(), B_OF_T)
    assert ease_native.tune(X, device="cuda").model.device == "cuda"


def test_the_manual(gpu, tmp_path, monkeypatch):
    run_examples(ROOT / "docs" / "gpu.md", tmp_path, monkeypatch)


def test_what_cannot_be_inverted_is_refused(gpu):
    with pytest.raises(PrecisionError, match="positive semidefinite"):
        EASE(1, device="cuda").fit_gram([[1, 9], [9, 1]])


def test_a_saved_model_needs_no_gpu(gpu, tmp_path):
    model = EASE(1, device="cuda").fit(T)
    model.save(tmp_path / "model.npz")
    loaded = EASE.load(tmp_path / "model.npz")
    assert loaded.device == "cpu"
    assert_same(loaded.recommend(), model.recommend())


def test_the_plan_fits_the_gpu(gpu, monkeypatch):
    X = sp.random(1500, 3000, 0.02, "csr", random_state=0) > 0
    assert ease_native.plan(X, device="cuda").core_size == 3000
    monkeypatch.setattr(_cuda, "available", lambda: _cuda.needed(2000, np.dtype("f4")))
    assert ease_native.plan(X, device="cuda").core_size <= 2000
    with pytest.raises(MemoryError, match=r"On the GPU: Fitting 3,000 items.*device='cpu'"):
        EASE(solver="dense", device="cuda").fit(X)


def test_what_is_missing_is_named(monkeypatch):
    with pytest.raises(ValueError, match="device must be 'cpu' or 'cuda', not 'gpu'"):
        EASE(device="gpu").fit(T)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match=r"needs CuPy.*extra cuda"):
        EASE(device="cuda").fit(T)
    imitate_cupy(monkeypatch)
    sys.modules["cupy"].cuda.runtime.memGetInfo = lambda: open("no driver")  # noqa: SIM115
    with pytest.raises(ValueError, match=r"needs an NVIDIA GPU.*no driver"):
        EASE(device="cuda").fit(T)


@pytest.mark.cuda
def test_the_memory_is_given_back_even_after_ctrl_c():
    def interrupt(work):
        raise KeyboardInterrupt

    _cuda.invert(np.eye(6000, dtype="f4"), 0, float)  # the libraries keep what they load
    before = _cuda.available()
    _cuda.invert(np.eye(6000, dtype="f4"), 0, float)
    assert _cuda.available() > before - 2**24
    with pytest.raises(KeyboardInterrupt):
        _cuda.invert(np.eye(6000, dtype="f4"), 0, interrupt)
    assert _cuda.available() > before - 2**24


@pytest.mark.cuda
def test_offsets_beyond_32_bits():
    """4.9 billion weights, in 20 GB on each side. The groups of items are independent."""
    groups = [interactions(300, 700, seed) for seed in range(100)]
    model = EASE(20, solver="dense", device="cuda").fit(sp.block_diag(groups, "csr"))
    for number in (0, 70, 99):
        rows = model.predict(sp.eye(700, 70_000, 700 * number))
        assert_weights(rows[:, 700 * number :][:, :700], textbook(groups[number], 20))
