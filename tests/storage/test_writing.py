"""Writing a file: what it may replace, who may read it, and what two writers or a kill do."""

import errno
import os
import signal
import stat
import struct
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import ease_native
from ease_native import EASE
from ease_native._cli import run
from ease_native.files import write_tables

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs modes, signals and flock")
as_root = pytest.mark.skipif(sys.platform == "win32" or os.geteuid(), reason="needs root")

ORDERS = "user,item\nann,a\nann,b\nbo,a\nbo,c\ncy,b\ncy,c\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o022)
    Path("jan.csv").write_text(ORDERS)
    Path("feb.csv").write_text("user,item\ndi,a\ndi,d\n")
    assert command("fit jan.csv -o m.npz") == 0
    yield tmp_path
    os.umask(umask)


def command(text):
    return run(text.split())


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def access(path):
    status = os.stat(path)
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


@posix
@pytest.mark.parametrize(
    "text",
    [
        "fit -o feb.csv jan.csv",
        "fit ~/jan.csv -o jan.csv",
        "tune jan.csv -o feb.csv",
        "update m.npz feb.csv -o jan.csv",
        "forget m.npz --user ann -o matrix.npz",
        "similar m.npz --titles ~/f*.csv -o feb.csv",
        "recommend m.npz --histories feb.csv -o soft.csv",
        "recommend m.npz --exclude feb.csv -o hard.csv",
        "recommend m.npz -o jan.csv",
        "recommend m.npz -o other.npz --format csv",
        "evaluate ~/*n.csv -o jan.csv",
    ],
)
def test_an_output_never_replaces_data(text, folder, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(folder))
    os.symlink("feb.csv", "soft.csv")
    os.link("feb.csv", "hard.csv")
    np.savez("matrix.npz", data=np.eye(2))
    EASE.load("m.npz").save("other.npz")
    before = contents()
    assert command(text) == 1
    assert "would replace" in capsys.readouterr().err
    assert contents() == before


def test_python_replaces_only_its_own_kind_of_file():
    model = EASE.load("m.npz")
    with pytest.raises(FileExistsError, match="which is not a model"):
        model.save("jan.csv")
    with pytest.raises(FileExistsError, match="which is a model"):
        write_tables([pa.table({"a": [1]})], "m.npz", "csv")
    for start in (b"", Path("m.npz").read_bytes()[:100]):  # from mkstemp, and a damaged model
        Path("new.npz").write_bytes(start)
        model.save("new.npz")
        assert len(EASE.load("new.npz").users_) == 3


@posix
def test_an_update_and_a_forget_at_once_both_count(monkeypatch, caplog):
    is_updating, is_forgetting = threading.Event(), threading.Event()
    partial_fit = EASE.partial_fit

    def slowly(*arguments, **options):
        is_updating.set()
        assert is_forgetting.wait(60)
        return partial_fit(*arguments, **options)

    def notice_waiting(record):
        if record.msg.startswith("Waiting for another"):
            is_forgetting.set()
        return True

    monkeypatch.setattr(EASE, "partial_fit", slowly)
    caplog.handler.addFilter(notice_waiting)
    with ThreadPoolExecutor(1) as pool:
        update = pool.submit(command, "update m.npz feb.csv")
        assert is_updating.wait(60)
        status = command("forget m.npz --user ann")
        is_forgetting.set()
    caplog.handler.removeFilter(notice_waiting)
    assert (status, update.result()) == (0, 0)
    assert EASE.load("m.npz").users_.tolist() == ["bo", "cy", "di"]
    assert sorted(os.listdir()) == ["feb.csv", "jan.csv", "m.npz"]


def test_the_later_writer_of_a_new_file_fails():
    model = EASE.load("m.npz")
    with ease_native.writing("new.npz"), ThreadPoolExecutor(1) as pool:
        pool.submit(EASE.load("m.npz").forget(["ann"]).save, "new.npz").result()
        with pytest.raises(FileExistsError, match="another writer has changed new"):
            model.save("new.npz")
    assert "ann" not in EASE.load("new.npz").users_


def test_a_loaded_model_cannot_undo_a_later_forget():
    stale = EASE.load("m.npz")
    stale.save("m.npz")
    stale.save("m.npz")
    assert command("forget m.npz --user ann") == 0
    with pytest.raises(FileExistsError, match="another writer"):
        stale.save("m.npz")
    assert "ann" not in EASE.load("m.npz").users_


@posix
@pytest.mark.filterwarnings("ignore:.*gets the mode")
@pytest.mark.parametrize(
    ("private", "text"),
    [
        ("jan.csv", "fit *.csv -o out"),
        ("feb.csv", "fit jan.csv --features feb.csv --feature user -o out"),
        ("feb.csv", "update m.npz feb.csv -o out"),
        ("m.npz", "forget m.npz --user ann -o out"),
        ("m.npz", "recommend m.npz --format csv -o out"),
        ("feb.csv", "recommend m.npz --histories feb.csv --format parquet -o out"),
    ],
)
def test_no_output_is_more_readable_than_its_inputs(private, text):
    for mode in (0o644, 0o640, 0o600):  # the first makes a new file, which the others replace
        os.chmod(private, mode)
        assert command(text) == 0
        assert access("out")[2] == mode
    os.remove("out")
    assert command(text) == 0
    assert access("out")[2] == 0o600


@posix
def test_a_private_model_stays_private_in_python():
    os.chmod("m.npz", 0o600)
    EASE.load("m.npz").forget(["ann"]).prune(1).save("copy.npz")
    assert access("copy.npz")[2] == 0o600


@as_root
def test_owner_group_and_mode_stay(capsys):
    os.chown("m.npz", 1234, 1234)
    os.chmod("m.npz", 0o640)
    for text in ("update m.npz feb.csv", "forget m.npz --user ann", "fit jan.csv -o m.npz"):
        assert command(text) == 0
        assert access("m.npz") == (1234, 1234, 0o640)
    assert command("recommend m.npz -o top.csv") == 0
    assert access("top.csv") == (0, 1234, 0o640)
    os.chown("feb.csv", 0, 99)
    os.chmod("feb.csv", 0o640)
    assert command("update m.npz feb.csv") == 0
    assert access("m.npz") == (1234, 1234, 0o600)
    assert "gets the mode 0600 in place of 0640" in capsys.readouterr().err


@as_root
def test_a_writer_who_would_lock_the_owner_out_is_refused(monkeypatch, capsys):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    os.chown("m.npz", 1234, 1234)
    os.chmod("m.npz", 0o640)
    monkeypatch.setattr(os, "fchown", refuse)
    assert command("update m.npz feb.csv") == 1
    assert "belongs to 1234:1234" in capsys.readouterr().err
    assert command("recommend m.npz -o top.csv") == 0
    assert access("top.csv") == (0, 0, 0o600)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's access lists")
def test_an_access_list_stays_and_does_not_open_a_copy_to_the_group():
    # The owner reads and writes, one other user reads, and the group and the rest do neither.
    entries = [(1, 6, -1), (2, 4, os.getuid()), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    listed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr("m.npz", "system.posix_acl_access", listed)
    except OSError:
        pytest.skip("this file system has no access lists")
    assert command("update m.npz feb.csv") == command("recommend m.npz -o top.csv") == 0
    assert os.getxattr("m.npz", "system.posix_acl_access") == listed
    assert access("top.csv")[2] == 0o600


@posix
@pytest.mark.parametrize("has_nameless_files", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_killed_save_leaves_no_histories(python, has_nameless_files):
    done = python(
        f"""
        import os, signal
        from ease_native import EASE
        if not {has_nameless_files}:
            vars(os).pop("O_TMPFILE", None)
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        EASE.load("m.npz").save("m.npz")
        """
    )
    assert done.returncode == -signal.SIGKILL, done.stderr
    is_nameless = has_nameless_files and sys.platform == "linux"
    assert len(os.listdir()) == (3 if is_nameless else 4)
    assert command("forget m.npz --user ann") == 0
    assert sorted(os.listdir()) == ["feb.csv", "jan.csv", "m.npz"]


def test_only_abandoned_drafts_are_swept(monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    Path(f".{'a' * 32}.tmp").write_bytes(Path("m.npz").read_bytes())
    Path(f".{'b' * 32}.ease-native.tmp").write_text(ORDERS)
    Path(foreign := f".{'c' * 32}.tmp").write_text("another program's")

    def tables():
        EASE.load("m.npz").save("copy.npz")  # sweeps while the table's draft is open
        yield pa.table({"a": [1]})

    write_tables(tables(), "top.csv")
    assert set(os.listdir()) == {foreign, "copy.npz", "feb.csv", "jan.csv", "m.npz", "top.csv"}


@posix
def test_only_abandoned_scratch_folders_are_swept(folder, monkeypatch):
    from ease_native._storage._locks import scratch_folder

    monkeypatch.setattr("tempfile.tempdir", str(folder))
    (abandoned := Path("ease-native-scratch-dead")).mkdir()
    (abandoned / "copy").write_text(ORDERS)
    with scratch_folder() as in_use:
        assert command("fit jan.csv -o m.npz") == 0
        assert in_use.is_dir()
    assert sorted(os.listdir()) == ["feb.csv", "jan.csv", "m.npz"]


def test_a_file_that_cannot_be_replaced_stays_as_it_was(monkeypatch, capsys):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    before = contents()
    monkeypatch.setattr(os, "replace", refuse)  # as Windows does for a mapped file
    assert command("update m.npz feb.csv") == 1
    assert "cannot replace" in capsys.readouterr().err
    assert contents() == before
