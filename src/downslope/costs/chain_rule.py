"""A formula's exact gradient at one point, for a few times the work of its value."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs.formula import Formula
from downslope.costs.operations import OPERATIONS

Value = Array | np.float64
Slope = Callable[[list[Value]], Value]  # an operation's derivative in one argument, from all its arguments


class Instruction(NamedTuple):
    """One operation. Values are known by their slots."""

    slot: int  # of its result
    operation: Callable[..., Value]
    inputs: list[int]
    slopes: list[tuple[int, Slope]]  # for each input that varies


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
        #: The variables, then the numbers and results as they occur. Only the numbers are known yet.
        self.slots: list[Value] = [_UNKNOWN] * self.size
        self.steps: list[Instruction] = []
        self.result = formula.walk(self._add_number, formula.variables.index, self._add_step)

    def value(self, params: Array) -> float:
        return float(self._fill(params)[self.result])

    def gradient(self, params: Array) -> Array:
        values = self._fill(params)
        effects: list[Value | float] = [0.0] * len(values)
        effects[self.result] = 1.0
        for slot, _, inputs, slopes in reversed(self.steps):
            if effect := effects[slot]:  # a branch that `where` didn't take has no effect, even if it is NaN
                arguments = [values[index] for index in inputs]
                for index, slope in slopes:
                    effects[index] += effect * slope(arguments)
        return np.array(effects[: self.size])

    def on_arrays(self, variables: Sequence[Value]) -> Value:
        return self._fill(variables)[self.result]

    def partials(self, variables: Sequence[Value], mend: bool = False) -> tuple[Array, list[Value | float]]:
        """Elementwise on arrays: the value, and its derivative in each variable.

        With `mend`, a term such as 0 times infinity counts as 0. That is its limit in x**n at x = 0, and it keeps out
        a branch that `where` didn't take.
        """
        values = self._fill(variables)
        effects: dict[int, Value] = {self.result: _ONE}
        for slot, operation, inputs, slopes in reversed(self.steps):
            if (effect := effects.pop(slot, None)) is None:
                continue
            arguments = [values[index] for index in inputs]
            for index, slope in slopes:
                own = values[slot] if operation is _EXP else slope(arguments)
                if effect is _ONE:  # each product that is skipped saves a pass over the rows
                    term = own
                elif slope is _SLOPE_OF_SUM:
                    term = effect
                else:
                    term = effect * own
                if mend:
                    term = np.where(np.isfinite(term), term, 0.0)
                effects[index] = effects[index] + term if index in effects else term
        return np.asarray(values[self.result]), [effects.get(index, 0.0) for index in range(self.size)]

    def _fill(self, params: Array | Sequence[Value]) -> list[Value]:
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
        self.steps.append(Instruction(len(self.slots), OPERATIONS[name].value, inputs, slopes))
        self.slots.append(_UNKNOWN)
        return len(self.slots) - 1


@cache
def _as_function(text: str) -> Slope:
    """The formula as nested functions of the list [a, b, c], which is quicker than walking it each time."""
    slope = Formula(text, "abc")

    def number(value: float) -> Slope:
        constant = np.float64(value)
        return lambda _: constant

    def variable(name: str) -> Slope:
        index = slope.variables.index(name)
        return lambda arguments: arguments[index]

    def operation(name: str, parts: list[Slope]) -> Slope:
        value = OPERATIONS[name].value
        return lambda arguments: value(np, *[part(arguments) for part in parts])

    return slope.walk(number, variable, operation)


_UNKNOWN = np.float64(np.nan)
_ONE = np.float64(1.0)
_SLOPE_OF_SUM = _as_function("1")
_EXP = OPERATIONS["exp"].value
