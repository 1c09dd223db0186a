"""How far to go along a direction."""

import math
from collections.abc import Callable

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.descent.objective import Objective, Point


def search_line(
    objective: Objective,
    point: Point,
    direction: Array,
    flatness: float = 0.9,
    slack: float = 0.0,
    longest: float = math.inf,
    *,
    weak: bool = False,
    noise: float | None = None,
    at_most: Callable[[Array, float], Point] | None = None,
) -> Point | None:
    """A point along `direction` whose slope is at most `flatness` times the slope here; None if there is no way down.

    These are the strong Wolfe conditions. The `weak` ones accept any upward slope too, as beyond a kink.

    The slope leads and the cost only vetoes (it may rise by `slack`), because near a minimum rounding hides the change
    of the cost long before it hides the slope. Where the cost is undefined, the step gets shorter.

    `noise` is the cost's rounding, where it has been measured. `at_most(params, ceiling)` stands in for `objective.at`
    where gradients are costly: for a cost above the ceiling it may leave the gradient NaN.
    """
    first_slope = objective.slope(point, direction)
    if not -math.inf < first_slope < 0:
        return None
    if noise is None:
        slack += 8 * EPSILON * abs(point.cost)
    elif -first_slope < noise:
        slack += noise
    best = None
    short, short_slope = 0.0, first_slope  # the longest step known to stop short of the bottom
    long, long_slope = math.inf, math.nan  # the shortest step known to go past it
    length = min(1.0, longest)
    for _ in range(60):
        params = point.params + length * direction
        if not np.count_nonzero(params != point.params):
            break
        most_rise = 1e-4 * length * first_slope + slack
        trial = objective.at(params) if at_most is None else at_most(params, point.cost + most_rise)
        rise = trial.cost - point.cost
        slope = -objective.slope(trial, -direction)  # on arriving, which differs from leaving at L1's kinks
        lower = math.isfinite(slope) and -math.inf < rise <= most_rise
        has_eased = slope >= flatness * first_slope and (weak or slope <= -flatness * first_slope)
        if lower and (has_eased or (slope < 0 and length >= longest)):
            return trial
        if lower and slope < 0:
            best, short, short_slope = trial, length, slope
        else:
            long, long_slope = length, slope
        if long == math.inf:
            reach = first_slope / (first_slope - slope) if slope > first_slope else math.inf
            length = min(length * min(max(reach, 2.0), 3.0 if weak else 10.0), longest)
        elif long - short <= 1e-3 * short or -first_slope * (long - short) < 0.1 * (noise or 0.0):
            break
        elif not short and math.isnan(slope) and 0 < rise - first_slope * length < math.inf:
            bottom = -first_slope * length / (2 * (rise - first_slope * length))  # of the parabola through the costs
            length *= min(max(bottom, 0.1), 0.5)
        elif not short and not lower:  # far too long, perhaps by many powers of ten
            length *= min(0.3, max(length, 1e-4))
        elif long > 100 * short > 0:
            length = math.sqrt(short * long)
        else:
            share = short_slope / (short_slope - long_slope) if long_slope > 0 else 0.5  # where the slope crosses zero
            length = short + (long - short) * min(max(share, 0.1), 0.9)
    return best
