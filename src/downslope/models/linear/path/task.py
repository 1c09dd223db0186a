"""What every way of following a path is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.costs import Loss, Penalty
from downslope.models.linear.data import Data
from downslope.models.linear.data.null_model import Baseline
from downslope.rows.folds import NO_PART, Folds

WIDTH = 0.02  # of a kink's smoothing, in scales of the predictions. It moves a tested loss by about 1%


class Strength(NamedTuple):
    l1: float
    l2: float


class Stop(NamedTuple):
    """The fits at one strength."""

    tested: Array  # each fold's summed loss on its tested rows
    table: Array  # of the fit to all rows, for the shifted columns


@dataclass(frozen=True, eq=False)
class PathTask:
    """A *fit* is a number: one for each fold, and a last for all rows."""

    baseline: Baseline
    baseline_of: Callable[[Data], tuple[Baseline, Array | None]]  # for other rows, with any start of the loss's own
    folds: Folds
    unit: Penalty  # at l1 = l2 = 1, with the bounds
    constant: Array  # the best table that uses no column
    height: float  # of its cost above a perfect fit's

    @property
    def data(self) -> Data:
        return self.baseline.data

    @property
    def loss(self) -> Loss:
        return self.baseline.loss

    @cached_property
    def smoothed_loss(self) -> Loss:
        """With any kinks rounded off in its slope. Its values, and so the tested losses, are the true ones."""
        return self.loss.smoothed(WIDTH * self.baseline.scale)

    @cached_property
    def fitted(self) -> Array:
        """For each fit and part of the rows, whether it is fitted."""
        all_rows = np.ones(self.folds.fitted.shape[1], bool)
        all_rows[NO_PART] = False
        return np.vstack([self.folds.fitted, all_rows])

    @cached_property
    def tested(self) -> Array:
        """And whether it is tested."""
        tested = np.zeros_like(self.fitted)
        tested[np.arange(len(self.folds)), self.folds.tested] = True
        return tested

    @cached_property
    def scale(self) -> Array:
        """What each column is divided by before it is penalised; 0 for one that is constant."""
        return self.unit.l1[: self.data.rows.n_columns]

    def entry_strengths(self, gradient: Array) -> Array:
        """For each column at 0, the l1 below which it would enter, in a direction that its bounds allow."""
        upward, downward, means = self._entry_factors
        slopes = gradient[:, :-1] - gradient[:, -1:] * means  # as they would be once the intercepts had settled
        return np.maximum(slopes * upward, slopes * downward).max(axis=0)

    @cached_property
    def _entry_factors(self) -> tuple[Array, Array, Array]:
        data, unit = self.data, self.unit
        reach = np.where(unit.movable & (unit.l1 > 0), 1 / unit.l1, 0.0)
        ways = (
            way.reshape(self.loss.outputs, -1)[:, :-1] for way in (-reach * (unit.high > 0), reach * (unit.low < 0))
        )
        means = data.columns.mean - (0.0 if data.shift is None else data.shift)
        return next(ways), next(ways), means * data.has_intercept

    @property
    def is_evenly_scaled(self) -> bool:
        """Whether eigenvalues of the penalised columns, which are accurate only beside the largest, miss none."""
        spreads = self.data.sizes[:-1][self.scale > 0] / self.scale[self.scale > 0]
        return bool(len(spreads)) and spreads.max() < 1e4 * spreads.min()


def at_strength(unit: Penalty, strength: Strength) -> Penalty:
    return Penalty(strength.l2 * unit.l2, strength.l1 * unit.l1, unit.low, unit.high)
