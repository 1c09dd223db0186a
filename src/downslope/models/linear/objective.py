"""A linear model's cost over some rows, as the loop sees it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse, to_numpy
from downslope.costs import Loss, Penalty
from downslope.descent import Epoch, Objective, Point, Rule
from downslope.models.columns import piece_rows
from downslope.models.linear.coordinates import Coordinates, zero_sum
from downslope.models.linear.data import Subset
from downslope.models.linear.epochs import CompiledEpoch, suits_kernel
from downslope.models.linear.passes import Line, loss_and_gradient, predicted
from downslope.models.linear.pieces import shifted
from downslope.rows import Block, MemoryRows
from downslope.rows.coded import is_coded

SMALL_DESIGN = 50_000  # values; a copy of so few costs nothing


class Measured(Point):
    """A point, with what else its pass gave."""

    mean_loss: float
    sag: float
    along: tuple[Any, ...] = ()


@dataclass(eq=False)
class LinearObjective(Objective):
    """The cost includes all of the penalty, and the gradient its quadratic part."""

    rows: Subset
    loss: Loss
    penalty: Penalty  # on the parameters that the descent moves
    coordinates: Coordinates
    #: Given the line, work to do in the same pass as each gradient.
    along: Callable[[Line], Callable[[Block], tuple[Any, ...]]] | None = None

    def line(self, params: Array) -> Line:
        return Line(self.coordinates.table(params), self.coordinates.shift)

    def in_data_units(self, params: Array) -> Array:
        params = self.coordinates.in_data_units(params)
        if not self.loss.coupled:
            return params
        return zero_sum(params, self.loss.outputs, self.penalty.free_for_all(self.loss.outputs)[:-1])

    def at(self, params: Array) -> Measured:
        params = params if self.penalty.is_smooth else self.penalty.clip(params)  # a step may miss a bound by a digit
        line = self.line(params)
        sums = self.rows.sums(line, self.loss, None if self.along is None else self.along(line))
        point = Measured(*self.penalised(params, sums.loss, self.coordinates.pull_back(sums.gradient)))
        point.mean_loss, point.sag, point.along = sums.loss, sums.sag, sums.along
        return point

    def penalised(self, params: Array, cost: float, gradient: Array) -> Point:
        if not self.penalty.shrinks:
            return Point(params, cost, gradient)
        return Point(params, cost + self.penalty.value(params), gradient + self.penalty.l2 * params)

    def slope(self, point: Point, direction: Array) -> float:
        slope = float(point.gradient @ direction)
        if self.penalty.is_smooth:
            return slope
        away = np.where(point.params == 0, abs(direction), np.sign(point.params) * direction)
        return slope + float(self.penalty.l1 @ away)

    def proximal(self, params: Array, step_size: Callable[[], Array | float]) -> Array:
        if self.penalty.is_smooth:
            return params
        return self.penalty.proximal(params, step_size() if self.penalty.l1.any() else 0.0)

    def batch_gradients(self, size: int, rng: np.random.Generator) -> Iterator[Callable[[Array], Array]]:
        return (partial(self._batch_gradient, batch) for batch in self.rows.rows.batches(size, rng))

    def _batch_gradient(self, batch: Block, params: Array) -> Array:
        gradient = loss_and_gradient(batch, self.line(params), self.loss)[1]
        usual_weight = self.rows.weight * batch.X.shape[0] / self.rows.rows.n_rows  # its own would bias the mean
        return self.penalised(params, 0.0, self.coordinates.pull_back(gradient / usual_weight)).gradient

    def compiled_epoch(self, rule: Rule, size: int, most_epochs: int) -> Epoch | None:
        if not suits_kernel(self.rows, self.loss, rule, size, most_epochs):
            return None
        return CompiledEpoch(self.rows, self.loss, self.penalty, self.coordinates, size)

    def batch_curvature(self, params: Array, size: int, rng: np.random.Generator, curvature: float) -> float:
        """A batch of one has its row's own curvature. In a larger one, the other rows dilute that.

        One far-out row can throw a run, and a sample would miss it.
        """
        rows = self.rows.rows
        sharpest = max(rows.map(partial(self._sharpest_row, self.line(params)))) * rows.n_rows / self.rows.weight
        return curvature + max(sharpest + float(self.penalty.l2.max()) - curvature, 0.0) / size

    def _sharpest_row(self, line: Line, block: Block) -> float:
        sharpest = 0.0
        for piece in (Block(*map(to_numpy, piece)) for piece in block.split(1 + piece_rows(block) // 4)):
            bends: Any = self.loss.largest_curvature
            if bends is None:
                bends = self.loss.curvature(piece.y, predicted(piece, line, compiled=False))
                bends = abs(bends).reshape(len(piece.y), -1).max(axis=1)
            own = piece.row_weights() * bends * _squared_lengths(piece.X, self.coordinates)
            sharpest = float(np.max(own, where=np.isfinite(own), initial=sharpest))
        return sharpest

    def for_many_steps(self) -> "LinearObjective":
        rows = self.rows.rows
        if not isinstance(rows, MemoryRows) or rows.n_values > SMALL_DESIGN or self.loss.outputs > 1:
            return self
        plain = isinstance(rows.block.X, np.ndarray) and rows.block.offset is None and rows.block.row_weights().all()
        return SmallObjective(self.rows, self.loss, self.penalty, self.coordinates) if plain else self


def _squared_lengths(X: Matrix, coordinates: Coordinates) -> Array:
    """Of each row as the descent sees it, with the intercept's 1."""
    Z, units = shifted(X, coordinates.shift), coordinates.unit**2
    Z = Z.as_sparse() if is_coded(Z) else Z
    lengths = (Z.multiply(Z) if is_sparse(Z) else Z * Z) @ units[:-1] + units[-1]
    if (centre := coordinates.centre) is None:
        return lengths
    return lengths - 2 * (Z @ (centre * units[:-1])) + centre**2 @ units[:-1]


class SmallObjective(LinearObjective):
    """The tutorials' form, with the design matrix written out. On a few rows, dealing them out is most of the work."""

    @cached_property
    def _written_out(self) -> tuple[Array, Array, Array, Array]:
        X, y = self.rows.block.X, self.rows.block.y
        X = X if self.coordinates.shift is None else X - self.coordinates.shift
        design = np.column_stack([X, np.ones(len(X))]) * self.coordinates.unit
        shares = self.rows.block.row_weights() / self.rows.weight
        return design, y, shares, design * shares[:, None]

    def at(self, params: Array) -> Any:
        design, y, shares, shared_design = self._written_out
        self.rows.rows.passes += 1
        losses, slopes = self.loss.value_and_slope(y, design.dot(params))
        return self.penalised(params, float(losses.dot(shares)), slopes.dot(shared_design))

    def batch_gradients(self, size: int, rng: np.random.Generator) -> Iterator[Callable[[Array], Array]]:
        design, y, _, shared_design = self._written_out

        def gradient(batch: Array, params: Array) -> Array:
            slopes = self.loss.slope(y[batch], design[batch].dot(params))
            return self.penalised(params, 0.0, slopes.dot(shared_design[batch]) * (len(y) / len(batch))).gradient

        self.rows.rows.passes += 1
        order = rng.permutation(len(y))
        return (partial(gradient, order[first : first + size]) for first in range(0, len(order), size))
