"""The terms' cells, laid end to end. A term is straight between its cells, so a row touches two, or four of a pair."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.jit.compiled import can_compile, frozen
from downslope.jit.twins import SMALL, kernel_or_twin
from downslope.models.additive.axes import Axis

COMPILED_FROM = 60_000  # rows times terms
IN_CACHE = 30_000  # the same


class Edges(NamedTuple):
    """From a cell to the next, for some terms and each row."""

    terms: Array  # marks them
    cells: Array
    onward: Array  # the share of the way to the next cell
    shares: Array  # the edge's part in the row's height


@dataclass(frozen=True, eq=False)
class Grids:
    """`positions` always has a line for each axis, and a place in it for each row."""

    axes: list[Axis]
    terms: list[tuple[int, ...]]  # the axis of each, or its two

    def shape_of(self, term: int) -> tuple[int, ...]:
        return tuple(self.axes[axis].n_cells for axis in self.terms[term])

    @cached_property
    def spans(self) -> list[slice]:
        ends = np.cumsum([0, *(np.prod(self.shape_of(term)) for term in range(len(self.terms)))]).tolist()
        return [slice(*pair) for pair in pairwise(ends)]

    @property
    def n_cells(self) -> int:
        return self.spans[-1].stop if self.terms else 0

    @cached_property
    def _plan(self) -> Array:
        """For each term: its first cell, its two axes, and the step from one cell of the first to the next."""
        steps = [self.axes[term[1]].n_cells if term[1:] else 1 for term in self.terms]
        lines = [
            (span.start, term[0], term[-1], step)
            for span, term, step in zip(self.spans, self.terms, steps, strict=True)
        ]
        return frozen(np.reshape(lines, (-1, 4)), np.int64)

    @property
    def _padded_size(self) -> int:
        """A row in a last cell touches the next one too, with no weight."""
        return self.n_cells + int(self._plan[:, 3].max(initial=0)) + 1

    def _by_either(self, n_rows: int, by_kernel: Callable[[], Array], by_numpy: Callable[[], Array]) -> Array:
        if n_rows * len(self.terms) < COMPILED_FROM or not can_compile():
            return by_numpy()
        return kernel_or_twin(by_kernel, by_numpy, size=SMALL)

    def locate(self, X: Array) -> Array:
        positions = np.empty((len(self.axes), len(X)), np.float32)

        def by_numpy() -> Array:
            for axis, line in zip(self.axes, positions, strict=True):
                line[:] = axis.locate(X[:, axis.column])
            return positions

        def by_kernel() -> Array:
            from downslope.models.additive import kernels

            for axis, line in zip(self.axes, positions, strict=True):
                kernels.locate(frozen(X[:, axis.column]), frozen(axis.knots), axis.is_category, line)
            return positions

        return self._by_either(len(X), by_kernel, by_numpy)

    def _edges(self, positions: Array) -> Iterator[Edges]:
        """A row lies on one edge of a single term, and between two of a pair."""
        cells = positions.astype(np.intp)
        onward = positions - cells
        is_pair = self._plan[:, 3] > 1
        first, axis, _, _ = self._plan[~is_pair].T
        yield Edges(~is_pair, first[:, None] + cells[axis], onward[axis], np.ones((len(axis), 1)))
        if is_pair.any():
            first, left, right, step = self._plan[is_pair].T
            corner = first[:, None] + cells[left] * step[:, None] + cells[right]
            down, across = onward[left], onward[right]
            yield Edges(is_pair, corner, across, 1 - down)
            yield Edges(is_pair, corner + step[:, None], across, down)

    def each(self, positions: Array, heights: Array) -> Array:
        """For each term and row, its height there."""
        padded = np.append(heights, np.zeros(self._padded_size - self.n_cells))
        rises = np.diff(padded)
        found = np.zeros((len(self.terms), positions.shape[1]))
        for terms, cells, onward, shares in self._edges(positions):
            found[terms] += shares * (padded.take(cells) + onward * rises.take(cells))
        return found

    def total(self, positions: Array, heights: Array) -> Array:
        """The sum of `each` over the terms."""

        def by_numpy() -> Array:
            runs = self._runs(positions.shape[1])
            return np.concatenate([self.each(positions[:, run], heights).sum(axis=0) for run in runs])

        def by_kernel() -> Array:
            from downslope.models.additive import kernels

            padded = np.append(heights, np.zeros(self._padded_size - self.n_cells))
            totals = np.zeros(positions.shape[1])
            kernels.total(frozen(positions, np.float32), self._plan, frozen(padded), totals)
            return totals

        return self._by_either(positions.shape[1], by_kernel, by_numpy)

    def spread(self, positions: Array, values: Array) -> Array:
        """The reverse of `total`: from a value for each row, to one for each cell."""
        size = self._padded_size

        def by_numpy() -> Array:
            sums = np.zeros(size)
            for run in self._runs(len(values)):
                for _, cells, onward, shares in self._edges(positions[:, run]):
                    own = shares * values[run]
                    of_next = own * onward
                    sums += np.bincount(cells.ravel(), (own - of_next).ravel(), size)
                    sums[1:] += np.bincount(cells.ravel(), of_next.ravel(), size - 1)
            return sums

        def by_kernel() -> Array:
            from downslope.models.additive import kernels

            sums = np.zeros(size)
            kernels.spread(frozen(positions, np.float32), self._plan, frozen(values), sums)
            return sums

        return self._by_either(len(values), by_kernel, by_numpy)[: self.n_cells]

    def _runs(self, n_rows: int) -> list[slice]:
        """At least one. NumPy makes several arrays of terms by rows, which should stay in cache."""
        length = IN_CACHE // max(len(self.terms), 1) + 1
        return [slice(first, first + length) for first in range(0, max(n_rows, 1), length)]
