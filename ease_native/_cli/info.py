"""The command that describes a model."""

from collections.abc import Iterator, Mapping

import ease_native
from ease_native._cli.groups import ModelFile
from ease_native._cli.output import printable
from ease_native._cli.training import name_of


def info(model_file: ModelFile) -> None:
    """Show a model's size and parameters, and how it was made. This also verifies the file.

    Example: ease-native info shop.npz
    """
    model = ease_native.EASE.load(model_file, mmap=True)
    facts = {
        "model": name_of(model),
        "users": "none" if model.users_ is None else f"{len(model.users_):,}",
        "items": f"{len(model.items_):,}",
        "interactions": f"{model.popularity_.sum():,.0f}",
        "columns": ", ".join(role for role, name in model.columns_.items() if name is not None),
        "weights": f"{model.form_}, {model.dtype_}",
        "file": f"{model_file.stat().st_size:,} bytes",
    }
    lines = [(name, str(fact)) for name, fact in (facts | model.get_params()).items()]
    for name, entry in model.metadata_.items():
        lines += _lines(name, entry)
    width = 2 + max(len(name) for name, _ in lines)
    for name, fact in lines:
        print(printable(f"{name:<{width}}{fact}"))


def _lines(name: str, entry: object) -> Iterator[tuple[str, str]]:
    """A line for each value in an entry of the metadata, under a dotted name."""
    if isinstance(entry, Mapping) and "sha256" in entry:
        yield name, ", ".join(f"{key} {value}" for key, value in entry.items())
    elif isinstance(entry, Mapping):
        for key, value in entry.items():
            yield from _lines(f"{name}.{key}", value)
    elif isinstance(entry, list):
        for value in entry:
            yield from _lines(name, value)
    else:
        yield name, f"{entry:.6g}" if isinstance(entry, float) else str(entry)
