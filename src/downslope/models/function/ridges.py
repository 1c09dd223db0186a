"""A long step can clear a ridge, such as the pole of x + 1/x, and so miss the valley in front of it."""

import math

import numpy as np

from downslope.arrays import Array
from downslope.models.function.objective import CLEAR, FunctionObjective

SAMPLES = 17


def valley_before_ridge(objective: FunctionObjective, start: Array, end: Array) -> Array | None:
    """The floor of the first valley that the step from `start` to `end` passed over, if one shows."""
    roughness, noise = 0.0, CLEAR * objective.measure_noise(start, objective.value(start))
    for _ in range(30):
        places, costs = _sample(objective, start, end)
        rises = np.diff(costs)
        tops = np.flatnonzero((costs[1:-1] > np.minimum.accumulate(costs)[1:-1] + noise) & (rises[1:] < -noise)) + 1
        if len(tops):
            return _floor(objective, start, places[tops[0]])
        # A thin ridge hides between the samples. Unlike a smooth stretch, it looks no smoother from nearer by.
        wobbles = abs(np.diff(costs, 4))
        if not wobbles.max() > max(roughness / 10, noise):
            return None
        roughness, first = wobbles.max(), wobbles.argmax()
        start, end = places[first], places[first + 4]
    return None


def _floor(objective: FunctionObjective, start: Array, end: Array) -> Array:
    for _ in range(4):
        places, costs = _sample(objective, start, end)
        lowest = int(np.argmax(np.diff(costs, append=math.inf) > 0))
        start, end = places[max(lowest - 1, 0)], places[min(lowest + 1, SAMPLES - 1)]
    return places[lowest]


def _sample(objective: FunctionObjective, start: Array, end: Array) -> tuple[Array, Array]:
    """Where the cost is undefined, it counts as a ridge."""
    places = np.linspace(start, end, SAMPLES)
    costs = np.array([objective.value(place) for place in places])
    return places, np.where(np.isfinite(costs), costs, math.inf)
