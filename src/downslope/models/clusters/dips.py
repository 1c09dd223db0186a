"""Which columns fall into groups by themselves: somewhere their values are scarcer than on both sides."""

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.rows import Block

CLEAR_DEPTH = 0.3  # a valley's share of the lower peak
CELLS = 96  # across a column's range
WINDOWS = (4, 8, 16, 32)  # the widths over which rows are counted, in cells
LOOKS = 10  # a column's windows overlap, and are worth so many independent looks (by simulation on even noise)
CHANCE = 0.01  # that any column of a table without groups shows a dip


def columns_with_a_dip(sample: Block) -> Array:
    """A mask. With m looks, the deepest dip by chance is about sqrt(2 log m) standard errors."""
    X = sample.X.tocsc() if is_sparse(sample.X) else sample.X
    columns = (X[:, [j]].toarray().ravel() if is_sparse(X) else X[:, j] for j in range(X.shape[1]))
    dips = np.array([_deepest_dip(values, sample.weights) for values in columns])
    return dips >= np.sqrt(2 * np.log(LOOKS * len(dips) / CHANCE))


def _deepest_dip(values: Array, weights: Array) -> float:
    """In standard errors: the most by which a window has fewer rows than the fullest ones to its left and right."""
    distinct, places = np.unique(values, return_inverse=True)
    low, high = np.quantile(values, [0.01, 0.99])
    if len(distinct) < 3 or low == high:
        return 0.0
    # Gaps between whole numbers are no valleys, so each value is spread halfway to its neighbours.
    neighbours = np.concatenate([[2 * distinct[0] - distinct[1]], distinct, [2 * distinct[-1] - distinct[-2]]])
    edges = (neighbours[:-1] + neighbours[1:]) / 2
    grid = np.linspace(low, high, CELLS + 1)
    # The weights are scaled so that a count's variance is the count itself.
    rows_at = np.bincount(places, weights) * weights.sum() / (weights @ weights)
    rows_below = np.interp(grid, edges, np.append(0.0, rows_at.cumsum()))
    deepest = 0.0
    for width in WINDOWS:
        counts = rows_below[width:] - rows_below[:-width]
        peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
        errors = np.sqrt(2 * peaks + 0.75) - np.sqrt(2 * counts + 0.75)  # Anscombe's transform, for a variance of 1
        deepest = np.max(errors[counts < (1 - CLEAR_DEPTH) * peaks], initial=deepest)
    return float(deepest)
