"""Ordered classes by cumulative logits: P(y <= k) = sigmoid(threshold k - p). The target is 0, 1, 2, ..."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from downslope.arrays import Array
from downslope.costs.links import LOGIT, sigmoid, sigmoid_slope, softplus
from downslope.costs.parametric import Derivatives, ParametricLoss


@dataclass(frozen=True)
class Ordinal(ParametricLoss):
    """All classes share one raw prediction, so a solver meets it as a loss for numbers, and `classes` is None.

    A row's class lies between two thresholds. Its probability is sigmoid(above) sigmoid(below) (1 - exp(-gap)), where
    p is `above` the lower one and `below` the upper one, and they are `gap` apart.
    """

    name = "ordinal"
    description = "the log loss"
    link = LOGIT
    dispersion = "known"
    ratio_name = "odds ratio"
    for_classes_only = True
    gives_probabilities = True
    has_thresholds = True
    largest_curvature = 0.5
    fades = True
    unimodal = unimodal_if_penalised = True  # it is convex in the thresholds and coefficients together
    n_classes: int = 2

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(f"threshold[{k}]" for k in range(1, self.n_classes))

    @property
    def _edges(self) -> Array:
        return np.array([-np.inf, *self.point, np.inf])

    def _distances(self, y: Array, p: Array) -> tuple[Array, Array, Array]:
        """Each row's class, `above` and `below`."""
        own, edges = np.asarray(y).astype(np.intp), self._edges
        return own, p - edges.take(own), edges[1:].take(own) - p

    def value(self, y: Array, p: Array) -> Array:
        own, above, below = self._distances(y, p)
        return softplus(-above) + softplus(-below) - np.log(-np.expm1(-np.diff(self._edges))).take(own)

    def slope(self, y: Array, p: Array) -> Array:
        _, above, below = self._distances(y, p)
        return sigmoid(-below) - sigmoid(-above)

    def curvature(self, y: Array, p: Array) -> Array:
        _, above, below = self._distances(y, p)
        return sigmoid_slope(above) + sigmoid_slope(below)

    def information(self, y: Array, p: Array) -> Array:
        return self.curvature(y, p)

    def slope_variance(self, y: Array, p: Array) -> Array:
        return self.curvature(y, p)

    def perfect(self, y: Array) -> Array:
        """Halfway between its thresholds, a class has the probability tanh(gap / 4)."""
        return -np.log(np.tanh(np.diff(self._edges) / 4)).take(np.asarray(y).astype(np.intp))

    def best_constant(self, y: Array, weights: Array) -> float:
        return float(np.mean(self.point - self._marginal_logits(y, weights)))

    def recedes(self, y: Array) -> Array:
        return 1.0 * (y == self.n_classes - 1) - (y == 0)

    def predict(self, p: Array) -> Array:
        return np.exp(self._log_probabilities(p))

    def class_scores(self, p: Array) -> Array:
        return p - self.point[0] if self.n_classes == 2 else self._log_probabilities(p)

    def _log_probabilities(self, p: Array) -> Array:
        return -self.value(np.arange(self.n_classes), p[:, None])

    def derivatives(self, y: Array, p: Array, weights: Array) -> Derivatives:
        own, above, below = self._distances(y, p)
        rows, size = np.arange(len(p)), self.n_classes
        repulsion = 1 / np.expm1(np.diff(self._edges))  # minus the derivative of -log(1 - exp(-gap))
        of_lower, of_upper = sigmoid_slope(above), sigmoid_slope(below)
        scores, crossed = np.zeros((2, len(p), size + 1))
        scores[rows, own] = sigmoid(-above) + repulsion.take(own)
        scores[rows, own + 1] = -sigmoid(-below) - repulsion.take(own)
        crossed[rows, own] = -of_lower
        crossed[rows, own + 1] = -of_upper
        gaps = np.diff(np.eye(size + 1), axis=0)
        stiffness = np.bincount(own, weights, size) * repulsion * (1 + repulsion)
        curvature = gaps.T * stiffness @ gaps - np.diag(weights @ crossed)
        return Derivatives(scores[:, 1:-1], crossed[:, 1:-1], curvature[1:-1, 1:-1])

    def started(self, y: Array, weights: Array) -> Self:
        return self if self.point else self.at(self._marginal_logits(y, weights))

    def _marginal_logits(self, y: Array, weights: Array) -> Array:
        totals = np.bincount(np.asarray(y).astype(np.intp), weights, self.n_classes)
        totals[totals == 0] = weights.mean() / 2  # a sample may lack a class
        return np.log(np.cumsum(totals)[:-1] / np.cumsum(totals[::-1])[-2::-1])

    @property
    def is_valid(self) -> bool:
        return super().is_valid and bool((np.diff(self.point) > 0).all())
