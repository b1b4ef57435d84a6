"""Run benchmarks and put their tables into the manual: ``python -m benchmarks.publish files``.

Each section of docs/benchmarks.md is made from two files:

- benchmarks/methods/NN-NAME.md is written by hand. It holds a heading, the command in a block of
  shell, and the method. It holds no measured figure. NN decides the order of the sections.
- benchmarks/results/NAME.md is written by this module. It holds the Markdown that the command
  printed, under the command itself, the version and the machine.

Without a name, nothing is measured, and the page is made again from those files.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import ease_native
from benchmarks.harness import machine
from benchmarks.harness.runner import ROOT, UNSET

METHODS = ROOT / "benchmarks" / "methods"
RESULTS = ROOT / "benchmarks" / "results"
PAGE = ROOT / "docs" / "benchmarks.md"

INTRODUCTION = """\
<!-- Made by `python -m benchmarks.publish` from benchmarks/methods and benchmarks/results. -->

# Benchmark tables

This page holds the measured figures, each with its command, version, machine and method.
[Performance](performance.md) is the summary, and says how to run the commands. Each table is one
run, so compare figures within a table and not between tables.
"""


class Section(NamedTuple):
    """The hand-written part of one section of the page."""

    heading: str
    command: str
    method: str


def read_sections() -> dict[str, Section]:
    """Return the sections by name, in the order of the page."""
    sections = {}
    for path in sorted(METHODS.glob("*.md")):
        text = path.read_text("utf-8")
        if not (parts := re.fullmatch(r"(## .+)\n+```sh\n(python -m .+)\n```\n((?s:.*))", text)):
            raise ValueError(
                f"{path} must start with a '## ' heading, and then a ```sh block that holds one "
                "line, 'python -m ...'"
            )
        sections[path.stem.partition("-")[2]] = Section(*map(str.strip, parts.groups()))
    return sections


def page() -> str:
    """Return the text of docs/benchmarks.md."""
    parts = [INTRODUCTION.strip()]
    for name, section in read_sections().items():
        if (path := RESULTS / f"{name}.md").exists():
            result = path.read_text("utf-8").strip()
        else:
            result = f"{shell_block(section.command)}\n\nNo run of this command has been recorded."
        parts += [section.heading, section.method, result]
    return "\n\n".join(filter(None, parts)) + "\n"


def shell_block(command: str) -> str:
    return f"```sh\n{command}\n```"


def describe_machine() -> str:
    import_module("scipy.linalg")  # which loads the BLAS that a fit uses
    return f"{machine.summary().strip()}; {ease_native.instruction_set} kernels"


def describe_code() -> str:
    """Name the version and the commit, and say if the code differs from that commit."""

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()

    changed = git("status", "--porcelain", "--", "ease_native", "src", "benchmarks/*.py")
    commit = git("rev-parse", "--short", "HEAD") + (", with changes" if changed else "")
    return f"version {ease_native.__version__} (commit {commit})"


def record(command: str, path: Path) -> None:
    """Run a command and keep what it prints. If it fails, the earlier result stays."""
    label = f"*Measured on {describe_code()}: {machine.alone(describe_machine)}.*"
    arguments = [sys.executable, *shlex.split(command)[1:]]
    done = subprocess.run(arguments, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    print(done.stdout)
    if done.returncode:
        sys.exit(f"`{command}` failed, so {path.name} was left as it was.")
    path.write_text(f"{shell_block(command)}\n\n{label}\n\n{done.stdout.strip()}\n", "utf-8")


def main() -> None:
    sections = read_sections()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", nargs="?", choices=sections, help="the benchmark to run")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="options to add to its command")
    args = parser.parse_args()
    if args.name:
        for variable in UNSET:
            os.environ.pop(variable, None)
        command = f"{sections[args.name].command} {shlex.join(args.options)}".strip()
        record(command, RESULTS / f"{args.name}.md")
    PAGE.write_text(page(), "utf-8")


if __name__ == "__main__":
    main()
