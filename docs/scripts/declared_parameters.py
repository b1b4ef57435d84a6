"""Shows the models' parameters in the API reference.

mkdocstrings reads the source without running it. The models declare their parameters in
ease_native/parameters.py, and their docstrings get them only at import, so this fills them in.
"""

import inspect
import re
from typing import Any

import griffe

# The calls that declare a parameter, and which of their arguments is its default.
DEFAULT_AT = {"_declare": 0, "_as_in_ease": 1}


class DeclaredParameters(griffe.Extension):
    def on_attribute_instance(self, *, attr: griffe.Attribute, **_: Any) -> None:
        """Show a parameter's default, where the source has the call that declares it."""
        if isinstance(attr.value, griffe.ExprCall) and str(attr.value.function) in DEFAULT_AT:
            attr.value = attr.value.arguments[DEFAULT_AT[str(attr.value.function)]]

    def on_class_instance(self, *, cls: griffe.Class, **_: Any) -> None:
        """Take the docstring from the imported class, if the source has only a template."""
        if cls.docstring and "{parameters}" in cls.docstring.value:
            text = inspect.getdoc(griffe.dynamic_import(cls.path))
            # A bare name makes mkdocstrings take the type and the default from the signature.
            cls.docstring.value = re.sub(r"^(\w+) : default .*$", r"\1", text, flags=re.MULTILINE)
