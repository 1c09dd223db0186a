"""The coordinates that a network learns in: inputs, outputs and cost all of about size 1."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, Matrix, beside, is_sparse
from downslope.costs import IDENTITY, Loss
from downslope.costs.probing import LossProfile
from downslope.descent import falls_for_ever
from downslope.models.columns import Columns
from downslope.models.network.layers import unpack
from downslope.rows import Block


@dataclass(frozen=True, eq=False)
class Scaling:
    """The network sees (x - mean) * stretch, and its output o stands for the prediction centre + spread * o."""

    sizes: tuple[int, ...]  # the number of columns, then of each layer's units
    mean: Array
    stretch: Array  # 0 for a constant column
    centre: Array
    spread: float
    unit: float  # of the cost

    @classmethod
    def plain(cls, sizes: tuple[int, ...]) -> "Scaling":
        return cls(sizes, np.zeros(sizes[0]), np.ones(sizes[0]), np.zeros(sizes[-1]), 1.0, 1.0)

    def input_size(self, columns: Columns) -> float:
        """The mean sum of squares of a row's inputs."""
        return float(np.sum((columns.variance + (columns.mean - self.mean) ** 2) * self.stretch**2))

    def inputs(self, X: Matrix) -> Matrix:
        if is_sparse(X):
            values = (X.data - self.mean[X.indices]) * self.stretch[X.indices]
            return type(X)((values, X.indices, X.indptr), shape=X.shape)
        centred = X - beside(X, self.mean)
        centred *= beside(X, self.stretch)
        return centred

    def in_data_units(self, params: Array) -> Array:
        if params.ndim > 1:
            return np.array([self.in_data_units(entry) for entry in params])
        params = params.astype(float)
        layers = unpack(params, self.sizes)
        (first_weights, first_biases), (last_weights, last_biases) = layers[0], layers[-1]
        first_weights *= self.stretch[:, None]
        first_biases -= self.mean @ first_weights
        last_weights *= self.spread
        last_biases[:] = self.centre + self.spread * last_biases
        return params

    def from_data_units(self, params: Array) -> Array:
        params = params.astype(float)
        layers = unpack(params, self.sizes)
        (first_weights, first_biases), (last_weights, last_biases) = layers[0], layers[-1]
        last_biases[:] = (last_biases - self.centre) / self.spread
        last_weights /= self.spread
        first_biases += self.mean @ first_weights
        first_weights /= np.where(self.stretch > 0, self.stretch, np.inf)[:, None]
        return params

    def outputs_from(self, other: "Scaling", params: Array) -> Array:
        """Parameters that were for `other`, with a last layer that makes the same predictions here."""
        params = params.copy()
        weights, biases = unpack(params, self.sizes)[-1]
        weights *= other.spread / self.spread
        biases[:] = (other.centre - self.centre + other.spread * biases.astype(float)) / self.spread
        return params

    def penalty_in_data_units(self, penalty: Array) -> Array:
        units = self.in_data_units((penalty > 0) * 1.0)
        return np.divide(penalty * self.unit, units**2, out=np.zeros(len(units)), where=units != 0)


def scale_columns(columns: Columns, sparse: bool, categorical: Array | None) -> tuple[Array, Array]:
    """Each column's mean and stretch."""
    mean, size = columns.mean, columns.spread
    if sparse:  # zeros have to stay zeros, and a rare column's standard deviation is far below its values' size
        has_zeros = (columns.lowest <= 0) & (columns.highest >= 0)
        usual = np.fmin(columns.root_mean_square**2 / abs(mean), np.maximum(-columns.lowest, columns.highest))
        mean = np.where(has_zeros, 0.0, mean)
        size = np.where(has_zeros, usual, size)
    if categorical is not None:
        size = np.where(categorical, 1.0, size)
    return mean, np.where(columns.constant, 0.0, 1 / size)


def scale_output(loss: Loss, targets: Block) -> tuple[Array, float, float]:
    """The best constant prediction, how far predictions range about it, and what the cost can lose over that range."""
    y = targets.y
    shares = targets.weights / targets.weights.sum()
    offset = targets.offset
    if loss.gives_probabilities:
        logs = np.log(np.bincount(y.astype(int), shares, max(2, loss.outputs)) + 0.1 / len(y))
        return logs[1:] - logs[0] if loss.outputs == 1 else logs - logs.mean(), 1.0, 1.0
    # Probing also refuses a loss that is of no use.
    profile = LossProfile(loss, y, shares, [], constants=True) if loss.opaque else None
    if loss.classes is not None:
        return np.zeros(loss.outputs), 1.0, 1.0

    middle, spread = _middle_and_spread(y - offset, shares, robust=not loss.quadratic)
    below, on_target, above = (shares @ loss.value(y, y + side * spread) for side in (-1, 0, 1))
    holds_a_link = loss.link != IDENTITY or below < on_target or above < on_target  # so p isn't in y's units
    if holds_a_link:
        middle, spread = 0.0, 1.0
    if profile is not None:
        middle = profile.constant
    loss = loss.smoothed(1e-4 * spread)
    if not loss.quadratic:
        middle = _best_constant(lambda constant: float(shares @ loss.slope(y, constant + offset)), middle, spread)
    wrong = middle if np.ptp(y) else middle + spread
    unit = float(np.sqrt(shares @ loss.slope(y, wrong + offset) ** 2)) * spread / 2  # the variance, if squared
    return np.array([middle]), spread, unit if 0 < unit < np.inf else 1.0


def is_unbounded(loss: Loss, targets: Block, scaled: Scaling) -> bool:
    """Whether a user's loss keeps falling as every prediction moves one way. No penalty holds the last bias."""
    if not loss.opaque or loss.classes is not None:
        return False

    def losses(distance: float) -> Array:
        return loss.value(targets.y, np.full_like(targets.y, scaled.centre[0] + distance * scaled.spread))

    def is_unbounded_toward(way: int) -> bool:
        if falls_for_ever(lambda distance: float(targets.weights @ losses(way * (1 + distance))), 4.0, 2e6):
            return True
        over_an_edge = not np.isfinite(losses(way * 1e-3)).all()
        return over_an_edge and bool((losses(0) < losses(-way * 1e-3)).all())

    return is_unbounded_toward(-1) or is_unbounded_toward(1)


def _middle_and_spread(values: Array, shares: Array, robust: bool) -> tuple[float, float]:
    if not np.ptp(values):
        return float(values[0]), abs(float(values[0])) or 1.0
    if robust:
        median = _quantile(values, shares, 0.5)
        apart = abs(values - median)
        return median, _quantile(apart, shares * (apart > 0), 0.75)
    return (mean := float(shares @ values)), float(np.sqrt(shares @ (values - mean) ** 2))


def _best_constant(slope_at: Callable[[float], float], start: float, spread: float) -> float:
    """Bisection: step downhill in growing steps until the slope turns, and then in shrinking ones."""
    step = -spread * float(np.sign(np.nan_to_num(slope_at(start))))
    turned = False
    centre = start
    for _ in range(40):
        if slope_at(centre + step) * step < 0:
            centre += step
        else:
            turned = True
        step *= 0.5 if turned else 2
    return centre if turned else start


def _quantile(values: Array, weights: Array, level: float) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
