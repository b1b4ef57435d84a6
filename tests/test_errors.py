"""The errors keep their fields and the parts of their messages."""

import pickle

import pandas as pd
import pytest

from ease_native import EASE, Message
from ease_native._runtime import _memory


def raised(kind, call, *args, **keywords):
    """The error of a call, after a round trip through pickle."""
    with pytest.raises(kind) as caught:
        call(*args, **keywords)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert str(copy) == str(caught.value)
    return copy


def test_an_unknown_id_error_has_the_ids_and_the_arguments():
    model = EASE().fit(pd.DataFrame({"u": ["a"], "i": ["b"]}), user="u", item="i")
    error = raised(KeyError, model.recommend, ["{time=}", "a", "items="])
    assert (error.ids, error.argument) == (["{time=}", "items="], "users")
    assert error.args[0].render(lambda argument: f"--{argument.name}") == (
        "users: the model does not know '{time=}', 'items='; pass --histories for new users, or "
        "--unknown_users"
    )


def test_the_other_errors_have_their_fields(tmp_path, monkeypatch):
    error = raised(ValueError, EASE().fit, pd.DataFrame({"u": [1]}), user="u", item="sku")
    assert (error.column, error.role, error.columns) == ("sku", "item", ["u"])
    (path := tmp_path / "model.npz").write_text("not a model")
    assert raised(ValueError, EASE.load, path).path == path
    monkeypatch.setattr(_memory, "available", lambda: 10**8)
    error = raised(MemoryError, _memory.require, 10**9, "A fit", "Drop items")
    assert (error.needed_bytes, error.available_bytes) == (10**9, 10**8)


def test_a_message_is_ordinary_text():
    message = Message("{count:,} rows of {name!r}; pass {missing_ok=True}", count=1000, name="X")
    assert message == "1,000 rows of 'X'; pass missing_ok=True"
