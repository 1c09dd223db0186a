"""The loss as a weighted least-squares problem, which is what the choice of terms and strengths works on."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs import IDENTITY, Loss
from downslope.rows import Block


class Working(NamedTuple):
    """Each row's weight is included."""

    slopes: Array  # (outputs, rows)
    curvatures: Array  # (rows,): several classes share theirs
    squares: Array  # of the slopes, for one output

    @property
    def dispersion(self) -> float:
        """The slopes' variance for each unit of curvature. For least squares, the variance of the residuals."""
        return float(self.squares.sum() / self.curvatures.sum())


@dataclass(frozen=True, eq=False)
class Guide:
    """A loss on some rows. One with corners, or a user's, is read through its values a `width` to either side."""

    loss: Loss
    block: Block
    width: float = 0.0

    @property
    def is_blurred(self) -> bool:
        return self.loss.opaque or self.loss.kinked or self.loss.cornered

    @property
    def has_noise(self) -> bool:
        """To be measured. A class's probability settles how much its rows vary."""
        return self.loss.classes is None and not self.loss.has_thresholds

    @property
    def freedom(self) -> int:
        """Of the outputs. Adding the same to every class changes nothing."""
        return max(self.loss.outputs - 1, 1)

    @property
    def n_rows(self) -> float:
        return float(self.block.row_counts().sum())

    def near(self, raw: Array) -> "Guide":
        """With a width that suits these predictions' errors."""
        if not self.is_blurred:
            return self
        errors = self.block.y - self._predictions(raw) if self.loss.link == IDENTITY else self.block.y
        return replace(self, width=max(0.5 * self.loss.scale(np.asarray(errors)), 1e-3 * self.width))

    def cost(self, raw: Array) -> float:
        y, p = self.block.y, self._predictions(raw)
        values = self.loss.value(y, p)
        if self.is_blurred:  # Simpson's rule
            sides = self.loss.value(y, p - self.width) + self.loss.value(y, p + self.width)
            values = np.where(np.isfinite(sides), (4 * values + sides) / 6, values)
        return float(self.block.row_weights() @ values)

    def at(self, raw: Array) -> Working:
        y, p, weights = self.block.y, self._predictions(raw), self.block.row_weights()
        if self.is_blurred:
            below, at, above = (self.loss.value(y, p + side * self.width) for side in (-1, 0, 1))
            slopes, bends = (above - below) / (2 * self.width), abs(above + below - 2 * at) / self.width**2
            slopes, bends = (np.where(np.isfinite(bends), each, 0.0) for each in (slopes, bends))
            # Whether a row lies near a corner is chance, so each gets the average.
            even = np.average(bends, weights=weights) or np.average(abs(slopes), weights=weights) / self.width or 1.0
            bends = np.full(len(p), even) if self.loss.link == IDENTITY else bends + 0.01 * even
        else:
            slopes, bends = self.loss.slope(y, p), self.loss.information(y, p)
        slopes = np.atleast_2d(slopes.T)
        bends = bends if bends.ndim == 1 else bends.sum(axis=1) / self.freedom
        squares = (slopes**2).sum(axis=0) / self.freedom if self.has_noise else bends
        return Working(slopes * weights, bends * weights, squares * weights**2 / self.block.row_counts())

    def _predictions(self, raw: Array) -> Array:
        raw = raw if self.block.offset is None else raw + self.block.offset
        return raw[0] if len(raw) == 1 else raw.T
