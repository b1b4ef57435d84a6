"""Fuzzes the layout of text files: ``python fuzz/layout.py -max_total_time=600``.

The first byte chooses the options, and the rest is the file. Only a ValueError of one line that
names the file may come of it.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ease_native.files"]):
    from ease_native.files import _database, _errors, _inputs, _opener, _options

OPTIONS = [
    *({}, {}, {"header": True}, {"header": False}, {"delimiter": " "}, {"delimiter": "::"}),
    *({"quote": "single"}, {"quote": "none"}, {"escape": "backslash"}, {"encoding": "latin-1"}),
    *({"layout": "baskets"}, {"layout": "user-items"}),
]
WANTED = [{"user": None, "item": None}, {"user": 1, "item": 2}, {"user": None}]
SEEDS = [
    b'Orders\n\nuser,item,note\n1,a,"b\nc"\n2,"x""y",\n',
    b"1::10::5::978300760\n2::20::3::978302109\n",
    b'user\titem\r\n1\t"7 inch\r\n',
    b"0 5 6 7\n1 5\n",
    b'{"user": 1, "item": {"id": "a"}}\n{"user": 2, "item": [null]}\n',
]


def read(data: bytes) -> None:
    choice = data[0] if data else 0
    options = _options.Options(**OPTIONS[choice // len(WANTED) % len(OPTIONS)])
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "input")).write_bytes(data[1:])
        opener = _opener.Opener(database, Path(folder), WANTED[choice % len(WANTED)], options)
        try:
            with _errors.explained(str(path)):
                for source in opener.open(_inputs.fetch(str(path), Path(folder))):
                    assert all(len(row) == len(source.names) for row in source.sample)
                    database.sql(f"FROM {source.sql}").fetchall()
        except ValueError as error:
            if not str(error).startswith(str(path)) or "\n" in str(error):
                raise


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus, _database.connect() as database:
        for number, seed in enumerate(SEEDS):
            Path(corpus, str(number)).write_bytes(b"\0" + seed)
        atheris.Setup([*sys.argv, corpus], read)
        atheris.Fuzz()
