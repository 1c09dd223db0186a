"""Standard errors, from the curvature at the minimum."""

from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.costs import Huber, Logistic, Poisson, Softmax, Squared
from downslope.descent import Point
from downslope.models.columns import piece_rows
from downslope.models.linear.curvature import Curvature, MatrixBowl
from downslope.models.linear.model import LinearFit
from downslope.models.linear.objective import LinearObjective, Penalty
from downslope.models.linear.passes import Line, predictions, shifted, weighted
from downslope.models.linear.problem import Problem
from downslope.models.linear.shape import FullShape
from downslope.rows import Block, Rows, single_threaded_blas
from downslope.settings import Settings


def standard_errors(fit: LinearFit, rows: Rows) -> tuple[Array, float | None]:
    """A table with a line for each output (coefficients, then the intercept), NaN where no error is defined.

    Also the degrees of freedom of the t distribution for intervals, or None where the normal one applies.
    A weight counts as that many rows.
    """
    loss = fit.model.loss
    errors = np.full((loss.outputs, rows.n_columns + 1), np.nan)
    chosen_penalty = (fit.penalised & ~fit.separating).any()
    if not isinstance(loss, Squared | Logistic | Softmax | Poisson | Huber) or chosen_penalty:
        return errors, None
    if fit.descent.verdict != "converged":
        return errors, None
    with single_threaded_blas(), np.errstate(all="ignore"):
        problem = Problem(rows, loss, Settings(fit_intercept=fit.has_intercept), None)
        if problem.wide:
            return errors, None
        coordinates, none = problem.coordinates, np.zeros(rows.n_columns + 1)
        objective = LinearObjective(rows, problem.weight, 0.0, loss, coordinates, Penalty(none, none), problem.compiled)
        params = coordinates.from_data_units(fit.descent.params)
        sampled = problem.sample is not None and not isinstance(loss, Squared)  # whose shape is its curvature
        shape = FullShape(
            objective.on(problem.sample) if problem.sample and sampled else objective, problem.columns, None
        )
        if sampled and not shape.is_complete:
            shape = FullShape(objective, problem.columns, None)
        curvature = Curvature(objective, shape, Point(params, 0.0, 0 * params), None)
        bowl = curvature.bowls[0]
        if not curvature.exact or not isinstance(bowl, MatrixBowl):
            return errors, None
        root = np.zeros((len(bowl.places), len(params)))
        root[:, bowl.places] = bowl.inverse.root.T
        root = coordinates.in_data_units(np.array([curvature.centred(line) for line in root]))
        variances = (root**2).sum(axis=0) / problem.weight

        freedom = None
        if isinstance(loss, Squared | Huber):  # their noise has no known size, so the residuals supply it
            freedom = problem.weight - np.count_nonzero(~shape.inverse.flat)
            squares = rows.reduce(partial(_squared_slopes, line=objective.line(params), loss=loss))[0]
            variances *= squares / freedom / curvature.mean if freedom > 0 else np.nan

    count = loss.outputs * rows.n_columns
    errors[:, :-1] = np.sqrt(variances[:count]).reshape(loss.outputs, -1)
    errors[:, :-1][:, fit.constant | fit.redundant | fit.penalised] = np.nan
    if fit.has_intercept:
        shift = 0.0 if coordinates.shift is None else coordinates.shift
        moved = abs(shape.idle[:, -1] - (shape.idle[:, :-1] * shift).sum(axis=1)) > 1e-6
        errors[:, -1] = np.nan if moved.any() else np.sqrt(variances[count:])
    return errors, freedom


def _squared_slopes(block: Block, line: Line, loss: Squared | Huber) -> tuple[float]:
    summed = 0.0
    for piece in block.split(piece_rows(block)):
        slopes = loss.slope(piece.y, predictions(piece, shifted(piece.X, line.shift), line.table))
        summed += float(weighted(piece, slopes**2).sum())
    return (summed,)
