"""The formula language in SQL, with NumPy's results: NULL for NaN, infinity where it overflows, and never an error.

Infinity matters on the way to a finite answer, as in 1/(1 + ec50/dose) at a dose of 0.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from downslope.arrays import Array
from downslope.costs.formula import Formula
from downslope.costs.operations import OPERATIONS
from downslope.errors import InputError
from downslope.tables.sql.query import Query
from downslope.tables.sql.values import NULL, Value, call, case, scaled, value_of

MOST_LOG, LEAST_LOG = math.log(sys.float_info.max) - 1e-9, math.log(sys.float_info.min)

#: In terms of simpler operations. A series keeps the digits near 0, and the log of an exact power is a whole number.
_DERIVED = {
    "square": "a*a",
    "expm1": "where(abs(a) < 1e-5, a*(1 + a/2), exp(a) - 1)",
    "log1p": "where(abs(a) < 1e-5, a*(1 - a/2), log(1 + a))",
    **{
        f"log{base}": f"where({base}**floor({log} + 0.5) == a, floor({log} + 0.5), {log})"
        for base, log in ((2, "log(a)/log(2)"), (10, "log(a)/log(10)"))
    },
    "hypot": "sqrt(a*a + b*b)",
    "sigmoid": "1/(1 + exp(-a))",
    "softplus": "max(a, 0) + log1p(exp(-abs(a)))",
    "logaddexp": "max(a, b) + where(a == b, log(2), log1p(exp(-abs(a - b))))",
    "relu": "max(a, 0)",
    "clip": "min(max(a, b), c)",
}
_DEFINED_EVERYWHERE = {
    **{name: name.upper() for name in ("abs", "floor", "ceil", "sinh", "cosh", "tanh")},
    **{"arctan": "ATAN", "arctan2": "ATAN2", "arcsinh": "ASINH"},
}
_COMPARISONS = {"<": Value.__lt__, "<=": Value.__le__, ">": Value.__gt__, ">=": Value.__ge__, "==": Value.equals}

Number = Value | float


class Arithmetic:
    """`arithmetic("log(x)/2", x=value)` works one of our own formulas out, and `evaluate` a user's."""

    def __init__(self, query: Query) -> None:
        self.query, self.infinity = query, query.dialect.infinity
        self._results: dict[tuple[object, ...], Number] = {}

    def __call__(self, text: str, /, **variables: Number) -> Value:
        return self.evaluate(_parsed(text, tuple(variables)), variables)

    def evaluate(self, formula: Formula, variables: Mapping[str, Number]) -> Value:
        return self.query.number(formula.walk(float, variables.__getitem__, self._operation))

    def clip(self, x: Value, low: float, high: float) -> Value:
        if (low, high) == (-math.inf, math.inf):
            return x
        x, ends = self.query.named(x), [(Value.__lt__, low), (Value.__gt__, high)]
        return case(*((beyond(x, end), end) for beyond, end in ends if math.isfinite(end)), otherwise=x)

    def interpolate(self, x: Value, knots: Array | Sequence[float], heights: Array) -> Value:
        """As `np.interp`: straight between the knots, and level beyond them."""
        x, pieces = self.query.named(x), []
        for j in np.flatnonzero(np.diff(knots)).tolist():  # a knot may repeat
            slope = (heights[j + 1] - heights[j]) / (knots[j + 1] - knots[j])
            pieces.append((x < knots[j + 1], scaled(x - knots[j], slope) + heights[j]))
        return case((x < knots[0], heights[0]), *pieces, (x >= knots[-1], heights[-1]))

    def _operation(self, name: str, arguments: list[Number]) -> Number:
        known = [each.constant if isinstance(each, Value) else each for each in arguments]
        if None not in known:
            with np.errstate(all="ignore"):
                return float(OPERATIONS[name].value(np, *map(np.float64, known)))
        key = (name, *arguments)
        if key not in self._results:
            self._results[key] = self._written(name, *map(self.query.number, arguments))
        return self._results[key]

    def _written(self, name: str, *arguments: Value) -> Value:
        if name in _DERIVED:
            return self(_DERIVED[name], **dict(zip("abc", arguments, strict=False)))
        if name in _DEFINED_EVERYWHERE:
            return call(_DEFINED_EVERYWHERE[name], *arguments)
        match name, arguments:
            case "+", (a, b):
                return a + b
            case "-", (a, b):
                return a - b
            case "negative", (a,):
                return a * -1
            case "*", (a, b) if not self.query.dialect.raises_out_of_range or 1 in (a.constant, b.constant):
                return a * b
        return self._guarded(name, *map(self.query.named, arguments))

    def _guarded(self, name: str, a: Value, b: Value = NULL, c: Value = NULL) -> Value:
        """Those that look at their arguments first."""
        infinity = self.infinity
        if name in _COMPARISONS:
            return case((_COMPARISONS[name](a, b), 1), otherwise=0).cast("double")
        match name:
            case "!=":
                return case((a.equals(b), 0), otherwise=1).cast("double")
            case "where":
                return case((a.equals(0), c), otherwise=b).cast("double")
            case "max":
                return case((a >= b, a), (a < b, b))
            case "min":
                return case((a <= b, a), (a > b, b))
            case "sign":
                return _sign(a).cast("double")
            case "*":
                extremes = self._out_of_range(_log_size(a) + _log_size(b), _sign(a) * _sign(b))
                return case((a.equals(0) | b.equals(0), a * b), *extremes, otherwise=a * b)
            case "/":
                extremes = self._out_of_range(_log_size(a) - _log_size(b), _sign(a) * _sign(b))
                checks = [(a.equals(0), a / b), *extremes] if self.query.dialect.raises_out_of_range else []
                return case((b.equals(0), a * infinity), *checks, otherwise=a / b)
            case "**":
                return self._power(a, b)
            case "exp":
                return case(*self._out_of_range(a, value_of(1)), otherwise=call("EXP", a))
            case "log":
                return case((a > 0, call("LN", a)), (a.equals(0), infinity * -1))
            case "sqrt":
                return case((a >= 0, call("SQRT", a)))
            case "sin" | "cos" | "tan":
                return case((self.query.is_finite(a), call(name.upper(), a)))
            case "arcsin" | "arccos":
                return case((call("ABS", a) <= 1, call("ASIN" if name == "arcsin" else "ACOS", a)))
            case "arccosh":
                return case((a >= 1, call("ACOSH", a)))
            case "arctanh":
                return case((call("ABS", a) < 1, call("ATANH", a)), (call("ABS", a).equals(1), a * infinity))
        raise InputError(f"The model uses {name}, which can't be written as SQL.")

    def _power(self, a: Value, b: Value) -> Value:
        is_fraction = b > call("FLOOR", b) if b.constant is None else value_of(b.constant % 1 > 0)
        return case(
            (b.equals(0) | a.equals(1), 1),
            (a.equals(0), case((b > 0, 0), (b < 0, self.infinity))),
            ((a < 0) & is_fraction, NULL),
            *self._out_of_range(b * _log_size(a), call("POWER", _sign(a), b)),
            otherwise=call("POWER", a, b),
        )

    def _out_of_range(self, log_size: Value, sign: Value) -> list[tuple[Value, Number]]:
        """The results that are too small or too large for a double. NaN counts as large, so it is ruled out."""
        nan = self.query.dialect.nan
        if not self.query.dialect.raises_out_of_range or nan is None:
            return []
        return [(log_size < LEAST_LOG, 0), (call("NULLIF", log_size, nan) > MOST_LOG, sign * self.infinity)]


@cache
def _parsed(text: str, variables: tuple[str, ...]) -> Formula:
    return Formula(text, variables)


def _sign(a: Value) -> Value:
    return call("SIGN", a) if a.constant is None else value_of(np.sign(a.constant))


def _log_size(a: Value) -> Value:
    """Not for use at 0."""
    return call("LN", call("ABS", a)) if a.constant is None else value_of(math.log(abs(a.constant) or 1))
