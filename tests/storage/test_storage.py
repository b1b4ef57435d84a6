"""One file per model."""

import os
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from ease_native import EASE
from ease_native._storage import _archive
from tests.oracle import B_OF_T, T, assert_same, assert_top, assert_weights, family, interactions

both_ways = pytest.mark.parametrize("mmap", [False, True])
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@both_ways
@pytest.mark.parametrize("kind", ["binary", "ratings", "plays"])
def test_round_trip(path, mmap, kind):
    model = EASE(np.float32(20), n_threads=1).fit(interactions(60, 700, kind=kind))
    model.save(path)
    loaded = EASE.load(str(path), mmap=mmap)
    assert loaded.get_params() == model.get_params()
    assert loaded.dtype_ == model.dtype_ == (np.float64 if kind == "plays" else np.float32)
    assert_same(loaded.recommend(), model.recommend())
    assert_same(loaded.recommend(histories=[[]]), model.recommend(histories=[[]]))
    assert_same(pickle.loads(pickle.dumps(loaded)).recommend(), model.recommend())
    np.testing.assert_array_equal(loaded.weights(), model.weights())


@pytest.fixture(params=["read", "mapped", "pickled"])
def released(request):
    """Opens a model that version 0.1.0 saved or pickled."""

    def open_model(name):
        path = Path(__file__).parents[1] / "models" / f"version2_{name}.npz"
        if request.param == "pickled":
            return pickle.loads(path.with_suffix(".pickle").read_bytes())
        return EASE.load(path, mmap=request.param == "mapped")

    return open_model


@pytest.mark.parametrize("form", ["dense", "factored", "pruned", "dense_after_pruning"])
def test_every_released_format_opens(released, purchases, table, form):
    model = released(form)
    assert model.metadata_ == {}
    assert model.get_params() == EASE(1).get_params()
    assert form.startswith(model.form_)
    assert model.regularization == 1
    assert_weights(model.weights(), B_OF_T[[1, 2, 0]][:, [1, 2, 0]])
    assert model.recommend(["ann", "bo"], k=1).items.tolist() == [["flour"], ["eggs"]]
    assert model.recommend(histories=table(purchases), k=1).items[:2].tolist() == [
        ["flour"],
        ["eggs"],
    ]


@pytest.mark.parametrize("form", ["dense", "factored"])
def test_version_2_opens_with_every_variant(released, form):
    """Fitted on T with these times and features, of which item 1 was then forgotten."""
    model = released(f"variants_{form}")
    parameters = {
        "dropout": 0.5,
        "max_diagonal": 0.2,
        "user_damping": 0.5,
        "item_damping": 0.3,
        "feature_weight": 2,
        "half_life": 2,
    }
    assert (model.form_, model.get_params()) == (form, EASE(1, **parameters).get_params())
    X, tags = T * [1, 0, 1] * 0.5 ** (np.array([[3], [2], [1], [0]]) / 2), [[1], [0], [1]]
    B = family(X, 1, tags, **parameters)
    assert_weights(model.weights(), B)
    assert_top(model.recommend(exclude_seen=False), X @ B, np.tile([True, False, True], (4, 1)))
    assert_weights(
        model.forget(before=2).weights(), family(X * [[0], [1], [1], [1]], 1, tags, **parameters)
    )


def test_the_file_describes_the_fit_and_not_later_settings(known, path):
    known.set_params(regularization=9, n_threads=5).save(path)
    assert EASE.load(path).get_params() == EASE(1, n_threads=5).get_params()


def test_numpy_opens_it_and_arrays_are_aligned(shop, path):
    shop.save(path)
    raw = path.read_bytes()
    with np.load(path, allow_pickle=False) as arrays, zipfile.ZipFile(path) as archive:
        assert arrays["format_version"] == 3
        for name in arrays:
            member = archive.read(f"{name}.npy")  # found as it is only if it is not compressed
            assert (raw.index(member) + len(member) - arrays[name].nbytes) % 64 == 0


@posix
def test_mmap_serves_the_file_in_place(known, path):
    known.save(path)
    mapped, read = EASE.load(path, mmap=True), EASE.load(path)
    with np.load(path) as arrays, path.open("r+b") as file:
        file.seek(path.read_bytes().index(arrays["precision"].tobytes()))
        file.write(bytes(36))
    assert not mapped.weights().any()
    assert_weights(read.weights(), B_OF_T)


@posix
def test_saving_over_a_mapped_private_linked_file(known, shop, path):
    known.save(path)
    path.chmod(0o600)
    link = path.with_name("current")
    link.symlink_to(path)
    mapped = EASE.load(path, mmap=True)
    shop.save(link)
    assert_weights(mapped.weights(), B_OF_T)
    assert EASE.load(path).items_.tolist() == shop.items_.tolist()
    assert path.stat().st_mode & 0o777 == 0o600


def test_users_can_be_left_out(shop, path):
    shop.save(path)
    assert b'"ann"' in path.read_bytes()
    shop.save(path, include_users=False)
    assert b'"ann"' not in path.read_bytes()
    assert b"histories" not in path.read_bytes()
    loaded = EASE.load(path)
    histories = [["eggs"], []]
    assert_same(loaded.recommend(histories=histories), shop.recommend(histories=histories))
    with pytest.raises(ValueError, match="include_users=False"):
        loaded.recommend()


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_old_file(known, shop, path, monkeypatch, failure):
    def fail(_):
        raise failure

    known.save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(failure):
        shop.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_bad_paths(known, path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        known.save(path / "model.npz")
    with pytest.raises(OSError, match="not a regular file"):
        known.save(path.parent)
    with pytest.raises(FileNotFoundError):
        EASE.load(path)


@both_ways
def test_damage_to_any_byte_is_refused_or_harmless(path, mmap):
    model = EASE(1).fit(T * 2)
    model.save(path)
    raw, expected, refused = path.read_bytes(), model.recommend(), 0
    for at in range(len(raw)):
        path.write_bytes(raw[:at] + bytes([raw[at] ^ 1 << at % 8]) + raw[at + 1 :])
        try:
            loaded = EASE.load(path, mmap=mmap)
        except ValueError as error:
            refused += "not an intact ease-native model" in str(error)
        else:
            assert_same(loaded.recommend(), expected)
            del loaded
    assert refused > len(raw) / 2


@both_ways
def test_other_files_are_refused(known, path, mmap):
    known.save(path)
    for content in (b"", b"user,item\n", path.read_bytes()[:-30], pickle.dumps(known)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"model\.npz is not an intact"):
            EASE.load(path, mmap=mmap)
    for arrays in ({"data": T}, {"format_version": np.array([None])}):
        np.savez(path, **arrays)
        with pytest.raises(ValueError, match="format_version"):
            EASE.load(path, mmap=mmap)


@both_ways
@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("histories_indices", lambda a: a + 1, "out of range"),
        ("histories_indices", lambda a: a - 1, "out of range"),
        ("histories_indices", lambda a: a[::-1].copy(), "out of order"),
        ("histories_indptr", lambda a: a + np.array([0, 99, 0, 0, 0]), "out of range"),
        ("histories_indptr", lambda a: a[:-1], "wrong shape"),
        ("histories_values", lambda a: a[:-1], "histories"),
        ("precision", lambda a: a[:2], "wrong shape"),
        ("precision", lambda a: a.astype(np.float16), "float16"),
        ("items", lambda a: a[::-1].copy(), "items are out of order"),
        ("popularity", lambda a: np.r_[a, a], "wrong shape"),
        ("precision_diagonal", lambda a: a * 0, "not positive"),
        ("format_version", lambda a: np.array(99), r"version 99.*upgrade"),
        ("format_version", lambda a: np.array(1), r"version 1.*fit it again"),
        ("about", lambda a: np.frombuffer(b"[]", np.uint8), "not an intact"),
        ("about", lambda a: np.frombuffer(b"[" * 9999, np.uint8), "not an intact"),
    ],
)
def test_checksums_alone_are_not_trusted(path, mmap, name, change, message):
    EASE(1).fit(T * 2).save(path)
    arrays = _archive.read(path, ())
    _archive.write(path, {**arrays, name: change(arrays[name])})
    with pytest.raises(ValueError, match=message):
        EASE.load(path, mmap=mmap)


def test_mapped_weights_are_verified_unless_that_is_turned_off(known, path):
    known.save(path)
    with np.load(path) as arrays:
        path.write_bytes(path.read_bytes().replace(arrays["precision"].tobytes(), bytes(36)))
    with pytest.raises(ValueError, match=r"precision\.npy does not match its checksum"):
        EASE.load(path, mmap=True)
    assert not EASE.load(path, mmap=True, verify=False).weights().any()


@both_ways
def test_any_flipped_bit_in_a_large_array_s_header_is_a_value_error(path, mmap):
    EASE(1).fit(interactions(10, 40)).save(path)
    raw = path.read_bytes()
    start = raw.rindex(b"NUMPY", 0, raw.index(b"(40, 40)"))
    for bit in range(8 * start, 8 * (start + 72)):
        damaged = bytearray(raw)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="not an intact"):
            EASE.load(path, mmap=mmap)


@posix
def test_a_copy_of_a_private_model_is_private(known, path):
    known.save(path)
    path.chmod(0o600)
    EASE.load(path).forget(users=[0]).prune(1).save(copy := path.with_name("copy.npz"))
    assert copy.stat().st_mode & 0o777 == 0o600


def test_a_save_cannot_undo_another_writer_s_forget(shop, path):
    shop.save(path)
    first, second = EASE.load(path), EASE.load(path)
    first.forget(users=["ann"]).save(path)
    first.forget(users=["bo"]).save(path)
    with pytest.raises(FileExistsError, match="another writer"):
        second.forget(users=["cy"]).save(path)
    assert EASE.load(path).users_.tolist() == ["cy", "di"]
    assert str(path.parent).encode() not in pickle.dumps(first)
