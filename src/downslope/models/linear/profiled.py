"""The cost as a function of a loss's own parameters u, where the coefficients b follow them: its profile.

With the joint curvature [[A, B], [Bᵀ, D]], b follows a change of u by -A⁻¹ B, and the profile's curvature is
D - Bᵀ A⁻¹ B. Where b still has a gradient g of its own, Newton's step -A⁻¹ g changes that of u by -Bᵀ A⁻¹ g.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.costs.parametric import ParametricLoss
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian import Curvature
from downslope.models.linear.measuring import measure
from downslope.models.linear.objective import LinearObjective, Measured
from downslope.models.linear.passes import LinearPredictor, predicted, summed_rows
from downslope.models.linear.problem import LinearProblem
from downslope.rows import Block, add_up

HELD_AT_ONCE = 65_536  # numbers, one for each row and parameter
WIDTH = 1e-3  # of the predictions' scale, over which a user's loss is differenced
LEAST_CURVED = 1e-6  # in units of each parameter's own curvature; a user's is known to no more digits
MOST_FOLLOWED = 100.0  # times a parameter's own curvature. With more, A is only rounding


class Profile(NamedTuple):
    """The derivatives of the lowest cost in the loss's parameters."""

    gradient: Array
    curvature: Array
    own_curvatures: Array  # the diagonal of D, which sets the units
    followers: Array  # A⁻¹ B, with a line for each parameter
    to_minimum: Array  # -A⁻¹ g
    of_intercept: Array  # the last line of A⁻¹, where thresholds take the intercept's place
    of_coefficients: Curvature | None  # A, if any of them follow

    def inverse(self, among: Array) -> tuple[Array, Array]:
        """The curvature's eigenvalues in those units, and lines such that its inverse is the sum of line² / value."""
        units = np.sqrt(np.where(self.own_curvatures > 0, self.own_curvatures, 1.0))[among]
        values, vectors = np.linalg.eigh(self.curvature[among][:, among] / np.outer(units, units))
        lines = np.zeros((len(values), len(among)))
        lines[:, among] = vectors.T / units
        return values, lines


def differenced(problem: LinearProblem) -> LinearObjective:
    """The objective whose slopes and curvatures have the most digits."""
    return problem.objective(width=WIDTH * problem.baseline.scale * problem.loss.opaque)


def identified(loss: ParametricLoss) -> Array:
    """Moving all thresholds is the same as moving the intercept, so the first stays where it is."""
    return np.arange(len(loss.point)) >= loss.has_thresholds


def profile_at(problem: LinearProblem, point: Measured, is_minimum: bool, guide: Subset) -> Profile:
    """Two passes, one of them over the `guide`, for A. A coefficient that a bound or the lasso holds doesn't follow.

    Only under a smooth penalty may the point be other than the coefficients' minimum.
    """
    objective, data, penalty, params = differenced(problem), problem.data, problem.penalty, point.params
    work = partial(_sums, objective.loss, objective.line(params), data.compiled)
    gradient, own, crossed = (_finite(total / data.weight) for total in data.rows.reduce(work))
    moves = problem.movable & (params > penalty.low) & (params < penalty.high) & ((params != 0) | (penalty.l1 == 0))
    followers, (to_minimum, of_intercept) = np.zeros_like(crossed), np.zeros((2, len(params)))
    measured = None
    if moves.any():
        measured = measure(problem, objective, guide, point, np.flatnonzero(moves), math.inf)
        hessian = measured.parts[0]
        solver = hessian.solver(penalty.l2[moves], np.ones(moves.sum(), bool), 0.0 if hessian.is_matrix else 1e-8)
        followers[:, moves] = _finite(np.array([solver(line) for line in crossed[:, moves]]))
        if objective.loss.has_thresholds:
            of_intercept[moves] = _finite(solver(1.0 * (np.flatnonzero(moves) == len(params) - 1)))
        if not is_minimum:
            to_minimum[moves] = -_finite(solver(point.gradient[moves]))
    if (abs(np.vecdot(followers, crossed)) > MOST_FOLLOWED * abs(own.diagonal())).any():
        followers[:], to_minimum[:] = 0.0, 0.0
    curvature = own - followers @ crossed.T
    gradient = gradient + crossed @ to_minimum
    return Profile(gradient, curvature, abs(own.diagonal()), followers, to_minimum, of_intercept, measured)


def _finite(values: Array) -> Array:
    return values if np.isfinite(values).all() else np.nan_to_num(values)


def _sums(loss: Loss, line: LinearPredictor, compiled: bool, block: Block) -> tuple[Array, ...]:
    assert isinstance(loss, ParametricLoss)

    def of_piece(piece: Block) -> tuple[Array, Array, Array]:
        weights = piece.row_weights()
        scores, crossed, curvature = loss.derivatives(piece.y, predicted(piece, line, compiled), weights)
        return weights @ scores, curvature, summed_rows(piece, line.shift, crossed * weights[:, None], compiled)

    with np.errstate(all="ignore"):
        return add_up(map(of_piece, block.split(max(HELD_AT_ONCE // len(loss.point), 256))))
