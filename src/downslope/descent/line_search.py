"""How far to go along a direction."""

import math

from downslope.arrays import EPSILON, Array
from downslope.descent.objective import Objective, Point


def search_line(
    objective: Objective,
    point: Point,
    direction: Array,
    flatness: float = 0.9,
    slack: float = 0.0,
    longest: float = math.inf,
) -> Point | None:
    """A point along `direction` whose slope is at most `flatness` times the slope here; None if there is no way down.

    The slope leads and the cost only vetoes (it may rise by `slack`), because near a minimum rounding hides the change
    of the cost long before it hides the slope. Where the cost is undefined, the step gets shorter.
    """
    first_slope = objective.slope(point, direction)
    if not first_slope < 0:
        return None
    slack += 8 * EPSILON * abs(point.cost)
    best = None
    short, short_slope = 0.0, first_slope  # the longest step known to stop short of the bottom
    long, long_slope = math.inf, math.nan  # the shortest step known to go past it
    length = 1.0
    for _ in range(50):
        trial = objective.at(point.params + length * direction)
        slope = -objective.slope(trial, -direction)  # on arriving, which differs from leaving at L1's kinks
        lower = math.isfinite(slope) and -math.inf < trial.cost <= point.cost + 1e-4 * length * first_slope + slack
        if lower and (abs(slope) <= -flatness * first_slope or (slope < 0 and length >= longest)):
            return trial
        if lower and slope < 0:
            best, short, short_slope = trial, length, slope
        else:
            long, long_slope = length, slope
        if long == math.inf:
            reach = first_slope / (first_slope - slope) if slope > first_slope else math.inf
            length = min(length * min(max(reach, 2.0), 10.0), longest)
        elif long - short <= 1e-3 * short:
            break
        elif not short and not lower:  # far too long, perhaps by many powers of ten
            length *= min(0.3, max(length, 1e-4))
        elif long > 100 * short > 0:
            length = math.sqrt(short * long)
        else:
            share = short_slope / (short_slope - long_slope) if long_slope > 0 else 0.3  # where the slope crosses zero
            length = short + (long - short) * min(max(share, 0.1), 0.9)
    return best
