"""Columns along which the cost falls for ever: they separate the classes, or mark rows with no events."""

from functools import partial

import numpy as np

from downslope.arrays import Array, beside, to_numpy
from downslope.costs import Loss
from downslope.models.columns import Columns, describe_block
from downslope.models.linear.data import Data, Subset
from downslope.rows import Block


def separating_alone(data: Data, loss: Loss, suspects: Array) -> Array:
    """Those of the suspects in which one threshold puts some classes wholly on one side and the rest on the other."""
    for rows in filter(None, [data.probe, data.sample, data.all]):  # a few rows clear most columns
        whole = rows.rows.n_rows >= data.counted_rows
        alone = _separating_in(rows, loss, data.has_intercept)
        suspects = suspects & (not whole if alone is None else alone)
        if whole or not suspects.any():
            break
    return suspects


def _separating_in(rows: Subset, loss: Loss, has_intercept: bool) -> Array | None:
    """A constant column counts, so one that a sample clears is cleared for all rows. None if they lack a class."""
    parts = rows.rows.map(partial(_extremes_by_group, loss=loss, compiled=rows.compiled))
    lowest, highest = next(parts)
    for low, high in parts:
        lowest, highest = np.minimum(lowest, low), np.maximum(highest, high)
    if loss.classes is None:
        return _receding_apart(lowest, highest, has_intercept)
    if np.isinf(lowest).any():
        return None
    order = np.argsort(lowest / 2 + highest / 2, axis=0)
    below = np.maximum.accumulate(np.take_along_axis(highest, order, 0))[:-1]
    above = np.minimum.accumulate(np.take_along_axis(lowest, order, 0)[::-1])[::-1][1:]
    return np.asarray(((below <= above) & (has_intercept | ((below <= 0) & (above >= 0)))).any(axis=0))


def _receding_apart(lowest: Array, highest: Array, has_intercept: bool) -> Array | None:
    """Of the rows that recede downward, not at all, and upward: the second lie on a threshold between the others."""
    if np.isinf(lowest[1]).any() or np.isinf(lowest[::2]).all():
        return None
    threshold = lowest[1]
    rises = (highest[0] <= threshold) & (lowest[2] >= threshold)
    falls = (lowest[0] >= threshold) & (highest[2] <= threshold)
    return np.asarray((highest[1] == threshold) & (has_intercept | (threshold == 0)) & (rises | falls))


def _extremes_by_group(block: Block, loss: Loss, compiled: bool) -> tuple[Array, Array]:
    y = to_numpy(block.y)
    groups, count = (loss.recedes(y) + 1, 3) if loss.classes is None else (y, loss.classes)
    counted = True if block.weights is None else to_numpy(block.weights) > 0

    def of_group(member: Array) -> Columns:
        if member.any() and (count == 2 or loss.classes is None):
            return describe_block(Block(block.X, weights=1.0 * member), compiled)
        places = np.flatnonzero(member) if member.any() else np.zeros(1, int)  # a row of weight 0 stands for none
        return describe_block(Block(block.X[beside(block.X, places)], weights=1.0 * member[places]), compiled)

    described = [of_group((groups == group) & counted) for group in range(count)]
    return np.array([one.lowest for one in described]), np.array([one.highest for one in described])
