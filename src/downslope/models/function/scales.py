"""How steep and how curved the cost is along each of the frame's axes, from which a descent takes its first scales."""

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.descent import Point
from downslope.models.function.frame import MOST_DENSE
from downslope.models.function.objective import CLEAR, FunctionObjective

PROBE = 1e-6  # of the parameters' sizes
MOST_UNEVEN = 100  # curvatures that differ by less need no scales of their own: L-BFGS sorts them out sooner


def along_axes(objective: FunctionObjective, params: Array, cost: float, point: Point | None) -> tuple[Array, Array]:
    """Slopes and curvatures, both without sign. Where no curvature shows, the slope stands in for it.

    `point` has the given gradient, if there is one.
    """
    axes = objective.frame
    if point is not None and objective.limits is None:
        ahead = np.array([objective.gradient_at(params + PROBE * axes.step(i))[i] for i in range(params.size)])
        if _shows(changes := abs(ahead - point.gradient), point.gradient):
            return abs(axes.slopes(point.gradient)), axes.slopes(changes) / PROBE
    slopes, lengths = abs(objective.differences(params, cost)), 100 * objective.lengths
    steps = (length * axes.step(index) for index, length in enumerate(lengths))
    bends = abs(np.array([objective.value(params + s) + objective.value(params - s) for s in steps]) - 2 * cost)
    measured = np.isfinite(bends) & (bends > 10 * objective.noise(params, cost))
    return slopes, np.where(measured, bends / lengths / lengths, slopes)


def usual_curvature(objective: FunctionObjective, point: Point) -> float | None:
    """Of many parameters with a given gradient, if it is much the same along every axis of the frame.

    Moving all of them at random changes each slope by about the length of its own line of the Hessian.
    """
    frame, size = objective.frame, point.params.size
    if size <= MOST_DENSE or objective.derivative is None or objective.limits is not None:
        return None
    reach = PROBE / np.max(frame.steps / objective.sizes(point.params))
    steps = (frame.move(reach * objective.rng.choice([-1.0, 1.0], size)) for _ in range(10))
    changes = np.sqrt(sum((objective.gradient_at(point.params + step) - point.gradient) ** 2 for step in steps) / 10)
    curvatures = frame.slopes(changes) / reach
    is_even = _shows(changes, point.gradient) and curvatures.max() < MOST_UNEVEN * curvatures.min()
    return float(np.median(curvatures)) if is_even else None


def _shows(changes: Array, gradient: Array) -> bool:
    """Whether every change of a slope stands clear of its rounding."""
    return bool(np.all(np.isfinite(changes) & (changes > CLEAR * EPSILON * abs(gradient))))
