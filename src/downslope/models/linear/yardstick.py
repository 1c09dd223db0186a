"""Where a descent starts, and the units in which it is judged, so that no verdict depends on the data's own."""

import math
from collections.abc import Sequence

import numpy as np

from downslope.arrays import Array
from downslope.costs import Huber, KinkedLoss
from downslope.costs.survey import Survey
from downslope.costs.user_losses import UserLoss
from downslope.descent import KINK_TOLERANCE, SMOOTH_TOLERANCE, Point
from downslope.models.linear.objective import LinearObjective
from downslope.models.linear.passes import predictions, shifted
from downslope.models.linear.problem import Problem


class Yardstick:
    def __init__(self, problem: Problem, objective: LinearObjective, offers: Sequence[Array]) -> None:
        """`offers` are parameters to start from. A user's loss takes one only if it is better than any constant."""
        loss = objective.loss
        self.probe = probe = problem.probe_with_extremes if isinstance(loss, UserLoss) else problem.probe
        weights = probe.row_weights()
        self.survey = None
        if isinstance(loss, UserLoss):
            priced = [(self._predict(objective, params), objective.penalty_at(params)) for params in offers]
            self.survey = Survey(loss, probe.y, weights, priced, constants=problem.has_intercept)
        self.convex = loss.convex if self.survey is None else self.survey.convex

        table = np.zeros((loss.outputs, problem.rows.n_columns + 1))
        if problem.has_intercept:
            table[:, -1] = loss.best_constant(probe.y, weights) if self.survey is None else self.survey.constant
            table[:, -1] -= 0.0 if probe.offset is None else np.average(probe.offset, weights=weights)
        chosen = self.survey.offer if self.survey is not None else 0 if offers else None
        #: The model's own start.
        self.start = table.ravel() if chosen is None else offers[chosen]
        #: A change of the predictions that matters.
        self.scale = loss.scale(probe.y) if self.survey is None else self.survey.scale
        #: The gap that counts as converged, as a share of the cost's height.
        self.tolerance = problem.settings.tol or (KINK_TOLERANCE if isinstance(loss, KinkedLoss) else SMOOTH_TOLERANCE)
        self.n_rows = problem.rows.n_rows
        self.tolerance_given = bool(problem.settings.tol)
        #: Outliers can make a robust loss's height huge, and mustn't loosen the fit to the other rows.
        self.ceiling = math.inf if self.survey is None else self.survey.ceiling
        if isinstance(loss, Huber | KinkedLoss) and self.survey is None:
            self.ceiling = 10 * self.scale * getattr(loss, "delta", 1.0)

    def height(self, objective: LinearObjective, point: Point) -> float:
        """How far the cost is above that of a perfect fit. For a user's loss, as seen on a few rows."""
        if self.survey is None:
            return max(point.cost - objective.perfect, 0.0)
        losses = objective.loss.value(self.probe.y, self._predict(objective, point.params))
        heights = np.nan_to_num(abs(losses - self.survey.perfect), posinf=0.0)  # a pole would excuse any gap
        height = float(np.average(heights, weights=self.probe.weights))
        return height + objective.penalty_at(point.params)

    def is_perfect(self, point: Point, height: float, blur: float) -> bool:
        """Whether a user's loss is at its lowest in every row, but for rounding."""
        if self.survey is None or height > self.survey.negligible(blur):
            return False
        return abs(point.cost - self.survey.shares @ self.survey.perfect) <= 4 * self.survey.negligible(blur)

    def _predict(self, objective: LinearObjective, params: Array) -> Array:
        line = objective.line(params)
        return predictions(self.probe, shifted(self.probe.X, line.shift), line.table)
