"""A model's mean prediction for some rows, as a quantity. Effects, findings and bands are differences of these."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.models.linear.passes import apply_transposed
from downslope.rows import Block
from downslope.tables.estimates.quantities import Estimates, HasErrors, Quantities
from downslope.tables.predictor import Predictor
from downslope.tables.scores.scoring import raw_predictions

STEP = 1e-5  # of a raw prediction's size, for the slope of the way back

#: From X to the derivatives of a row's raw prediction in each parameter but the intercept.
Features = Callable[[Matrix], Matrix]


class Undoes(Protocol):
    """The way back from a transformed target."""

    def predict(self, p: Array, X: Matrix) -> Array: ...


@dataclass(frozen=True, eq=False)
class MeanPredictions:
    """On the prediction's own scale: a number, the second class's probability, or that of each of three or more.

    A classifier that gives no probabilities has scores in their place.
    """

    predictor: Predictor
    way_back: Undoes | None
    features: Features | None  # None if there is no use for gradients
    sources: tuple[HasErrors, ...]  # of errors, the best first

    def of(self, block: Block) -> Quantities:
        weights = block.row_weights()
        return self.weighted_sum(block, weights / weights.sum())

    def estimates(self, quantities: Quantities) -> Estimates:
        return quantities.estimated(*self.sources)

    def contrast(self, first: Block, second: Block) -> Estimates:
        """The mean prediction for the first rows, less that for the second."""
        return self.estimates(self.of(first) - self.of(second))

    def each(self, block: Block) -> Array:
        """Of shape (rows, outputs)."""
        with np.errstate(all="ignore"):
            return self._predicted(raw_predictions(self.predictor, block), block.X)

    def weighted_sum(self, block: Block, weights: Array) -> Quantities:
        predicted = self.of_each(block)
        with np.errstate(all="ignore"):
            return Quantities.joined([predicted.sum(weights, output) for output in range(predicted.raw.shape[1])])

    def of_each(self, block: Block) -> "Predicted":
        with np.errstate(all="ignore"):
            raw = raw_predictions(self.predictor, block)
            return Predicted(self, block.X, raw.reshape(len(raw), -1), self._predicted(raw, block.X))

    def _predicted(self, raw: Array, X: Matrix) -> Array:
        loss = self.predictor.loss
        means = loss.predict(raw) if raw.ndim > 1 else loss.link.inverse(raw)
        return (self.way_back.predict(means, X) if self.way_back else means).reshape(len(raw), -1)

    def slopes(self, predicted: "Predicted", output: int) -> Array:
        """The derivatives of one output's prediction in the raw ones, of shape (rows, outputs)."""
        loss, raw, values = self.predictor.loss, predicted.raw, predicted.values
        if raw.shape[1] > 1:
            unit = np.eye(raw.shape[1])[output]
            return (
                values[:, [output]] * (unit - values) if loss.gives_probabilities else np.broadcast_to(unit, raw.shape)
            )
        if self.way_back:
            step = STEP * (abs(raw) + STEP * abs(raw).max() + np.finfo(float).tiny)
            above, below = (self._predicted((raw + own)[:, 0], predicted.X) for own in (step, -step))
            return (above - below) / (2 * step)
        return np.ones_like(values) if loss.link.rate is None else 1 / loss.link.rate(values)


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

    def sum(self, weights: Array, output: int) -> Quantities:
        value = np.array([weights @ self.values[:, output]])
        if self._features is None:
            return Quantities(value, np.zeros((1, 0)))
        gradient = apply_transposed(self._features, weights[:, None] * self.means.slopes(self, output))
        return Quantities(value, gradient.reshape(1, -1))

    def raw_sum(self, weights: Array, output: int) -> Quantities:
        value = np.array([weights @ self.raw[:, output]])
        if self._features is None:
            return Quantities(value, np.zeros((1, 0)))
        gradient = np.zeros((self.raw.shape[1], self._features.shape[1] + 1))
        gradient[output] = apply_transposed(self._features, weights)[0]
        return Quantities(value, gradient.reshape(1, -1))
