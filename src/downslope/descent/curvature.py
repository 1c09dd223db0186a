"""How sharply a cost bends, from its gradient alone."""

import math
from collections.abc import Callable

import numpy as np

from downslope.arrays import Array


def largest_curvature(gradient_at: Callable[[Array], Array], params: Array, rounds: int = 30) -> float:
    """Power iteration on the Hessian, whose product with a direction is the change of the gradient along it."""
    with np.errstate(all="ignore"):
        gradient = gradient_at(params)
        direction = np.random.default_rng(0).normal(size=params.size).astype(params.dtype)
        direction /= np.linalg.norm(direction)
        reach = float(np.finfo(params.dtype).eps) ** 0.4 * (float(np.linalg.norm(params)) or 1.0)
        curvature = 0.0
        for _ in range(rounds):
            change = (gradient_at(params + reach * direction) - gradient) / reach
            previous, curvature = curvature, float(np.linalg.norm(change))
            if not 0 < curvature < math.inf:
                return previous
            if abs(curvature - previous) <= 1e-6 * curvature:
                break
            direction = change / curvature
    return curvature
