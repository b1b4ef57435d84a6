"""The compiled modules. `kernels` is the build of them that this processor runs best."""

import os
import warnings
from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING

# Python started in a checkout imports this folder; the compiled modules are in the installed one.
__path__ = extend_path(__path__, __name__)

# A compiled module binds to an OpenMP runtime as it loads, and another library may bring its own
# at any time. Loading all of ours together gives them the same one.
from ease_native._native import _cpu, _lapack  # noqa: F401

instruction_set: str = os.environ.get("EASE_NATIVE_ISA") or _cpu.instruction_sets[-1]
if instruction_set not in _cpu.instruction_sets:
    raise ImportError(
        f"EASE_NATIVE_ISA is {instruction_set!r}, but this processor runs only "
        f"{', '.join(_cpu.instruction_sets)}"
    )
if not _cpu.has_openmp:
    warnings.warn(
        "ease-native was compiled without OpenMP, so it uses one core. Install OpenMP "
        "(libomp on macOS) and reinstall ease-native.",
        RuntimeWarning,
        stacklevel=2,
    )

if TYPE_CHECKING:
    from ease_native._native import _kernels_baseline as kernels
else:
    kernels = import_module(f"ease_native._native._kernels_{instruction_set}")

__all__ = ["instruction_set", "kernels"]
