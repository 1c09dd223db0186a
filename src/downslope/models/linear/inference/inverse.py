"""The only place where standard errors meet the curvature as a matrix."""

from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.models.linear import policy
from downslope.models.linear.data.partition import Partition
from downslope.models.linear.hessian import Curvature, MatrixHessian, as_matrices
from downslope.models.linear.hessian.arrow import Arrow
from downslope.models.linear.hessian.elimination import ArrowInverse, Elimination
from downslope.models.linear.hessian.factoring import SMALLEST, Inverse
from downslope.models.linear.hessian.null_space import TRACE
from downslope.models.linear.hessian.passes import HessianWeights, hessians
from downslope.models.linear.measuring import as_matrices_from_gram
from downslope.models.linear.model import LinearFit
from downslope.models.linear.passes import LinearPredictor
from downslope.models.linear.problem import LinearProblem
from downslope.rows import Block


class Root(NamedTuple):
    """linesᵀ lines is the inverse of the mean curvature, among `columns` of each output and for shifted rows."""

    lines: Array
    columns: Array  # places in one line of the table: all, or all but a huge category's levels
    levels: Elimination | None  # which says how those levels follow the others
    known: Array  # for each of `columns`, whether the rows with curvature settle it
    mean: float  # of the loss's own curvature
    curved_rows: float


def inverse_root(
    problem: LinearProblem, fit: LinearFit, line: LinearPredictor, loss: Loss, expected: bool, at_hand: Curvature | None
) -> Root | None:
    """None if there are too many columns. A coefficient at its bound counts as given.

    A curvature `at_hand` is that of this line on all rows.
    """
    data, movable, size = problem.data, problem.movable_places, len(problem.movable)
    whole = len(movable) * loss.outputs <= policy.MOST_IN_MATRIX
    factored = problem.coupled_size if loss.coupled else problem.factored_size - data.has_intercept
    if problem.wide or factored > policy.MOST_IN_MATRIX or not len(movable):
        return None
    weighting = HessianWeights(line, loss, coupled=loss.coupled, expected=expected, compiled=data.compiled)
    free = problem.free | (problem.penalty.l2 > 0)[:size]
    if at_hand is not None and at_hand.is_matrix and len(at_hand.columns) == len(movable):
        curvature = at_hand
    elif loss.quadratic:
        curvature = as_matrices_from_gram(problem, data.all, weighting, movable, free)
    else:
        curvature = as_matrices(data.all, weighting, movable, problem.null_space, free)
    hessian = curvature.parts[0]
    assert isinstance(hessian, MatrixHessian)
    at_bound = np.zeros(line.table.shape, bool)
    at_bound[:, :-1] = fit.at_bound
    estimated = ~at_bound.ravel()[hessian.places]
    inverse: Inverse | ArrowInverse = hessian.inverse(np.zeros(len(estimated)), estimated)
    known, places = problem.movable.copy(), hessian.places[estimated]
    if (flat := inverse.flat_directions).size:
        share = abs(flat) * np.sqrt(np.maximum(hessian.diagonal[estimated], SMALLEST))[:, None]
        known[places[(share > TRACE * share.max(axis=0)).any(axis=1)] % size] = False
    columns, levels = np.arange(size), None
    if isinstance(inverse, ArrowInverse):
        elimination = inverse.elimination
        partition = elimination.arrow.partition
        known[partition.places[(abs(elimination.blocks.flat_directions) > TRACE).any(axis=2)] % size] = False
        if not whole:
            columns, levels = partition.border[partition.border < size], elimination
            inverse, places = inverse.schur, np.flatnonzero(elimination.moving)
    root = inverse.curved_root
    lines = np.zeros((root.shape[1], len(columns) * loss.outputs))
    lines[:, places] = root.T
    return Root(lines, columns, levels, known[columns], curvature.mean, curvature.curved_rows)


def summed_squares(block: Block, line: LinearPredictor, compiled: bool, eliminated: Partition | None) -> Array | Arrow:
    """The sum of weight z zᵀ, in a form that adds up over blocks and that `@` multiplies."""
    return hessians(block, HessianWeights(line, None, compiled=compiled, eliminated=eliminated))[0][0]
