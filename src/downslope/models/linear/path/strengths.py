"""Which strengths to try, and when to stop. They follow the data's own units, so none needs tuning."""

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.path.model import most_parameters
from downslope.models.linear.path.row_space import suits_row_space
from downslope.models.linear.path.task import PathTask, Strength

#: Strengths in the usual range: fewer where each changes the fit less, and fewest where each is much work.
COUNT, FEWER, FEWEST = 50, 25, 20
#: An elastic net's l2 for each unit of l1, where slopes and curvatures are 1: from nearly a lasso to nearly a ridge.
MIXES = (0.01, 1.0, 10.0, 100.0)
CLEAR_RISE = 0.03  # of the lowest loss's height


def usual_count(task: PathTask, l1: float | str) -> int:
    has_no_matrix = not l1 and task.constant.size > most_parameters(task) and not suits_row_space(task)
    if task.loss.kinked or has_no_matrix:
        return FEWEST
    return FEWER if l1 != "auto" and not task.loss.quadratic else COUNT


def paths(
    task: PathTask, l1: float | str, l2: float | str, spread: Array, gradient: Array, slope: float
) -> list[list[Strength]]:
    """Each runs on to twice `usual_count`.

    `spread` is the columns'. `slope` is the rows' root mean square slope, at the best constant.
    """
    data, varies = task.data, task.scale > 0
    sizes = spread[varies] / task.scale[varies] if varies.any() else np.ones(1)  # all 1 when standardising
    entries = task.entry_strengths(gradient)[varies] if varies.any() else np.zeros(1)
    curvature = slope**2 / (2 * task.height)  # a parabola's, with this slope at this height. A kink has no other
    crowding = varies.sum() / max(data.counted_rows, data.weight) or 1.0

    count = usual_count(task, l1)

    def falling(top: float, bottom: float) -> list[float]:
        return [_rounded(top * (bottom / top) ** (step / (count - 1))) for step in range(2 * count)]

    if l1 != "auto":  # from where the columns gain a hundredth of the height, or shrink to a hundredth
        top = 100 * max(float(curvature * sizes.max() ** 2), float(entries @ entries) / task.height)
        return [[Strength(float(l1), value) for value in falling(top, 1e-3 * curvature * crowding * sizes.min() ** 2)]]
    entries = np.maximum(entries, 1e-3 * slope * sizes)  # where no column helps at all, any range will do
    top = entries.max() * (2 if task.loss.kinked else 1.01)  # at a kink, the slope found is one of many
    values = falling(top, (entries / sizes).max() * sizes.min() * (1e-2 if crowding > 1 else 1e-3))
    if l2 != "auto":
        return [[Strength(value, float(l2)) for value in values]]
    even = curvature / slope * np.median(sizes)
    return [[Strength(value, _rounded(value * even * mix)) for value in values] for mix in MIXES]


def _rounded(value: float) -> float:
    """So that the strength in a note, typed in again, gives the same fit."""
    return float(f"{value:.3g}")


def is_enough(task: PathTask, heights: Array, usual: int, cheap: bool) -> bool:
    """`heights` are the losses so far above a perfect fit's, for each strength and fold, as shares of the mean.

    A `cheap` path is followed to its usual end whatever they show.
    """
    totals = heights.sum(axis=1)
    best = int(np.argmin(totals))
    if len(totals) >= usual:  # go on only while the loss is still falling. One that fades may fall for ever
        negligible = 1e-4 * (task.height if task.loss.fades else totals[-1] + 1e-8 * task.height)
        return best < len(totals) - 1 or not totals[-2] - totals[-1] > negligible
    if cheap or len(totals) - best <= usual // 6:
        return False
    rises = heights[-1] - heights[best]
    chance = np.sqrt(len(rises)) * rises.std(ddof=1) if len(rises) > 1 else 0.0
    still_rising = totals[-1] >= totals[-2] >= totals[-3]
    return bool(still_rising and not rises.sum() <= max(CLEAR_RISE * abs(totals[best]), 2 * chance))
