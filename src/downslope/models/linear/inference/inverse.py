"""The only place where standard errors meet the curvature as a matrix."""

from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.models.linear import policy
from downslope.models.linear.hessian import MatrixHessian, as_matrices
from downslope.models.linear.hessian.arrow import ArrowInverse
from downslope.models.linear.hessian.factoring import SMALLEST
from downslope.models.linear.hessian.passes import Bending, hessians
from downslope.models.linear.measuring import from_gram
from downslope.models.linear.model import LinearFit
from downslope.models.linear.passes import Line
from downslope.models.linear.problem import LinearProblem
from downslope.rows import Block


class Root(NamedTuple):
    """linesᵀ lines is the inverse of the mean curvature, among `columns` of each output and for shifted rows."""

    lines: Array
    columns: Array  # places in one line of the table: all, or all but a huge category's levels
    levels: ArrowInverse | None  # which says how those levels follow the others
    known: Array  # for each of `columns`, whether the rows with curvature settle it
    mean: float  # of the loss's own curvature
    curved_rows: float


def inverse_root(problem: LinearProblem, fit: LinearFit, line: Line, loss: Loss, expected: bool) -> Root | None:
    """None if there are too many columns. A coefficient at its bound counts as given."""
    data, movable, size = problem.data, np.flatnonzero(problem.movable), len(problem.movable)
    whole = len(movable) * loss.outputs <= policy.MOST_IN_MATRIX
    too_many = problem.wide or problem.factored_size - data.has_intercept > policy.MOST_IN_MATRIX
    if too_many or not len(movable) or (loss.coupled and not whole):
        return None
    bending = Bending(line, loss, coupled=loss.coupled, expected=expected, compiled=data.compiled)
    free = problem.free | (problem.penalty.l2 > 0)[:size]
    sums = from_gram(problem, data.all, bending, movable) if loss.quadratic else ()
    curvature = as_matrices(data.all, bending, movable, problem.null_space, free, sums)
    hessian = curvature.parts[0]
    assert isinstance(hessian, MatrixHessian)
    estimated = ~np.column_stack([fit.at_bound, np.zeros(loss.outputs, bool)]).ravel()[hessian.places]
    inverse: Any = hessian.inverse(np.zeros(len(estimated)), estimated)
    known, places = problem.movable.copy(), hessian.places[estimated]
    if inverse.flat.any():
        share = abs(inverse.flat_directions) * np.sqrt(np.maximum(hessian.diagonal[estimated], SMALLEST))[:, None]
        known[places[(share > 1e-5 * share.max(axis=0)).any(axis=1)] % size] = False
    columns, levels = np.arange(size), None
    if isinstance(inverse, ArrowInverse) and not whole:
        columns, levels = inverse.arrow.split(columns)[1], inverse
        inverse, places = inverse.reduced, np.flatnonzero(inverse.others)
    lines = np.zeros((int((~inverse.flat).sum()), len(columns) * loss.outputs))
    lines[:, places] = inverse.root[:, ~inverse.flat].T
    return Root(lines, columns, levels, known[columns], curvature.mean, curvature.curved_rows)


def summed_squares(block: Block, line: Line, compiled: bool, eliminated: range) -> Any:
    """The sum of weight z zᵀ, in a form that adds up over blocks and that `@` multiplies."""
    return hessians(block, Bending(line, None, compiled=compiled, eliminated=eliminated))[0][0]
