"""Standard errors, from the curvature at the minimum."""

from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.models.columns import piece_rows
from downslope.models.linear import policy
from downslope.models.linear.hessian import MatrixHessian, as_matrices
from downslope.models.linear.hessian.passes import Bending
from downslope.models.linear.model import LinearFit
from downslope.models.linear.passes import Line, predicted, weighted
from downslope.models.linear.solve import Solution
from downslope.rows import Block, single_threaded_blas


def standard_errors(fit: LinearFit, solution: Solution) -> tuple[Array, float | None]:
    """A table with a line for each output (coefficients, then the intercept), NaN where no error is defined.

    Also the degrees of freedom of the t distribution for intervals, or None where the normal one applies.
    A weight counts as that many rows. A coefficient at its bound counts as given.
    """
    problem, loss = solution.problem, fit.model.loss
    data, null_space = problem.data, problem.null_space
    errors = np.full((loss.outputs, data.rows.n_columns + 1), np.nan)
    chosen_penalty = (fit.penalised & ~fit.separating).any()
    columns = np.flatnonzero(problem.movable)
    too_many = problem.wide or not 0 < len(columns) * loss.outputs <= policy.MOST_IN_MATRIX
    if loss.dispersion is None or chosen_penalty or too_many or fit.descent.verdict != "converged":
        return errors, None
    with single_threaded_blas(), np.errstate(all="ignore"):
        line = data.line(problem.coordinates.from_data_units(fit.descent.params))
        bending = Bending(line, loss, coupled=loss.coupled, expected=True, compiled=data.compiled)
        curvature = as_matrices(
            data.all, bending, columns, null_space, problem.free | (problem.penalty.l2 > 0)[: len(problem.free)]
        )
        hessian = curvature.parts[0]
        assert isinstance(hessian, MatrixHessian)
        estimated = ~np.column_stack([fit.at_bound, np.zeros(loss.outputs, bool)]).ravel()[hessian.places]
        inverse = hessian.inverse(np.zeros(len(estimated)), estimated)
        root = np.zeros((int((~inverse.flat).sum()), errors.size))
        root[:, hessian.places[estimated]] = inverse.root[:, ~inverse.flat].T
        if loss.coupled:  # the coefficients sum to zero, where no bound prefers otherwise
            tables = root.reshape(len(root), loss.outputs, -1)
            tables -= tables.mean(axis=1, keepdims=True) * ~problem.penalty.sharp.reshape(errors.shape).any(axis=0)
        variances = (problem.coordinates.in_data_units(root) ** 2).sum(axis=0) / data.weight

        freedom = None
        if loss.dispersion == "estimated":
            freedom = data.weight - null_space.rank + int(fit.at_bound.sum())
            pearson, usual = data.rows.reduce(partial(_pearson, line=line, loss=loss, compiled=data.compiled))
            variances *= pearson / freedom * usual / data.weight / curvature.mean if freedom > 0 else np.nan

    count = loss.outputs * data.rows.n_columns
    errors[:, :-1] = np.sqrt(variances[:count]).reshape(loss.outputs, -1)
    errors[:, :-1][fit.at_bound | fit.constant | fit.redundant | fit.penalised] = np.nan
    if fit.has_intercept:
        shift = 0.0 if data.shift is None else data.shift
        moved = abs(null_space.basis[:, -1] - (null_space.basis[:, :-1] * shift).sum(axis=1)) > 1e-6
        errors[:, -1] = np.nan if moved.any() else np.sqrt(variances[count:])
    return errors, freedom


def _pearson(block: Block, line: Line, loss: Loss, compiled: bool) -> tuple[float, float]:
    """The sums of slope² / v and of v, where v is a slope's variance if the dispersion is 1."""
    pearson = usual = 0.0
    for piece in block.split(4 * piece_rows(block)):
        p = predicted(piece, line, compiled)
        variance = loss.curvature(loss.predict(p), p)
        pearson += float(weighted(piece, loss.slope(piece.y, p) ** 2 / variance).sum())
        usual += float(weighted(piece, variance).sum())
    return pearson, usual
