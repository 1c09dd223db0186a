"""The 95% interval around an estimate."""

import math

import numpy as np

NORMAL = 1.959963984540054


def half_width(degrees_of_freedom: float | None) -> float:
    """In standard errors: the 97.5% point of Student's t, or of the normal where the noise's scale is known."""
    n = degrees_of_freedom
    if n is None or n > 1e5:
        return NORMAL + (NORMAL**3 + NORMAL) / (4 * n) if n else NORMAL
    if n < 1:
        return math.nan
    height = math.exp(math.lgamma((n + 1) / 2) - math.lgamma(n / 2)) / math.sqrt(n * math.pi)

    def density(t: np.ndarray | float) -> np.ndarray:
        return height * np.exp(-(n + 1) / 2 * np.log1p(t * t / n))

    nodes, weights = np.polynomial.legendre.leggauss(48)
    t = NORMAL
    for _ in range(12):  # Newton's method on the area from 0 to t, which is concave: it can't overshoot
        t += (0.475 - t / 2 * weights @ density(t / 2 * (nodes + 1))) / density(t)
    return float(t)
