"""Imports run one way through the table of layers in docs/architecture.md."""

import ast
import re
from pathlib import Path

import ease_native

PACKAGE = Path(ease_native.__file__).parent
TABLE = (Path(__file__).parent.parent / "docs" / "architecture.md").read_text("utf-8")
ROWS = re.findall(r"^\| [\w, ]+ \| (`.*?) \|", TABLE.split("\n## ")[1], re.MULTILINE)
DEPTHS = {name: depth for depth, row in enumerate(ROWS) for name in re.findall(r"`(\w+)/?`", row)}
DEPTHS |= dict.fromkeys(("_cpu", "_lapack", "_kernels_baseline"), DEPTHS["src"])


def imported(path):
    """The package's own top-level modules and public names."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if parts[0] == "ease_native" and parts[1:] not in ([], ["__version__"]):
                    yield parts[1]


def test_no_module_imports_from_above():
    paths = set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}
    assert len(paths) > 50
    for path in paths:
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in imported(path):
            assert DEPTHS[ease_native._HOMES.get(name, name)] >= DEPTHS[own], (path, name)
            if DEPTHS[own] == 0:  # the extras use public names only
                assert not name.startswith("_") or name == "_cli", (path, name)
