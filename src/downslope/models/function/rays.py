"""Walking away from a point until the cost clearly rises or falls. Only values count here, never a gradient."""

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from downslope.models.function.objective import CLEAR, off_polynomial

DROP = 4  # a fall of this many times the noise is real
_PLACES = np.arange(12) ** 1.1
_OFF_POLYNOMIALS = off_polynomial(_PLACES, 2), off_polynomial(_PLACES, 5)

#: The cost's change at a distance along some way, as a multiple of the noise.
Change = Callable[[float], float]


class Meets(Enum):
    LOWER = auto()
    WALL = auto()
    JUMP = auto()
    EDGE = auto()  # of the domain
    NOTHING = auto()


class Ray(NamedTuple):
    meets: Meets
    distance: float
    change: float


def walk(change_at: Change, first: float, size: float, farthest: float) -> Ray:
    """What comes first along a way. `size` is the distance at which the parameters have changed by their own size."""
    level, distance = 0.0, first  # the cost is level as far as `level`, and `beyond` is past where that ends
    beyond, change_beyond = math.inf, math.nan
    for _ in range(300):
        change = change_at(distance)
        if -math.inf < change < -DROP:
            return _follow_down(change_at, distance, change, size)
        if CLEAR / 2 <= change <= 8 * CLEAR:
            return Ray(Meets.WALL, distance, change)
        if -DROP <= change < CLEAR:
            level = distance
        else:
            beyond, change_beyond = distance, change
        if beyond == math.inf:
            if distance >= farthest:
                return Ray(Meets.NOTHING, distance, change)
            distance *= _growth(max(distance / size, 1e-300), change)
        elif not level:
            distance *= math.sqrt(CLEAR / change) / 1.5 if 0 < change < math.inf else 1e-3
            if distance < 1e-300:
                break
        elif beyond - level > 1e-14 * beyond:  # any coarser, and a slope after level ground looks like a jump
            distance = math.sqrt(level) * math.sqrt(beyond)
        else:
            break
    if math.isfinite(change_beyond):
        if level > 1e-6 * size and any(change_at(beyond * further) <= DROP for further in (1.3, 2.1, 3.7, 6.1, 11, 23)):
            return Ray(Meets.NOTHING, beyond, 0.0)  # a bump of rounding, with level ground behind it
        return Ray(Meets.JUMP, beyond, change_beyond)
    return Ray(Meets.NOTHING if level > 1e-3 * size else Meets.EDGE, beyond, change_beyond)


def _growth(share: float, change: float) -> float:
    """How much farther to look next over level ground, from this share of the parameters' size."""
    if change > 30 or 1e-2 < share < 30:  # a wall is near, or the cost's own features are
        return 2.0
    if 1e-16 < share < 1e4:
        return 8.0
    return max(1e4, math.sqrt(1e-16 / share))  # halfway, in digits, to where a parameter's last one would change


def _follow_down(change_at: Change, distance: float, change: float, size: float) -> Ray:
    beyond = math.inf
    while distance < size and beyond - distance > 1e-15 * distance:
        further = min(distance * (2 if distance > 1e-16 * size else 1e3), (distance + beyond) / 2)
        if -math.inf < (following := change_at(further)) < change:
            distance, change = further, following
        elif following < -1e3 * change and beyond == math.inf:  # merely past the bottom, with no edge to go up to
            break
        else:
            beyond = further
    return Ray(Meets.LOWER, distance, change)


def is_one_of_many(change_at: Change, jump: Ray, size: float) -> bool:
    """Whether there are more such jumps close by on both sides. Then it is rounding, and no edge.

    Where large terms cancel, their rounding errors can hold still for thousands of steps of the last digit.
    """

    def is_rough(way: int) -> bool:
        for length in size * np.logspace(-13, -7, 7):
            changes = np.array([change_at(way * length * (10 + place)) for place in _PLACES])
            off_parabola, off_quintic = (abs(off @ changes).max() for off in _OFF_POLYNOMIALS)
            if off_quintic > 0.1 * max(jump.change, off_parabola):  # unlike a curve, noise fits neither
                return True
        return False

    return is_rough(1) and is_rough(-1)


def fades(change_at: Change, wall: Ray, back: float) -> bool | None:
    """Whether a wall is the tail of an asymptote such as exp(-x), or the rim of a flat floor. None if it is too low.

    From a rim the cost rises like a power of the distance, so each thirtyfold rise takes longer than the last.
    The search doesn't stride past the distance `back` without a look: the descent came from there, so it is high.
    """
    lowest = 100 * (wall.change if wall.meets is Meets.JUMP else CLEAR)
    heights = lowest, 30 * lowest, 900 * lowest
    places: list[float] = []
    near = 0.0
    for height in heights:
        stride = 1e-9 * near or wall.distance
        while (top := change_at(far := min(near + stride, back if near < back else math.inf))) < height:
            near, stride = far, 4 * stride if near else 1e-6 * far
            if near > 1e8 * wall.distance:
                return None
        for _ in range(50):
            if places and far - near < 0.01 * (near - places[-1]):
                break
            middle = (near + far) / 2
            if (change := change_at(middle)) < height:
                near = middle
            else:
                far, top = middle, change
        if not places and top > heights[-1]:  # a cliff, as where one branch of a valley ends
            return False
        places.append(near)
    return places[2] - places[1] < 1.3 * (places[1] - places[0])
