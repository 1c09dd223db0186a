"""The built-in losses for numbers.

To add one, write a class with `value`, `slope` and `curvature`, and list it in `names.py`.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from downslope.arrays import Array, namespace
from downslope.costs.base import CorneredLoss, Corners, KinkedLoss, Loss
from downslope.costs.links import LOG, LOGIT, sigmoid
from downslope.errors import InputError

EXACT = 1e-6  # of the target's spread: a residual no larger counts as none


@dataclass(frozen=True)
class Squared(Loss):
    name = "squared"
    description = "the mean squared error"
    quadratic = True
    largest_curvature = 2.0

    def value(self, y: Array, p: Array) -> Array:
        return (y - p) ** 2

    def slope(self, y: Array, p: Array) -> Array:
        return 2 * (p - y)

    def curvature(self, y: Array, p: Array) -> Array:
        return namespace(p).full_like(p, 2.0)

    def value_and_slope(self, y: Array, p: Array) -> tuple[Array, Array]:
        error = p - y
        return error * error, error + error

    def best_constant(self, y: Array, weights: Array) -> float:
        return float(y[0] + (y - y[0]) @ weights / weights.sum())  # exact for a constant

    def correct_slope(self, y: Array, p: Array, change: Array, move: Array) -> tuple[Array, Array]:
        return change, change * change / 4


@dataclass(frozen=True)
class Absolute(CorneredLoss, KinkedLoss):
    name = "absolute"

    def value(self, y: Array, p: Array) -> Array:
        return abs(y - p)

    def slope(self, y: Array, p: Array) -> Array:
        return self._ramp(p - y)

    def curvature(self, y: Array, p: Array) -> Array:
        return self._ramp_slope(p - y)

    def corners(self, y: Array, p: Array) -> Corners:
        return Corners(y, -1.0, 1.0)


@dataclass(frozen=True)
class Quantile(CorneredLoss, KinkedLoss):
    name = "quantile"
    level: float = 0.5

    def value(self, y: Array, p: Array) -> Array:
        return namespace(p).maximum(self.level * (y - p), (self.level - 1) * (y - p))

    def slope(self, y: Array, p: Array) -> Array:
        return self._ramp(p - y) / 2 + (0.5 - self.level)

    def curvature(self, y: Array, p: Array) -> Array:
        return self._ramp_slope(p - y) / 2

    def corners(self, y: Array, p: Array) -> Corners:
        return Corners(y, -self.level, 1 - self.level)

    def best_constant(self, y: Array, weights: Array) -> float:
        return float(np.quantile(y, self.level, weights=weights, method="inverted_cdf"))

    @property
    def quantile_level(self) -> float:
        return self.level

    def mirrored(self) -> Self:
        return replace(self, level=round(1 - self.level, 15))

    @property
    def spec(self) -> str:
        return f"quantile:{self.level!r}"

    @classmethod
    def with_setting(cls, setting: float, written: str) -> Self:
        if not 0 < setting < 1:
            raise InputError(f"A quantile lies between 0 and 1, as in quantile:0.9, not {written!r}.")
        return cls(level=setting)


@dataclass(frozen=True)
class Huber(CorneredLoss):
    """Squared inside delta and absolute outside. A model fixes a missing delta before it descends."""

    name = "huber"
    largest_curvature = 1.0
    delta: Any = None
    is_estimated: bool = field(default=False, compare=False, repr=False)

    def value(self, y: Array, p: Array) -> Array:
        slope = self.slope(y, p)
        return slope * (p - y - slope / 2)

    def slope(self, y: Array, p: Array) -> Array:
        return namespace(p).clip(p - y, -self.delta, self.delta)

    def curvature(self, y: Array, p: Array) -> Array:
        return namespace(p).astype(abs(p - y) <= self.delta, p.dtype)

    def information(self, y: Array, p: Array) -> Array:
        return self.curvature(y, p)  # a wild row tells nothing

    def corners(self, y: Array, p: Array) -> Corners:
        return Corners(y, -self.delta, self.delta, softness=1.0)

    @property
    def is_settled(self) -> bool:
        return self.delta is not None

    @property
    def stand_in(self) -> Loss:
        """Outliers can't pull a median fit, and so can't inflate its residuals."""
        return self if self.is_settled else Absolute()

    def reestimated(self, y: Array, p: Array, weights: Array, n_fitted: int) -> Self:
        """The rows that a median fit passes through say nothing of the noise, unless they are most of the rows."""
        residuals, spread = y - p, self.scale(y)
        exact = abs(residuals) <= EXACT * spread
        if not weights @ ~exact or (weights @ exact > weights.sum() / 2 and exact.sum() > n_fitted):
            return self.with_noise(1e-3 * spread)  # the others are outliers
        return self.with_noise(robust_deviation(residuals[~exact], weights[~exact]))

    def with_noise(self, deviation: float) -> Self:
        """1.345 standard deviations keep 95% of least squares' efficiency on normal noise."""
        if self.is_settled:
            return self
        return replace(self, delta=float(f"{1.345 * deviation:.4g}"), is_estimated=True)

    def notes(self) -> list[str]:
        return [f"Huber's delta is {self.delta:g}, from a robust scale of the residuals."] if self.is_estimated else []

    @property
    def spec(self) -> str:
        return "huber" if self.delta is None else f"huber:{self.delta!r}"

    @classmethod
    def with_setting(cls, setting: float, written: str) -> Self:
        if not 0 < setting < math.inf:
            raise InputError(f"Huber's delta is a number above 0, as in huber:1.5, not {written!r}.")
        return cls(delta=setting)


@dataclass(frozen=True)
class Poisson(Loss):
    name = "poisson"
    link = LOG
    domain = "non-negative"
    dispersion = "known"
    ratio_name = "rate ratio"
    canonical = True
    fades = True

    def value(self, y: Array, p: Array) -> Array:
        return namespace(p).exp(p) - y * p

    def slope(self, y: Array, p: Array) -> Array:
        return namespace(p).exp(p) - y

    def curvature(self, y: Array, p: Array) -> Array:
        return namespace(p).exp(p)

    def perfect(self, y: Array) -> Array:
        xp = namespace(y)
        return y - y * xp.log(xp.where(y > 0, y, 1.0))


@dataclass(frozen=True)
class Binomial(Loss):
    """For the share of trials that succeeded, weighted by their number: the log loss of one trial."""

    name = "binomial"
    description = "the log loss of one trial"
    link = LOGIT
    domain = "proportion"
    dispersion = "known"
    ratio_name = "odds ratio"
    largest_curvature = 0.25
    canonical = True
    fades = True

    def value(self, y: Array, p: Array) -> Array:
        xp = namespace(p)
        return xp.log1p(xp.exp(-abs(p))) + xp.where(p > 0, 1 - y, -y) * p

    def slope(self, y: Array, p: Array) -> Array:
        return (1 - y) * sigmoid(p) - y * sigmoid(-p)  # sigmoid(p) - y, with the digits of a tiny one kept

    def curvature(self, y: Array, p: Array) -> Array:
        return sigmoid(p) * sigmoid(-p)

    def perfect(self, y: Array) -> Array:
        xp = namespace(y)
        return -y * xp.log(xp.where(y > 0, y, 1.0)) - (1 - y) * xp.log(xp.where(y < 1, 1 - y, 1.0))

    def best_constant(self, y: Array, weights: Array) -> float:
        return float(self.link.forward(np.clip(y @ weights / weights.sum(), 1e-9, 1 - 1e-9)))


@dataclass(frozen=True)
class Gamma(Loss):
    """For amounts above 0 whose spread grows in proportion to their mean. It is half the unit deviance."""

    name = "gamma"
    description = "half the mean deviance"
    link = LOG
    domain = "positive"
    ratio_name = "ratio"

    def value(self, y: Array, p: Array) -> Array:
        excess = namespace(p).log(y) - p
        return namespace(p).expm1(excess) - excess

    def slope(self, y: Array, p: Array) -> Array:
        return 1 - y * namespace(p).exp(-p)

    def curvature(self, y: Array, p: Array) -> Array:
        return y * namespace(p).exp(-p)

    @property
    def exposure_power(self) -> float:
        return 1.0


@dataclass(frozen=True)
class Tweedie(Loss):
    """For amounts that are often exactly 0, with variance in proportion to mean**power. Half the unit deviance."""

    name = "tweedie"
    description = "half the mean deviance"
    link = LOG
    domain = "non-negative"
    ratio_name = "ratio"
    fades = True
    power: float = 1.5

    def value(self, y: Array, p: Array) -> Array:
        xp = namespace(p)
        low = 1 - self.power
        high = 2 - self.power
        excess = p - xp.log(xp.where(y > 0, y, 1.0))  # written in this, a close fit keeps its digits
        of_events = y**high * (xp.expm1(high * excess) / high - xp.expm1(low * excess) / low)
        return xp.where(y > 0, of_events, xp.exp(high * p) / high)

    def slope(self, y: Array, p: Array) -> Array:
        rising, falling = self._terms(y, p)
        return rising - falling

    def curvature(self, y: Array, p: Array) -> Array:
        rising, falling = self._terms(y, p)
        return (2 - self.power) * rising + (self.power - 1) * falling

    def _terms(self, y: Array, p: Array) -> tuple[Array, Array]:
        xp = namespace(p)
        return xp.exp((2 - self.power) * p), y * xp.exp((1 - self.power) * xp.where(y > 0, p, 0.0))

    @property
    def exposure_power(self) -> float:
        return self.power - 1  # deviance(y / e, mean / e) = e**(power - 2) deviance(y, mean)

    @property
    def spec(self) -> str:
        return f"tweedie:{self.power!r}"

    @classmethod
    def with_setting(cls, setting: float, written: str) -> Self:
        if not 1 < setting < 2:
            raise InputError(
                f"Tweedie's power lies between 1 and 2, as in tweedie:1.5, not {written!r}. "
                "For 1 use poisson, and for 2 gamma."
            )
        return cls(power=setting)


def robust_deviation(residuals: Array, weights: Array) -> float:
    """The standard deviation of normal noise with the same median size."""
    return float(np.quantile(abs(residuals), 0.5, weights=weights, method="inverted_cdf") / 0.6745)
