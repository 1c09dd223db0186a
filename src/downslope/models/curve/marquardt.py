"""Levenberg-Marquardt: Gauss-Newton's step, damped as far as it takes for the cost to fall as promised."""

from collections.abc import Iterator

import numpy as np

from downslope.arrays import Array
from downslope.costs import Penalty
from downslope.models.curve.objective import Measured
from downslope.models.curve.problem import CurveProblem


def holding(box: Penalty, params: Array, held: Array) -> Penalty:
    return Penalty.box(np.where(held, params, box.low), np.where(held, params, box.high))


def marquardt_steps(problem: CurveProblem, point: Measured, box: Penalty, damping: float = 1e-3) -> Iterator[Measured]:
    """The damping follows Nielsen's rule, on Moré's scale: each parameter's largest curvature yet.

    Under the squared loss, a step that disappoints has its linear parameters solved again, to follow a bent valley.
    """
    objective, zeros = problem.all, np.zeros(len(point.params))
    linear = problem.curve.linear & problem.loss.quadratic & box.movable

    def projected(point: Measured) -> Measured:
        if not linear.any() or not np.isfinite(point.cost):
            return point
        step = point.step(zeros, holding(box, point.params, ~linear))
        solved = objective.at(step.target) if step.decrement > problem.allowed(point) else point
        return solved if solved.cost < point.cost else point

    scale, growth, last = zeros, 2.0, np.inf
    damping *= not problem.curve.linear.all()  # a curve that is its own tangent needs none
    while True:
        scale, noise = np.maximum(scale, point.gram.diagonal()), problem.noise(point)
        aim = problem.aim * problem.height(point) + problem.rounding(point) / 100
        step = point.step(damping * scale, box)
        if step.decrement <= max(aim, noise):  # the cost no longer shows the way
            step = point.step(zeros, box, exact=True)
            if not aim < step.decrement < 0.99 * last:
                return
            last = step.decrement
        promised = -step.direction @ (point.gradient + point.gram @ step.direction / 2)
        trial = objective.at(step.target)
        if promised > noise and not point.cost - trial.cost > 0.75 * promised:
            trial = projected(trial)
        if trial.cost < point.cost or (promised <= noise and trial.cost <= point.cost + noise):
            ratio = min((point.cost - trial.cost) / promised, 1.0) if promised > noise else 1.0
            damping, growth = damping * max(0.1, 1 - (2 * ratio - 1) ** 3), 2.0
            yield (point := trial)
        elif growth > 1e6:
            return
        else:
            damping, growth = max(damping, 1e-12) * growth, 2 * growth
