"""Columns along which the cost falls for ever: they separate the classes, or mark rows with no events."""

from functools import partial

import numpy as np

from downslope.arrays import Array, beside, to_numpy
from downslope.costs import Loss
from downslope.models.columns import dense_extremes, describe_block
from downslope.models.linear.data import Data, Subset
from downslope.rows import Block

MOST_COPIED = 130_000  # values: a copy of so few stays in cache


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
    in_order = (lowest + highest).argsort(axis=0), np.arange(lowest.shape[1])
    below = np.maximum.accumulate(highest[in_order])[:-1]
    above = np.minimum.accumulate(lowest[in_order][::-1])[::-1][1:]
    apart = below <= above if has_intercept else (below <= 0) & (above >= 0)
    return np.asarray(apart.any(axis=0))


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
    if block.weights is not None:
        groups = np.where(to_numpy(block.weights) > 0, groups, -1)

    def of_group(member: Array) -> tuple[Array, Array]:
        if isinstance(block.X, np.ndarray) and block.X.size <= MOST_COPIED:
            return dense_extremes(block.X.T.compress(member, axis=1).T)  # by columns, along which NumPy is quick
        if member.any() and (count == 2 or loss.classes is None):
            described = describe_block(Block(block.X, weights=1.0 * member), compiled)
        else:
            places = np.flatnonzero(member) if member.any() else np.zeros(1, int)  # a row of weight 0 stands for none
            described = describe_block(Block(block.X[beside(block.X, places)], weights=1.0 * member[places]), compiled)
        return described.lowest, described.highest

    lowest, highest = np.array([of_group(groups == group) for group in range(count)]).swapaxes(0, 1)
    return lowest, highest
