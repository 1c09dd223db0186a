"""From a user's formula or function to a loss: which names in it are columns, and which are parameters."""

import inspect
import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from downslope.arrays import Array, beside, to_numpy
from downslope.costs.formula import Formula
from downslope.costs.links import IDENTITY, LOGIT, Link
from downslope.costs.parametric import Parameter
from downslope.costs.user_likelihood import UserLikelihood
from downslope.costs.user_losses import UserLoss
from downslope.dialect import named
from downslope.errors import InputError


@dataclass(frozen=True)
class _OfFormula:
    formula: Formula
    columns: tuple[str, ...]

    def __call__(self, y: Array, p: Array, *read: Array) -> Array:
        return self.formula(y=y, p=p, **dict(zip(self.columns, read, strict=True)))


WHOLE_COLUMN = (
    "The loss seems to use a whole column from outside itself. It is called on a few rows at a time, in any order, so "
    "it must get the column as an argument: write loss(y, p, margin). A table then gives its column margin, and an "
    "estimator takes fit(X, y, columns={'margin': values})."
)


@dataclass(frozen=True)
class _OfFunction:
    """Hands the function NumPy arrays of its own, so that changing one in place can't harm the data.

    What it raises is the user's own error, and reaches them as it is.
    """

    function: Callable[..., ArrayLike]
    columns: tuple[str, ...]
    parameters: tuple[str, ...] = ()

    def __call__(self, y: Array, p: Array, *read: Array) -> Array | None:
        constants, columns = read[: len(self.parameters)], read[len(self.parameters) :]
        own_y, own_p, *own_columns = (np.array(to_numpy(values)) for values in (y, p, *columns))
        given = zip((*self.parameters, *self.columns), (*map(np.float64, constants), *own_columns), strict=True)
        values = self.function(own_y, own_p, **dict(given))
        return None if values is None else beside(p, np.asarray(values))

    def refuse_misuse(self) -> None:
        """Trials on made-up rows tell the usual mistakes apart from any other fault, which the real rows will show."""
        if not _takes_y_and_p(self.function):
            raise InputError("The loss must take two arguments, y and p, and then any columns that it reads.")
        if (self._count_of_losses((1,)) or 0) > 1:
            raise InputError(WHOLE_COLUMN)
        if self._count_of_losses((2,)) is not None:
            return
        if any(self._count_of_losses((n_rows,)) for n_rows in _lengths_held(self.function)):
            raise InputError(WHOLE_COLUMN)
        if self._count_of_losses(()):
            raise InputError(
                "The loss works on single numbers, but it must work on all rows at once: use np.where, np.maximum and "
                "np.log in place of if, max and math.log."
            )

    def _count_of_losses(self, shape: tuple[int, ...]) -> int | None:
        """How many it returns for arguments of this shape, or None if it raises."""
        y = np.ones(shape)[()]
        p = np.full(shape, 0.5)[()]
        columns = {name: np.ones(shape)[()] for name in self.columns} | dict.fromkeys(self.parameters, np.float64(0.5))
        with suppress(Exception), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return int(np.size(self.function(y, p, **columns)))
        return None


def _takes_y_and_p(function: Callable[..., ArrayLike]) -> bool:
    try:
        inspect.signature(function).bind_partial("y", "p")
    except TypeError:
        return False
    except ValueError:  # written in C, with no signature to read
        return True
    return True


def _lengths_held(function: Callable[..., ArrayLike]) -> set[int]:
    """Of the arrays and frames that a function reads from outside itself."""
    if not inspect.isfunction(function):
        return set()
    held = inspect.getclosurevars(function)
    shapes = [getattr(value, "shape", None) for value in (*held.nonlocals.values(), *held.globals.values())]
    return {shape[0] for shape in shapes if isinstance(shape, tuple) and shape and isinstance(shape[0], int)}


def _further_arguments(function: Callable[..., ArrayLike]) -> tuple[str, ...]:
    """Those after y and p. One with a default is a setting, and no column."""
    try:
        arguments = list(inspect.signature(function).parameters.values())[2:]
    except (TypeError, ValueError):  # written in C
        return ()
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return tuple(each.name for each in arguments if each.kind in named and each.default is each.empty)


def _accepted(function: Callable[..., ArrayLike], names: Collection[str]) -> tuple[str, ...]:
    """Those that it can be given by name, after y and p."""
    accepted = []
    for name in sorted(names):
        with suppress(TypeError, ValueError):
            inspect.signature(function).bind_partial("y", "p", **{name: 0.0})
            accepted.append(name)
    return tuple(accepted)


def user_loss(
    spec: str | Callable[..., ArrayLike],
    n_classes: int | None,
    link: Link = IDENTITY,
    parameters: Mapping[str, Parameter] | None = None,
) -> UserLoss:
    """Any other name in it is a column."""
    if n_classes is not None and link not in (IDENTITY, LOGIT):
        raise InputError("The log link is for amounts. For the probability of a class, use logit.")
    parameters = parameters or {}
    function: _OfFunction | _OfFormula
    if callable(spec):
        names, text = _accepted(spec, parameters), "a Python function"
        columns = tuple(name for name in _further_arguments(spec) if name not in names)
        function = _OfFunction(spec, columns, names)
        function.refuse_misuse()
    else:
        formula, text = Formula.of_its_names(spec, constants_too=parameters), spec
        if "p" not in formula.used:
            raise InputError(f"The loss {spec!r} ignores the prediction p, so there is nothing to fit.")
        others = [name for name in formula.used if name not in ("y", "p")]
        names = tuple(name for name in others if name in parameters)
        columns = tuple(name for name in others if name not in parameters)
        function = _OfFormula(formula, (*names, *columns))
    if unknown := [name for name in parameters if name not in names]:
        raise InputError(f"{named('start')} names {unknown[0]}, which is no parameter of the loss.")
    if not names:
        return UserLoss(function=function, text=text, columns=columns, classes=n_classes, link=link)
    if (n_classes or 0) > 2:
        raise InputError(
            "With three or more classes a loss of your own is summed over them, which is no likelihood, so it can't "
            f"have parameters. For ordered classes, use {named('loss', 'ordinal')}."
        )
    start = tuple(parameters[name].start for name in names)
    bounds = tuple((parameters[name].low, parameters[name].high) for name in names)
    own: dict[str, Any] = {"names": names, "start": start, "bounds": bounds, "point": start}
    return UserLikelihood(function=function, text=text, columns=columns, classes=n_classes, link=link, **own)
