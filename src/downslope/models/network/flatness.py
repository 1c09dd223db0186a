"""A network's optimality test. At the kinks of ReLU the gradient jumps, and is never small even at a minimum."""

import math

import numpy as np

from downslope.arrays import Array
from downslope.descent import Objective
from downslope.models.balance import shortest_average

MOST_PROBES = 60


def is_flat(cost: Objective, params: Array, tol: float, height: float) -> bool:
    """Goldstein's test: some mixture of the gradients close to the point is almost zero, so no direction leads down.

    The shortest mixture so far gives the most promising direction. A probe that way either finds the cost still
    falling, or finds a gradient that pushes back and joins the mixture.
    """
    radius, slope = 10 * math.sqrt(tol), height * math.sqrt(tol)
    mixture = cost.at(params).gradient.astype(float)
    gradients, shares = mixture[None], np.ones(1)
    for _ in range(min(MOST_PROBES, 20_000_000 // len(mixture) + 2)):
        length = float(np.linalg.norm(mixture))
        if not slope < length < math.inf:
            return length <= slope
        probe = cost.at(params - radius * mixture / length).gradient
        if not -math.inf < probe @ mixture < length**2 / 2:
            return False
        gradients, shares = shortest_average(np.vstack([gradients, probe]), np.append(shares, 0.0))
        mixture = shares @ gradients
    return False
