"""The standard errors of a loss's own parameters, with the terms and their penalties taken as given.

It is a sandwich: each row moves the parameters by its score in the profile, over the profile's curvature.
"""

from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.costs.parametric import ParametricLoss
from downslope.models.linear.passes import apply, predictions
from downslope.models.linear.profiled import HELD_AT_ONCE, LEAST_CURVED, differenced, identified
from downslope.models.linear.solve import Solution
from downslope.rows import Block


def loss_errors(solution: Solution) -> Array | None:
    """NaN for a parameter that the rows don't settle."""
    if solution.of_loss is None or solution.best is None:
        return None
    problem, profile, params = solution.problem, solution.of_loss.profile, solution.point.params
    loss = differenced(problem).loss
    assert isinstance(loss, ParametricLoss)
    values, lines = profile.inverse(identified(loss) & loss.estimated)
    if (values < LEAST_CURVED).any():
        return None
    # A row's move is its scores times `of_scores`, less its slope times z times `of_slopes`.
    of_scores = lines.T @ (lines / values[:, None])
    of_slopes = of_scores @ profile.followers
    if loss.has_thresholds:  # each is reported less the intercept, which moves by itself and follows them
        follows = of_scores @ profile.followers[:, -1]
        of_scores = of_scores + follows
        of_slopes = of_slopes + follows @ profile.followers + profile.of_intercept
    (squares,) = problem.data.rows.reduce(partial(_squared_moves, loss, params, of_scores, of_slopes))
    return np.where(loss.estimated, abs(loss.rates) * np.sqrt(squares) / problem.data.weight, np.nan)


def _squared_moves(
    loss: ParametricLoss, params: Array, of_scores: Array, of_slopes: Array, block: Block
) -> tuple[Array]:
    total = np.zeros(len(of_scores))
    with np.errstate(all="ignore"):
        for piece in block.split(max(HELD_AT_ONCE // len(total), 256)):
            p, weights = predictions(piece, piece.X, params[None]), piece.row_weights()
            along = apply(piece.X, of_slopes).reshape(len(p), -1)
            moves = loss.derivatives(piece.y, p, weights).scores @ of_scores.T - loss.slope(piece.y, p)[:, None] * along
            total += np.nan_to_num(weights**2 / piece.row_counts()) @ np.nan_to_num(moves) ** 2
    return (total,)
