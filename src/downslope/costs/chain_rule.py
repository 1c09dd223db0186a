"""A formula's exact gradient at one point, for a few times the work of its value."""

from collections.abc import Callable, Collection, Sequence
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
    """Keeps every intermediate value on the way up the formula, then hands each one's effect back down.

    No derivative is worked out for the variables that are `given`.
    """

    def __init__(self, formula: Formula, given: Collection[str] = ()) -> None:
        self.fixed = {index for index, name in enumerate(formula.variables) if name in given}  # slots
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

    def on_arrays(self, variables: Sequence[Any]) -> Any:
        return self._fill(variables)[self.result]

    def partials(self, variables: Sequence[Any], mend: bool = False) -> tuple[Any, list[Any]]:
        """Elementwise on arrays: the value, and its derivative in each variable.

        With `mend`, a term such as 0 times infinity counts as 0. That is its limit in x**n at x = 0, and it keeps out
        a branch that `where` didn't take.
        """
        values = self._fill(variables)
        effects: dict[int, Any] = {self.result: _ONE}
        for slot, operation, inputs, slopes in reversed(self.steps):
            if (effect := effects.pop(slot, None)) is None:
                continue
            arguments = [values[index] for index in inputs]
            for index, slope in slopes:
                own = values[slot] if operation is _EXP else slope(arguments)
                term = own if effect is _ONE else effect if slope is _SLOPE_OF_SUM else effect * own
                term = np.where(np.isfinite(term), term, 0.0) if mend else term
                effects[index] = effects[index] + term if index in effects else term
        return values[self.result], [effects.get(index, 0.0) for index in range(self.size)]

    def _fill(self, params: Array | Sequence[Any]) -> list[Any]:
        values = [*params, *self.slots[self.size :]]
        for slot, operation, inputs, _ in self.steps:
            values[slot] = operation(np, *[values[index] for index in inputs])
        return values

    def _add_number(self, number: float) -> int:
        self.fixed.add(len(self.slots))
        self.slots.append(np.float64(number))
        return len(self.slots) - 1

    def _add_step(self, name: str, inputs: list[int]) -> int:
        slopes = [
            (index, _as_function(slope.text))
            for index, slope in zip(inputs, slope_formulas(name), strict=True)
            if index not in self.fixed and slope.text != "0"
        ]
        if not slopes:
            self.fixed.add(len(self.slots))
        self.steps.append((len(self.slots), OPERATIONS[name].value, inputs, slopes))
        self.slots.append(None)
        return len(self.slots) - 1


@cache
def _as_function(text: str) -> Callable[[list[Any]], Any]:
    """The formula as nested functions of the list [a, b, c], which is quicker than walking it each time."""
    slope = Formula(text, "abc")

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


_ONE, _SLOPE_OF_SUM, _EXP = np.float64(1.0), _as_function("1"), OPERATIONS["exp"].value
