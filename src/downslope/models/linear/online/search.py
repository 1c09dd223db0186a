"""The minimum of a chunk's loss, the summary of the rows before it, and the penalty."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss, Penalty
from downslope.descent import Point, StepMemory
from downslope.models.linear.data import Subset
from downslope.models.linear.online.summary import Summary, diagonal_of, plus_diagonal
from downslope.models.linear.passes import Line

MOST_STEPS = 30
MOST_HALVINGS = 40


@dataclass(frozen=True, eq=False)
class Total:
    """Sums over rows, not means."""

    rows: Subset
    shift: Array | None
    loss: Loss
    earlier: Summary
    penalty: Penalty

    def at(self, params: Array) -> Point:
        earlier, weight = self.earlier, self.rows.weight
        table = params.reshape(earlier.point.shape)
        sums, slope = self.rows.sums(Line(table, self.shift), self.loss), earlier.slope(table)
        cost = weight * sums.loss + np.vdot(earlier.gradient + slope, table - earlier.point) / 2
        gradient = (weight * sums.gradient + slope).ravel() + self.penalty.l2 * params
        return Point(params, cost + self.penalty.value(params), gradient)


def lowest(total: Total, start: Array, chunk_curvature: Array, tolerance: float) -> tuple[Array, bool]:
    """L-BFGS, guided by the curvature at the start. A step keeps to one smooth piece of the penalty.

    Also says whether the Newton decrement fell to `tolerance` times its first value, or to rounding.
    """
    penalty, shape = total.penalty, total.earlier.point.shape
    curvature = plus_diagonal(total.earlier.curvature + chunk_curvature, penalty.l2.reshape(shape))
    point, moving, first = total.at(start.ravel()), np.empty(0, bool), 0.0
    for _ in range(MOST_STEPS):
        slope = penalty.least_subgradient(point.params, point.gradient)
        low, high = penalty.smooth_piece(point.params, -np.sign(slope))
        now_moving = penalty.movable & ((slope != 0) | penalty.differentiable(point.params))
        if not np.array_equal(now_moving, moving):
            moving, memory = now_moving, StepMemory()
            solve = inverse(curvature, moving.reshape(shape))
        direction = moving * memory.direction(slope, solve, rescale=curvature.ndim == 2)
        decrement = -float(slope @ direction)
        first = first or decrement
        rounding = 1e-20 * float(diagonal_of(curvature).ravel() @ point.params**2)
        if not decrement > tolerance * first + rounding:
            return point.params.reshape(shape), bool(np.isfinite(decrement))
        following = _along(total, point, slope, direction, low, high)
        if following is None:
            break
        memory.remember(point, following._replace(gradient=np.where(moving, following.gradient, point.gradient)))
        point = following
    return point.params.reshape(shape), False


def _along(total: Total, point: Point, slope: Array, direction: Array, low: Array, high: Array) -> Point | None:
    """A point that is lower, or hardly past the bottom. At a kink only the slope is smoothed, so it alone decides."""
    for halvings in range(MOST_HALVINGS):
        trial = total.at(np.clip(point.params + direction / 2**halvings, low, high))
        move = trial.params - point.params
        leaving, change = float(slope @ move), float((trial.gradient - point.gradient) @ move)
        lower = trial.cost < point.cost and not total.loss.kinked
        if leaving < 0 and np.isfinite(trial.cost + change) and (lower or change <= -1.1 * leaving):
            return trial
    return None


def inverse(curvature: Array, moving: Array) -> Callable[[Array], Array]:
    """Among the moving parameters. One with no curvature at all stays."""
    diagonal = diagonal_of(curvature)
    moving = moving & (diagonal > 0)
    unit = moving / np.sqrt(np.where(moving, diagonal, 1.0))
    if curvature.ndim == 2:
        return lambda slope: slope * unit.ravel() ** 2
    from scipy.linalg.lapack import dpotrs

    # The small addition lets columns that repeat each other be factored. Further steps make up for it.
    factors = np.linalg.cholesky(plus_diagonal(curvature * unit[:, :, None] * unit[:, None, :], 1e-11 + ~moving))

    def solve(slope: Array) -> Array:
        lines = zip(factors, unit * slope.reshape(unit.shape), strict=True)
        return (unit * [dpotrs(factor.T, line)[0] for factor, line in lines]).ravel()

    return solve
