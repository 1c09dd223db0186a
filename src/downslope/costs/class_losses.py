"""Losses for classes. The target y is each row's class: 0, 1, 2, ..."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, namespace
from downslope.costs.losses import KinkedLoss, Loss


def is_class(y: Array, p: Array) -> Array:
    """Shaped like p: 1 where the output belongs to the row's own class, else 0. One output stands for class 1."""
    if p.ndim == 1:
        return y
    xp = namespace(p)
    return xp.astype(y[:, None] == xp.arange(p.shape[1], device=p.device), p.dtype)


def _signs(y: Array, p: Array) -> Array:
    return 2 * is_class(y, p) - 1


def _per_row(values: Array) -> Array:
    """Each class against the rest, summed into one loss."""
    return values if values.ndim == 1 else namespace(values).sum(values, axis=1)


def _sigmoid(z: Array) -> Array:
    xp = namespace(z)
    small = xp.exp(-abs(z))  # never overflows
    return xp.where(z >= 0, 1.0, small) / (1 + small)


@dataclass(frozen=True)
class ClassLoss(Loss):
    classes: int = 2

    def corner(self, y: Array, p: Array) -> Array:
        """Where a hinge bends: at a margin of 1, on the row's own side."""
        return _signs(y, p)

    def best_constant(self, y: Array, weights: Array) -> Array | float:
        if not self.fades:
            return 0.0
        totals = np.bincount(y.astype(int), weights, minlength=self.classes)
        logs = np.log(np.where(totals > 0, totals, weights.mean() / 2))
        return logs[1] - logs[0] if self.outputs == 1 else logs - logs.mean()

    def scale(self, y: Array) -> float:
        return 1.0


@dataclass(frozen=True)
class Logistic(ClassLoss):
    name = "logistic"
    largest_curvature = 0.25
    fades = True

    def value(self, y: Array, p: Array) -> Array:
        return self.value_and_slope(y, p)[0]

    def slope(self, y: Array, p: Array) -> Array:
        return self.value_and_slope(y, p)[1]

    def value_and_slope(self, y: Array, p: Array) -> tuple[Array, Array]:
        """log(1 + exp(wrong)) and sigmoid(p) - y, written so that neither overflows nor loses a tiny value."""
        xp, away = namespace(p), 1 - 2 * y
        wrong = away * p
        excess = xp.clip(wrong, 0.0, None)
        small = xp.exp(-abs(p))
        return excess + xp.log1p(small), away * xp.exp(wrong - excess) / (1 + small)

    def curvature(self, y: Array, p: Array) -> Array:
        small = namespace(p).exp(-abs(p))
        return small / (1 + small) ** 2

    def predict(self, p: Array) -> Array:
        return namespace(p).stack([_sigmoid(-p), _sigmoid(p)], axis=1)


@dataclass(frozen=True)
class Softmax(ClassLoss):
    """Cross-entropy for three or more classes. Its Hessian in p is diag(q) - q qᵀ for the probabilities q."""

    name = "logistic"
    largest_curvature = 0.5
    fades = True
    classes: int = 3

    def value(self, y: Array, p: Array) -> Array:
        return self.value_and_slope(y, p)[0]

    def slope(self, y: Array, p: Array) -> Array:
        return self.value_and_slope(y, p)[1]

    def value_and_slope(self, y: Array, p: Array) -> tuple[Array, Array]:
        xp = namespace(p)
        own = is_class(y, p)
        p = p - xp.max(p, axis=1, keepdims=True)
        own_p = xp.sum(own * p, axis=1)
        rivals = (1 - own) * xp.exp(p)  # kept apart from the row's own class, so that a tiny loss keeps its digits
        rivals_total = xp.sum(rivals, axis=1)
        total = rivals_total + xp.exp(own_p)
        value = xp.log1p(rivals_total + xp.expm1(own_p)) - own_p
        return value, (rivals - own * rivals_total[:, None]) / total[:, None]

    def curvature(self, y: Array, p: Array) -> Array:
        """The Hessian's diagonal, q (1 - q)."""
        probabilities = self.predict(p)
        return probabilities * (1 - probabilities)

    def predict(self, p: Array) -> Array:
        xp = namespace(p)
        odds = xp.exp(p - xp.max(p, axis=1, keepdims=True))
        return odds / xp.sum(odds, axis=1, keepdims=True)


@dataclass(frozen=True)
class Hinge(ClassLoss, KinkedLoss):
    name = "hinge"

    def value(self, y: Array, p: Array) -> Array:
        return _per_row(namespace(p).clip(1 - _signs(y, p) * p, 0.0, None))

    def slope(self, y: Array, p: Array) -> Array:
        signs = _signs(y, p)
        return -signs * (1 + self._ramp(1 - signs * p)) / 2

    def curvature(self, y: Array, p: Array) -> Array:
        return self._ramp_slope(1 - _signs(y, p) * p) / 2


@dataclass(frozen=True)
class SquaredHinge(ClassLoss):
    name = "squared_hinge"
    largest_curvature = 2.0

    def _shortfall(self, y: Array, p: Array) -> Array:
        return namespace(p).clip(1 - _signs(y, p) * p, 0.0, None)

    def value(self, y: Array, p: Array) -> Array:
        return _per_row(self._shortfall(y, p) ** 2)

    def slope(self, y: Array, p: Array) -> Array:
        return -2 * _signs(y, p) * self._shortfall(y, p)

    def curvature(self, y: Array, p: Array) -> Array:
        return 2 * namespace(p).astype(self._shortfall(y, p) > 0, p.dtype)
