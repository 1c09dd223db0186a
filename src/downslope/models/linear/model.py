"""A fitted linear model: plain numbers that predict."""

from dataclasses import dataclass, field

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.costs import Loss
from downslope.descent import Descent
from downslope.models.linear.passes import Line, raw_predictions


@dataclass(frozen=True, eq=False)
class LinearModel:
    coefficients: Array  # (outputs, columns)
    intercept: Array  # (outputs,)
    loss: Loss

    def raw(self, X: Matrix) -> Array:
        """The prediction before any link: shape (rows,), or (rows, outputs) for three or more classes."""
        return raw_predictions(X, Line(np.column_stack([self.coefficients, self.intercept]), None))

    def predict(self, X: Matrix, offset: Array | None = None) -> Array:
        """Numbers, or for the logistic loss each class's probability."""
        raw = self.raw(X)
        return self.loss.predict(raw if offset is None else raw + offset)


@dataclass(frozen=True, eq=False)
class LinearFit:
    model: LinearModel
    descent: Descent
    has_intercept: bool
    constant: Array  # each of these says, for every column, whether it is so
    redundant: Array
    separating: Array
    penalised: Array
    notes: list[str] = field(default_factory=list)
