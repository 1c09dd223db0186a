"""Times of which some are censored: the event hadn't happened when the row was last seen."""

import numpy as np

from downslope.arrays import Array


def concordant_pairs(times: Array, events: Array, predictions: Array, weights: Array) -> tuple[float, float]:
    """Harrell's C is the first over the second: the pairs that are ranked rightly, and those whose order is known.

    A row with an event comes before each that lasted longer, or as long without one. Tied predictions count half.
    Two places first differ at one bit, so each bit pairs the lower half of every run with the upper.
    """
    places = 2 * np.unique(times, return_inverse=True)[1] + (events == 0)
    ranks = np.unique(predictions, return_inverse=True)[1]
    size, right, known = len(ranks), 0.0, 0.0
    for bit in range(int(places.max()).bit_length()):
        keys = (places >> (bit + 1)) * size + ranks
        order = np.argsort(keys)  # searching for sorted keys is several times as fast
        is_later = (places[order] >> bit) % 2 == 1
        later, earlier = order[is_later], order[~is_later & (events[order] != 0)]
        totals, own = np.append(0.0, np.cumsum(weights[later])), keys[earlier]
        start = own - ranks[earlier]
        first, lower, no_higher, last = totals[np.searchsorted(keys[later], [start, own, own + 1, start + size])]
        right += weights[earlier] @ (last - (lower + no_higher) / 2)
        known += weights[earlier] @ (last - first)
    return float(right), float(known)


def censored_quantiles(values: Array, events: Array, levels: Array) -> Array:
    """By Kaplan and Meier's estimate. Infinite for a level that it never reaches."""
    order = np.lexsort((events == 0, values))
    at_risk = np.arange(len(values), 0, -1) + 1  # a new row is one more, as in a conformal quantile
    reached = 1 - np.cumprod(1 - (events[order] != 0) / at_risk)
    return np.append(values[order], np.inf)[np.searchsorted(reached, levels)]
