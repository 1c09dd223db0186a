"""A model's mean prediction for some rows, as a quantity. Effects, findings and bands are differences of these."""

from collections.abc import Callable
from dataclasses import dataclass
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
        with np.errstate(all="ignore"):
            raw = raw_predictions(self.predictor, block)
            predictions = self._predicted(raw, block.X)
            if self.features is None:
                return Quantities(weights @ predictions, np.zeros((predictions.shape[1], 0)))
            features = self.features(block.X)
            slopes = self._slopes(raw, predictions, block.X)
            gradients = [apply_transposed(features, weights[:, None] * own).ravel() for own in slopes]
            return Quantities(weights @ predictions, np.array(gradients))

    def _predicted(self, raw: Array, X: Matrix) -> Array:
        loss = self.predictor.loss
        means = loss.predict(raw) if raw.ndim > 1 else loss.link.inverse(raw)
        return (self.way_back.predict(means, X) if self.way_back else means).reshape(len(raw), -1)

    def _slopes(self, raw: Array, predictions: Array, X: Matrix) -> list[Array]:
        """For each output's prediction, its derivatives in the raw ones, of shape (rows, outputs)."""
        loss = self.predictor.loss
        if raw.ndim > 1:
            units = np.eye(raw.shape[1])
            if not loss.gives_probabilities:
                return [np.broadcast_to(unit, raw.shape) for unit in units]
            return [predictions[:, [k]] * (unit - predictions) for k, unit in enumerate(units)]
        if self.way_back:
            step = STEP * (abs(raw) + STEP * abs(raw).max() + np.finfo(float).tiny)
            return [(self._predicted(raw + step, X) - self._predicted(raw - step, X)) / (2 * step[:, None])]
        return [np.ones_like(predictions) if loss.link.rate is None else 1 / loss.link.rate(predictions)]
