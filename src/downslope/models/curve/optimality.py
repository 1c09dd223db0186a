"""Whether a point is a local minimum. It takes nothing on trust from the steps that led there."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from downslope.arrays import Array
from downslope.costs import Penalty
from downslope.models.curve.marquardt import holding, marquardt_steps
from downslope.models.curve.objective import Measured, has_smooth_steps
from downslope.models.curve.problem import CurveProblem
from downslope.models.curve.trust_region import tangent_step, trust_region_steps

NEAR = 0.01  # of a usual residual: how far a tangent with kinks is trusted


@dataclass(frozen=True, eq=False)
class Optimality:
    point: Measured
    at_minimum: bool
    gap: float | None  # None at a kink of the curve, where the tangent says nothing
    lower: Measured | None = None  # a point that the test itself came upon

    @property
    def idle(self) -> Array:
        """The parameters that move no prediction."""
        return (self.point.unit == 0) & self.point.free

    @property
    def confused(self) -> Array:
        """Those that the others can make up for."""
        return involved(self.point, self.point.inverse.flat_directions)

    @property
    def is_clear(self) -> bool:
        return self.at_minimum and not self.point.inverse.flat.any()


def involved(point: Measured, directions: Array, least: float = 1e-4) -> Array:
    moves = abs(directions) * np.sqrt(point.gram.diagonal())[:, None]
    return np.asarray((moves > least * moves.max(axis=0, initial=0.0)).any(axis=1) & (point.unit > 0))


def examine(problem: CurveProblem, point: Measured) -> Optimality:
    allowed = problem.allowed(point)
    if problem.height(point) <= problem.rounding(point) and (problem.profile is None or problem.profile.has_bottom):
        # A factor that is 0 but for rounding would make what it multiplies look determined.
        lost = problem.curve.linear & point.free & (abs(point.params) <= np.sqrt(point.blur) * point.unit / 4)
        plain = problem.box.clip(np.where(lost, 0.0, point.params))
        lower = problem.all.at(plain) if (plain != point.params).any() else None
        is_perfect = lower is not None and problem.height(lower) <= problem.rounding(lower)
        return Optimality(point, True, problem.height(point), lower if is_perfect else None)
    if (gap := _gap(problem, point, problem.box)) <= allowed:
        lower = _off_a_saddle(problem, point) if has_smooth_steps(problem.loss) else None
        return Optimality(point, lower is None, gap, lower)
    return Optimality(point, False, gap) if problem.curve.formula.smooth else _at_a_kink(problem, point, gap)


def _gap(problem: CurveProblem, point: Measured, box: Penalty) -> float:
    """How far the tangent's cost can fall."""
    if has_smooth_steps(problem.loss):
        return abs(point.step(np.zeros(len(point.params)), box, exact=True).decrement)
    step = tangent_step(problem, point, box, NEAR)
    return max(step.fall + step.gap, 0.0)


def _off_a_saddle(problem: CurveProblem, point: Measured) -> Measured | None:
    """The tangent can't bend down, and the curve can. Its gradient's change on a sample shows which way to try."""
    directions = point.inverse.root[:, ~point.inverse.flat].T * np.sqrt(problem.height(point))
    if problem.curve.linear.all() or not len(directions):
        return None
    here = point if problem.all is problem.sample else problem.sample.at(point.params)
    changes = [problem.sample.at(point.params + 1e-5 * way).gradient - here.gradient for way in directions]
    hessian = np.nan_to_num(changes @ directions.T, posinf=0.0, neginf=0.0)
    curvatures, turns = np.linalg.eigh(hessian + hessian.T)
    for length in (0.3, -0.3, 0.01, -0.01) if curvatures[0] < 0 else ():
        trial = problem.all.at(problem.box.clip(point.params + length * turns[:, 0] @ directions))
        if trial.cost < point.cost - problem.allowed(point) - problem.noise(point):
            return trial
    return None


def _at_a_kink(problem: CurveProblem, point: Measured, gap: float) -> Optimality:
    """A break point's best place is often on a row. Hold each parameter there and to each side, and refit."""
    steps = marquardt_steps if has_smooth_steps(problem.loss) else trust_region_steps
    reach = 1e-3 * point.unit * np.sqrt(problem.height(point) / (problem.constant_height or 1.0)) * problem.scale
    at_minimum, bent = False, ~problem.curve.linear
    for held in [*np.eye(len(bent), dtype=bool)[bent], *[bent] * int(bent.sum() > 1)]:
        at_minimum |= _gap(problem, point, holding(problem.box, point.params, held)) <= problem.allowed(point)
        for side in (0, 1, -1):
            moved = problem.all.at(problem.box.clip(point.params + side * reach * held))
            if np.isfinite(moved.cost):
                *_, moved = moved, *islice(steps(problem, moved, holding(problem.box, moved.params, held)), 20)
            if moved.cost < point.cost - problem.allowed(point) / 2 - problem.noise(point):
                return Optimality(point, False, gap, moved)
    return Optimality(point, at_minimum, None if at_minimum else gap)
