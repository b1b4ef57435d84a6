"""Other libraries in the process bring their own BLAS, OpenMP and pins, and must not upset ours."""

import os
import sys
from pathlib import Path

import pytest
from threadpoolctl import ThreadpoolController, threadpool_info

from ease_native._runtime import _threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
two_cores = pytest.mark.skipif(_threads.usable_cores() < 2, reason="needs two cores")

# Prints the default number of threads, and the number that share an inverse.
REPORT_THREADS = """
from ease_native._runtime import _threads
with _threads.sharing_blas(_threads.resolve(None)) as n_callers:
    print(_threads.resolve(None), n_callers)
"""


def environment(**limits):
    unlimited = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    return unlimited | limits


def blas_of(package):
    """The BLAS that came with that package's wheel."""
    for library in ThreadpoolController().lib_controllers:
        if library.user_api == "blas" and Path(library.filepath).parent.name == f"{package}.libs":
            return library
    pytest.skip(f"{package} did not bring its own BLAS")


@two_cores
@pytest.mark.parametrize(("limited", "expected"), [("numpy", 2), ("scipy", 1)])
def test_only_the_limit_on_scipys_blas_counts(limited, expected):
    controller = ThreadpoolController()
    with (
        controller.limit(limits=2, user_api="blas"),
        controller.select(filepath=blas_of(limited).filepath).limit(limits=1),
        _threads.sharing_blas(2) as n_callers,
    ):
        assert n_callers == expected


@two_cores
def test_an_inverse_leaves_another_blas_alone():
    other = blas_of("numpy")
    with ThreadpoolController().limit(limits=2, user_api="blas"), _threads.sharing_blas(2):
        assert (other.num_threads, blas_of("scipy").num_threads) == (2, 1)


@two_cores
@pytest.mark.slow
def test_a_second_copy_of_scipys_blas_is_told_from_the_first(python, tmp_path):
    original = Path(blas_of("scipy").filepath)
    for neighbour in original.parent.iterdir():
        (tmp_path / neighbour.name).symlink_to(neighbour)
    name = original.name[:-4] + "_.so"  # as long as the name that it replaces inside the file
    (tmp_path / name).write_bytes(
        original.read_bytes().replace(original.name.encode(), name.encode())
    )
    load = f"""
import ctypes, threadpoolctl
ctypes.CDLL({str(tmp_path / name)!r})
assert threadpoolctl.threadpool_info()
threadpoolctl.ThreadpoolController().lib_controllers[0].set_num_threads(1)
"""
    result = python(load + REPORT_THREADS, env=environment())
    assert result.stdout.split() == [str(_threads.usable_cores())] * 2, result.stderr


@two_cores
@pytest.mark.dask
@pytest.mark.parametrize(
    ("own_limits", "default", "inverse"),
    [({}, None, None), ({"OMP_NUM_THREADS": "1"}, 1, 1), ({"OPENBLAS_NUM_THREADS": "1"}, None, 1)],
)
def test_dasks_limits_hold_for_its_workers_alone(python, own_limits, default, inverse):
    start = """
from distributed import Client
client = Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
def default_threads():
    from ease_native._runtime import _threads
    return _threads.resolve(None)
print(client.submit(default_threads).result())
"""
    result = python(start + REPORT_THREADS + "client.close()", env=environment(**own_limits))
    cores = _threads.usable_cores()
    expected = [1, default or cores, inverse or cores]
    assert list(map(int, result.stdout.split())) == expected, result.stderr


@pytest.fixture
def old_openmp(tmp_path):
    """A copy of GNU OpenMP under another name that, as before GCC 9, cannot dismiss its workers."""
    runtimes = [Path(info["filepath"]) for info in threadpool_info() if info["prefix"] == "libgomp"]
    if not runtimes:
        pytest.skip("needs GNU OpenMP")
    code = runtimes[0].read_bytes().replace(b"omp_pause_resource_all", b"omp_pause_resource_no_")
    (tmp_path / "old.so").write_bytes(code.replace(b"libgomp", b"libgold"))
    return tmp_path / "old.so"


@two_cores
@pytest.mark.parametrize(
    "first", ["", pytest.param("import ease_native.files", marks=pytest.mark.slow)]
)
def test_a_fork_beside_an_older_openmp(python, old_openmp, first):
    result = python(f"""
        import ctypes, os, signal, scipy.sparse as sp
        {first}
        ctypes.CDLL({str(old_openmp)!r}, ctypes.RTLD_GLOBAL)
        from ease_native import EASE
        X = sp.random(2000, 500, 0.05, "csr", random_state=0)
        model = EASE(n_threads=2).fit(X)
        expected = model.recommend().scores
        if not os.fork():
            signal.alarm(30)
            found = [model.recommend().scores, EASE().fit(X).recommend().scores]
            os._exit(any(abs(scores - expected).max() > 1e-5 for scores in found))
        print(os.wait()[1], (model.recommend().scores == expected).all())
    """)
    assert result.stdout == "0 True\n", result.stderr


def test_a_pyarrow_that_refuses_numpy_1_names_the_pin(python, tmp_path):
    (tmp_path / "pyarrow.py").write_text("raise ImportError('requires NumPy 2.0 or newer')")
    result = python(f"""
        import sys, numpy
        numpy.__version__ = "1.26.4"
        sys.path.insert(0, {str(tmp_path)!r})
        import ease_native.files
    """)
    last_line = result.stderr.splitlines()[-1]
    assert last_line.startswith("ImportError: The installed PyArrow does not work with NumPy 1.26")
    assert last_line.endswith('pip install "pyarrow<21"')
