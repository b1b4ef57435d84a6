"""Memory, threads, forks, interrupts and silence."""

import io
import logging
import os
import signal
import sys
import threading
import tracemalloc
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_info, threadpool_limits

import ease_native
from ease_native import EASE
from ease_native._linalg import _square
from ease_native._native import _cpu, _lapack
from ease_native._runtime import _cgroups, _memory, _progress, _threads
from tests.oracle import (
    B_OF_T,
    T,
    assert_same,
    assert_top,
    assert_weights,
    dense,
    interactions,
    textbook,
)

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture(scope="module")
def busy():
    """A model and histories that keep the kernels at work for a while."""
    X = sp.random(4000, 2000, 0.02, "csr", random_state=0, data_rvs=np.ones)
    return EASE().fit(X), X


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    def write(membership, files):
        for name, text in {"cgroup": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(_cgroups, "MEMBERSHIP", tmp_path / "cgroup")
        monkeypatch.setattr(_cgroups, "MOUNT", tmp_path)

    return write


VERSION_2 = {
    "pod/app/memory.max": "max\n",
    "pod/app/memory.current": "5\n",
    "pod/app/cpu.max": "max 100000\n",
    "pod/memory.max": "90000000\n",
    "pod/memory.current": "50000000\n",
    "pod/memory.stat": "anon 40000000\nactive_file 4000000\ninactive_file 6000000\n",
    "pod/cpu.max": "50000 100000\n",
}
VERSION_1 = {  # inside Docker, the container's own group is mounted as the root
    "memory/memory.limit_in_bytes": "90000000\n",
    "memory/memory.usage_in_bytes": "50000000\n",
    "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 10000000\n",
    "cpu/cpu.cfs_quota_us": "50000\n",
    "cpu/cpu.cfs_period_us": "100000\n",
}


@linux
@pytest.mark.parametrize(
    ("membership", "files"),
    [("0::/pod/app\n", VERSION_2), ("4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n", VERSION_1)],
)
def test_container_limits(cgroup, monkeypatch, membership, files):
    cgroup(membership, files)
    with pytest.raises(MemoryError, match="only 50,000,000 bytes"):
        EASE(solver="dense").fit(sp.eye(5000))
    monkeypatch.setattr(_threads, "_quota", _cgroups.cpu_quota())
    assert _threads.resolve(None) == _threads.resolve(8) == 1


@linux
def test_default_threads_follow_affinity_and_environment(python):
    report = "from ease_native._runtime import _threads; print(_threads.resolve(None))"
    pin = "import ease_native, os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert python(pin + report).stdout == "1\n"
    assert python(report, env={**os.environ, "OMP_NUM_THREADS": "1"}).stdout == "1\n"


def test_every_large_allocation_is_checked(busy, monkeypatch, tmp_path):
    model, X = busy
    model.save(tmp_path / "model.npz")
    B = np.asfortranarray(model.weights())
    monkeypatch.setattr(_memory, "UNCHECKED_BYTES", 0)
    monkeypatch.setattr(_memory, "available", lambda: 10**7)
    for call in (
        model.weights,
        lambda: model.predict(X),
        lambda: model.recommend(k=1000),
        lambda: model.recommend(candidates=sp.vstack([X[:2000]] * 2) + X),
        lambda: model.recommend([0] * 80_000, k=1),
        lambda: model.recommend(k=40).to_pandas(),
        lambda: model.prune(500),
        lambda: model.weights(sparse=True),
        lambda: ease_native.gram(X),
        lambda: ease_native.top_k(X, B),
        lambda: EASE().fit_gram(sp.eye(2000)),
        lambda: EASE.load(tmp_path / "model.npz"),
        lambda: model.recommend(histories=sp.coo_array((10**9, 2000))),
    ):
        with pytest.raises(MemoryError, match=r"needs [\d,]+ bytes.*only 10,000,000 bytes"):
            call()
    assert len(EASE.load(tmp_path / "model.npz", mmap=True).recommend()) == 4000


def test_memory_is_checked_again_before_float64(monkeypatch):
    X = np.random.default_rng(0).integers(0, 5000, (20, 200))
    plan = ease_native.plan(X)
    assert plan.dtype == np.float32
    monkeypatch.setattr(_memory, "UNCHECKED_BYTES", 0)
    monkeypatch.setattr(_memory, "available", lambda: plan.peak_bytes)
    with pytest.raises(MemoryError, match=r"float64.*log1p"):
        EASE().fit(X)


def test_one_square_buffer_and_no_score_matrix(busy):
    X = busy[1]
    tracemalloc.start()
    try:
        EASE().fit(X).recommend()
        ease_native.solve(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 1 < peak / (4 * 2000**2) < 1.3


def test_many_threads_share_a_model(busy):
    model = busy[0]
    batches = [range(start, start + size) for start in range(10) for size in (1, 10, 400)]
    with ThreadPoolExecutor(8) as pool:
        for users, top in zip(batches, pool.map(model.recommend, batches), strict=True):
            assert_same(top, model.recommend(users))


def test_fits_in_threads_restore_the_blas_setting():
    X = interactions(200, 300)
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(lambda n: EASE(n_threads=n).fit(X), [1, 2] * 6))
    assert threadpool_info() == before
    for model in models:
        assert_top(model.recommend(), X @ models[0].weights(), dense(X) == 0)


@pytest.mark.parametrize(("asked", "outside"), [(1, 2), (None, 1)])
def test_blas_obeys_both_limits(monkeypatch, asked, outside):
    seen, invert = set(), _lapack.invert

    def spy(*arguments):
        seen.update(library.num_threads for library in _threads._blas().lib_controllers)
        invert(*arguments)

    monkeypatch.setattr(_lapack, "invert", spy)
    with threadpool_limits(outside, "blas"):
        EASE(n_threads=asked).fit(T)
    assert seen <= {1}
    assert seen or not _threads._blas().lib_controllers  # Accelerate has no controller


@pytest.mark.parametrize("kernel", ["gram_rows", "invert", "score_panels", "score_rows"])
def test_kernels_release_the_gil(busy, monkeypatch, kernel):
    model, X = busy
    module = _lapack if kernel == "invert" else ease_native._native.kernels
    original, inside, ran_beside = getattr(module, kernel), threading.Event(), threading.Event()
    observed = []

    def spy(*arguments):
        inside.set()
        original(*arguments)
        observed.append(ran_beside.is_set())
        inside.clear()

    def watch():
        while not observed or not any(observed):
            if inside.wait(0.01) and inside.is_set():
                ran_beside.set()
            if finished.wait(0.0001):
                return

    finished, interval = threading.Event(), sys.getswitchinterval()
    monkeypatch.setattr(module, kernel, spy)
    watcher = threading.Thread(target=watch)
    sys.setswitchinterval(1000)  # the watcher now runs only where the GIL is given up
    try:
        watcher.start()
        for _ in range(20):
            if not any(observed):
                EASE(n_threads=1).fit(X).recommend()
                model.predict(X[:30])
    finally:
        finished.set()
        watcher.join()
        sys.setswitchinterval(interval)
    assert any(observed)


@linux
def test_fork(python):
    result = python("""
        import os, signal, numpy as np, scipy.sparse as sp
        from ease_native import EASE
        X = sp.random(2000, 500, 0.05, "csr", random_state=0)
        model = EASE().fit(X)
        expected = model.recommend().items
        for _ in range(2):
            if not os.fork():
                signal.alarm(30)
                same = (model.recommend().items == expected).all()
                os._exit(0 if same and (EASE().fit(X).recommend().items == expected).all() else 1)
            print(os.wait()[1], (model.recommend().items == expected).all())
    """)
    assert result.stdout == "0 True\n0 True\n", result.stderr


@linux
def test_fork_while_another_thread_indexes_the_ids(python):
    result = python("""
        import os, signal, threading, numpy as np
        from ease_native import EASE
        model = EASE().fit_gram(np.eye(2), items=["a", "b"])
        entered, parent = threading.Event(), os.getpid()
        class Slow(np.ndarray):
            def tolist(self):
                if os.getpid() == parent:
                    entered.set()
                    threading.Event().wait()
                return super().tolist()
        model._fitted.items.ids = model.items_.view(Slow)
        threading.Thread(target=model.similar_items, args=(["a"],), daemon=True).start()
        entered.wait()
        if not os.fork():
            signal.alarm(20)
            os._exit(int(model.similar_items(["a"]).items[0, 0] != "b"))
        print(os.wait()[1])
    """)
    assert result.stdout == "0\n", result.stderr


@pytest.mark.parametrize("after", [0.01, 0.3, 0.9])
def test_ctrl_c_stops_a_fit_at_the_next_step(busy, monkeypatch, request, after):
    # A shell starts its background jobs with the signal ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    model, shares = EASE(1).fit(T), []

    def advance(progress, work):
        shares.append(work / progress._total)
        if sum(shares) > after:
            signal.raise_signal(signal.SIGINT)

    before = threadpool_info()
    monkeypatch.setattr(_square, "STEP_FLOPS", 1e8)
    monkeypatch.setattr(_square, "LEAF", 32)
    monkeypatch.setattr(_progress.Progress, "advance", advance)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_threads=1).fit(busy[1])
    assert after < sum(shares) < after + 0.05
    assert_weights(model.weights(), B_OF_T)
    assert threadpool_info() == before


@linux
@pytest.mark.parametrize(
    "call",
    [
        "model.fit(sp.vstack([sp.eye(18_000), np.ones((1, 18_000))]))",
        "ease_native.top_k(sp.csr_array(np.ones((6000, 9000), bool)), np.ones((9000, 9000)))",
    ],
)
def test_a_real_ctrl_c_ends_work_early(python, call):
    result = python(f"""
        import os, signal, threading, numpy as np, scipy.sparse as sp, ease_native
        from ease_native._runtime import _progress
        model = ease_native.EASE(solver="dense", n_threads=1).fit(np.eye(3))
        advance = _progress.Progress.advance
        def watch(progress, work):
            global last
            if not progress._done:
                threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            last = progress
            advance(progress, work)
        _progress.Progress.advance = watch
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            {call}
        except KeyboardInterrupt:
            print(last._done < last._total / 2, len(model.items_))
    """)
    assert result.stdout == "True 3\n", result.stderr


@pytest.mark.parametrize("place", ["terminal", "notebook", "pipe"])
def test_progress_shows_only_where_someone_watches(busy, monkeypatch, capsys, caplog, place):
    stream = io.StringIO()
    stream.isatty = lambda: place == "terminal"
    if place == "notebook":
        shell = types.SimpleNamespace(kernel=object())
        monkeypatch.setitem(
            sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell)
        )
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)
    monkeypatch.setattr(_progress, "DELAY_SECONDS", 0)
    with caplog.at_level(logging.INFO, "ease_native"):
        EASE().fit(busy[1]).recommend()
    if place == "pipe":
        assert not stream.getvalue()
    else:
        assert "Inverting 2,000 rows" in stream.getvalue()
        assert "Ranking" in stream.getvalue()
    assert not capsys.readouterr().out
    assert "Accepted: the error is" in caplog.text


def test_import_is_silent_and_loads_no_extra(python):
    result = python("""
        import sys, ease_native
        ease_native.EASE().fit([[1, 1]]).recommend()
        extras = {"duckdb", "matplotlib", "pandas", "polars", "pyarrow", "rich", "sklearn", "typer"}
        print(extras & set(sys.modules))
    """)
    assert (result.stdout, result.stderr) == ("set()\n", "")


@pytest.mark.parametrize("name", ["", *_cpu.instruction_sets])
def test_instruction_set_can_be_forced(python, name):
    code = "import ease_native as e; e.EASE; print(e._native.kernels.__name__)"
    result = python(code, env={**os.environ, "EASE_NATIVE_ISA": name})
    assert result.stdout == f"ease_native._native._kernels_{name or _cpu.instruction_sets[-1]}\n"


def test_unknown_instruction_set(python):
    result = python("from ease_native import EASE", env={**os.environ, "EASE_NATIVE_ISA": "sve9"})
    assert "'sve9', but this processor runs only baseline" in result.stderr


def test_a_fit_beside_another_threads_limit_on_blas():
    X = interactions(300, 700)
    before = threadpool_info()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        inside = threadpool_info()
        assert_weights(pool.submit(EASE(20).fit, X).result().weights(), textbook(X, 20))
        assert threadpool_info() == inside
    assert threadpool_info() == before


def test_another_blas_keeps_its_own_threads(monkeypatch):
    monkeypatch.setattr(_threads, "TILED", set())
    before = threadpool_info()
    with _threads.sharing_blas(10**6) as n_callers:
        assert n_callers == 1
        assert threadpool_info() == before


@linux
def test_a_fork_during_an_inverse_gives_blas_its_threads_back(python):
    result = python("""
        import os, threading
        from ease_native import EASE
        from ease_native._native import _lapack
        from ease_native._runtime import _threads
        def state():
            with _threads.sharing_blas(2) as n_callers:
                pass
            return n_callers, [library.num_threads for library in _threads._blas().lib_controllers]
        before, inside = state(), threading.Event()
        _lapack.invert = lambda *_: inside.set() or threading.Event().wait()
        threading.Thread(target=EASE().fit, args=([[1]],), daemon=True).start()
        inside.wait()
        if not os.fork():
            os._exit(state() != before)
        print(os.wait()[1])
    """)
    assert result.stdout == "0\n", result.stderr
