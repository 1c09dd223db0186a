"""A formula's exact gradient at one point, for a few times the work of its value."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.costs.formula import Formula
from downslope.costs.operations import OPERATIONS


@cache
def slope_formulas(operation: str) -> tuple[Formula, ...]:
    return tuple(Formula(text, "abc") for text in OPERATIONS[operation].slopes)


class ChainRule:
    """Keeps every intermediate value on the way up the formula, then hands each one's effect back down."""

    def __init__(self, formula: Formula) -> None:
        self.size = len(formula.variables)
        self.slots: list[Any] = [None] * self.size  # the variables, then the numbers and results as they occur
        self.steps: list[tuple[int, Callable[..., Any], list[int], list[tuple[int, Callable[..., Any]]]]] = []
        self.result = formula.walk(self._add_number, formula.variables.index, self._add_step)

    def value(self, params: Array) -> float:
        return float(self._fill(params)[self.result])

    def gradient(self, params: Array) -> Array:
        values = self._fill(params)
        effects = [0.0] * len(values)
        effects[self.result] = 1.0
        for slot, _, inputs, slopes in reversed(self.steps):
            if effect := effects[slot]:  # a branch that `where` didn't take has no effect, even if it is NaN
                arguments = [values[index] for index in inputs]
                for index, slope in slopes:
                    effects[index] += effect * slope(arguments)
        return np.array(effects[: self.size])

    def _fill(self, params: Array) -> list[Any]:
        values = [*params, *self.slots[self.size :]]
        for slot, operation, inputs, _ in self.steps:
            values[slot] = operation(np, *[values[index] for index in inputs])
        return values

    def _add_number(self, number: float) -> int:
        self.slots.append(np.float64(number))
        return len(self.slots) - 1

    def _add_step(self, name: str, inputs: list[int]) -> int:
        slopes = [
            (index, _as_function(slope))
            for index, slope in zip(inputs, slope_formulas(name), strict=True)
            if self.slots[index] is None and slope.text != "0"
        ]
        self.steps.append((len(self.slots), OPERATIONS[name].value, inputs, slopes))
        self.slots.append(None)
        return len(self.slots) - 1


@cache
def _as_function(slope: Formula) -> Callable[[list[Any]], Any]:
    """The formula as nested functions of the list [a, b, c], which is quicker than walking it each time."""

    def number(value: float) -> Callable[[list[Any]], Any]:
        constant = np.float64(value)
        return lambda _: constant

    def variable(name: str) -> Callable[[list[Any]], Any]:
        index = slope.variables.index(name)
        return lambda arguments: arguments[index]

    def operation(name: str, parts: list[Callable[[list[Any]], Any]]) -> Callable[[list[Any]], Any]:
        value = OPERATIONS[name].value
        return lambda arguments: value(np, *[part(arguments) for part in parts])

    return slope.walk(number, variable, operation)
