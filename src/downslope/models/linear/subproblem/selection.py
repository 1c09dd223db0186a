"""Under l1 most of many parameters stay at 0. A model then needs only a working set of them."""

import numpy as np

from downslope.arrays import Array
from downslope.costs import Penalty
from downslope.descent import Point
from downslope.models.linear import policy


def priorities(penalty: Penalty, sizes: Array, params: Array, gradient: Array) -> Array:
    """A table of each parameter's KKT violation over its column's size. Negative if none; infinite if in use."""
    below, above = penalty.subdifferential(params)
    violation = np.maximum(gradient + below, -gradient - above)
    return np.where(penalty.differentiable(params), np.inf, violation).reshape(-1, len(sizes)) / np.maximum(
        sizes, 1e-300
    )


def working_set(priority: Array, looks_ahead: bool = True) -> Array:
    """Marks those in use, and the most urgent of the others.

    A set that costs little to grow `looks_ahead`: it grows faster, and takes in those that are near to entering.
    """
    used = int(np.count_nonzero(priority == np.inf))
    if looks_ahead:
        entering = int(np.count_nonzero(priority > 0)) - used
        added, floor = max(policy.FEWEST_ENTERING, min(3 * used, 2 * entering + used // 2)), -np.inf
    else:
        added, floor = max(policy.FEWEST_ENTERING // 2, used), 0.0
    return largest(priority.ravel(), used + added, floor).reshape(priority.shape)


def largest(values: Array, count: int, above: float = 0.0) -> Array:
    """Marks up to `count` of the values that are `above` a floor, the largest first."""
    marked = values > above
    if np.count_nonzero(marked) > count:
        marked = np.zeros(len(values), bool)
        marked[np.argpartition(values, -count)[-count:]] = True
    return marked


def satisfies_kkt(penalty: Penalty, point: Point, among: Array) -> bool:
    """Whether none of the marked parameters would move from this point."""
    return not penalty.least_subgradient(point.params, point.gradient)[among].any()
