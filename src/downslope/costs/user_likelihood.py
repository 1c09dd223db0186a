"""A user's loss in which some names are parameters. Differences supply the derivatives in those too."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Self

import numpy as np

from downslope.arrays import Array
from downslope.costs.parametric import Derivatives, ParametricLoss
from downslope.costs.user_losses import UserLoss

STEP = 1e-4  # of a parameter's size
VISIBLE = 1e-10  # of the losses' size: a second difference that rounding leaves six digits of
LONGEST_STEP = 1e-2


@dataclass(frozen=True)
class UserLikelihood(ParametricLoss, UserLoss):
    description = UserLoss.description
    names: tuple[str, ...] = field(kw_only=True)
    start: tuple[float, ...] = field(kw_only=True)
    bounds: tuple[tuple[float, float], ...] = field(kw_only=True)

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return self.names

    @property
    def _constants(self) -> tuple[float, ...]:
        return self.point

    @property
    def limits(self) -> tuple[Array, Array]:
        low, high = np.array(self.bounds).T
        return low, high

    def released(self) -> Self:
        """One that has run away starts again, since nothing would draw it back."""
        return super().released().at(np.where(np.isin(self.names, self.runaway), self.start, self.point))

    def for_null_model(self) -> Self:
        """The fitted values are likelier to suit the rows than the user's start."""
        return self.released()

    def derivatives(self, y: Array, p: Array, weights: Array) -> Derivatives:
        middle = self.value(y, p)
        steps = np.array([self._step_along(j, y, p, middle) for j in range(len(self.names))])
        low, high = self.limits
        centre = np.clip(self.point, low + steps, high - steps)  # beyond a bound it may be undefined
        middle, moves = self.at(centre).value(y, p), np.diag(steps)
        above, below = ([self.at(centre + way * move) for move in moves] for way in (1, -1))
        rises, falls = (np.array([loss.value(y, p) - middle for loss in side]) for side in (above, below))
        turns = np.array([up.slope(y, p) - down.slope(y, p) for up, down in zip(above, below, strict=True)])
        bends = np.diag((rises + falls) @ weights)
        for j, k in combinations(range(len(steps)), 2):
            both = sum(self.at(centre + way * (moves[j] + moves[k])).value(y, p) - middle for way in (1, -1))
            bends[j, k] = bends[k, j] = (both @ weights - bends[j, j] - bends[k, k]) / 2
        return Derivatives((rises - falls).T / (2 * steps), turns.T / (2 * steps), bends / np.outer(steps, steps))

    def _step_along(self, j: int, y: Array, p: Array, middle: Array) -> float:
        """A parameter's size says nothing of its scale where it is near 0, so the step grows until it shows."""
        size, (low, high) = abs(self.point[j]), self.bounds[j]
        longest = min(LONGEST_STEP * max(size, abs(self.start[j]) or 1.0), (high - low) / 4)
        step, along = min(STEP * size or STEP * longest, longest), np.eye(len(self.names))[j]
        while 0 < 10 * step <= longest:
            bends = sum(self.at(self.point + way * step * along).value(y, p) - middle for way in (1, -1))
            if not np.sum(np.abs(bends)) < VISIBLE * abs(middle).sum():
                break
            step *= 10
        return step
