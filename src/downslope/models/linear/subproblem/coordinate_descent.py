"""The minimum of a quadratic model under l1 or bounds, by coordinate descent (Friedman, Hastie and Tibshirani 2010).

Each round takes a few sweeps and extrapolates them (Bertrand and Massias 2021). Sweeps soon find which coefficients
are in use, but are slow to settle columns that are alike. Where it is the quicker, the active set does that.
"""

import math
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.costs import Penalty
from downslope.models.linear.hessian.factoring import SMALLEST
from downslope.models.linear.subproblem.active_set import STIFFENING, active_set
from downslope.models.linear.subproblem.columns import ColumnHessian
from downslope.models.linear.subproblem.model import penalty_rise
from downslope.models.linear.subproblem.symmetry import lowest_equivalent

SWEEPS = 5  # in a round
MOST_ROUNDS, MOST_FACTORINGS = 200, 400  # for one minimum


@dataclass
class CoordinateDescent:
    """A `Subsolver`. It may leave KKT violations of `tolerance`, or this `share` of what it has gained."""

    tolerance: Array | float
    share: float
    was_cut_short: bool = False

    def __call__(self, hessian: ColumnHessian, params: Array, gradient: Array, penalty: Penalty) -> Array:
        gained, last_gain, swept = 0.0, math.inf, 0
        most_factorings = hessian.factorings + MOST_FACTORINGS
        for _ in range(MOST_ROUNDS):
            violation = abs(penalty.least_subgradient(params, gradient + penalty.l2 * params))
            if (violation <= self.tolerance).all():
                return params
            if hessian.factorings >= most_factorings:
                break
            used_before = penalty.differentiable(params)
            moved, gain = _round(hessian, penalty, params, gradient, np.flatnonzero(used_before | (violation > 0)))
            gained += gain
            swept += SWEEPS

            # Gains that fall by the factor `pace` in a round have gain · pace / (1 - pace) to come.
            pace = min(gain / last_gain, 0.99) or 0.5
            left = gain * pace / (1 - pace)
            if not self.share * gained < left < math.inf:
                return moved
            gradient = gradient + hessian.multiply(moved - params)
            params = lowest_equivalent(penalty, moved, hessian.groups)

            in_use = penalty.differentiable(params)
            worth = swept / 2  # in sweeps
            if last_gain < math.inf and np.array_equal(in_use, used_before):
                enough = max(self.share * gained, float(np.min(self.tolerance**2 / hessian.diagonal)), SMALLEST)
                worth = max(worth, SWEEPS * (math.log(enough) - math.log(left)) / math.log(pace))
            last_gain = gain
            if hessian.sweeps_per_solve(in_use, penalty.l2) < worth:
                params, gradient, gain = _solved(hessian, penalty, params, gradient)
                gained, last_gain, swept = gained + gain, math.inf, 0
        self.was_cut_short = True
        return params


def _round(
    hessian: ColumnHessian, penalty: Penalty, params: Array, gradient: Array, order: Array
) -> tuple[Array, float]:
    """The new coefficients, and the gain."""
    trail, gain = hessian.sweep(penalty, params, gradient, order, SWEEPS)
    leap = penalty.clip(_extrapolated(trail, hessian.diagonal))
    move = leap - params
    leap_gain = -penalty_rise(penalty, params, leap) - float(move @ gradient) - hessian.energy(move) / 2
    return (leap, leap_gain) if leap_gain > gain else (trail[-1], gain)


def _extrapolated(trail: Array, diagonal: Array) -> Array:
    """Anderson's: the mean of the points, under the weights that make the same mean of their steps the shortest."""
    steps = np.diff(trail, axis=0)
    products = steps * diagonal @ steps.T
    if not 0 < products.trace() < math.inf:
        return trail[-1]
    weights = np.linalg.solve(products / products.trace() + 1e-12 * np.eye(len(steps)), np.ones(len(steps)))
    leap = trail[-1] - np.cumsum(weights / weights.sum())[:-1] @ steps[1:]
    return np.where(trail[-1] == 0, 0.0, leap)


def _solved(hessian: ColumnHessian, penalty: Penalty, params: Array, gradient: Array) -> tuple[Array, Array, float]:
    """By the active set: the new coefficients, the loss's gradient there, and the gain.

    Among columns that are alike it would take many solves to find which should enter. A sweep does that for less.
    """
    slopes = gradient + penalty.l2 * params
    try:
        step = active_set(hessian, penalty, params, slopes, STIFFENING, groups=hessian.groups, may_enter=False)
    except np.linalg.LinAlgError:
        return params, gradient, 0.0
    return step.target, gradient + hessian.multiply(step.direction), step.decrement
