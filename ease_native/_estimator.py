"""scikit-learn's estimator conventions, without depending on it."""

import inspect
from functools import cache
from typing import Any, Self


@cache
def _defaults(constructor: Any) -> dict[str, Any]:
    return {p.name: p.default for p in [*inspect.signature(constructor).parameters.values()][1:]}


class Estimator:
    """The parameters are the constructor's arguments, kept as attributes of the same names."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name."""
        return {name: getattr(self, name) for name in _defaults(type(self).__init__)}

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `n_threads` applies at once, and the others at the next fit."""
        known = self.get_params()
        for name in params.keys() - known.keys():
            raise ValueError(f"there is no parameter {name!r}; there are {', '.join(known)}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = _defaults(type(self).__init__)
        changed = (f"{n}={v!r}" for n, v in self.get_params().items() if v != defaults[n])
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=False), input_tags=InputTags(sparse=True))
