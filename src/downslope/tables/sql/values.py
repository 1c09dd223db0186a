"""SQL expressions that combine with Python's operators. What is constant is worked out here."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

from sqlglot import exp

from downslope.errors import InputError
from downslope.text import quoted

LONGEST_CHAIN = 50  # of one operator or function. Databases limit the depth of an expression, and its arguments

Operand: TypeAlias = "Value | float | str"


@dataclass(frozen=True, eq=False)
class Value:
    """A number, a text or a condition, for each row. The operators are the database's own, with no guard."""

    node: exp.Expr
    constant: float | None = None  # if it is the same finite number or truth in every row

    def __add__(self, other: Operand) -> "Value":
        if self.constant == 0:
            return value_of(other)
        return self if value_of(other).constant == 0 else _binary(exp.Add, operator.add, self, other)

    def __sub__(self, other: Operand) -> "Value":
        return self if value_of(other).constant == 0 else _binary(exp.Sub, operator.sub, self, other)

    def __mul__(self, other: Operand) -> "Value":
        if self.constant == 1:
            return value_of(other)
        return self if value_of(other).constant == 1 else _binary(exp.Mul, operator.mul, self, other)

    def __truediv__(self, other: Operand) -> "Value":
        return Value(exp.Div(this=_bracketed(self), expression=_bracketed(value_of(other)), typed=True))

    def __lt__(self, other: Operand) -> "Value":
        return _binary(exp.LT, operator.lt, self, other)

    def __le__(self, other: Operand) -> "Value":
        return _binary(exp.LTE, operator.le, self, other)

    def __gt__(self, other: Operand) -> "Value":
        return _binary(exp.GT, operator.gt, self, other)

    def __ge__(self, other: Operand) -> "Value":
        return _binary(exp.GTE, operator.ge, self, other)

    def __and__(self, other: "Value") -> "Value":
        if self.constant is not None:
            return other if self.constant else self
        return other & self if other.constant is not None else _binary(exp.And, operator.and_, self, other)

    def __or__(self, other: "Value") -> "Value":
        if self.constant is not None:
            return self if self.constant else other
        return other | self if other.constant is not None else _binary(exp.Or, operator.or_, self, other)

    def __invert__(self) -> "Value":
        return Value(exp.Not(this=_bracketed(self))) if self.constant is None else value_of(not self.constant)

    def equals(self, other: Operand) -> "Value":
        return _binary(exp.EQ, operator.eq, self, other)

    def is_null(self) -> "Value":
        return Value(exp.Is(this=_bracketed(self), expression=exp.Null())) if self.constant is None else FALSE

    def is_among(self, others: Iterable[Operand]) -> "Value":
        nodes = [value_of(other).node for other in others]
        return Value(exp.In(this=_bracketed(self), expressions=nodes)) if nodes else FALSE

    def cast(self, to: str) -> "Value":
        return Value(exp.Cast(this=self.node, to=exp.DataType.build(to)))


NULL = Value(exp.Null())
TRUE, FALSE = Value(exp.true(), True), Value(exp.false(), False)


def value_of(given: Operand) -> Value:
    """A number must be finite. It gets an exponent, or it would be read as an integer or a decimal."""
    if isinstance(given, Value):
        return given
    if isinstance(given, str):
        return Value(exp.Literal(this=_writable(given), is_string=True))
    if isinstance(given, bool):
        return TRUE if given else FALSE
    number = float(given) + 0.0
    assert math.isfinite(number)
    digits = repr(abs(number)).removesuffix(".0")
    size = exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)
    return Value(exp.Neg(this=size) if number < 0 else size, number)


def whole(number: int) -> Value:
    return Value(exp.Literal.number(number), number)


def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=_writable(name), quoted=True)


def call(function: str, *arguments: Operand) -> Value:
    """A function that is spelled the same in every dialect that calls it."""
    return Value(exp.Anonymous(this=function, expressions=[value_of(each).node for each in arguments]))


def case(*branches: tuple[Value, Operand], otherwise: Operand = NULL) -> Value:
    """The result of the first condition that holds. Databases work out no later one, so it may guard them."""
    ifs = []
    for condition, result in branches:
        if condition.constant is None:
            ifs.append(exp.If(this=condition.node, true=value_of(result).node))
        elif condition.constant:
            otherwise = result
            break
    return _case(None, ifs, otherwise)


def look_up(key: Value, results: Iterable[tuple[Operand, Operand]], otherwise: Operand = NULL) -> Value:
    usual = value_of(otherwise).constant
    pairs = [(value_of(each), value_of(result)) for each, result in results]
    ifs = [
        exp.If(this=each.node, true=result.node) for each, result in pairs if usual is None or result.constant != usual
    ]
    return _case(key.node, ifs, otherwise)


def scaled(factor: Value, amount: Operand) -> Value:
    """Their product, where both are known to be finite."""
    return value_of(0) if 0 in (factor.constant, value_of(amount).constant) else value_of(amount) * factor


def joined(join: Callable[[Sequence[Value]], Value], values: Sequence[Value]) -> Value:
    """In groups, if they are many."""
    while len(values) > LONGEST_CHAIN:
        groups = [values[first : first + LONGEST_CHAIN] for first in range(0, len(values), LONGEST_CHAIN)]
        values = [Value(exp.Paren(this=joined(join, group).node)) for group in groups]
    return values[0] if len(values) == 1 else join(values)


def total(values: Iterable[Operand]) -> Value:
    return joined(lambda some: reduce(operator.add, some, value_of(0)), list(map(value_of, values)))


def all_of(conditions: Sequence[Value]) -> Value:
    return joined(lambda some: reduce(operator.and_, some, TRUE), conditions)


def _case(key: exp.Expr | None, ifs: list[exp.If], otherwise: Operand) -> Value:
    if not ifs:
        return value_of(otherwise)
    return Value(exp.Case(this=key, ifs=ifs, default=None if otherwise is NULL else value_of(otherwise).node))


def _binary(kind: type[exp.Expr], fold: Callable[..., float], left: Value, other: Operand) -> Value:
    right = value_of(other)
    if left.constant is not None and right.constant is not None:
        return value_of(fold(left.constant, right.constant))
    return Value(kind(this=left.node if type(left.node) is kind else _bracketed(left), expression=_bracketed(right)))


def _bracketed(value: Value) -> exp.Expr:
    return exp.Paren(this=value.node) if isinstance(value.node, exp.Binary | exp.Not | exp.In) else value.node


def _writable(text: str) -> str:
    if "\0" in text:
        raise InputError(f"{quoted(text)} holds a NUL character, which SQL can't spell.")
    return text
