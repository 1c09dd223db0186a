"""The built-in losses. Each sees a row's target y and raw prediction p, and never X.

To add one, write a class with `value`, `slope` and `curvature`, and list it in `names.py`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from downslope.arrays import Array, namespace
from downslope.errors import InputError


@dataclass(frozen=True)
class Loss(ABC):
    """`p` has shape (rows,), or (rows, outputs) for several classes. Values always have shape (rows,)."""

    name: ClassVar[str]
    convex: ClassVar[bool] = True
    #: The most that `curvature` can be, where there is such a bound.
    largest_curvature: ClassVar[float | None] = None
    #: Whether a row's loss can go on falling as its prediction runs to infinity, so that no minimum may exist.
    fades: ClassVar[bool] = False

    classes: int | None = field(default=None, kw_only=True)  # None for a numeric target

    @abstractmethod
    def value(self, y: Array, p: Array) -> Array: ...

    @abstractmethod
    def slope(self, y: Array, p: Array) -> Array:
        """The derivative in p."""

    @abstractmethod
    def curvature(self, y: Array, p: Array) -> Array:
        """The second derivative in p."""

    def value_and_slope(self, y: Array, p: Array) -> tuple[Array, Array]:
        return self.value(y, p), self.slope(y, p)

    def perfect(self, y: Array) -> Array | float:
        """Each row's lowest possible loss."""
        return 0.0

    def best_constant(self, y: Array, weights: Array) -> Array | float:
        """Roughly the best prediction that is the same for every row: where a fit starts."""
        return float(np.median(y))

    def scale(self, y: Array) -> float:
        """A change of p that matters."""
        deviations = abs(y - np.sort(y)[len(y) // 2])
        return float(np.sort(deviations)[3 * len(y) // 4] or deviations.mean() or abs(y[0]) or 1.0)

    def predict(self, p: Array) -> Array:
        """What a raw prediction stands for: a number, or the probability of each class."""
        return p

    def check_targets(self, lowest: float, highest: float) -> None:  # noqa: B027
        """Refuse targets that this loss has no meaning for."""

    @property
    def outputs(self) -> int:
        return self.classes if self.classes is not None and self.classes > 2 else 1

    @property
    def spec(self) -> str:
        """The text that `make_loss` turns back into this loss."""
        return self.name


@dataclass(frozen=True)
class KinkedLoss(Loss):
    """A loss whose slope jumps. `slope` and `curvature` are those of the loss averaged over p ± width.

    `value` is always the true loss. At width 0 the slope is a subgradient.
    """

    width: float = 0.0

    def smoothed(self, width: float) -> "KinkedLoss":
        return replace(self, width=width)

    def corner(self, y: Array, p: Array) -> Array:
        """Where the kink is, for predictions shaped like p."""
        return y

    def _ramp(self, distance: Array) -> Array:
        """Rises from -1 to 1 as `distance` crosses zero."""
        xp = namespace(distance)
        return xp.clip(distance / self.width, -1.0, 1.0) if self.width else xp.sign(distance)

    def _ramp_slope(self, distance: Array) -> Array:
        xp = namespace(distance)
        return xp.astype(abs(distance) < self.width, distance.dtype) / (self.width or 1.0)


@dataclass(frozen=True)
class Squared(Loss):
    name = "squared"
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
        return float(y @ weights / weights.sum())


@dataclass(frozen=True)
class Absolute(KinkedLoss):
    name = "absolute"

    def value(self, y: Array, p: Array) -> Array:
        return abs(y - p)

    def slope(self, y: Array, p: Array) -> Array:
        return self._ramp(p - y)

    def curvature(self, y: Array, p: Array) -> Array:
        return self._ramp_slope(p - y)


@dataclass(frozen=True)
class Quantile(KinkedLoss):
    name = "quantile"
    level: float = 0.5

    def value(self, y: Array, p: Array) -> Array:
        return namespace(p).maximum(self.level * (y - p), (self.level - 1) * (y - p))

    def slope(self, y: Array, p: Array) -> Array:
        return self._ramp(p - y) / 2 + (0.5 - self.level)

    def curvature(self, y: Array, p: Array) -> Array:
        return self._ramp_slope(p - y) / 2

    @property
    def spec(self) -> str:
        return f"quantile:{self.level!r}"


@dataclass(frozen=True)
class Huber(Loss):
    """Squared inside delta and absolute outside. A model fixes a missing delta before it descends."""

    name = "huber"
    largest_curvature = 1.0
    delta: Any = None

    def value(self, y: Array, p: Array) -> Array:
        slope = self.slope(y, p)
        return slope * (p - y - slope / 2)

    def slope(self, y: Array, p: Array) -> Array:
        return namespace(p).clip(p - y, -self.delta, self.delta)

    def curvature(self, y: Array, p: Array) -> Array:
        return namespace(p).astype(abs(p - y) <= self.delta, p.dtype)

    @property
    def spec(self) -> str:
        return "huber" if self.delta is None else f"huber:{self.delta!r}"


def huber_delta(residuals: Array, weights: Array, noise: float = 0.0) -> float:
    """1.345 robust standard deviations, which keeps 95% of least squares' efficiency on normal noise."""
    sizes = abs(residuals)
    counted = (sizes > noise) & (weights > 0)  # rows that are fitted exactly give no scale
    if not counted.any():
        return noise or 1.0
    return float(1.345 * np.quantile(sizes[counted], 0.5, weights=weights[counted], method="inverted_cdf") / 0.6745)


@dataclass(frozen=True)
class Poisson(Loss):
    name = "poisson"
    fades = True

    def value(self, y: Array, p: Array) -> Array:
        return namespace(p).exp(p) - y * p

    def slope(self, y: Array, p: Array) -> Array:
        return namespace(p).exp(p) - y

    def curvature(self, y: Array, p: Array) -> Array:
        return namespace(p).exp(p)

    def best_constant(self, y: Array, weights: Array) -> float:
        return float(np.log(y @ weights / weights.sum() or 1 / len(y)))

    def scale(self, y: Array) -> float:
        return 1.0

    def perfect(self, y: Array) -> Array:
        xp = namespace(y)
        return y - y * xp.log(xp.where(y > 0, y, 1.0))

    def predict(self, p: Array) -> Array:
        return namespace(p).exp(p)

    def check_targets(self, lowest: float, highest: float) -> None:
        if lowest < 0:
            raise InputError(f"The poisson loss is for counts, but the target goes down to {lowest:g}.")
        if highest == 0:
            raise InputError("The poisson loss needs some events, but the target is 0 in every row.")
