"""A fitted linear model: plain numbers that predict."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.costs import Loss, Penalty
from downslope.descent import Descent
from downslope.models.columns import refuse_non_finite
from downslope.models.linear.data import Subset
from downslope.models.linear.data.scaling import Coordinates
from downslope.models.linear.passes import LinearPredictor, raw_predictions
from downslope.models.linear.path.result import PenaltyPath
from downslope.models.linear.sgd.objective import RuleObjective
from downslope.rows import Block, MemoryRows, single_threaded_blas
from downslope.rows.tensors import rows_of
from downslope.rows.threads import joined, thread_count

THREADED_FROM = 2_000_000  # multiplications; fewer are done before another thread has woken


@dataclass(frozen=True, eq=False)
class LinearModel:
    coefficients: Array  # (outputs, columns)
    intercept: Array  # (outputs,)
    loss: Loss

    @classmethod
    def from_params(cls, params: Array, n_columns: int, loss: Loss) -> "LinearModel":
        """All coefficients, output by output, then the intercepts if there are any."""
        coefficients, intercept = params[: loss.outputs * n_columns].copy(), params[loss.outputs * n_columns :].copy()
        return cls(
            coefficients.reshape(loss.outputs, -1), intercept if len(intercept) else np.zeros(loss.outputs), loss
        )

    @property
    def params(self) -> Array:
        return np.append(self.coefficients, self.intercept)

    def raw(self, X: Matrix, n_jobs: int | None = 1) -> Array:
        """Before any link: of shape (rows,), or (rows, outputs) for three or more classes. It starts no threads."""
        return raw_predictions(X, LinearPredictor(np.column_stack([self.coefficients, self.intercept]), None))

    def answers(
        self, X: Matrix, then: Callable[[Array], Array], names: Sequence[str] | None, n_jobs: int | None
    ) -> Array:
        """`then(raw(X))` in a single read of X, on all threads. NaN or infinity in X shows in `raw`, and is refused."""

        def of_block(block: Block) -> Array | None:
            with np.errstate(all="ignore"):
                finite = math.isfinite((raw := self.raw(block.X)).sum())
            return then(raw) if finite else None

        rows = rows_of(Block(X), n_jobs)
        if rows.n_values * len(self.intercept) < THREADED_FROM:
            parts: list[Any] = [of_block(Block(X))]
        else:
            with single_threaded_blas():
                parts = list(rows.map(of_block))
        if any(part is None for part in parts):
            refuse_non_finite(rows, names)
            return then(self.raw(X))  # which has overflowed
        return joined(parts, 0, thread_count(n_jobs)) if parts[1:] else parts[0]

    def predict(self, X: Matrix, offset: Array | None = None) -> Array:
        """Numbers, or for the logistic loss each class's probability."""
        raw = self.raw(X)
        return self.loss.predict(raw if offset is None else raw + offset)


@dataclass(frozen=True, eq=False)
class LinearFit:
    model: LinearModel
    descent: Descent
    has_intercept: bool
    penalty: Penalty
    constant: Array  # each of these three says, for every column, whether it is so
    redundant: Array
    separating: Array
    notes: list[str]
    l1: float = 0.0  # the strengths used on every column, whether given, chosen or weak
    l2: float = 0.0
    penalty_path: PenaltyPath | None = None  # if one of them was "auto"
    warm: Any = None  # the `Warm` that a later fit can start from

    @property
    def penalised(self) -> Array:
        """For every column, whether l1 or l2 shrinks it."""
        return ((self.penalty.l2 > 0) | (self.penalty.l1 > 0))[: len(self.constant)]

    @property
    def at_bound(self) -> Array:
        """Shaped like the coefficients."""
        return at_bound(self.model, self.penalty, self.constant)


def at_bound(model: LinearModel, penalty: Penalty, constant: Array) -> Array:
    low, high = (end.reshape(len(model.intercept), -1)[:, :-1] for end in (penalty.low, penalty.high))
    return ((model.coefficients <= low) | (model.coefficients >= high)) & ~constant


class CostFunction:
    """A fit's cost, penalty included, on some rows and at any parameters in the data's units: what figures draw."""

    def __init__(self, rows: MemoryRows, fit: LinearFit) -> None:
        penalty = Penalty.quadratic(fit.penalty.l2) + Penalty.lasso(fit.penalty.l1)  # it is drawn beyond any bounds too
        self.coordinates = Coordinates(np.append(np.ones(rows.n_columns, bool), fit.has_intercept))
        objective = RuleObjective(Subset.of(rows.block, rows.n_jobs), fit.model.loss, penalty, self.coordinates)
        self.objective = objective.for_many_steps()

    def __call__(self, params: Array) -> Array:
        """At one point, or at each of a stack of them."""
        points = np.asarray(params, dtype=float)
        with np.errstate(all="ignore"):
            costs = [self.objective.at(self.coordinates.from_data_units(point)).cost for point in np.atleast_2d(points)]
        return np.reshape(costs, points.shape[:-1])

    def gradient(self, params: Array) -> Array:
        point = self.objective.at(self.coordinates.from_data_units(np.asarray(params, dtype=float)))
        return self.coordinates.in_data_units(point.gradient + self.objective.penalty.l1 * np.sign(point.params))
