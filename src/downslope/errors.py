"""What downslope raises and warns of."""

from typing import Any


class InputError(ValueError):
    """The data or a setting can't be used. The message names the cause."""


class ConvergenceWarning(UserWarning):
    """A fit ended short of a minimum, or has none."""


class DivergenceError(ArithmeticError):
    """The cost blew up. `descent` holds the run, to plot."""

    model: Any = None  # from a table, the model as it stood, to report on

    def __init__(self, descent: Any) -> None:
        super().__init__(descent)
        self.descent = descent

    def __str__(self) -> str:
        return str(self.descent.explanation)
