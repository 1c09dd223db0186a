"""How well scores rank the rows of one class above the others: the counts behind the area under the ROC curve."""

import numpy as np

from downslope.arrays import Array
from downslope.rows.threads import map_in_order


def exact_pairs(ranks: Array, own: Array, weights: Array | None, n_threads: int = 1) -> tuple[float, float]:
    """Of a row of this class with a row of another: those ranked rightly, where a tie counts half, and all."""
    if weights is not None:
        places = np.unique(ranks, return_inverse=True)[1]
        return pairs_of(*count_places(places, own, weights, len(places)))
    # Sorting values is several times as fast as finding their order.
    ours, others = map_in_order(lambda rows: np.sort(ranks.compress(rows)), [own, ~own], n_threads)
    below = np.searchsorted(others, ours)
    tied = np.flatnonzero(others.take(below, mode="clip") == ours) if len(others) else below[:0]
    ties = np.searchsorted(others, ours[tied], "right") - below[tied]
    return below.sum() + ties.sum() / 2, float(len(ours)) * len(others)


def count_places(places: Array, own: Array, weights: Array | None, n_places: int) -> Array:
    """The weight of the other classes, and of this one, at each place in the ranking."""
    return np.bincount(places + n_places * own, weights, 2 * n_places).reshape(2, n_places)


def pairs_of(others: Array, own: Array) -> tuple[float, float]:
    """Like `exact_pairs`, from what `count_places` gives."""
    return own @ (np.cumsum(others) - others / 2), float(own.sum()) * float(others.sum())
