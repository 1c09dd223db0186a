"""A network's optimality test. At the kinks of ReLU the gradient jumps, and is never small even at a minimum."""

import math

import numpy as np

from downslope.arrays import Array
from downslope.descent import Objective, sample_gradients

MOST_PROBES = 60


def is_flat(cost: Objective, params: Array, tol: float, height: float) -> bool:
    """Goldstein's test: some average of the gradients close to the point is almost zero, so no direction leads down."""
    radius = 10 * math.sqrt(tol)
    slope = height * math.sqrt(tol)

    def probe(average: Array) -> Array | None:
        length = float(np.linalg.norm(average))
        gradient = cost.at(params - radius * average / length).gradient
        return gradient if -math.inf < gradient @ average < length**2 / 2 else None  # it must push back

    return sample_gradients(cost.at(params).gradient, probe, slope, min(MOST_PROBES, 20_000_000 // len(params) + 2))
