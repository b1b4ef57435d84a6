"""Fuzzes `EASE.load`: ``python fuzz/load.py -max_total_time=600``.

The input is a list of changes to a saved model. They are made to the file itself, or to one of its
arrays with the checksum put right. The model must rank, or be refused with a ValueError.
"""

import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import atheris
import pyarrow as pa

with atheris.instrument_imports(include=["ease_native"]):
    from ease_native import EASE

ORDERS = pa.table(
    {"user": list("aabbccc"), "item": ["milk", "egg", "egg", "tea", "milk", "tea", "jam"]}
)


def changed(content: bytes, changes: bytes) -> bytes:
    """Every three bytes are a place and its new value."""
    result = bytearray(content)
    for at in range(0, len(changes) - 2, 3):
        result[int.from_bytes(changes[at : at + 2]) % len(result)] = changes[at + 2]
    return bytes(result)


def load(data: bytes) -> None:
    choice = data[0] % (len(members) + 1) if data else 0
    if choice == len(members):
        path.write_bytes(changed(saved, data[1:]))
    else:
        with zipfile.ZipFile(path, "w") as archive:
            for at, (name, content) in enumerate(members.items()):
                archive.writestr(name, changed(content, data[1:]) if at == choice else content)
    try:
        EASE.load(path).recommend(histories=[["milk"], []], k=2)
    except ValueError as error:
        if type(error) is not ValueError and not type(error).__module__.startswith("ease_native"):
            raise


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        EASE(regularization=1).fit(ORDERS, user="user", item="item").save(
            path := Path(folder, "model.npz")
        )
        saved = path.read_bytes()
        with zipfile.ZipFile(path) as whole:
            members = {name: whole.read(name) for name in whole.namelist()}
        atheris.Setup(sys.argv, load)
        atheris.Fuzz()
