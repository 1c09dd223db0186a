"""A curve's cost over some rows. Near any point a curve is a linear model, whose X is its Jacobian: its *tangent*."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.caching import cached_property
from downslope.costs import Loss, Penalty
from downslope.descent import Objective, Point
from downslope.models.curve.model import Curve, raw_of
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian import Curvature, MatrixHessian
from downslope.models.linear.hessian.factoring import Inverse
from downslope.models.linear.hessian.passes import HessianWeights
from downslope.models.linear.passes import LinearPredictor
from downslope.models.linear.subproblem.model import NewtonStep
from downslope.models.linear.subproblem.quadratic_model import QuadraticModel
from downslope.rows import Block, MemoryRows, Rows, add_up
from downslope.rows.mapped import MappedRows

PIECE_ROWS = 16_384  # so that the formula's intermediate values stay in cache
MOST_HELD = 20_000_000  # values of a Jacobian that is kept in memory


def has_smooth_steps(loss: Loss) -> bool:
    """Whether a quadratic model describes the loss well enough for Levenberg-Marquardt."""
    return not (loss.kinked or loss.cornered or loss.opaque)


def tangent_block(curve: Curve, loss: Loss, params: Array, unit: Array | None, block: Block) -> Block:
    """X is the Jacobian of the raw predictions in steps of `unit`, and the offset is those predictions."""
    block = block.on_host()
    values, jacobian = curve.with_jacobian(block.X, params)
    p, rate = raw_of(loss.link, values)
    for factor in (rate, None if unit is None else unit[:, None]):
        if factor is not None:
            jacobian *= factor
    p = p if block.offset is None else p + block.offset
    if block.weights is not None and not block.weights.all():  # such a row is no row, whatever the curve does there
        p, jacobian = np.where(block.weights > 0, p, 0.0), np.where(block.weights > 0, jacobian, 0.0)
    return block._replace(X=jacobian.T, offset=p)


def _sums(curve: Curve, loss: Loss, params: Array, bends: bool, block: Block) -> tuple[Any, ...]:
    """Of the loss and its gradient; then of Gauss-Newton's curvature, and of the predictions' squares, in it."""

    def of_piece(piece: Block) -> tuple[Any, ...]:
        piece = tangent_block(curve, loss, params, None, piece)
        jacobian, p, weights = piece.X.T, piece.offset, piece.weights
        values, slopes = loss.value_and_slope(piece.y, p)
        sums = (
            (values.sum(), jacobian @ slopes) if weights is None else (weights @ values, jacobian @ (weights * slopes))
        )
        if not bends:
            return sums
        h = loss.information(piece.y, p) if has_smooth_steps(loss) and not loss.quadratic else None
        h = weights if h is None else h if weights is None else h * weights
        factor = loss.largest_curvature if loss.quadratic else 1.0
        bent, bent_p = (jacobian, p) if h is None else (jacobian * h, p * h)
        gram = np.array([bent @ line for line in jacobian])  # for so few lines, quicker than one product
        return *sums, factor * gram, factor * (bent_p @ p)

    with np.errstate(all="ignore"):
        return add_up(map(of_piece, block.split(PIECE_ROWS)))


class Measured(Point):
    """A point, with Gauss-Newton's curvature there. Where the loss has no smooth steps, each row curves by 1."""

    objective: "CurveObjective"
    gram: Array
    blur: float  # the mean of curvature times the square of a prediction's rounding

    @cached_property
    def curvature(self) -> Curvature:
        objective, every = self.objective, np.arange(len(self.params))
        rows = Subset(objective.tangent(self.params, held=False), objective.weight, compiled=False)
        loss = objective.loss if has_smooth_steps(objective.loss) else None
        weighting = HessianWeights(LinearPredictor(np.zeros((1, len(every) + 1)), None), loss, expected=True)
        padded = np.zeros((len(every) + 1,) * 2)  # a linear model has a place for an intercept
        padded[:-1, :-1] = self.gram
        hessian = MatrixHessian(rows, weighting, range(1), every, padded, every, np.zeros((0, len(every))))
        return Curvature(rows, weighting, every, [hessian], rows.rows.n_rows, 1.0)

    def step(self, damping: Array, box: Penalty, exact: bool = False) -> NewtonStep:
        """To the minimum of the quadratic model plus sum(damping step²) / 2, within the box."""
        model = QuadraticModel(self.curvature, Penalty(damping, box.l1, box.low, box.high))
        return model.minimise(self.params, self.gradient, 0.0 if exact else 1e-13)

    @cached_property
    def free(self) -> Array:
        """The parameters that are not at a bound."""
        return (self.params > self.objective.box.low) & (self.params < self.objective.box.high)

    @cached_property
    def inverse(self) -> Inverse:
        """Among the free parameters, with lines of zeros for the others."""
        hessian, root = self.curvature.parts[0], np.zeros((len(self.params), int(self.free.sum())))
        assert isinstance(hessian, MatrixHessian)
        if not root.size:
            return Inverse(root, np.zeros(0, bool))
        inverse = hessian.inverse(np.zeros(len(self.params)), self.free)
        root[self.free] = inverse.root
        return Inverse(root, inverse.flat)

    @property
    def unit(self) -> Array:
        """For each parameter, a change that moves the predictions by about 1; 0 if it moves none."""
        sizes = np.sqrt(self.gram.diagonal())
        return np.where(sizes > 1e-140, 1 / sizes, 0.0)


@dataclass(frozen=True, eq=False)
class CurveObjective(Objective):
    curve: Curve
    loss: Loss
    box: Penalty
    rows: Rows
    weight: float

    def at(self, params: Array) -> Measured:
        work = partial(_sums, self.curve, self.loss, params, True)
        cost, gradient, gram, squares = (total / self.weight for total in self.rows.reduce(work))
        point = Measured(params, float(cost) if np.isfinite(cost + gram.sum()) else np.nan, gradient)
        point.objective, point.gram = self, gram
        point.blur = float((4 * EPSILON) ** 2 * (squares + gram.diagonal() @ params**2))
        return point

    def tangent(self, params: Array, unit: Array | None = None, held: bool = True) -> Rows:
        change, rows = partial(tangent_block, self.curve, self.loss, params, unit), self.rows
        if not (held and isinstance(rows, MemoryRows) and rows.n_rows * len(params) <= MOST_HELD):
            return MappedRows(rows, change, len(params))
        rows.passes += 1
        X, offset, first = np.empty((len(params), rows.n_rows)).T, np.empty(rows.n_rows), 0
        for piece in map(change, rows.block.split(PIECE_ROWS)):
            which = slice(first, first := first + len(piece.X))
            X[which], offset[which] = piece.X, piece.offset
        return MemoryRows(rows.block._replace(X=X, offset=offset), rows.n_jobs)


@dataclass(frozen=True, eq=False)
class RuleObjective(Objective):
    """What a named rule descends: the same cost with no curvature, over parameters counted in `unit`."""

    whole: CurveObjective
    unit: Array

    def _mean(self, params: Array, total: Callable[[Any], tuple[Any, ...]], weight: float) -> Point:
        cost, gradient = total(partial(_sums, self.whole.curve, self.whole.loss, self.in_data_units(params), False))
        return Point(params, float(cost / weight), gradient / weight * self.unit)

    def at(self, params: Array) -> Point:
        return self._mean(params, self.whole.rows.reduce, self.whole.weight)

    def in_data_units(self, params: Array) -> Array:
        return params * self.unit

    @cached_property
    def _box(self) -> Penalty:
        return self.whole.box.scaled(1 / self.unit)

    def proximal(self, params: Array, step_size: Callable[[], Array | float]) -> Array:
        return self._box.clip(params)

    def batch_gradients(self, size: int, rng: np.random.Generator) -> Iterator[Callable[[Array], Array]]:
        return (partial(self._batch_gradient, batch) for batch in self.whole.rows.batches(size, rng))

    def _batch_gradient(self, batch: Block, params: Array) -> Array:
        usual_weight = self.whole.weight * batch.X.shape[0] / self.whole.rows.n_rows  # its own would bias the mean
        return self._mean(params, lambda work: work(batch), usual_weight).gradient
