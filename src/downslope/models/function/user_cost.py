"""The user's formula or function, and its start, behind one checked face."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.costs.chain_rule import ChainRule
from downslope.costs.formula import Formula
from downslope.costs.parsing import names_in
from downslope.descent import given_start
from downslope.errors import InputError
from downslope.models.function.limits import read_limits


class UserCost:
    """`UserCost(cost, descent.names).on_grid(points)` is all that a figure needs. Where undefined, the cost is NaN.

    So it is outside the bounds, where the function is never called.
    """

    def __init__(
        self, cost: Any, names: Sequence[str], gradient: Callable[[Array], Any] | None = None, bounds: Any = None
    ) -> None:
        self.names = list(names)
        self.limits = read_limits(bounds, self.names)
        self.calls, self._no_slopes = 0, np.full(len(self.names), math.nan)
        self.formula = Formula(cost, names) if isinstance(cost, str) else None
        self.function, self.derivative = cost, gradient
        if self.formula is not None:
            if gradient is not None:
                raise InputError("A formula's gradient is worked out from its text. Leave gradient out.")
            chain_rule = ChainRule(self.formula)
            self.function, self.derivative = chain_rule.value, chain_rule.gradient
        elif gradient is not None and not callable(gradient):
            raise InputError(f"gradient must be a function from the parameters to their slopes, not {gradient!r}.")

    def value(self, params: Array) -> float:
        result = self._call(self.function, params, math.nan)
        if isinstance(result, float):
            return float(result)
        return float(_numbers(result, 1, "The function must return one number, the cost")[0])

    def gradient(self, params: Array) -> Array:
        assert self.derivative is not None
        result = self._call(self.derivative, params, self._no_slopes)
        if type(result) is np.ndarray and result.shape == params.shape and result.dtype == params.dtype:
            return result.copy()  # it may be written to again
        return _numbers(result, params.size, f"gradient must return one number for each parameter ({params.size})")

    def on_grid(self, points: Array) -> Array:
        """The cost at many points. The last axis holds the parameters."""
        points = np.asarray(points, dtype=float)
        if self.formula is not None:
            costs = self.formula(**dict(zip(self.names, np.moveaxis(points, -1, 0), strict=True)))
            return costs if self.limits is None else np.where(self.limits.contain(points), costs, math.nan)
        with np.errstate(all="ignore"):
            return np.apply_along_axis(self.value, -1, points)

    def _call(self, function: Callable[[Array], Any], params: Array, undefined: Any) -> Any:
        if self.limits is not None and not self.limits.contain(params):
            return undefined
        self.calls += 1
        try:
            return function(params.copy())  # it may write to its argument
        except OverflowError:  # how the math module says infinity
            return np.nan_to_num(undefined, nan=math.inf)
        except (ArithmeticError, ValueError):  # and NaN
            return undefined

    def check_start(self, start: Array) -> None:
        """At the start an exception is more likely a mistake in the function than the edge of its domain."""
        for name, function in (("function", self.function), ("gradient", self.derivative)):
            try:
                if function is not None:
                    function(start.copy())
            except (ArithmeticError, ValueError, IndexError) as error:
                raise InputError(f"The {name} fails at the start, {start}: {type(error).__name__}: {error}") from error
        if not math.isfinite(cost := self.value(start)):
            raise InputError(f"The cost at the start is {cost}, so there is no slope to follow. Change start.")


def _numbers(result: Any, size: int, demand: str) -> Array:
    try:
        numbers = np.array(result).ravel()
    except ValueError:
        numbers = np.array([None])
    if isinstance(result, np.ma.MaskedArray):  # how numpy.ma says NaN
        numbers = np.where(np.ma.getmaskarray(result).ravel(), math.nan, numbers)
    if numbers.dtype.kind == "c":  # Python's root of a negative number
        numbers = np.where(numbers.imag == 0, numbers.real, math.nan)
    if numbers.dtype.kind not in "fiub":
        raise InputError(f"{demand}, not {repr(result)[:80]}.")
    if numbers.size != size:
        raise InputError(f"{demand}, not {numbers.size}.")
    return numbers.astype(float)


def read_problem(cost: Any, start: Any, gradient: Any, bounds: Any, rng: np.random.Generator) -> tuple[UserCost, Array]:
    if not isinstance(cost, str) and not callable(cost):
        raise InputError(f"The cost must be a formula or a function of one array, not {cost!r}.")
    if hasattr(start, "keys"):
        names, start = list(start.keys()), [start[name] for name in list(start.keys())]
    elif isinstance(cost, str):
        names = names_in(cost)
    elif start is None or isinstance(start, str):
        raise InputError("A function needs numbers as its start, such as start=[0.0, 0.0], to show how many it takes.")
    else:
        shape = np.array(start, dtype=object).shape
        if len(shape) > 1:
            raise InputError(f"start must be a flat list of numbers, not of shape {shape}. Reshape in the function.")
        names = [f"x[{index}]" for index in range(math.prod(shape))]
    user_cost = UserCost(cost, [str(name) for name in names], gradient, bounds if names else None)
    if not names:
        raise InputError("There is nothing to minimise: the cost has no parameters.")
    if user_cost.formula is not None and (unused := [name for name in names if name not in user_cost.formula.used]):
        raise InputError(f"start gives {', '.join(unused)}, which the formula doesn't use.")
    params = given_start(start, len(names), rng)
    params = np.zeros(len(names)) if params is None else params
    if (limits := user_cost.limits) is None:
        return user_cost, params
    if start is None:
        return user_cost, limits.clip(params)
    if isinstance(start, str):  # random, in a stretch of length 1 unless both ends are given
        low = np.where(np.isfinite(limits.low), limits.low, np.minimum(limits.high - 1, 0))
        return user_cost, limits.clip(low + params * np.where(np.isfinite(limits.high), limits.high - low, 1))
    for name, value, low, high in zip(names, params, *limits, strict=True):
        if not low <= value <= high:
            raise InputError(f"The start of {name}, {value:g}, is outside its bounds, {low:g} to {high:g}.")
    return user_cost, params
