"""Terms with a column for each level: a table's category, or the different values of a quantity."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.tables.design.terms.base import Cells, Entries, Quantity, Term
from downslope.tables.design.terms.number import Number
from downslope.tables.reading.columns import Column


class Indicators(Term):
    levels: tuple[str, ...]
    baseline: bool  # whether the first level goes without a column

    @abstractmethod
    def positions(self, cells: Cells) -> Array:
        """Of each row's level; -1 for one that is unknown."""

    @property
    def names(self) -> list[str]:
        return [f"{self.label}={level}" for level in self.levels[self.baseline :]]

    @property
    def width(self) -> int:
        return len(self.levels) - self.baseline

    @property
    def baseline_names(self) -> list[str]:
        return [f"{self.label}={self.levels[0]}"] if self.baseline else []

    @property
    def indicates(self) -> bool:
        return True

    def lines(self, cells: Cells) -> list[Entries]:
        positions = self.positions(cells).astype(np.int32, copy=False)
        return [Entries(positions if self.baseline else positions + 1, None)]

    def write(self, cells: Cells, out: Array) -> None:
        out[:] = self.positions(cells) == np.arange(self.baseline, len(self.levels), dtype=np.int32)[:, None]


@dataclass(frozen=True)
class Category(Indicators):
    label: str
    levels: tuple[str, ...]
    baseline: bool
    column: str

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.column,)

    def positions(self, cells: Cells) -> Array:
        return cells[self.column]


@dataclass(frozen=True)
class Levels(Indicators):
    """C(x) or month(date)."""

    label: str
    levels: tuple[str, ...]
    baseline: bool
    of: Quantity
    values: tuple[float, ...]  # that each level stands for

    def __post_init__(self) -> None:
        if len(self.values) != len(self.levels) or not np.isfinite(self.values).all():
            raise ValueError(f"{self.label} lacks a level")

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.of.inputs

    @property
    def clocks(self) -> tuple[str, ...]:
        return self.of.clocks

    def positions(self, cells: Cells) -> Array:
        given = self.of.values(cells)
        if len(given) > 1 and given.max() - (low := given.min()) < len(given) / 2:
            steps = (given - low).astype(np.intp)
            if np.array_equal(steps + low, given):  # such as months: each is looked up once
                return self._places(low + np.arange(steps.max() + 1)).take(steps)
        return self._places(given)

    def _places(self, given: Array) -> Array:
        order = np.argsort(self.values).astype(np.int32)
        rising = np.array(self.values)[order]
        places = np.searchsorted(rising[:-1], given)
        return np.where(rising[places] == given, order[places], np.int32(-1))

    @property
    def can_fail(self) -> bool:
        return True

    def unusable(self, cells: Cells) -> Array:
        return self.positions(cells) < 0


def plain_term(column: Column, baseline: bool) -> Term:
    if column.kind == "category":
        return Category(column.name, tuple(column.levels), baseline, column.name)
    return Number(column.name, column.name)
