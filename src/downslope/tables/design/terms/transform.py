"""Arithmetic on columns, such as log(carat) or I(x**2)."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.costs.formula import Formula
from downslope.tables.design.terms.base import Cells, Quantity

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


@dataclass(frozen=True)
class Transform(Quantity):
    label: str
    text: str  # in the formula language, where a variable stands for each argument
    variables: tuple[str, ...]
    arguments: tuple[Quantity, ...]

    def __post_init__(self) -> None:
        if len(self.formula.variables) != len(self.arguments) or not self.arguments:
            raise ValueError(f"{self.label} lacks an argument")

    @cached_property
    def formula(self) -> Formula:
        return Formula(self.text, self.variables)

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for argument in self.arguments for name in argument.inputs))

    @property
    def clocks(self) -> tuple[str, ...]:
        return tuple(name for argument in self.arguments for name in argument.clocks)

    def is_logical(self, booleans: Collection[str]) -> bool:
        """Whether it is true or false by its form: a comparison, one of these columns, or "and" and "or" of such."""
        labels = {variable: argument.label for variable, argument in zip(self.variables, self.arguments, strict=True)}
        return self.formula.walk(
            lambda _: False,
            lambda variable: labels[variable] in booleans,
            lambda operation, parts: operation in COMPARISONS or (operation in ("*", "max", "min") and all(parts)),
        )

    def values(self, cells: Cells) -> Array:
        pairs = zip(self.variables, self.arguments, strict=True)
        return self.formula(**{variable: argument.values(cells) for variable, argument in pairs})

    @property
    def can_fail(self) -> bool:
        return True

    def unusable(self, cells: Cells) -> Array:
        return ~np.isfinite(self.values(cells))
