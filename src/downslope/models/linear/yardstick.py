"""The units in which a descent is judged, so that no verdict depends on the data's own."""

import math

import numpy as np

from downslope.costs import Huber, KinkedLoss, Loss
from downslope.costs.survey import survey_loss
from downslope.costs.user_losses import UserLoss
from downslope.descent import KINK_TOLERANCE, SMOOTH_TOLERANCE, Point
from downslope.models.linear.objective import LinearObjective
from downslope.models.linear.passes import predictions, shifted
from downslope.models.linear.problem import Problem


class Yardstick:
    def __init__(self, problem: Problem, loss: Loss) -> None:
        self.probe = probe = problem.probe
        weights = probe.row_weights()
        self.survey = survey_loss(loss, probe.y, weights) if isinstance(loss, UserLoss) else None
        self.convex = loss.convex if self.survey is None else self.survey.convex
        #: Roughly the best prediction that is the same for every row.
        self.constant = loss.best_constant(probe.y, weights) if self.survey is None else self.survey.constant
        if probe.offset is not None:
            self.constant = self.constant - np.average(probe.offset, weights=weights)
        #: A change of the predictions that matters.
        self.scale = loss.scale(probe.y) if self.survey is None else self.survey.scale
        #: The gap that counts as converged, as a share of the cost's height.
        self.tolerance = problem.settings.tol or (KINK_TOLERANCE if isinstance(loss, KinkedLoss) else SMOOTH_TOLERANCE)
        #: Outliers can make a robust loss's height huge, and mustn't loosen the fit to the other rows.
        self.ceiling = math.inf
        if isinstance(loss, Huber | KinkedLoss) and self.survey is None:
            self.ceiling = 10 * self.scale * getattr(loss, "delta", 1.0)

    def height(self, objective: LinearObjective, point: Point) -> float:
        """How far the cost is above that of a perfect fit. For a user's loss, as seen on a few rows."""
        if self.survey is None:
            return max(point.cost - objective.perfect, 0.0)
        probe, line = self.probe, objective.line(point.params)
        losses = objective.loss.value(probe.y, predictions(probe, shifted(probe.X, line.shift), line.table))
        penalty = objective.penalised(point.params, 0.0, point.gradient).cost
        return float(np.average(abs(losses - self.survey.perfect), weights=probe.weights)) + penalty
