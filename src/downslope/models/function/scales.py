"""How steep and how curved the cost is along each of the frame's axes, from which a descent takes its first scales."""

import numpy as np

from downslope.arrays import Array
from downslope.models.function.frame import Frame
from downslope.models.function.objective import CLEAR, FunctionObjective


def along_axes(objective: FunctionObjective, params: Array, cost: float) -> tuple[Array, Array]:
    """Slopes and curvatures, both without sign. Where no curvature shows, the slope stands in for it."""
    axes = objective.frame
    if objective.derivative is not None:
        steps = Frame(objective.inward(params, objective.probe * axes.steps))
        here = objective.derivative(params)
        changes = abs(np.array([objective.derivative(params + steps.step(i))[i] for i in range(params.size)]) - here)
        matters = (changes != 0) | (here != 0)
        if _shows(objective, changes[matters], here[matters]):
            return abs(axes.slopes(here)), axes.slopes(changes) / objective.probe
    slopes, lengths = abs(objective.differences(params, cost)), 100 * objective.lengths
    probes = (length * axes.step(index) for index, length in enumerate(lengths))
    bends = abs(np.array([objective.value(params + s) + objective.value(params - s) for s in probes]) - 2 * cost)
    measured = np.isfinite(bends) & (bends > 10 * objective.noise(params, cost))
    return slopes, np.where(measured, bends / lengths / lengths, slopes)


def _shows(objective: FunctionObjective, changes: Array, gradient: Array) -> bool:
    """Whether every change of a slope stands clear of its rounding."""
    return bool(np.all(np.isfinite(changes) & (changes > CLEAR * objective.epsilon * abs(gradient))))
