"""Draw the tutorial's pictures again: ``python docs/scripts/pictures.py``.

This runs the tutorial's own examples, so that the pictures are what a reader gets.
"""

import contextlib
import doctest
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib

DOCS = Path(__file__).resolve().parents[1]


def main() -> None:
    matplotlib.use("Agg")
    matplotlib.rcParams["figure.figsize"] = (7.5, 3.4)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        result = doctest.testfile(
            str(DOCS / "tutorial.md"),
            module_relative=False,
            optionflags=doctest.NORMALIZE_WHITESPACE,
            encoding="utf-8",
        )
        for picture in Path(folder).glob("*.png"):
            shutil.copy(picture, DOCS / "pictures")
    if result.failed:
        sys.exit("Some of the tutorial's examples no longer give the output that it shows.")


if __name__ == "__main__":
    main()
