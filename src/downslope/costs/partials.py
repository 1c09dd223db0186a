"""A formula's partial derivatives, written out for people to read.

SymPy does the algebra, on objects built from the checked formula. It never sees the text, and it sees each function
only by name, so that it has nothing to evaluate or to reason about. The slopes come from the same table as ChainRule's.
"""

import math

import sympy
from sympy.core.parameters import distribute
from sympy.printing.str import StrPrinter

from downslope.costs.chain_rule import slope_formulas
from downslope.costs.formula import Formula
from downslope.costs.operations import FUNCTIONS, OPERATORS

MOST_TERMS = 10_000  # in all the derivatives together; each level of nesting can double them

Dual = tuple[sympy.Expr, dict[str, sympy.Expr]]  # an expression, and its derivative in each variable that it holds
_Bracket = sympy.Function("bracket")


def partial_derivatives(formula: Formula) -> dict[str, str] | None:
    """Each variable's derivative in the formula language, or None if they are too long to read."""
    if len(formula.terms) > 1_000 or formula.walk(lambda _: (1, 0), lambda _: (1, 1), _count)[1] > MOST_TERMS:
        return None
    constants = {value: name for name, value in (("e", math.e), ("pi", math.pi)) if name not in formula.variables}
    with distribute(False):  # 2*(x - 3) shows the chain rule at work, and 2*x - 6 doesn't
        _, partials = formula.walk(
            lambda value: (_Constant(constants[value]) if value in constants else _number(value), {}),
            lambda name: (sympy.Symbol(name), {name: sympy.S.One}),
            _chain,
        )
        return {name: _Printer().doprint(partials.get(name, 0)) for name in formula.variables}


def _count(name: str, arguments: list[tuple[int, int]]) -> tuple[int, int]:
    """How many terms an expression has, and at most how many its derivatives have."""
    sizes = dict(zip("abc", (size for size, _ in arguments), strict=False))
    total = 0
    for slope, (size, derivative_size) in zip(slope_formulas(name), arguments, strict=True):
        if derivative_size:
            slope_size = slope.walk(lambda _: 0, sizes.__getitem__, lambda _, parts: 1 + sum(parts))
            total += derivative_size + slope_size * min(size, 3)
    return 1 + sum(sizes.values()), total


def _chain(name: str, arguments: list[Dual]) -> Dual:
    values = dict(zip("abc", (value for value, _ in arguments), strict=False))
    partials: dict[str, sympy.Expr] = {}
    for slope, (_, inner) in zip(slope_formulas(name), arguments, strict=True):
        if inner and name != "where":
            outer = slope.walk(_number, values.__getitem__, _apply)
            for variable, partial in inner.items():
                partials[variable] = partials.get(variable, 0) + outer * partial
    if name == "where":  # as a sum of products, the branch not taken would spread its NaN
        (condition, _), (_, yes), (_, no) = arguments
        for variable in yes | no:
            partials[variable] = _apply(name, [condition, yes.get(variable, 0), no.get(variable, 0)])
    return _apply(name, list(values.values())), partials


def _number(value: float) -> sympy.Expr:
    return sympy.Integer(int(value)) if value.is_integer() and abs(value) <= 1e9 else sympy.Float(value)


def _apply(name: str, arguments: list[sympy.Expr]) -> sympy.Expr:
    first = arguments[0]
    if name == "**":  # unbracketed, SymPy would work out 9**1000000000 to the last digit
        is_safe = first.is_Symbol or first.is_Add or first.is_Function or arguments[1] == 1
        return (first if is_safe else _Bracket(first)) ** arguments[1]
    if name in ("+", "-", "*", "/", "negative"):
        return OPERATORS[name].value(None, *arguments)
    if name == "log" and first == _Constant("e"):
        return sympy.S.One
    return sympy.Function(name)(*arguments)


class _Constant(sympy.Symbol):
    """e or pi."""


class _Printer(StrPrinter):
    def _print_Function(self, call: sympy.Function) -> str:
        name = call.func.__name__
        arguments = [self._print(argument) for argument in call.args]
        if name == "where" and call.args[0].is_Function and call.args[0].func.__name__[0] in "<>=!":
            arguments[0] = arguments[0][1:-1]  # a comparison needs no brackets here
        if name == "bracket":
            return arguments[0] if call.args[0].is_Integer and call.args[0] >= 0 else f"({arguments[0]})"
        return f"{name}({', '.join(arguments)})" if name in FUNCTIONS else f"({f' {name} '.join(arguments)})"

    def _print_Float(self, number: sympy.Float) -> str:
        return f"{float(number):.15g}"
