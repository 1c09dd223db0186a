"""A covariance for any fit: the inverse of its penalised curvature, which takes the penalty as a prior (Wahba 1983).

It tells what is beyond chance, and gives a band's width. It isn't reported as a standard error, since it allows neither
for how the penalty and the terms were chosen, nor for noise that is uneven or shared.
"""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.tables.estimates.curvature import InverseCurvature
from downslope.tables.estimates.means import Features
from downslope.tables.estimates.tangent import FittedRows, Tangent


@dataclass(frozen=True, eq=False)
class Posterior:
    features: Features
    inverse: InverseCurvature
    among_outputs: Array  # a root of what multiplies it, for each two outputs
    degrees: float  # of freedom
    places: Array | slice  # in a line of the features' table, of those that it covers
    shift: Array | None = None  # of those features

    @classmethod
    def of(cls, tangent: Tangent, features: Features, places: Array | slice) -> "Posterior":
        rows, curvature = tangent.rows, tangent.curvature
        scale, degrees = rows.working.dispersion * rows.share / rows.weight, np.inf
        if rows.predictor.loss.classes is None:
            shrunk = curvature.inverse.diagonal @ curvature.ridge
            n_rows = rows.block.row_counts().sum() / rows.share
            degrees = max(n_rows - (len(curvature.ridge) - shrunk), 1.0)
            scale *= n_rows / degrees
        return cls(features, curvature.inverse, np.sqrt(scale) * _among_classes(rows), degrees, places, tangent.shift)

    @classmethod
    def flat(cls, rows: FittedRows, features: Features) -> "Posterior | None":
        """With no prior. None if the features are too many."""
        X = features(rows.block.X)
        tangent = Tangent(rows, X, np.zeros((rows.predictor.loss.outputs, X.shape[1] + 1)))
        return cls.of(tangent, features, slice(None)) if tangent.is_invertible else None

    @classmethod
    def of_root(cls, rows: FittedRows, features: Features, root: Array) -> "Posterior":
        """Where the fit has left one: rootᵀ root is the covariance for an output."""
        n_rows = rows.block.row_counts().sum() / rows.share
        degrees = np.inf if rows.predictor.loss.classes else max(n_rows - 1, 1.0)
        return cls(features, InverseCurvature.of_root(root), _among_classes(rows), degrees, slice(None))

    def delta_method(self, gradients: Array, of_loss: Array | float = 0.0) -> tuple[Array, Array]:
        """It takes the loss's own parameters as known."""
        tables = gradients.reshape(len(gradients), len(self.among_outputs), -1)[..., self.places]
        lines = (self.among_outputs @ tables).reshape(-1, tables.shape[-1])
        if self.shift is not None:
            lines[:, :-1] -= lines[:, -1:] * self.shift
        variances = self.inverse.variances(lines).reshape(len(gradients), -1).sum(axis=1)
        return np.sqrt(variances), np.full(len(gradients), self.degrees)


def _among_classes(rows: FittedRows) -> Array:
    """Softmax's curvature is taken as a Kronecker product: the mean of diag(q) - q qᵀ, times the shared one."""
    loss = rows.predictor.loss
    if not loss.coupled:
        return np.eye(loss.outputs)
    chances = loss.predict(rows.raw)
    weighted = chances * rows.block.row_weights()[:, None]
    sizes, directions = np.linalg.eigh(np.diag(weighted.sum(axis=0)) - weighted.T @ chances)
    sizes = np.maximum(sizes[1:] / sizes[1:].mean(), 1e-12)  # the first is that of adding the same to every class
    return np.vstack([np.zeros(loss.outputs), directions[:, 1:].T / np.sqrt(sizes)[:, None]])
