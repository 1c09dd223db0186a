"""Arithmetic that a user typed. It is checked and then walked as data: it never runs as code."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from downslope.arrays import is_tensor, namespace
from downslope.costs.operations import OPERATIONS
from downslope.costs.parsing import parse
from downslope.errors import InputError

T = TypeVar("T")


class Formula:
    """`Formula("abs(y - p)", ["y", "p"])(y=targets, p=predictions)` works elementwise, on arrays or tensors.

    Where the formula is undefined or overflows, the result is NaN or infinite, with no warning.
    """

    def __init__(self, text: str, variables: Iterable[str]) -> None:
        self.text = text
        self.variables = tuple(variables)
        self.terms = parse(text, self.variables)
        #: The variables that occur, in the order they were declared.
        self.used = tuple(name for name in self.variables if ("variable", name) in self.terms)
        #: False if it holds anything with a kink or a jump, such as abs, max, where or a comparison.
        self.smooth = all(OPERATIONS[name].smooth for kind, name in self.terms if kind == "operation")

    def __call__(self, /, **values: Any) -> Any:
        if missing := [name for name in self.used if name not in values]:
            raise InputError(f"The formula needs a value for {', '.join(missing)}.")
        tensors = [value for value in values.values() if is_tensor(value)]
        xp = namespace(tensors[0]) if tensors else np
        kind = {"dtype": xp.float64, "device": tensors[0].device if tensors else "cpu"}
        arrays = {name: xp.asarray(value, **kind) for name, value in values.items()}
        with np.errstate(all="ignore"):
            result = self.walk(
                (lambda number: xp.asarray(number, **kind)) if tensors else np.float64,
                arrays.__getitem__,
                lambda name, arguments: OPERATIONS[name].value(xp, *arguments),
            )
        shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
        if result.shape != shape or len(self.terms) == 1:  # always a new array, as large as the inputs
            result = result + xp.zeros(shape, **kind)
        return result

    def walk(
        self, number: Callable[[float], T], variable: Callable[[str], T], operation: Callable[[str, list[T]], T]
    ) -> T:
        """Work the formula out from the inside, with any meaning for its numbers, variables and operations."""
        stack: list[T] = []
        for kind, content in self.terms:
            if kind == "operation":
                count = len(OPERATIONS[content].slopes)
                stack[-count:] = [operation(content, stack[-count:])]
            else:
                stack.append(number(content) if kind == "number" else variable(content))
        return stack[0]

    def __repr__(self) -> str:
        return f"Formula({self.text!r}, {list(self.variables)!r})"
