"""The cheapest way to bring some parameters to 0, with all others free to make up for them.

For their values b and a symmetric V, it costs b' inv(V_bb) b / 2. With V the inverse curvature that is the rise in the
cost, which gives a column's importance. With V the covariance it is half of Wald's statistic.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.inference import Covariance, student
from downslope.models.linear.inference.sandwich import MOST_FALSE_POSITIVES

SINGULAR = 1e-12  # of a parameter's variance: what the others leave of it, if they determine it
LEVEL = 0.05


def step_to_zero(root: Array, values: Array) -> Array:
    """The shortest u with u root = -values, for each line of values. If V_bb = rootᵀ root, |u|² = b' inv(V_bb) b."""
    if root.shape[1] == 1:
        return -values * root.T / np.vdot(root, root)
    directions, triangle = np.linalg.qr(root)
    return -(directions @ np.linalg.solve(triangle.T, values.T)).T


class JointTest(NamedTuple):
    statistic: float = math.nan  # F, or chi-square where intervals are normal
    p_value: float = math.nan


def joint_test(covariance: Covariance, values: Array, few_units: bool) -> JointTest:
    """That all of a covariance's parameters are 0. `few_units` says that its degrees of freedom count clusters."""
    size = len(values)
    root = _root_of(covariance)
    if root is None:
        return JointTest()
    chi_square = float(np.sum(step_to_zero(root, values[None]) ** 2))
    if np.isinf(covariance.degrees).all():
        return JointTest(chi_square, student.f_tail(chi_square / size, size, math.inf))
    degrees = float(1 / np.mean(1 / covariance.degrees))
    if few_units and size > 1:
        if size > degrees:
            return JointTest()
        if not _textbook_holds(size, degrees):
            statistic = _hotelling(chi_square / size, size, degrees)
            return JointTest(statistic, student.f_tail(statistic, size, degrees - size + 1))
    return JointTest(chi_square / size, student.f_tail(chi_square / size, size, degrees))


def _root_of(covariance: Covariance) -> Array | None:
    """None if it is singular, as it is with fewer clusters than parameters."""
    if not (covariance.variances > 0).all():
        return None
    if covariance.sandwich is None:
        return covariance.root
    try:
        root = np.linalg.cholesky(covariance.sandwich + covariance.root.T @ covariance.root).T
    except np.linalg.LinAlgError:
        return None
    return root if (root.diagonal() ** 2 > SINGULAR * covariance.variances).all() else None


def _hotelling(statistic: float, size: int, degrees: float) -> float:
    """A covariance from few clusters is itself unsure. This is an F with `degrees - size + 1` (Hotelling's T²)."""
    return statistic * (degrees - size + 1) / degrees


@lru_cache(maxsize=256)
def _textbook_holds(size: int, degrees: float) -> bool:
    """Whether the usual F test, with the clusters' degrees of freedom, keeps near its level."""
    low, high = 1.0, student.half_width(degrees) ** 2
    for _ in range(20):  # bisection, for its critical value
        middle = math.sqrt(low * high)
        if student.f_tail(middle, size, degrees) > LEVEL:
            low = middle
        else:
            high = middle
    return student.f_tail(_hotelling(high, size, degrees), size, degrees - size + 1) <= MOST_FALSE_POSITIVES
