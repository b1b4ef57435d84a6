"""The errors that callers may want to tell apart."""


class NotFittedError(ValueError, AttributeError):
    """The model was used before `fit`."""


class UnknownIdError(KeyError, ValueError):
    """A user or item that was asked about by name is not in the model."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put quotes around it


class PrecisionError(ValueError):
    """Not even float64 gives weights within the promised tolerance."""
