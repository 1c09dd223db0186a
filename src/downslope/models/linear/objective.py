"""A linear model's cost over some rows, as the loop sees it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss, Softmax
from downslope.descent import Objective, Point
from downslope.models.linear.curvature_passes import Bending, hessians
from downslope.models.linear.passes import Line, loss_and_gradient
from downslope.rows import Block, MemoryRows, Rows

SMALL_DESIGN = 50_000  # values; a copy of so few costs nothing
MOST_MEASURED_ALONG = 150  # parameters; up to here, their Hessian costs a cluster less than another round trip


@dataclass(frozen=True)
class Coordinates:
    """The descent moves as if each column were (x - shift - centre) / scale. X itself is never changed."""

    free: Array  # which columns take part, then whether the intercept does
    shift: Array | None = None  # subtracted from each value, inside the pass
    centre: Array | None = None  # folded into the intercept instead, which keeps sparse rows sparse
    scale: Array | None = None

    @cached_property
    def unit(self) -> Array:
        if self.scale is None:
            return self.free.astype(float)
        return self.free / np.append(np.where(self.free[:-1], self.scale, 1.0), 1.0)

    def table(self, params: Array) -> Array:
        """Coefficients and intercept for the shifted columns. Leading axes, such as a path's, are kept."""
        table = params.reshape(*params.shape[:-1], -1, len(self.free)) * self.unit
        if self.centre is not None:
            table[..., -1] -= table[..., :-1] @ self.centre
        return table

    def pull_back(self, gradient: Array) -> Array:
        """The chain rule through `table`."""
        if self.centre is not None:
            gradient = gradient - gradient[:, -1:] * np.append(self.centre, 0.0)
        return (gradient * self.unit).ravel()

    def in_data_units(self, params: Array) -> Array:
        """All coefficients, output by output, then the intercepts."""
        table = self.table(params)
        coefficients = table[..., :-1].reshape(*params.shape[:-1], -1) + 0.0  # adding 0 turns -0 into 0
        if not self.free[-1]:
            return coefficients
        intercepts = table[..., -1] if self.shift is None else table[..., -1] - table[..., :-1] @ self.shift
        return np.concatenate([coefficients, intercepts], axis=-1)

    def from_data_units(self, params: Array) -> Array:
        n_columns = len(self.free) - 1
        outputs = len(params) // (n_columns + self.free[-1])
        coefficients = params[: outputs * n_columns].reshape(outputs, n_columns) * self.free[:-1]
        intercepts = params[outputs * n_columns :] if self.free[-1] else np.zeros(outputs)
        for moved in (self.shift, self.centre):
            intercepts = intercepts if moved is None else intercepts + coefficients @ moved
        scaled = coefficients if self.scale is None else coefficients * self.scale
        return np.column_stack([scaled, intercepts]).ravel()


class Penalty(NamedTuple):
    """sum(l2 w²) / 2 + sum(l1 |w|), with a number for each column and 0 for the intercept."""

    l2: Array
    l1: Array

    @property
    def applies(self) -> Array:
        return (self.l2 > 0) | (self.l1 > 0)


@dataclass(eq=False)
class LinearObjective(Objective):
    rows: Rows
    weight: float  # of all the rows
    perfect: float  # the cost of a perfect fit
    loss: Loss
    coordinates: Coordinates
    penalty: Penalty
    compiled: bool = False

    def __post_init__(self) -> None:
        def on_params(strength: Array) -> Array | None:
            return np.tile(strength, self.loss.outputs) if strength.any() else None

        self.l2 = on_params(self.penalty.l2 * self.coordinates.unit**2)
        self.l1 = on_params(self.penalty.l1 * self.coordinates.unit)
        #: The Hessians to measure along with every gradient, if any; and the parameters and result of the last ones.
        self.along: Bending | None = None
        self._measured: tuple[Array | None, Any] = None, None

    @property
    def least_damping(self) -> float:
        """As a share of the curvature: enough that rounding can't push a step far along a flat direction."""
        return 1e-16 if self.penalty.l2[:-1][self.coordinates.free[:-1]].all() else 1e-12

    def line(self, params: Array) -> Line:
        return Line(self.coordinates.table(params), self.coordinates.shift)

    def in_data_units(self, params: Array) -> Array:
        params = self.coordinates.in_data_units(params)
        return zero_sum(params, self.loss, ~self.penalty.applies[:-1]) if isinstance(self.loss, Softmax) else params

    def at(self, params: Array) -> Point:
        work = partial(loss_and_gradient, line=self.line(params), loss=self.loss, compiled=self.compiled)
        if self.along is not None:
            work = partial(_with_hessians, work, self.along._replace(line=self.line(params)))
        summed, gradient, *measured = self.rows.reduce(work)
        self._measured = (params if measured else None), measured
        return self.penalised(params, summed / self.weight, self.coordinates.pull_back(gradient / self.weight))

    @property
    def can_measure_along(self) -> bool:
        return self.rows.remote and len(self.coordinates.free) * self.loss.outputs <= MOST_MEASURED_ALONG

    def hessians(self, params: Array, bending: Bending) -> tuple[Any, ...]:
        """Once a cluster has been asked for them, they come along with every gradient, which saves round trips."""
        if self._measured[0] is params:
            return tuple(self._measured[1])
        if self.can_measure_along:
            self.along = bending
        return self.rows.reduce(partial(hessians, bending=bending))

    def penalised(self, params: Array, cost: float, gradient: Array) -> Point:
        if self.l2 is not None:
            pull = self.l2 * params
            cost, gradient = cost + float(pull @ params) / 2, gradient + pull
        if self.l1 is not None:
            cost += float(self.l1 @ abs(params))
        return Point(params, cost, gradient)

    def penalty_at(self, params: Array) -> float:
        return self.penalised(params, 0.0, 0 * params).cost

    def batch_gradients(self, size: int, rng: np.random.Generator) -> Iterator[Callable[[Array], Array]]:
        return (partial(self._batch_gradient, batch) for batch in self.rows.batches(size, rng))

    def _batch_gradient(self, batch: Block, params: Array) -> Array:
        _, gradient = loss_and_gradient(batch, self.line(params), self.loss)
        usual_weight = self.weight * batch.X.shape[0] / self.rows.n_rows  # the batch's own would bias the mean
        return self.penalised(params, 0.0, self.coordinates.pull_back(gradient / usual_weight)).gradient

    def on(self, rows: MemoryRows) -> "LinearObjective":
        """The same cost over other rows."""
        weights = rows.block.row_weights()
        perfect = float(np.sum(self.loss.perfect(rows.block.y) * weights) / weights.sum())
        return replace(self, rows=rows, weight=float(weights.sum()), perfect=perfect)

    def for_many_steps(self) -> "LinearObjective":
        rows = self.rows
        if not isinstance(rows, MemoryRows) or rows.n_values > SMALL_DESIGN or self.loss.outputs > 1:
            return self
        plain = isinstance(rows.block.X, np.ndarray) and rows.block.offset is None and rows.block.row_weights().all()
        return (
            SmallObjective(rows, self.weight, self.perfect, self.loss, self.coordinates, self.penalty)
            if plain
            else self
        )


def zero_sum(params: Array, loss: Softmax, columns: Array) -> Array:
    """The same probabilities, with the intercepts and these columns' coefficients summing to zero over the classes."""
    coefficients, intercepts = np.split(params, [loss.outputs * len(columns)], axis=-1)
    table = coefficients.reshape(*params.shape[:-1], loss.outputs, -1)
    table = table - table.mean(axis=-2, keepdims=True) * columns
    intercepts = intercepts - intercepts.sum(axis=-1, keepdims=True) / loss.outputs
    return np.concatenate([table.reshape(coefficients.shape), intercepts], axis=-1)


def _with_hessians(work: Callable[[Block], tuple[Any, ...]], bending: Bending, block: Block) -> tuple[Any, ...]:
    return *work(block), *hessians(block, bending)


class SmallObjective(LinearObjective):
    """The tutorials' form, with the design matrix written out. On a few rows, dealing them out is most of the work."""

    rows: MemoryRows

    def __post_init__(self) -> None:
        super().__post_init__()
        X, self.y = self.rows.block[:2]
        X = X if self.coordinates.shift is None else X - self.coordinates.shift
        self.design = np.column_stack([X, np.ones(len(X))]) * self.coordinates.unit
        self.shares = self.rows.block.row_weights() / self.weight
        self.shared_design = self.design * self.shares[:, None]
        self.plain = self.l1 is None and self.l2 is None

    def at(self, params: Array) -> Point:
        self.rows.passes += 1
        losses, slopes = self.loss.value_and_slope(self.y, self.design.dot(params))
        cost, gradient = float(losses.dot(self.shares)), slopes.dot(self.shared_design)
        return Point(params, cost, gradient) if self.plain else self.penalised(params, cost, gradient)

    def batch_gradients(self, size: int, rng: np.random.Generator) -> Iterator[Callable[[Array], Array]]:
        def gradient(batch: Array, params: Array) -> Array:
            slopes = self.loss.slope(self.y[batch], self.design[batch].dot(params))
            mean = slopes.dot(self.shared_design[batch]) * (len(self.y) / len(batch))
            return self.penalised(params, 0.0, mean).gradient

        self.rows.passes += 1
        order = rng.permutation(len(self.y))
        return (partial(gradient, order[first : first + size]) for first in range(0, len(order), size))
