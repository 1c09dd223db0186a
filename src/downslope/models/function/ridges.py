"""A long step can clear a ridge, such as the pole of x + 1/x, and so miss the valley in front of it."""

import math

import numpy as np

from downslope.arrays import Array
from downslope.models.function.objective import CLEAR, FunctionObjective

MOST_LOOKS = 30


def valley_before_ridge(objective: FunctionObjective, start: Array, end: Array) -> Array | None:
    """The floor of the first valley that the step from `start` to `end` passed over, if one shows.

    A thin ridge hides between the samples. Unlike a smooth stretch, it looks no smoother from nearer by. So each look
    is at the roughest stretch that isn't past a known valley. Places are shares of the step.
    """
    least_noise = objective.measure_noise(start, objective.value(start))

    def noise(costs: Array) -> Array:
        return CLEAR * np.maximum(least_noise, objective.epsilon * abs(np.nan_to_num(costs, posinf=0)))

    seen: dict[float, float] = {}
    stretches, floor = [(0.0, 0.0, 1.0)], None
    for _ in range(MOST_LOOKS):
        if not (waiting := [stretch for stretch in stretches if floor is None or stretch[1] <= floor]):
            break
        stretches.remove(roughest := max(waiting))
        places = np.linspace(*roughest[1:], 17)
        costs = np.array([objective.value(start + place * (end - start)) for place in places])
        costs[~np.isfinite(costs)] = math.inf  # where the cost is undefined, it counts as a ridge
        wobbles = abs(np.diff(costs, 4))
        for first in (0, 4, 8, 12):
            quarter, wobble = costs[first : first + 5], wobbles[max(first - 2, 0) : first + 3].max()
            if not wobble <= noise(quarter).max() and np.isfinite(quarter).any():
                # Width counts too, or one pole would draw every look.
                roughness = np.nan_to_num(wobble / np.ptp(quarter), nan=1.0) * math.sqrt(places[4] - places[0])
                stretches.append((roughness, places[first], places[first + 4]))

        seen.update(zip(places, costs, strict=True))
        places, costs = np.array(sorted(seen.items())).T
        risen = costs - np.minimum.accumulate(costs) > noise(costs)
        ridge = risen & (costs - np.minimum.accumulate(costs[::-1])[::-1] > noise(costs))
        floor = places[np.argmin(costs[: np.argmax(ridge)])] if ridge.any() else None
    return None if floor is None else start + floor * (end - start)
