"""Quick fits of a built-in loss to some of the rows, from which another loss takes its start or its scale."""

import numpy as np

from downslope.arrays import Array
from downslope.costs import Absolute, Huber, Loss, Squared, huber_delta
from downslope.costs.user_losses import UserLoss
from downslope.models.linear.auto import Solver
from downslope.models.linear.model import LinearModel
from downslope.models.linear.objective import Penalty
from downslope.models.linear.problem import Problem
from downslope.rows import Block, MemoryRows
from downslope.settings import Settings


def _rough_line(problem: Problem, block: Block, loss: Loss) -> Array | None:
    """Parameters in the data's units; None with so few rows that the line would pass through most of them."""
    if problem.wide or max(block.X.shape[0], block.row_weights().sum()) <= 2 * problem.rows.n_columns:
        return None
    rough = Problem(MemoryRows(block), loss, Settings(fit_intercept=problem.has_intercept), problem.given_names)
    solver = Solver(rough, loss, Penalty(*np.zeros((2, problem.rows.n_columns + 1))))
    return solver.objective.in_data_units(solver.solve(Settings(max_iter=100), None).run.point.params)


class MedianFit:
    """Huber's loss starts from it, and takes delta from its residuals, which outliers can't pull."""

    def __init__(self, problem: Problem) -> None:
        self.problem, block, loss = problem, problem.same_sample_anywhere(), Absolute()
        self.params = _rough_line(problem, block, loss)
        noise, weights = 1e-6 * loss.scale(block.y), block.row_weights()
        residuals = block.y - np.median(block.y) * problem.has_intercept
        if self.params is not None:
            line = LinearModel.from_params(self.params, problem.rows.n_columns, loss)
            of_line = block.y - line.predict(block.X, block.offset)
            residuals = of_line if (abs(of_line) > noise).any() else residuals
        self.delta = float(f"{huber_delta(residuals, weights, noise):.4g}")

    def solver(self, loss: Huber, penalty: Penalty) -> Solver:
        problem = self.problem
        if loss.delta < self.delta / 30:  # all but a kink, so go by way of the loss that is one
            as_kink = Solver(problem, Absolute(), Penalty(penalty.l2 / loss.delta, penalty.l1 / loss.delta))
            return Solver(problem, loss, penalty, [as_kink.solve(Settings(), None).run.point.params], already_near=True)
        offers = [] if self.params is None else [problem.coordinates.from_data_units(self.params)]
        return Solver(problem, loss, penalty, offers)


def user_loss_solver(problem: Problem, loss: UserLoss, penalty: Penalty) -> Solver:
    """It is offered the least-squares line to start from and, if it has several valleys, the median's too."""
    block, offers = problem.same_sample_anywhere(), []
    for built_in in (Squared(), Absolute()):
        if loss.classes is None and (params := _rough_line(problem, block, built_in)) is not None:
            offers.append(problem.coordinates.from_data_units(params))
        solver = Solver(problem, loss, penalty, offers)
        if solver.yardstick.convex:
            break
    return solver
