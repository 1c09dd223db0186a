"""Counts whose variance is mean + mean² / theta.

It is written in alpha = 1 / theta, so that Poisson's loss is the plain case alpha = 0 and no digits are lost near it.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from downslope.arrays import Array
from downslope.costs.links import LOG
from downslope.costs.parametric import Derivatives, ParametricLoss

STIRLING = (0, 1 / 12, 0, -1 / 360, 0, 1 / 1260, 0, -1 / 1680, 0, 1 / 1188)  # log Γ(z)'s tail, in powers of 1 / z
STIRLING_FROM = 10
LOG_RATIO = tuple((-1) ** n / (n + 1) for n in range(10))  # log(1 + x) / x
SERIES_BELOW = 0.01
MOST_TABULATED = 2**14


@dataclass(frozen=True)
class NegativeBinomial(ParametricLoss):
    name = "negative_binomial"
    link = LOG
    domain = "non-negative"
    dispersion = "known"
    ratio_name = "rate ratio"
    has_positive_parameters = True
    fades = True

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return ("theta",)

    @property
    def alpha(self) -> float:
        return self.point[0]

    def value(self, y: Array, p: Array) -> Array:
        return self.value_and_slope(y, p)[0]

    def slope(self, y: Array, p: Array) -> Array:
        mean = np.exp(p)
        return (mean - y) / (1 + self.alpha * mean)

    def value_and_slope(self, y: Array, p: Array) -> tuple[Array, Array]:
        mean = np.exp(p)
        excess = self.alpha * mean
        of_mean = (y + 1 / self.alpha) * np.log1p(excess) if self.alpha else mean
        return of_mean - y * p + _of_counts(y, self.alpha, 0), (mean - y) / (1 + excess)

    def curvature(self, y: Array, p: Array) -> Array:
        mean = np.exp(p)
        return mean * (1 + self.alpha * y) / (1 + self.alpha * mean) ** 2

    def perfect(self, y: Array) -> Array:
        return np.where(y > 0, self.value(y, np.log(np.where(y > 0, y, 1.0))), 0.0)

    def recedes(self, y: Array) -> Array:
        return np.where(y == 0, -1.0, 0.0)

    def derivatives(self, y: Array, p: Array, weights: Array) -> Derivatives:
        mean = np.exp(p)
        damped = mean / (1 + self.alpha * mean)
        _, first, second = _log_ratio(self.alpha * mean)
        first_of_counts, second_of_counts = _of_counts(y, self.alpha, slice(1, 3))
        scores = y * damped + mean * mean * first + first_of_counts
        curvatures = mean * mean * mean * second - y * damped * damped + second_of_counts
        crossed = (y - mean) * damped / (1 + self.alpha * mean)
        return Derivatives(scores[:, None], crossed[:, None], np.array([[weights @ curvatures]]))

    def started(self, y: Array, weights: Array) -> Self:
        if self.point:
            return self
        mean = np.average(y, weights=weights) or 1.0
        variance = np.average((y - mean) ** 2, weights=weights)
        return self.at(np.array([math.log1p(max(variance - mean, 0.0) / mean**2) / 2]))  # the columns will explain some

    def for_null_model(self) -> Self:
        """Deviances are compared at one theta."""
        return self

    @property
    def limits(self) -> tuple[Array, Array]:
        return np.zeros(1), np.full(1, np.inf)

    @property
    def parameters(self) -> dict[str, float]:
        return {"theta": 1 / self.alpha if self.alpha else math.inf}

    def with_parameters(self, values: Array) -> Self:
        with np.errstate(divide="ignore"):
            return super().with_parameters(1 / values)

    @property
    def rates(self) -> Array:
        return -np.square([self.parameters["theta"]])

    def notes(self) -> list[str]:
        if self.alpha:
            return super().notes()
        return [
            "theta is infinite: the counts vary no more than Poisson counts would, so they aren't overdispersed. This "
            "is the limiting fit, which is that of the poisson loss."
        ]


def _series(coefficients: tuple[float, ...], x: Array) -> Array:
    """A power series and its first two derivatives."""
    n = np.arange(len(coefficients))
    table = [coefficients, np.roll(n * coefficients, -1), np.roll(n * (n - 1) * coefficients, -2)]
    return np.asarray(table @ np.vander(x, len(n), increasing=True).T)


def _log_ratio(x: Array) -> Array:
    """log(1 + x) / x and its first two derivatives, which near 0 are differences of nearly equal numbers."""
    with np.errstate(divide="ignore", invalid="ignore"):
        inverse = 1 / (1 + x)
        value = np.log1p(x) / x
        first = (inverse - value) / x
        found = np.array([value, first, -(inverse * inverse + 2 * first) / x])
    if (small := x < SERIES_BELOW).any():
        found[:, small] = _series(LOG_RATIO, x[small])
    return found


def _of_counts(y: Array, alpha: float, order: int | slice) -> Array:
    """The part of the loss that no prediction changes, or its derivatives of this order in alpha."""
    y = np.asarray(y)
    if y.size and 0 <= y.min() <= (most := y.max()) < MOST_TABULATED and ((whole := y.astype(np.intp)) == y).all():
        return _tabulated(alpha, 2 ** int(most).bit_length())[order].take(whole, axis=-1)
    distinct, places = np.unique(y, return_inverse=True)
    return _count_terms(distinct, alpha)[order].take(places, axis=-1)


@lru_cache(maxsize=8)
def _tabulated(alpha: float, size: int) -> Array:
    """`_count_terms` of the first whole numbers. From k to k + 1 the loss gains log(1 + k) - log(1 + alpha k)."""
    counts = np.arange(size - 1.0)
    gains = -_log_linear(counts, alpha)
    gains[0] += np.log1p(counts)
    return np.cumulative_sum(gains, axis=1, include_initial=True)


def _count_terms(y: Array, alpha: float) -> Array:
    terms = -_log_rising(y, alpha)
    terms[0] += _log_rising(y, 1.0)[0]  # log y!
    return terms


def _log_rising(y: Array, alpha: float) -> Array:
    """log(Γ(y + theta) / Γ(theta) / theta**y) and its first two derivatives in alpha.

    Γ(z) = Γ(z + 1) / z raises theta to where Stirling's series is exact.
    """
    growth = 1 + STIRLING_FROM * alpha
    value, first, second = _by_stirling(y, alpha / growth)
    found = np.array([value, first / growth**2, second / growth**4 - 2 * STIRLING_FROM * first / growth**3])
    steps = np.arange(float(STIRLING_FROM))[:, None]
    found += y * _log_linear(np.array([float(STIRLING_FROM)]), alpha)
    return np.asarray(found + (_log_linear(steps, alpha) - _log_linear(steps + y, alpha)).sum(axis=1))


def _log_linear(c: Array, alpha: float) -> Array:
    """log(1 + alpha c) and its first two derivatives."""
    first = c / (1 + alpha * c)
    return np.array([np.log1p(alpha * c), first, -first * first])


def _by_stirling(y: Array, alpha: float) -> Array:
    ratio, inverse = _log_ratio(alpha * y), 1 / (1 + alpha * y)
    of_sum = _series(STIRLING, alpha * inverse)  # 1 / (theta + y) = alpha * inverse
    of_theta = _series(STIRLING, np.array([alpha]))
    terms = [
        y * (ratio[0] - 1) + of_sum[0],
        y**2 * ratio[1] + of_sum[1] * inverse**2,
        y**3 * ratio[2] + of_sum[2] * inverse**4 - 2 * y * of_sum[1] * inverse**3,
    ]
    return np.asarray(np.array(terms) + (y - 0.5) * _log_linear(y, alpha) - of_theta)
