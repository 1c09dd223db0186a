"""Every product of one column from each of several terms. The first term's columns change fastest, as in R."""

import itertools
import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from downslope.arrays import Array
from downslope.tables.design.terms.base import Cells, Entries, Quantity, Term
from downslope.tables.design.terms.category import Indicators


@dataclass(frozen=True)
class Product(Term):
    label: str
    of: tuple[Term, ...]
    baseline: bool = False  # whether the last column is left out, because the model holds the sum of them all
    #: Where some combinations of levels had no fitted row: the factors that have levels, and those combinations.
    crossed: tuple[Indicators, ...] = ()
    unseen: tuple[int, ...] = ()

    @property
    def factors(self) -> tuple[Term, ...]:
        return self.of

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for factor in self.of for name in factor.inputs))

    @property
    def names(self) -> list[str]:
        combinations = itertools.product(*(factor.names for factor in reversed(self.of)))
        return [":".join(reversed(names)) for names in combinations][: self.width]

    @property
    def baseline_names(self) -> list[str]:
        if self.baseline:
            return [":".join(factor.names[-1] for factor in self.of)]
        return [name for factor in self.of for name in factor.baseline_names]

    @property
    def width(self) -> int:
        return math.prod(factor.width for factor in self.of) - self.baseline

    @property
    def n_lines(self) -> int:
        return math.prod(factor.n_lines for factor in self.of)

    @property
    def indicates(self) -> bool:
        return all(factor.indicates for factor in self.of)

    @property
    def split_numbers(self) -> list[Array]:
        of_levels = [axis for axis, factor in enumerate(self.of) if factor.indicates]
        if not of_levels or self.indicates or not self.width:
            return []
        widths = [factor.width for factor in self.of]
        places = np.arange(math.prod(widths)).reshape(widths, order="F")
        by_number = np.moveaxis(places, of_levels, range(len(of_levels)))
        lines = by_number.reshape(math.prod(widths[axis] for axis in of_levels), -1).T
        return [line[line < self.width] for line in lines]

    @property
    def can_fail(self) -> bool:
        return bool(self.unseen)

    def unusable(self, cells: Cells) -> Array:
        return np.isin(self.combinations(cells), self.unseen)

    def combinations(self, cells: Cells) -> Array:
        """Each row's levels of `crossed` as one number, the first factor's changing fastest.

        It is -1 where a level is unknown, or where a factor of 0 keeps the row from saying anything of its levels.
        """
        positions = np.array([factor.positions(cells) for factor in self.crossed])
        strides = np.cumprod([1, *(len(factor.levels) for factor in self.crossed[:-1])])
        counts = (positions >= 0).all(axis=0)
        with_levels = {factor.label for factor in self.crossed}
        for factor in self.of:
            if isinstance(factor, Quantity) and factor.label not in with_levels:
                counts &= factor.values(cells) != 0
        return np.where(counts, strides @ positions, -1)

    def lines(self, cells: Cells) -> list[Entries]:
        lines, width = self.of[0].lines(cells), self.of[0].width
        for factor in self.of[1:]:
            lines = [_times(left, width, right) for right in factor.lines(cells) for left in lines]
            width *= factor.width
        if self.baseline:
            return [Entries(np.where(codes == width, 0, codes), values) for codes, values in lines]
        return lines

    def write(self, cells: Cells, out: Array) -> None:
        parts = [np.empty((factor.width, out.shape[1])) for factor in reversed(self.of)]
        for factor, part in zip(reversed(self.of), parts, strict=True):
            factor.write(cells, part)
        with np.errstate(over="ignore", invalid="ignore"):
            for line, (*others, last) in zip(out, itertools.product(*parts), strict=False):
                np.multiply(reduce(np.multiply, others), last, out=line)


def _times(left: Entries, left_width: int, right: Entries) -> Entries:
    if left.codes is None or right.codes is None:
        codes = right.codes if left.codes is None else left.codes
    else:
        codes = (left.codes + left_width * (right.codes - 1)) * ((left.codes > 0) & (right.codes > 0))
    if left.values is None or right.values is None:
        return Entries(codes, right.values if left.values is None else left.values)
    with np.errstate(over="ignore"):  # the fit refuses a column that is infinite
        return Entries(codes, left.values * right.values)
