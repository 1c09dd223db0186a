"""For a loss with a kink or corners, or a user's own: each step fits the tangent, as a linear model, within a box."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs import Penalty
from downslope.models.curve.objective import Measured
from downslope.models.curve.problem import CurveProblem
from downslope.models.linear import fit_linear
from downslope.settings import Settings


class TangentStep(NamedTuple):
    target: Array
    fall: float  # of the tangent's cost
    gap: float  # how much lower still that may go in the box; infinite if nothing is proven
    on_edge: bool


def tangent_step(problem: CurveProblem, point: Measured, box: Penalty, radius: float) -> TangentStep:
    """The box holds every step that moves the predictions by `radius` times a usual residual."""
    root, unit = point.inverse.root[:, ~point.inverse.flat], point.unit
    residual = problem.scale * problem.height(point) / (problem.constant_height or np.inf)
    reach = radius * (residual or problem.scale) * np.maximum(np.linalg.norm(root, axis=1), unit)
    low, high = np.maximum(box.low - point.params, -reach), np.minimum(box.high - point.params, reach)
    low, high = (np.where(unit > 0, end / unit, 0.0) for end in (low, high))
    settings = Settings(l2=0, fit_intercept=False, bounds=(low, high), start=np.zeros(len(unit)))
    found = fit_linear(problem.all.tangent(point.params, unit), problem.loss, settings).descent
    move = found.params * unit
    target = box.clip(point.params + move)
    for end in (box.low, box.high):  # exactly, where adding the move might miss by a digit
        target = np.where(abs(point.params + move - end) <= 1e-12 * abs(move), end, target)
    gap = found.gap if found.gap is not None and found.succeeded else np.inf
    return TangentStep(target, point.cost - found.cost, gap, bool((abs(move) > 0.99 * reach).any()))


def trust_region_steps(problem: CurveProblem, point: Measured, box: Penalty) -> Iterator[Measured]:
    radius = 1.0
    while problem.height(point) > problem.rounding(point) and radius > 1e-9:
        step = tangent_step(problem, point, box, radius)
        if not step.fall > 1e-5 * problem.allowed(point) + problem.noise(point):
            return
        trial = problem.all.at(step.target)
        ratio = (point.cost - trial.cost) / step.fall
        radius *= 0.25 if not ratio > 0.25 else 4.0 if ratio > 0.75 and step.on_edge else 1.0
        if ratio > 0:
            yield (point := trial)
        if not step.on_edge and step.fall <= problem.allowed(point):
            return
