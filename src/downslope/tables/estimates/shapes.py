"""Reading a line of heights: which of them differ, where it turns, and where it moves most."""

from collections.abc import Callable, Sequence

import numpy as np

from downslope.arrays import Array

TURN = 0.15  # of the widest gap: a smaller turn goes unmentioned
STRAIGHT = 0.03  # of the heights' range: what a straight line may miss
MOSTLY, SHORT = 0.6, 1 / 3  # of a change, and of the stretch over which it happens

Pair = tuple[int, int]
IsClear = Callable[[int, int], bool]  # whether two heights differ beyond chance


def widest_gap(heights: Array, sizes: Array, is_clear: IsClear, among: Sequence[int] | None = None) -> Pair | None:
    """The places of a low and a high one. While they aren't clearly apart, the one with fewer rows is set aside."""
    left = sorted(range(len(heights)) if among is None else among, key=lambda place: -sizes[place])
    while len(left) > 1:
        low, high = min(left, key=heights.__getitem__), max(left, key=heights.__getitem__)
        if not heights[low] < heights[high]:
            return None
        if is_clear(low, high):
            return low, high
        left.remove(max(low, high, key=left.index))
    return None


def legs(heights: Array, sizes: Array, is_clear: IsClear) -> list[Pair]:
    """The clear rises and falls from left to right: the widest, and those that turn away from it on either side."""
    if (gap := widest_gap(heights, sizes, is_clear)) is None:
        return []
    least = TURN * (heights[gap[1]] - heights[gap[0]])

    def beyond(previous: int, end: int) -> list[int]:
        """The further turning points, going away from `previous`."""
        further = np.arange(end + 1, len(heights)) if end > previous else np.arange(end)
        back = np.sign(heights[previous] - heights[end]) * (heights[further] - heights[end])
        for place in further[np.argsort(-back, kind="stable")][: np.count_nonzero(back > least)].tolist():
            if is_clear(end, place):
                return [place, *beyond(end, place)]
        return []

    first, last = sorted(gap)
    turns = [*beyond(last, first)[::-1], first, last, *beyond(first, last)]
    return [(turns[k], turns[k + 1]) for k in range(len(turns) - 1)]


def is_straight(at: Array, heights: Array) -> bool:
    chord = np.interp(at, at[[0, -1]], heights[[0, -1]])
    return bool(abs(heights - chord).max() <= STRAIGHT * np.ptp(heights))


def steepest(at: Array, heights: Array, leg: Pair) -> Pair | None:
    """The shortest part of a leg that holds most of its change, if that part is short."""
    first, last = leg
    own, places = heights[first : last + 1], at[first : last + 1].astype(float)
    shares = (own[None] - own[:, None]) / (own[-1] - own[0])
    widths = (places[None] - places[:, None]) / (places[-1] - places[0])
    widths[(shares < MOSTLY) | (widths <= 0)] = np.inf
    if widths.min() > SHORT:
        return None
    start, end = np.unravel_index(np.where(widths <= 1.001 * widths.min(), shares, 0.0).argmax(), widths.shape)
    return first + int(start), first + int(end)
