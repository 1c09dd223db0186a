"""What every term knows: the columns that it reads, its coefficients' names, and how it encodes a row."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from downslope.arrays import Array

#: Some rows of a table, by column: numbers, or the positions of a category's levels.
Cells = Mapping[str, Array]


class Entries(NamedTuple):
    """At most one entry in each row, as in rows/coded.py. Code c stands for the term's column c - 1, and 0 for none."""

    codes: Any  # None if the term has a single column, which every row fills
    values: Any  # None if the entries are 1


class Term(ABC):
    """A term that can be made is a frozen dataclass of texts, numbers and other terms. Those fields are its saved form.

    The abstract ones are no dataclasses, so that the reader of a model file asks which `kind` stands in their place.
    """

    label: str  # as a formula writes it

    @property
    @abstractmethod
    def inputs(self) -> tuple[str, ...]:
        """The table's columns that it reads."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Of its columns of X."""

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def lines(self, cells: Cells) -> list[Entries]: ...

    @property
    def n_lines(self) -> int:
        return 1

    @property
    def indicates(self) -> bool:
        """Whether its columns only mark levels, so that its line has no values."""
        return False

    @property
    def split_numbers(self) -> list[Array]:
        """For each number that it splits by a category's levels, the places of those columns among its own."""
        return []

    @property
    def factors(self) -> tuple["Term", ...]:
        return (self,)

    @property
    def clocks(self) -> tuple[str, ...]:
        """Of a factor: the columns whose times it reads in their own zone."""
        return ()

    @property
    def baseline_names(self) -> list[str]:
        """Of the levels that have no column."""
        return []

    @property
    def can_fail(self) -> bool:
        """Whether there are sound cells that it can't encode, such as 0 for a log."""
        return False

    def unusable(self, cells: Cells) -> Array:
        """For one that can fail, a mask of those rows."""
        raise NotImplementedError

    @abstractmethod
    def write(self, cells: Cells, out: Array) -> None:
        """The same as `lines`, written out in full: `out` has a line for each of its columns."""


class Quantity(Term):
    """One number for each row."""

    @abstractmethod
    def values(self, cells: Cells) -> Array: ...

    @property
    def names(self) -> list[str]:
        return [self.label]

    @property
    def width(self) -> int:
        return 1

    def lines(self, cells: Cells) -> list[Entries]:
        return [Entries(None, self.values(cells))]

    def write(self, cells: Cells, out: Array) -> None:
        out[0] = self.values(cells)

    def spell(self, value: float) -> str:
        """As the name of a level."""
        short = f"{value + 0.0:.12g}"
        return short if float(short) == value else repr(value)
