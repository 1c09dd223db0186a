"""Softmax's curvature among too many parameters for a matrix: its products, and a Kronecker-factored preconditioner.

Class k's own block of the Hessian is the sum of h_k z zᵀ. Its rows lie about a centre of their own, but spread about it
much as any other class's do. So once centred, the blocks are near diag(the classes' weights) ⊗ one covariance.
"""

from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array, beside, is_sparse
from downslope.jit.twins import kernel_or_twin
from downslope.models.linear import policy
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian.covariances import SharedCovariance
from downslope.models.linear.hessian.factoring import SMALLEST
from downslope.models.linear.hessian.matrix import Solve
from downslope.models.linear.hessian.passes import HessianWeights, weighted_gram
from downslope.models.linear.hessian.products import ProductHessian
from downslope.models.linear.passes import apply_transposed, in_kernels, predictions, rows_at_once, weighted
from downslope.models.linear.pieces import shifted
from downslope.rows import Block, add_up
from downslope.rows.coded import is_coded

FINEST = 1e-9  # of a gradient that is near the minimum, this leaves no more than rounding
UNLIKE = 1e-3  # of the curvature that the classes share


def suits_kronecker(rows: Subset, weighting: HessianWeights, columns: Array) -> bool:
    """The covariance must be small enough to factor, and have rows enough to measure it."""
    most = policy.MOST_IN_MATRIX if rows.rows.sparse else min(policy.MOST_IN_MATRIX, 2 * rows.rows.n_rows)
    return weighting.coupled and not rows.eliminated() and len(columns) <= most


class KroneckerHessian(ProductHessian):
    """`covariance` is one that was measured nearby, which saves most of the work."""

    def __init__(
        self, rows: Subset, weighting: HessianWeights, columns: Array, covariance: SharedCovariance | None = None
    ) -> None:
        outputs, size = weighting.line.table.shape
        self.rows, self.weighting, self.outputs, self.kept = rows, weighting, range(outputs), columns
        self.places = (np.arange(outputs)[:, None] * size + columns).ravel()
        self.has_intercept, of_X = bool(columns[-1] == size - 1), columns[columns < size - 1]

        each = weighting._replace(coupled=False)
        work = partial(_moments, weighting=each, columns=of_X, squares=covariance is None)
        sums, gram, squares, self.tally = rows.rows.reduce(work)
        totals = np.maximum(sums[:, -1], 1e-16 * sums[:, -1].max() + SMALLEST)
        self.weights, shares = totals / rows.weight, totals / totals.sum()
        self.centres = sums[:, :-1] / totals[:, None] * self.has_intercept
        self.covariance = covariance or SharedCovariance.about(self.centres, shares, gram[:-1, :-1] / totals.sum())
        self.variances = abs(squares / totals[:, None] - self.centres**2) if np.ndim(squares) else None  # by class
        diagonal = np.column_stack([self.covariance.diagonal + self.centres**2, np.ones(outputs)])
        self.diagonal = (self.weights[:, None] * diagonal[:, : len(columns)]).ravel()

    def multiply(self, vector: Array) -> Array:
        step = np.zeros(self.weighting.line.table.shape)
        step[:, self.kept] = vector.reshape(len(step), -1)
        (product,) = self.rows.rows.reduce(partial(_product, weighting=self.weighting, step=step))
        return product[:, self.kept].ravel() / self.rows.weight

    def preconditioner(self, ridge: Array, among: Array) -> Solve:
        count, shape = self.centres.shape[1], (len(self.outputs), -1)
        moving, ridge = among.reshape(shape), ridge.reshape(shape).max(axis=0)
        used = np.flatnonzero(moving[:, :count].any(axis=0))
        of_columns = self.covariance.solver(self.weights, ridge[used], used)
        centres = self.centres * (moving[:, :count] & moving[:, -1:])
        # Adding the same to every class changes no chance, so there only the ridge curves.
        shared = moving.all(axis=0)
        inverse_ridge = shared * (ridge > 0) / np.where(ridge > 0, ridge, 1.0)

        slack = self._slack(ridge[:count])[:, used]

        def solve(vector: Array) -> Array:
            table = vector.reshape(shape) * moving
            common = table.mean(axis=0) * shared
            table -= common
            solution = np.zeros_like(table)
            centred = (table[:, :count] - centres * table[:, -1:])[:, used]
            solution[:, used] = of_columns(centred) + slack * centred
            if self.has_intercept:
                solution[:, -1] = table[:, -1] / self.weights - (solution[:, :-1] * centres).sum(axis=1)
            solution += inverse_ridge * common - solution.mean(axis=0) * shared
            return (solution * moving).ravel()

        return solve

    def _slack(self, ridge: Array) -> Array:
        """Longer steps where a class spreads far less along a column than all do, as when others have far-out rows."""
        if self.variances is None:
            return np.zeros(self.centres.shape)
        shared = self.weights[:, None] * self.covariance.diagonal + ridge
        own = np.maximum(self.weights[:, None] * self.variances + ridge, 1e-14 * shared)
        return np.divide(1.0, own, out=np.zeros(own.shape), where=own < UNLIKE * shared)

    def solver(self, ridge: Array, among: Array, tolerance: float) -> Solve:
        return super().solver(ridge, among, max(tolerance, FINEST))


def _moments(block: Block, weighting: HessianWeights, columns: Array, squares: bool) -> tuple[Any, ...]:
    """Each class's sum of h_k z; if `squares`, its sum of h_k z² and that of h_k z zᵀ over classes; and the tally."""

    def of_piece(piece: Block) -> tuple[Any, ...]:
        Z = shifted(piece.X, weighting.line.shift, weighting.compiled)
        h, tally = weighting.curvatures(piece, predictions(piece, Z, weighting.line.table))
        Z = Z if len(columns) == Z.shape[1] else Z[:, beside(Z, columns)]
        if not squares:
            return apply_transposed(Z, h), 0.0, 0.0, tally
        own = 0.0 if is_coded(Z) else apply_transposed(Z.multiply(Z) if is_sparse(Z) else Z * Z, h)[:, :-1]
        return apply_transposed(Z, h), weighted_gram(Z, h.sum(1), weighting.compiled), own, tally

    with np.errstate(all="ignore"):
        return add_up(map(of_piece, block.split(rows_at_once(block, weighting.line, compiled=False))))


def _product(block: Block, weighting: HessianWeights, step: Array) -> tuple[Array]:
    if in_kernels(block, weighting.compiled) or (weighting.compiled and is_sparse(block.X)):
        from downslope.models.linear.kernels.outputs import softmax_product

        return kernel_or_twin(
            lambda: (softmax_product(block, *weighting.line, weighting.radius, step),),
            lambda: _product(block, weighting._replace(compiled=False), step),
        )

    def of_piece(piece: Block) -> tuple[Array]:
        Z = shifted(piece.X, weighting.line.shift, weighting.compiled)
        return (apply_transposed(Z, weighted(piece, weighting.changes(step, piece, Z)[0])),)

    with np.errstate(all="ignore"):
        return add_up(map(of_piece, block.split(rows_at_once(block, weighting.line, compiled=False))))
