"""Losses for classes. The target y is each row's class: 0, 1, 2, ..."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, namespace
from downslope.costs.base import CorneredLoss, Corners, KinkedLoss, Loss, per_row
from downslope.costs.links import LOGIT, sigmoid, sigmoid_slope, softplus


def is_class(y: Array, p: Array) -> Array:
    """Shaped like p: 1 where the output belongs to the row's own class, else 0. One output stands for class 1."""
    if p.ndim == 1:
        return y
    xp = namespace(p)
    return xp.astype(y[:, None] == xp.arange(p.shape[1], device=p.device), p.dtype)


def _signs(y: Array, p: Array) -> Array:
    return 2 * is_class(y, p) - 1


def _divergence(chance: Array, change: Array) -> Array:
    """A class's part of a bound on the Kullback-Leibler divergence, cross-entropy's Fenchel gap."""
    xp = namespace(change)
    return change * change / (2 * xp.clip(xp.minimum(chance, chance + change), 1e-300, None))


@dataclass(frozen=True)
class ClassLoss(Loss):
    for_classes_only = True
    classes: int = 2

    @classmethod
    def for_classes(cls, count: int) -> "ClassLoss":
        return cls(classes=count)

    def best_constant(self, y: Array, weights: Array) -> Array | float:
        if not self.fades:
            return 0.0
        totals = np.bincount(y.astype(int), weights, minlength=self.classes)
        logs = np.log(np.where(totals > 0, totals, totals.sum() / len(y) / 2))
        return logs[1] - logs[0] if self.outputs == 1 else logs - logs.mean()

    def scale(self, y: Array) -> float:
        return 1.0


@dataclass(frozen=True)
class Logistic(ClassLoss):
    name = "logistic"
    description = "the log loss"
    link = LOGIT
    dispersion = "known"
    ratio_name = "odds ratio"
    gives_probabilities = True
    largest_curvature = 0.25
    canonical = True
    fades = True

    @classmethod
    def for_classes(cls, count: int) -> ClassLoss:
        return cls() if count == 2 else Softmax(classes=count)

    def value(self, y: Array, p: Array) -> Array:
        return softplus((1 - 2 * y) * p)

    def slope(self, y: Array, p: Array) -> Array:
        """sigmoid(p) - y, written so that it neither overflows nor loses a tiny value."""
        away = 1 - 2 * y
        return away * sigmoid(away * p)

    def value_and_slope(self, y: Array, p: Array) -> tuple[Array, Array]:
        """Both from one exponential."""
        xp = namespace(p)
        away = 1 - 2 * y
        wrong, size = away * p, abs(p)
        small = xp.exp(-size)
        value = (wrong + size) / 2 + xp.log1p(small)
        return value, away * xp.maximum(small, xp.sign(wrong)) / (1 + small)  # the maximum is 1 on the wrong side

    def curvature(self, y: Array, p: Array) -> Array:
        return sigmoid_slope(p)

    def curvature_beside(self, y: Array, p: Array, slope: Array) -> Array:
        chance = abs(slope)  # of the other class
        return chance * (1 - chance)

    def correct_slope(self, y: Array, p: Array, change: Array, move: Array) -> tuple[Array, Array]:
        xp = namespace(p)
        yes = sigmoid(p)
        no = sigmoid(-p)
        change = xp.clip(change, -yes / 2, no / 2)
        return change, _divergence(yes, change) + _divergence(no, -change)

    def predict(self, p: Array) -> Array:
        return namespace(p).stack([sigmoid(-p), sigmoid(p)], axis=1)


@dataclass(frozen=True)
class Softmax(ClassLoss):
    """Cross-entropy for three or more classes. Its Hessian in p is diag(q) - q qᵀ for the probabilities q."""

    name = "logistic"
    description = "the log loss"
    dispersion = "known"
    gives_probabilities = True
    largest_curvature = 0.5
    coupled = True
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

    def correct_slope(self, y: Array, p: Array, change: Array, move: Array) -> tuple[Array, Array]:
        xp = namespace(p)
        chances = self.predict(p)
        change = xp.maximum(change, -chances / 2)
        change = change - chances * xp.sum(change, axis=1, keepdims=True)  # they must still add up to 1
        return change, per_row(_divergence(chances, change))

    def predict(self, p: Array) -> Array:
        xp = namespace(p)
        odds = xp.exp(p - xp.max(p, axis=1, keepdims=True))
        return odds / xp.sum(odds, axis=1, keepdims=True)


@dataclass(frozen=True)
class Hinge(ClassLoss, CorneredLoss, KinkedLoss):
    name = "hinge"

    def value(self, y: Array, p: Array) -> Array:
        return per_row(namespace(p).clip(1 - _signs(y, p) * p, 0.0, None))

    def slope(self, y: Array, p: Array) -> Array:
        signs = _signs(y, p)
        return -signs * (1 + self._ramp(1 - signs * p)) / 2

    def curvature(self, y: Array, p: Array) -> Array:
        return self._ramp_slope(1 - _signs(y, p) * p) / 2

    def corners(self, y: Array, p: Array) -> Corners:
        """At a margin of 1, on the row's own side."""
        own = is_class(y, p)
        return Corners(2 * own - 1, -own, 1 - own)


@dataclass(frozen=True)
class SquaredHinge(ClassLoss, CorneredLoss):
    name = "squared_hinge"
    dispersion = None
    largest_curvature = 2.0

    def _shortfall(self, y: Array, p: Array) -> Array:
        return namespace(p).clip(1 - _signs(y, p) * p, 0.0, None)

    def value(self, y: Array, p: Array) -> Array:
        return per_row(self._shortfall(y, p) ** 2)

    def slope(self, y: Array, p: Array) -> Array:
        return -2 * _signs(y, p) * self._shortfall(y, p)

    def curvature(self, y: Array, p: Array) -> Array:
        return 2 * namespace(p).astype(self._shortfall(y, p) > 0, p.dtype)

    def corners(self, y: Array, p: Array) -> Corners:
        xp = namespace(p)
        signs = _signs(y, p)
        endless = -signs * xp.inf
        return Corners(signs, xp.clip(endless, None, 0.0), xp.clip(endless, 0.0, None), softness=0.5)
