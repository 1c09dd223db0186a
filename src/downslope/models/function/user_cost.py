"""The user's formula or function behind one checked face, which counts its calls."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.costs.chain_rule import ChainRule
from downslope.costs.formula import Formula
from downslope.descent.run import check_first_cost
from downslope.errors import InputError
from downslope.models.function.autodiff import FlatFunction, flattened
from downslope.models.function.box import Box, read_box
from downslope.models.function.structure import Library, Structure

SINGLE_EPSILON = float(np.finfo(np.float32).eps)
REMEMBERED = 16  # the latest points, whose costs and gradients need no second call


class UserCost:
    """`UserCost(cost, descent.names).on_grid(points)` is all that a figure needs. Where undefined, the cost is NaN.

    So it is outside the bounds, where the function is never called.
    """

    def __init__(
        self,
        cost: str | Callable[[Any], object],
        names: Sequence[str],
        gradient: Callable[[Any], object] | None = None,
        bounds: object = None,
        structure: Structure | None = None,
    ) -> None:
        if gradient is not None and isinstance(cost, str):
            raise InputError("A formula's gradient is worked out from its text. Leave gradient out.")
        if gradient is not None and not callable(gradient):
            raise InputError(f"gradient must be a function from the parameters to their slopes, not {gradient!r}.")
        self.names, self.structure = list(names), structure
        self.box = read_box(bounds, self.names)
        self.epsilon = EPSILON  # the relative rounding of the cost's arithmetic
        self.calls = 0
        self.formula: Formula | None = None
        self.autodiff: Library | None = None  # the library that gives the gradient
        self.function: FlatFunction
        self.derivative: FlatFunction | None
        if isinstance(cost, str):
            self.formula = Formula(cost, names)
            chain_rule = ChainRule(self.formula)
            self.function, self.derivative = chain_rule.value, chain_rule.gradient
        elif structure is None:
            self.function, self.derivative = cost, gradient
        else:
            self.function, self.derivative = flattened(cost, gradient, structure)
            self.epsilon = structure.epsilon
            if gradient is None and self.derivative is not None:
                self.autodiff = structure.library
            if self.box is not None:
                self.box = Box(structure.rounded(self.box.low), structure.rounded(self.box.high))
        self._is_starting = False
        self._remembered_value = lru_cache(REMEMBERED)(self._value)
        self._remembered_gradient = lru_cache(REMEMBERED)(self._gradient)

    def value(self, params: Array) -> float:
        return self._remembered_value(self._key(params))

    def gradient(self, params: Array) -> Array:
        return self._remembered_gradient(self._key(params)).copy()

    def _key(self, params: Array) -> bytes:
        if self.structure is not None and self.epsilon > EPSILON:
            params = self.structure.rounded(params)
        return np.asarray(params, dtype=float).tobytes()

    def _value(self, key: bytes) -> float:
        result = self._call(self.function, np.frombuffer(key), math.nan)
        if isinstance(result, float):
            return float(result)
        return float(_numbers(result, 1, "The function must return one number, the cost")[0])

    def _gradient(self, key: bytes) -> Array:
        assert self.derivative is not None
        params = np.frombuffer(key)
        result = self._call(self.derivative, params, params * math.nan)
        return _numbers(result, params.size, f"gradient must return one number for each parameter ({params.size})")

    def on_grid(self, points: Array) -> Array:
        """The cost at many points. The last axis holds the parameters."""
        points = np.asarray(points, dtype=float)
        if self.formula is not None:
            costs = self.formula(**dict(zip(self.names, np.moveaxis(points, -1, 0), strict=True)))
            return costs if self.box is None else np.where(self.box.contain(points), costs, math.nan)
        with np.errstate(all="ignore"):
            return np.apply_along_axis(self.value, -1, points)

    def _call(self, function: FlatFunction, params: Array, undefined: float | Array) -> object:
        if self.box is not None and not self.box.contain(params):
            return undefined
        self.calls += 1
        try:
            return function(params.copy())  # it may write to its argument
        except InputError:
            raise
        except (ArithmeticError, ValueError) as error:
            if self._is_starting:
                raise
            if isinstance(error, OverflowError):  # how the math module says infinity
                return np.nan_to_num(undefined, nan=math.inf)
            return undefined

    def check_start(self, start: Array) -> None:
        """At the start an exception is more likely a mistake in the function than the edge of its domain."""
        part = "function"
        self._is_starting = True
        try:
            cost = self.value(start)
            if self.derivative is not None:
                part = "gradient"
                self.gradient(start)
        except InputError:
            raise
        except (ArithmeticError, ValueError, LookupError, TypeError, RuntimeError) as error:
            if self.autodiff is None and not isinstance(error, ArithmeticError | ValueError | LookupError):
                raise
            raise InputError(
                f"The {part} fails at the start: {type(error).__name__}: {error}{self._hint(start)}"
            ) from error
        finally:
            self._is_starting = False
        check_first_cost(cost)
        if self.formula is None and self.epsilon == EPSILON and self._is_in_single_precision(start, cost):
            self.epsilon = SINGLE_EPSILON

    def _hint(self, start: Array) -> str:
        if self.autodiff is not None:
            return f"\nThe start is {self.autodiff.value}'s, so the cost must be written in {self.autodiff.value}."
        if self.structure is None:
            return f"\nIt was given the array {start}. To be given a dict, put arrays in the start's dict."
        return ""

    def _is_in_single_precision(self, start: Array, cost: float) -> bool:
        """Whether the cost fits float32's 24 bits at the start and at a random point nearby, and fills most of them."""
        if np.float32(cost).item() != cost:
            return False
        nearby = start + np.random.default_rng(0).uniform(-0.01, 0.01, start.size) * np.where(start, abs(start), 1)
        other = self.value(nearby if self.box is None else self.box.clip(nearby))
        is_round = (math.frexp(other)[0] * 2**12).is_integer() or (other.is_integer() and abs(other) < 2**24)
        return math.isfinite(other) and np.float32(other).item() == other != cost and not is_round


def _numbers(result: object, size: int, demand: str) -> Array:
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
