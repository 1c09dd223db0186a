"""Student's t distribution and its kin, for intervals and p-values. Infinite degrees of freedom give the normal."""

import math
from functools import lru_cache

NORMAL = 1.959963984540054


def p_value(t: float, degrees: float) -> float:
    """The chance of a value at least this far from 0, on either side."""
    if math.isnan(t) or not degrees > 0:
        return math.nan
    if abs(t) > 1e100 or abs(t) < 1e-100:
        return float(abs(t) < 1)
    if degrees > 1e5:
        z = abs(t) if math.isinf(degrees) else math.sqrt((degrees - 0.5) * math.log1p(t * t / degrees))
        return math.erfc(z / math.sqrt(2))
    x, rest, a = degrees / (degrees + t * t), t * t / (degrees + t * t), degrees / 2
    return _beta_share(x, rest, a, 0.5) if x < (a + 1) / (a + 2.5) else 1 - _beta_share(rest, x, 0.5, a)


@lru_cache(maxsize=4096)
def half_width(degrees: float) -> float:
    """Of a 95% interval, in standard errors."""
    if degrees > 1e5:
        return NORMAL + (NORMAL**3 + NORMAL) / (4 * degrees)
    if not degrees >= 1:
        return math.nan
    height = math.exp(math.lgamma((degrees + 1) / 2) - math.lgamma(degrees / 2)) / math.sqrt(degrees * math.pi)
    t, step = NORMAL, 1.0
    while step > 1e-10 * t:  # Newton's method on the tails' area, which is convex: it can't overshoot
        step = (p_value(t, degrees) - 0.05) / (2 * height * (1 + t * t / degrees) ** (-(degrees + 1) / 2))
        t += step
    return t


def chi_square_tail(statistic: float, degrees: float) -> float:
    """The chance of a larger one, by Wilson and Hilferty's cube root, which is nearly normal."""
    variance = 2 / (9 * degrees)
    z = ((statistic / degrees) ** (1 / 3) - 1 + variance) / math.sqrt(variance)
    return math.erfc(z / math.sqrt(2)) / 2


def f_tail(statistic: float, size: int, degrees: float) -> float:
    """The chance of a larger F. With infinite `degrees`, size times F is a chi-square."""
    if size == 1:
        return p_value(math.sqrt(statistic), degrees)
    if not 1e-100 < statistic < 1e100:
        return float(statistic < 1) if statistic >= 0 else math.nan
    if degrees > 1e8:
        half, powers = size * statistic / 2, [size / 2 - step for step in range(1, size // 2 + 1)]
        terms = (math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
        return min(sum(terms) + (math.erfc(math.sqrt(half)) if size % 2 else 0.0), 1.0)
    total, a, b = degrees + size * statistic, degrees / 2, size / 2
    x, rest = degrees / total, size * statistic / total
    return _beta_share(x, rest, a, b) if x < (a + 1) / (a + b + 2) else 1 - _beta_share(rest, x, b, a)


def _beta_share(x: float, rest: float, a: float, b: float) -> float:
    """The regularised incomplete beta function, by its continued fraction (Lentz's method). `rest` is 1 - x."""
    front = math.exp(a * math.log(x) + b * math.log(rest) + math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)) / a
    fraction, above, below = 1.0, 1.0, 0.0
    for step in range(1, 2000):
        m = step // 2
        term = x * (-(a + m) * (a + b + m) if step % 2 else m * (b - m)) / ((a + step - 1) * (a + step))
        above, below = 1 + term / above or 1e-300, 1 / (1 + term * below or 1e-300)
        fraction *= above * below
        if abs(above * below - 1) < 1e-15:
            break
    return front / fraction
