"""A fitted additive model: plain knots and heights that predict."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.models.additive.grids import Grids

ROWS_AT_ONCE = 16_384


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """X holds numbers and the codes of levels, with NaN for a missing value."""

    grids: Grids
    heights: Array  # (outputs, cells)
    intercept: Array
    loss: Loss
    shares: Array  # of the fitted rows, in each cell
    errors: Array  # of each cell's height, given the penalties; 0 for a pair's
    slopes: Array  # (outputs, terms): how each curve goes on beyond its knots; 0 for levels and pairs
    monotone: tuple[int, ...] = ()  # the columns that were given a direction. A model file doesn't keep this

    @property
    def params(self) -> Array:
        return np.append(self.heights, self.intercept)

    def raw(self, X: Array, n_jobs: int | None = 1) -> Array:
        """The prediction before any link: shape (rows,), or (rows, outputs) for three or more classes."""
        raw = np.empty((len(self.heights), len(X)))
        for first in range(0, len(X), ROWS_AT_ONCE):
            rows = slice(first, first + ROWS_AT_ONCE)
            positions = self.grids.locate(X[rows])
            raw[:, rows] = [self.grids.total(positions, line) for line in self.heights]
            raw[:, rows] += self.slopes @ self._beyond(X[rows]).T
        raw += self.intercept[:, None]
        return raw[0] if len(raw) == 1 else raw.T

    def predict(self, X: Array, offset: Array | None = None) -> Array:
        raw = self.raw(X)
        return self.loss.predict(raw if offset is None else raw + offset)

    def contributions(self, X: Array) -> Array:
        """What each term adds to the raw prediction, of shape (outputs, rows, terms)."""
        positions = self.grids.locate(X)
        within = np.array([self.grids.each(positions, line).T for line in self.heights])
        return within + self.slopes[:, None, :] * self._beyond(X)

    def _beyond(self, X: Array) -> Array:
        """For each row and term with a slope, how far its value lies beyond the knots."""
        beyond = np.zeros((len(X), len(self.grids.terms)), order="F")
        for k in np.flatnonzero(self.slopes.any(axis=0)):
            axis = self.grids.axes[self.grids.terms[k][0]]
            values = X[:, axis.column]
            outside = (values < axis.knots[0]) | (values > axis.knots[-1])
            beyond[outside, k] = values[outside] - values[outside].clip(axis.knots[0], axis.knots[-1])
        return beyond

    def moves_with(self, column: int) -> bool:
        """Whether any term differs between two of the column's knots."""
        for k, (axes, span) in enumerate(zip(self.grids.terms, self.grids.spans, strict=True)):
            heights = self.heights[:, span].reshape(-1, *self.grids.shape_of(k))
            for place, axis in enumerate(axes, 1):
                if self.grids.axes[axis].column == column and np.diff(np.delete(heights, -1, place), axis=place).any():
                    return True
        return False

    @property
    def sizes(self) -> Array:
        """About each term's standard deviation over the fitted rows."""
        each = [(self.heights[:, span], self.shares[span]) for span in self.grids.spans]
        return np.sqrt([((heights - (heights @ shares)[:, None]) ** 2 @ shares).mean() for heights, shares in each])
