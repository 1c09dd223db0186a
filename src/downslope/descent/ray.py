"""Whether a cost falls for ever along a direction, as far as trying ever longer steps can tell."""

import math
from collections.abc import Callable

from downslope.arrays import EPSILON

GROWTH = 4.0  # from one distance to the next


def falls_for_ever(
    cost_at: Callable[[float], float], nearest: float = 1.0, farthest: float = 1e100, *, may_level_off: bool = False
) -> bool:
    """`cost_at(distance)` is the cost along the ray. It must fall from 0 to `nearest`, and on at every step from there.

    With `may_level_off`, an asymptote counts too: the falls may die away, as those of exp(-distance) do.
    """
    first = previous = cost_at(0.0)
    distance, steps, largest_fall = nearest, 0, 0.0
    while distance <= farthest:
        cost = cost_at(distance)
        fall = previous - cost
        if cost == -math.inf:  # close by, and with no plunge before it, this is a pole or an edge
            return steps >= 8 or previous < -1e30 * abs(first)
        if may_level_off and steps >= 2:
            if not fall >= -50 * EPSILON * abs(first):
                return False
            if steps >= 4 and fall <= 1e-6 * largest_fall:
                return True
        elif not fall > 0:
            return False
        previous, largest_fall = cost, max(largest_fall, fall)
        distance, steps = GROWTH * distance, steps + 1
    return steps > 0
