"""Arithmetic that a user typed. It is checked and then walked as data: it never runs as code."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from downslope.arrays import Array, Matrix, is_tensor, namespace
from downslope.costs.operations import OPERATIONS
from downslope.costs.parsing import CONSTANTS, LONGEST, names_in, parse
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

    @classmethod
    def of_its_names(cls, text: str, constants_too: Collection[str] = ()) -> "Formula":
        """Every name in it is a variable, in order of appearance. Backticks go round one such as `dose (mg)`.

        pi and e keep their usual meanings, unless they are among `constants_too`.
        """
        spelled: dict[str, str] = {}

        def stand_in(name: re.Match[str]) -> str:
            return spelled.setdefault(name[1].strip(), f"_{len(spelled)}_".ljust(len(name[0]), "_"))

        plain = re.sub("`([^`]+)`", stand_in, text) if isinstance(text, str) and len(text) <= LONGEST else text
        names = [*names_in(plain), *CONSTANTS.keys() & constants_too] if isinstance(plain, str) else []
        formula = cls(plain, names)
        meant = {identifier: name for name, identifier in spelled.items()}
        formula.terms = tuple((kind, meant.get(it, it) if kind == "variable" else it) for kind, it in formula.terms)
        formula.used = formula.variables = tuple(dict.fromkeys(it for kind, it in formula.terms if kind == "variable"))
        formula.text = text
        return formula

    def __call__(self, /, **values: ArrayLike) -> Array:
        if missing := [name for name in self.used if name not in values]:
            raise InputError(f"The formula needs a value for {', '.join(missing)}.")
        tensors: list[Matrix] = [value for value in values.values() if is_tensor(value)]
        xp = namespace(tensors[0]) if tensors else np
        kind: dict[str, Any] = {"dtype": xp.float64, "device": tensors[0].device if tensors else "cpu"}
        arrays = {name: xp.asarray(value, **kind) for name, value in values.items()}
        with np.errstate(all="ignore"):
            result: Matrix = self.walk(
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
