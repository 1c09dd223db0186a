"""A quantile's loss has no curvature but at its corner. The residuals' density there takes its place (Powell)."""

from statistics import NormalDist

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss


def is_quantile(loss: Loss) -> bool:
    return loss.cornered and loss.kinked and not loss.opaque and loss.classes is None


def level_and_variance(loss: Loss) -> tuple[float, float]:
    """The share of rows below the fit, and the variance of a row's slope."""
    _, lowest, highest, _ = loss.corners(np.zeros(1), np.zeros(1))
    return float(-lowest / (highest - lowest)), float(-lowest * highest)


def band(residuals: Array, weights: Array, level: float, n: float, rank: int) -> float:
    """How near the fit a row must lie to count toward the density. Hall and Sheather's rule gives the share that do.

    The fit passes through `rank` rows, which are there whatever the density.
    """
    normal = NormalDist()
    z = normal.inv_cdf(level)
    half = (1.96**2 * 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1) / n) ** (1 / 3)
    share = min(2 * half + rank / n, 1.0)
    return float(np.quantile(abs(residuals), share, weights=weights, method="inverted_cdf")) * (1 + 1e-9)
