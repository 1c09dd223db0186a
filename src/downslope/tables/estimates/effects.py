"""Average marginal effects: how the mean prediction for some rows changes with one column, the others held."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.rows import Block
from downslope.tables.design.encoding import BLOCK_VALUES, Design
from downslope.tables.estimates.means import MeanPredictions
from downslope.tables.estimates.quantities import Estimates, Quantities
from downslope.tables.reading.columns import Column

#: Of a column's range. Each row takes the longest over which its prediction is straight.
STEPS = (1e-4, 1e-6, 1e-8, 1e-10)
BEND = 0.01  # of a step's rise: how far its two halves may differ
ROUNDING = 1e-12  # of a prediction
BROKEN_TIE = 1e-3  # of a sum's terms: more than rounding in the table could leave


@dataclass(frozen=True, eq=False)
class Population:
    """Some rows as their table has them, before any term is made of them."""

    design: Design
    values: list[Array]  # of each feature: numbers, or the positions of levels
    offset: Array | None
    weights: Array

    def take(self, which: slice | Array) -> "Population":
        offset = None if self.offset is None else self.offset[which]
        return Population(self.design, [own[which] for own in self.values], offset, self.weights[which])

    def pieces(self) -> Iterator["Population"]:
        size = max(BLOCK_VALUES // self.design.stored_width, 1)
        return (self.take(slice(first, first + size)) for first in range(0, len(self.weights), size))

    def setting(self, j: int, to: Array | float) -> "Population":
        """With another value of one feature."""
        values = list(self.values)
        values[j] = np.full_like(values[j], to)
        if self.design.exposure and self.design.exposure.name == self.design.features[j].name:
            return replace(self, values=values, offset=np.log(values[j]))
        return replace(self, values=values)

    @property
    def unusable(self) -> Array:
        return self.design.unusable(self.values)

    @property
    def block(self) -> Block:
        return Block(self.design.matrix(self.values), weights=self.weights, offset=self.offset)


class Effect(NamedTuple):
    column: str
    level: str | None
    estimates: Estimates  # one for each output


@dataclass(frozen=True, eq=False)
class Effects:
    means: MeanPredictions
    ranges: Array  # of each feature
    ties: Array | None  # lines along which the parameters are arbitrary: see `Extent`

    def among(self, rows: Population) -> Iterator[Effect]:
        for j, column in enumerate(rows.design.features):
            if not (levels := levels_of(column)):
                yield Effect(column.name, None, self._estimated(self.mean_slope(rows, j)))
                continue
            baseline = self.mean(rows.setting(j, 0))
            for position, level in enumerate(levels[1:], 1):
                own = self.mean(rows.setting(j, position))
                yield Effect(column.name, level, self._estimated(own - baseline if own and baseline else None))

    def mean(self, rows: Population) -> Quantities | None:
        """None if the model can't predict all of them."""
        return None if rows.unusable.any() else self._sum(rows, rows.weights / rows.weights.sum())

    def mean_slope(self, rows: Population, j: int) -> Quantities | None:
        """Among the rows that have a value. None if some have no slope, as at 0 under a square root."""
        rows = rows.take(~np.isnan(rows.values[j]))
        if not len(rows.weights):
            return None
        lows, highs = np.hstack([self._brackets(piece, j) for piece in rows.pieces()])
        if not (lows < highs).all():
            return None
        weights = rows.weights / rows.weights.sum() / (highs - lows)
        return self._sum(rows.setting(j, highs), weights) - self._sum(rows.setting(j, lows), weights)

    def _sum(self, rows: Population, weights: Array) -> Quantities:
        pieces = replace(rows, weights=weights).pieces()
        return reduce(add, (self.means.weighted_sum(piece.block, piece.weights) for piece in pieces))

    def _brackets(self, rows: Population, j: int) -> Array:
        """For each row, two values between which its prediction is straight. They are equal if none were found.

        So a slope never spans a jump, such as from one month to the next, or the end of a function's domain.
        """
        x, middle = rows.values[j], self._each(rows)
        rounding = ROUNDING * (abs(middle) + np.ptp(middle, axis=0))
        ends, left = np.array([x, x]), np.arange(len(x))
        for step in self.ranges[j] * np.array(STEPS):
            own = rows.take(left)
            for side, move in enumerate((-step, step)):
                half, whole = (self._each(own.setting(j, x[left] + share * move)) - middle[left] for share in (0.5, 1))
                allowed = BEND * abs(whole).max(axis=1, keepdims=True) + rounding[left]
                ends[side, left[(abs(whole - 2 * half) <= allowed).all(axis=1)]] += move / 2
            left = left[ends[0, left] == ends[1, left]]
            if not len(left):
                break
        return ends

    def _each(self, rows: Population) -> Array:
        """NaN for a row that can't be predicted."""
        predictions = np.full((len(rows.weights), self.means.n_outputs), np.nan)
        if (usable := ~rows.unusable).any():
            predictions[usable] = self.means.each(rows.take(usable).block)
        return predictions

    def _estimated(self, change: Quantities | None) -> Estimates:
        if change is None or not self._is_estimable(change.gradients):
            return Estimates(*np.full((3, self.means.n_outputs), np.nan))
        return self.means.estimates(change)

    def _is_estimable(self, gradients: Array) -> bool:
        """Not if no parameter bears on it, as for a column that only makes steps, nor if it is arbitrary."""
        if not gradients.size:
            return True
        if self.ties is not None and breaks_ties(gradients, self.ties):
            return False
        return bool(gradients.any())


def breaks_ties(gradients: Array, ties: Array) -> bool:
    """Whether these quantities change along a line on which the parameters are arbitrary."""
    lines = gradients.reshape(-1, ties.shape[1])
    return bool((abs(lines @ ties.T) > BROKEN_TIE * abs(lines) @ abs(ties.T)).any())


def levels_of(column: Column) -> list[str]:
    """Empty for a number or a date."""
    return ["false", "true"] if column.kind == "boolean" else column.levels
