"""Least squares under l2 alone, on fewer rows than columns: every fold and strength from one matrix of rows by rows.

Give each row an amount a. The predictions are K a + b, and at the minimum (K + ridge) a + b = y on the fitted rows.
A strength changes only the diagonal, so K is made tridiagonal once for each fit.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.path.row_space import row_kernel
from downslope.models.linear.path.strengths import COUNT
from downslope.models.linear.path.task import PathTask, Stop, Strength
from downslope.rows.threads import single_threaded_blas

LAPACK_BLOCK = 65  # columns that it may work on at once
LEAST_RIDGE = 1e-13  # of the matrix's trace. Any less would be lost in its rounding


def ridge_stops(task: PathTask, strengths: Sequence[Strength]) -> Iterator[Stop]:
    """A stop's table holds the rows' amounts, and then the intercept. Those past the usual range are seldom wanted."""
    kernel = row_kernel(task)
    for first in range(0, len(strengths), COUNT):
        yield from _stops(task, kernel, strengths[first : first + COUNT])


def _stops(task: PathTask, kernel: Array, strengths: Sequence[Strength]) -> Iterator[Stop]:
    block, loss, parts = task.data.all.block, task.loss, task.folds.parts
    weights = block.row_weights()
    constant = task.constant[0, -1] + (np.zeros(len(weights)) if block.offset is None else block.offset)
    residuals = -loss.slope(block.y, constant) / loss.largest_curvature
    ridges = np.array([strength.l2 for strength in strengths]) / loss.largest_curvature

    def fitted_by(fit: int) -> tuple[Array, Array]:
        own = weights * task.fitted[fit][parts]
        return _amounts(kernel, residuals, own / own.sum(), ridges, task.data.has_intercept)

    tested = np.empty((len(strengths), len(task.folds)))
    for fold in range(len(task.folds)):
        amounts, intercepts = fitted_by(fold)
        rows = np.flatnonzero(task.tested[fold][parts] & (weights > 0))
        predictions = amounts @ kernel[:, rows] + intercepts[:, None] + constant[rows]
        tested[:, fold] = [loss.value(block.y[rows], p) @ weights[rows] for p in predictions]
    amounts, intercepts = fitted_by(len(task.folds))
    tables = np.column_stack([amounts, task.constant[0, -1] + intercepts])
    return map(Stop, tested, tables[:, None])


def _amounts(kernel: Array, y: Array, shares: Array, ridges: Array, has_intercept: bool) -> tuple[Array, Array]:
    """For each ridge, a line of amounts and an intercept. The rows' `shares` of the weight add up to 1."""
    rows = np.flatnonzero(shares)
    matrix, roots = kernel[rows][:, rows], np.sqrt(shares[rows])
    centring = shares[rows] * has_intercept
    means, mean = matrix @ centring, y[rows] @ centring
    matrix -= means
    matrix -= (means - means @ centring)[:, None]
    matrix *= roots
    matrix *= roots[:, None]
    own = _shifted_solutions(matrix, roots * (y[rows] - mean), ridges) * roots
    own -= own.sum(axis=1, keepdims=True) * centring  # with an intercept they add up to 0, but for rounding
    amounts = np.zeros((len(ridges), len(y)))
    amounts[:, rows] = own
    return amounts, mean - own @ means


def _shifted_solutions(matrix: Array, vector: Array, shifts: Array) -> Array:
    """A line x for each shift, with (matrix + shift I) x = vector. Q T Qᵀ takes a fifth of eigenvectors' time.

    With the vector as a border of the matrix, Q turns it onto the first axis.
    """
    from scipy.linalg import lapack

    size = len(vector) + 1
    bordered = np.zeros((size, size), order="F")
    bordered[0, 0], bordered[1:, 0], bordered[1:, 1:] = 1.0, vector, matrix.T
    shifts, room = np.maximum(shifts, LEAST_RIDGE * matrix.trace()), LAPACK_BLOCK * (size + len(shifts) + LAPACK_BLOCK)
    with single_threaded_blas():  # SciPy's own BLAS may have been loaded only now
        reflectors, diagonal, beside, factors, _ = lapack.dsytrd(bordered, lower=True, lwork=room, overwrite_a=True)
        turned = np.zeros(size)
        turned[1], beside[0] = beside[0], 0.0
        solutions = np.array([lapack.dgtsv(beside, diagonal + shift, beside, turned)[3][1:] for shift in shifts])
        return lapack.dormqr("L", "N", reflectors[1:, :-1], factors, solutions.T, room)[0].T
