"""A model's mean prediction for some rows, as a quantity. Effects, findings and bands are differences of these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.caching import cached_property
from downslope.costs import Loss
from downslope.costs.parametric import ParametricLoss
from downslope.models.linear.passes import apply_transposed
from downslope.rows import Block
from downslope.tables.estimates.quantities import Estimates, HasErrors, Quantities
from downslope.tables.predictor import Predictor
from downslope.tables.scores.scoring import raw_predictions

STEP = 1e-5  # of a raw prediction's size, for the slope of the way back

#: From X to the derivatives of a row's raw prediction in each parameter but the intercept.
Features = Callable[[Matrix], Matrix]


def has_ranks(loss: Loss) -> bool:
    """Whether it is for three or more ordered classes."""
    return loss.has_thresholds and len(loss.parameter_names) > 1


class Undoes(Protocol):
    """The way back from a transformed target."""

    def predict(self, p: Array, X: Matrix) -> Array: ...


@dataclass(frozen=True, eq=False)
class MeanPredictions:
    """On the prediction's own scale: a number, the second class's probability, or that of each of three or more.

    A classifier that gives no probabilities has scores in their place. Three or more ordered classes have their mean
    rank, counted from 1, unless they are wanted `by_class`.
    """

    predictor: Predictor
    way_back: Undoes | None
    features: Features | None  # None if there is no use for gradients
    sources: tuple[HasErrors, ...]  # of errors, the best first
    by_class: bool = False

    @property
    def n_outputs(self) -> int:
        loss = self.predictor.loss
        return len(loss.parameter_names) + 1 if self.by_class and has_ranks(loss) else loss.outputs

    def estimates(self, quantities: Quantities) -> Estimates:
        return quantities.estimated(*self.sources)

    def each(self, block: Block) -> Array:
        """Of shape (rows, outputs)."""
        with np.errstate(all="ignore"):
            return self._predicted(raw_predictions(self.predictor, block), block.X)

    def weighted_sum(self, block: Block, weights: Array) -> Quantities:
        predicted = self.of_each(block)
        with np.errstate(all="ignore"):
            return Quantities.joined([predicted.sums(weights[None], output) for output in range(self.n_outputs)])

    def of_each(self, block: Block) -> "Predicted":
        with np.errstate(all="ignore"):
            raw = raw_predictions(self.predictor, block)
            return Predicted(self, block.X, raw.reshape(len(raw), -1), self._predicted(raw, block.X))

    def _predicted(self, raw: Array, X: Matrix, loss: Loss | None = None) -> Array:
        loss = loss or self.predictor.loss
        means = loss.predict(raw)
        if has_ranks(loss):
            means = means if self.by_class else means @ np.arange(1, means.shape[1] + 1)
        elif means.ndim > raw.ndim:
            means = means[:, 1]
        return (self.way_back.predict(means, X) if self.way_back else means).reshape(len(raw), -1)

    def slopes(self, predicted: "Predicted", output: int) -> Array:
        """The derivatives of one output's prediction in the raw ones, of shape (rows, outputs)."""
        loss, raw, values = self.predictor.loss, predicted.raw, predicted.values
        if raw.shape[1] > 1:
            unit = np.eye(raw.shape[1])[output]
            return (
                values[:, [output]] * (unit - values) if loss.gives_probabilities else np.broadcast_to(unit, raw.shape)
            )
        if self.way_back or loss.has_thresholds:
            step = STEP * (abs(raw) + STEP * abs(raw).max() + np.finfo(float).tiny)
            above, below = (self._predicted((raw + own)[:, 0], predicted.X) for own in (step, -step))
            return (above - below)[:, [output]] / (2 * step)
        return np.ones_like(values) if loss.link.rate is None else 1 / loss.link.rate(values)

    def loss_slopes(self, predicted: "Predicted") -> Array | None:
        """The predictions' derivatives in the loss's own parameters, of shape (rows, outputs, parameters)."""
        loss, raw = self.predictor.loss, predicted.raw[:, 0]
        if not isinstance(loss, ParametricLoss) or loss.opaque:  # a user's parameters have no part in a prediction
            return None
        slopes = []
        for move, rate in zip(STEP * np.eye(len(loss.point)), loss.rates, strict=True):
            above, below = (self._predicted(raw, predicted.X, loss.at(loss.point + own)) for own in (move, -move))
            slopes.append((above - below) / (2 * STEP * rate))
        return np.stack(slopes, axis=-1)


@dataclass(frozen=True, eq=False)
class Predicted:
    """Some rows' predictions, of shape (rows, outputs). Any weighted sum of one output's is a quantity."""

    means: MeanPredictions
    X: Matrix
    raw: Array
    values: Array

    @cached_property
    def _features(self) -> Matrix | None:
        return None if self.means.features is None else self.means.features(self.X)

    @cached_property
    def _loss_slopes(self) -> Array | None:
        return self.means.loss_slopes(self)

    def sums(self, weights: Array, output: int) -> Quantities:
        """One for each line of weights."""
        values = weights @ self.values[:, output]
        if self._features is None:
            return Quantities(values, np.zeros((len(values), 0)))
        factors = weights.T[:, :, None] * self.means.slopes(self, output)[:, None]  # (rows, lines, outputs)
        gradients = apply_transposed(self._features, factors.reshape(len(factors), -1))
        of_loss = None if self._loss_slopes is None else weights @ self._loss_slopes[:, output]
        return Quantities(values, gradients.reshape(len(values), -1), of_loss)

    def raw_sums(self, weights: Array, output: int) -> Quantities:
        values = weights @ self.raw[:, output]
        if self._features is None:
            return Quantities(values, np.zeros((len(values), 0)))
        gradients = np.zeros((len(values), self.raw.shape[1], self._features.shape[1] + 1))
        gradients[:, output] = apply_transposed(self._features, weights.T)
        return Quantities(values, gradients.reshape(len(values), -1))
