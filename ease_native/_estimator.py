"""scikit-learn's estimator conventions, without depending on it."""

import inspect
from functools import cache
from typing import Any, Self


@cache
def parameter_defaults(estimator: type) -> dict[str, Any]:
    """The constructor's arguments by name. If it takes `**keywords`, its parent's count too."""
    defaults: dict[str, Any] = {}
    for parameter in inspect.signature(estimator).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            parent: type = next(base for base in estimator.__bases__ if issubclass(base, Estimator))
            defaults = parameter_defaults(parent) | defaults
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            defaults[parameter.name] = parameter.default
    return defaults


class Estimator:
    """The parameters are the constructor's arguments, kept as attributes of the same names."""

    def _defaults(self) -> dict[str, Any]:
        estimator: type = type(self)
        return parameter_defaults(estimator)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name."""
        names = self._defaults()
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `n_threads` applies at once, and the others at the next fit."""
        known = self.get_params()
        for name in params.keys() - known.keys():
            raise ValueError(f"there is no parameter {name!r}; there are {', '.join(known)}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (f"{n}={v!r}" for n, v in self.get_params().items() if v != defaults[n])
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=False), input_tags=InputTags(sparse=True))
