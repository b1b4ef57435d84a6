"""scikit-learn's estimator conventions, without depending on it."""

import inspect
from typing import Any, Self


def parameter_defaults(estimator: type) -> dict[str, Any]:
    """The default of each argument of a class's constructor.

    If the constructor takes `**keywords`, its parent's arguments are included.
    """
    defaults: dict[str, Any] = {}
    for parameter in inspect.signature(estimator).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            parent: type = next(base for base in estimator.__bases__ if issubclass(base, Estimator))
            defaults = parameter_defaults(parent) | defaults
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            defaults[parameter.name] = parameter.default
    return defaults


class Estimator:
    """A model whose parameters are its constructor's arguments, kept as attributes by name."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters, as scikit-learn does.

        Parameters
        ----------
        deep : bool
            Not used, since no parameter is itself a model. scikit-learn passes it.

        Returns
        -------
        dict
            The value of each argument of the constructor.

        Examples
        --------
        >>> from ease_native import EASE
        >>> EASE(dropout=0.5).get_params()["dropout"]
        0.5
        """
        names = parameter_defaults(type(self))
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    def set_params(self, **params: object) -> Self:
        """Set parameters. `n_threads` applies at once, and the others at the next fit.

        Parameters
        ----------
        **params
            New values for any arguments of the constructor.

        Returns
        -------
        self
            The same model, changed.

        Raises
        ------
        ValueError
            If a name is not that of a parameter. Nothing is set then.

        Examples
        --------
        >>> from ease_native import EASE
        >>> EASE().set_params(dropout=0.5)
        EASE(dropout=0.5)
        """
        known = self.get_params()
        if unknown := params.keys() - known.keys():
            raise ValueError(
                f"there is no parameter {min(unknown)!r}; there are {', '.join(known)}"
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = parameter_defaults(type(self))
        changed = (f"{n}={v!r}" for n, v in self.get_params().items() if v != defaults[n])
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=False), input_tags=InputTags(sparse=True))
