"""The samples that a descent opens on, and whose shape stands for that of all rows. Each is measured at most once."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from downslope.costs import KinkedLoss, Loss, Poisson, Squared
from downslope.models.linear.objective import LinearObjective
from downslope.models.linear.problem import Problem
from downslope.models.linear.shape import FullShape, Shape
from downslope.rows import MemoryRows


class Samples:
    def __init__(self, problem: Problem, objective: LinearObjective) -> None:
        self.problem, self.objective = problem, objective
        self.least_squares = isinstance(objective.loss, Squared)  # whose shape is its curvature

    def to_open_on(self) -> list[MemoryRows]:
        """The smallest first."""
        sample, loss = self.problem.sample, self.objective.loss
        if sample is None or not _can_start_from(sample, loss):
            return []
        smallest = self.shape.rows
        assert isinstance(smallest, MemoryRows)
        kinked = isinstance(loss, KinkedLoss) and loss.convex  # its steps cost more than its rows do
        use_both = smallest is not sample and not kinked and _can_start_from(smallest, loss)
        return [smallest, sample] if use_both else [sample]

    def cost_on(self, sample: MemoryRows, objective: LinearObjective) -> LinearObjective:
        objective = objective.on(sample)
        if not objective.loss.fades:
            return objective
        ridge = np.append(self.problem.columns.variance, 0.0) * 0.1 / sample.n_rows  # it alone may be separable
        return replace(objective, penalty=objective.penalty._replace(l2=objective.penalty.l2 + ridge))

    @cached_property
    def shape(self) -> FullShape:
        """That of a quarter of the sample, if the quarter lacks no direction."""
        sample = self.problem.sample
        assert sample is not None
        if sample.n_rows > 200 * sample.n_columns and not self.least_squares:
            quarter = MemoryRows(sample.block.take(slice(None, None, 4)), sample.n_jobs)
            if (shape := self._measure(self.objective.on(quarter))).is_complete:
                return shape
        return self._measure(self.objective.on(sample))

    def shape_of_all_rows(self) -> Shape:
        sampled = self.problem.sample is not None and not self.least_squares
        return self.shape if sampled and self.shape.is_complete else self._exact_shape

    @cached_property
    def _exact_shape(self) -> Shape:
        return Shape(self.objective, self.problem.exact_columns) if self.problem.wide else self._measure(self.objective)

    def _measure(self, objective: LinearObjective) -> FullShape:
        return FullShape(objective, self.problem.columns, None if self.least_squares else self.problem.typical)


def _can_start_from(sample: MemoryRows, loss: Loss) -> bool:
    """A class that the sample has hardly any rows of would send its solution far astray."""
    y = sample.block.y
    if isinstance(loss, Poisson):
        return bool(np.count_nonzero(y) >= 10)
    if loss.classes is not None:
        return bool(np.bincount(y.astype(int), minlength=loss.classes).min() >= 10)
    if isinstance(loss, KinkedLoss) and np.ptp(y) == 0:  # it has missed the few rows that matter
        return False
    return sample.n_rows > 2 * sample.n_columns
