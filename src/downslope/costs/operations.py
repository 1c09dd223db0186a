"""Everything a formula can do, each with its derivative beside it."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from downslope.arrays import Array
from downslope.costs.links import sigmoid, softplus


class Operation(NamedTuple):
    value: Callable[..., Any]  # of the array namespace, then the arguments
    slopes: tuple[str, ...]  # the derivative in each argument: a formula in the arguments a, b and c
    smooth: bool = True


def _as_is(name: str, *slopes: str, smooth: bool = True) -> Operation:
    return Operation(lambda xp, *arguments: getattr(xp, name)(*arguments), slopes, smooth)


def _comparison(name: str) -> Operation:
    return Operation(lambda xp, a, b: xp.astype(getattr(xp, name)(a, b), xp.result_type(a, b)), ("0", "0"), False)


def _power(xp: ModuleType, a: Array, b: Array | float) -> Array:
    if isinstance(b, float) and b in (3, 4):  # many times faster than the general power
        return a * a * a if b == 3 else (a * a) ** 2
    return a**b


OPERATORS = {
    "+": Operation(lambda xp, a, b: a + b, ("1", "1")),
    "-": Operation(lambda xp, a, b: a - b, ("1", "-1")),
    "*": Operation(lambda xp, a, b: a * b, ("b", "a")),
    "/": Operation(lambda xp, a, b: a / b, ("1/b", "-a/b/b")),
    "**": Operation(_power, ("b*a**(b - 1)", "a**b*log(a)")),
    "negative": Operation(lambda xp, a: -a, ("-1",)),
    "<": _comparison("less"),
    "<=": _comparison("less_equal"),
    ">": _comparison("greater"),
    ">=": _comparison("greater_equal"),
    "==": _comparison("equal"),
    "!=": _comparison("not_equal"),
}

FUNCTIONS = {
    "exp": _as_is("exp", "exp(a)"),
    "expm1": _as_is("expm1", "exp(a)"),
    "log": _as_is("log", "1/a"),
    "log1p": _as_is("log1p", "1/(1 + a)"),
    "log2": _as_is("log2", "1/(a*log(2))"),
    "log10": _as_is("log10", "1/(a*log(10))"),
    "sqrt": _as_is("sqrt", "1/(2*sqrt(a))"),
    "square": _as_is("square", "2*a"),
    "hypot": _as_is("hypot", "a/hypot(a, b)", "b/hypot(a, b)", smooth=False),
    "sin": _as_is("sin", "cos(a)"),
    "cos": _as_is("cos", "-sin(a)"),
    "tan": _as_is("tan", "1/cos(a)**2"),
    "arcsin": _as_is("asin", "1/sqrt(1 - a**2)"),
    "arccos": _as_is("acos", "-1/sqrt(1 - a**2)"),
    "arctan": _as_is("atan", "1/(1 + a**2)"),
    "arctan2": _as_is("atan2", "b/(a**2 + b**2)", "-a/(a**2 + b**2)", smooth=False),
    "sinh": _as_is("sinh", "cosh(a)"),
    "cosh": _as_is("cosh", "sinh(a)"),
    "tanh": _as_is("tanh", "1/cosh(a)**2"),
    "arcsinh": _as_is("asinh", "1/sqrt(a**2 + 1)"),
    "arccosh": _as_is("acosh", "1/sqrt(a**2 - 1)"),
    "arctanh": _as_is("atanh", "1/(1 - a**2)"),
    "sigmoid": Operation(lambda xp, a: sigmoid(a), ("sigmoid(a)*sigmoid(-a)",)),
    "softplus": Operation(lambda xp, a: softplus(a), ("sigmoid(a)",)),
    "logaddexp": _as_is("logaddexp", "sigmoid(a - b)", "sigmoid(b - a)"),
    "abs": _as_is("abs", "sign(a)", smooth=False),
    "sign": _as_is("sign", "0", smooth=False),
    "floor": _as_is("floor", "0", smooth=False),
    "ceil": _as_is("ceil", "0", smooth=False),
    "relu": Operation(lambda xp, a: xp.maximum(a, xp.zeros_like(a)), ("a > 0",), False),
    "max": _as_is("maximum", "a >= b", "a < b", smooth=False),
    "min": _as_is("minimum", "a <= b", "a > b", smooth=False),
    "clip": Operation(
        lambda xp, a, b, c: xp.minimum(xp.maximum(a, b), c), ("b <= a <= c", "a < b <= c", "max(a, b) > c"), False
    ),
    "where": Operation(lambda xp, a, b, c: xp.where(a != 0, b, c), ("0", "where(a, 1, 0)", "where(a, 0, 1)"), False),
}

OPERATIONS = OPERATORS | FUNCTIONS

OTHER_SPELLINGS = {
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{"maximum": "max", "minimum": "min", "ln": "log", "fabs": "abs", "expit": "sigmoid", "pow": "**", "power": "**"},
}
