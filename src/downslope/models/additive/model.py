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

    def raw(self, X: Array, n_jobs: int | None = 1) -> Array:
        """The prediction before any link: shape (rows,), or (rows, outputs) for three or more classes."""
        raw = np.empty((len(self.heights), len(X)))
        for first in range(0, len(X), ROWS_AT_ONCE):
            positions = self.grids.locate(X[first : first + ROWS_AT_ONCE])
            raw[:, first : first + ROWS_AT_ONCE] = [self.grids.total(positions, line) for line in self.heights]
        raw += self.intercept[:, None]
        return raw[0] if len(raw) == 1 else raw.T

    def predict(self, X: Array, offset: Array | None = None) -> Array:
        raw = self.raw(X)
        return self.loss.predict(raw if offset is None else raw + offset)

    def contributions(self, X: Array) -> Array:
        """What each term adds to the raw prediction, of shape (outputs, rows, terms)."""
        positions = self.grids.locate(X)
        return np.array([self.grids.each(positions, line).T for line in self.heights])

    @property
    def sizes(self) -> Array:
        """About each term's standard deviation over the fitted rows."""
        each = [(self.heights[:, span], self.shares[span]) for span in self.grids.spans]
        return np.sqrt([((heights - (heights @ shares)[:, None]) ** 2 @ shares).mean() for heights, shares in each])
