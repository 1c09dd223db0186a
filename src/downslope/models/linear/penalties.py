"""Which penalty a fit gets: the one asked for, or a weak one where the data leaves no minimum without it."""

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.models.linear.objective import Penalty
from downslope.models.linear.problem import Problem
from downslope.models.linear.separation import separating_alone
from downslope.rows import MemoryRows

WEAK_PENALTY = 1e-4  # or 1 / rows where that is less, so that it fades as the evidence grows


class Penalties:
    def __init__(self, problem: Problem, loss: Loss, categorical: Array | None) -> None:
        self.problem, self.settings, self.categorical = problem, problem.settings, categorical
        self.given_sparse = problem.rows.sparse and categorical is None  # a table's categories are sparse only inside
        self.standardize = self.settings.standardizes(by_default=not self.given_sparse)
        rows_worth = max(problem.counted_rows, problem.weight)
        self.weak = float(f"{min(WEAK_PENALTY, 1 / rows_worth):.2g}")

        #: Why every column gets the weak penalty, if it does.
        self.reason = None
        if self.settings.l2 is None and not self.settings.l1 and loss.classes is not None:
            if not loss.fades:
                self.reason = "an SVM needs one"
            elif self.given_sparse:
                self.reason = "sparse columns usually separate the classes"
            elif problem.rows.n_columns > rows_worth:
                self.reason = "there are more columns than rows"
        self.l2 = self.weak if self.reason else self.settings.l2 or 0.0
        #: The columns along which the cost falls for ever. More may be found during the descent.
        self.separating = np.zeros(problem.rows.n_columns, bool)
        if loss.fades and not self.l2 and not self.settings.l1:
            self.separating = self._separating_alone(loss)

    def _separating_alone(self, loss: Loss) -> Array:
        problem = self.problem
        suspects = problem.coordinates.free[:-1]
        for rows in [MemoryRows(problem.probe), problem.sample, problem.rows]:  # a few rows clear most columns
            if rows is None:
                continue
            whole = rows.n_rows >= problem.counted_rows
            alone = separating_alone(rows, loss, problem.has_intercept, problem.compiled)
            suspects = suspects & (not whole if alone is None else alone)
            if whole or not suspects.any():
                break
        return suspects

    @property
    def spread(self) -> Array:
        columns = self.problem.exact_columns
        return columns.spread if self.problem.has_intercept else columns.root_mean_square

    @property
    def scale(self) -> Array | None:
        """What each column is divided by when standardising; None when not."""
        if not self.standardize:
            return None
        return self.spread if self.categorical is None else np.where(self.categorical, 1.0, self.spread)

    def current(self) -> Penalty:
        l2, l1 = np.zeros((2, self.problem.rows.n_columns + 1))
        if self.l2 or self.settings.l1:
            scale = 1.0 if self.scale is None else self.scale
            l2[:-1], l1[:-1] = self.l2 * scale**2, (self.settings.l1 or 0.0) * scale
        if self.separating.any() and self.settings.l2 is None:
            l2[:-1] = self.separating * self.weak * self.spread**2
        return Penalty(l2 * self.problem.coordinates.free, l1 * self.problem.coordinates.free)
