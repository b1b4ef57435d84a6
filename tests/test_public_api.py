"""The public calls have real types and whole docstrings."""

import inspect
import re

import pytest

import ease_native
from ease_native import evaluation, files, parameters, plot


def public_calls():
    """Every public function and method, by its qualified name."""
    found = {}
    for module in (ease_native, evaluation, files, parameters, plot):
        for name in getattr(module, "__all__", None) or vars(module):
            member = getattr(module, name)
            methods = (
                dict(inspect.getmembers(member)) if inspect.isclass(member) else {name: member}
            )
            for own_name, call in methods.items():
                is_ours = (getattr(call, "__module__", None) or "").startswith("ease_native")
                is_public = not name.startswith("_") and not own_name.startswith("_")
                if is_ours and is_public and (inspect.isfunction(call) or inspect.ismethod(call)):
                    found[f"{call.__module__}.{call.__qualname__}"] = call
    return found


def arguments(call):
    return [one for one in inspect.signature(call).parameters.values() if one.name != "self"]


def test_at_most_a_tenth_of_the_public_parameters_take_anything():
    types = [str(one.annotation) for call in public_calls().values() for one in arguments(call)]
    untyped = [
        text for text in types if re.fullmatch(r"(typing\.)?Any( \| None)?|.*_empty'>", text)
    ]
    assert len(types) > 100
    assert len(untyped) <= len(types) / 10


@pytest.mark.parametrize("call", public_calls().values(), ids=list(public_calls()))
def test_every_public_call_is_documented(call):
    text = inspect.getdoc(call) or ""
    assert "Examples\n---" in text
    if inspect.signature(call).return_annotation not in (None, "None"):
        assert re.search(r"(Returns|Yields)\n---", text)
    if re.search(r"^\s+raise (?!NotImplemented)", inspect.getsource(call), re.M):
        assert "Raises\n---" in text
    described = " ".join(re.findall(r"^\S.*", text.partition("Parameters\n---")[2], re.M))
    assert not [one.name for one in arguments(call) if not re.search(rf"\b{one.name}\b", described)]
