"""A model's record of when and how it was made: a dict that JSON can hold."""

import json
from datetime import UTC, datetime
from typing import Any, TypeAlias

import numpy as np

from ease_native import __version__

Metadata: TypeAlias = dict[str, Any]


def of_new_fit() -> Metadata:
    return {"created": _now(), "version": __version__}


def updated(metadata: Metadata) -> Metadata:
    return metadata | {"updated": _now(), "version": __version__}


def checked(entries: Metadata) -> Metadata:
    """A copy of the entries as they will be after saving and loading."""
    if not isinstance(entries.get("serving", {}), dict):
        raise TypeError(f"serving must be a dict of options, not {entries['serving']!r}")
    return dict(json.loads(json.dumps(entries, default=_plain_number)))


def _plain_number(value: object) -> object:
    if not isinstance(value, np.number | np.bool_):
        raise TypeError(f"metadata holds numbers, text, lists and dicts, but not {value!r}")
    return value.item()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
