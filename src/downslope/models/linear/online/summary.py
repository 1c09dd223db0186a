"""What is kept of rows that are gone: a quadratic model of their summed loss."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.costs import Loss
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian.passes import weighted_gram
from downslope.models.linear.passes import LinearPredictor, apply_transposed, predictions, weighted
from downslope.models.linear.pieces import shifted
from downslope.rows import Block, Rows

MOST_NUMBERS = 8_000_000  # in all matrices. Past this, only their diagonals are kept
MOST_SPARSE_COLUMNS = 1_000  # or past this, since sparse columns are seldom much alike
AT_ONCE = 1_000_000  # values


def has_matrices(rows: Rows, outputs: int) -> bool:
    few = not rows.sparse or rows.n_columns <= MOST_SPARSE_COLUMNS
    return few and outputs * (rows.n_columns + 1) ** 2 <= MOST_NUMBERS


@dataclass(frozen=True, eq=False)
class Summary:
    """g·(θ - point) + (θ - point)·H (θ - point) / 2, over tables with a line for each output."""

    point: Array
    gradient: Array
    curvature: Array  # for each output a matrix, or only its diagonal

    @property
    def is_diagonal(self) -> bool:
        return self.curvature.ndim == 2

    def slope(self, table: Array) -> Array:
        move = table - self.point
        return self.gradient + (
            self.curvature * move if self.is_diagonal else (self.curvature @ move[..., None])[..., 0]
        )

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(self.point, self.gradient + other.slope(self.point), self.curvature + other.curvature)

    def held(self, strength: Array) -> "Summary":
        """With a spring on each parameter, which pulls it back to `point`."""
        return Summary(self.point, self.gradient, plus_diagonal(self.curvature, strength))

    def at(self, table: Array) -> "Summary":
        return Summary(table, self.slope(table), self.curvature)

    def shifted_by(self, change: Array) -> "Summary":
        """For columns that are lower by `change`, so that each row z becomes z - change times its last entry, 1."""
        if not change.any():
            return self
        change, point, H = np.append(change, 0.0), self.point.copy(), self.curvature
        point[:, -1] += point @ change
        if not self.is_diagonal:
            H = H - H[:, :, -1:] * change
            H = H - change[:, None] * H[:, -1:, :]
        return Summary(point, self.gradient - self.gradient[:, -1:] * change, H)

    def of_columns(self, places: Array) -> "Summary":
        """Of a diagonal one."""
        return Summary(self.point[:, places], self.gradient[:, places], self.curvature[:, places])


def diagonal_of(curvature: Array) -> Array:
    """A view."""
    return curvature if curvature.ndim == 2 else np.einsum("kii->ki", curvature)


def plus_diagonal(curvature: Array, diagonal: Array) -> Array:
    curvature = curvature.copy()
    diagonal_of(curvature)[...] += diagonal
    return curvature


def inverse(curvature: Array, moving: Array) -> Callable[[Array], Array]:
    """Among the moving parameters. One with no curvature at all stays."""
    diagonal = diagonal_of(curvature)
    moving = moving & (diagonal > 0)
    unit = moving / np.sqrt(np.where(moving, diagonal, 1.0))
    if curvature.ndim == 2:
        return lambda slope: slope * unit.ravel() ** 2
    from scipy.linalg.lapack import dpotrs

    # The small addition lets columns that repeat each other be factored. Further steps make up for it.
    factors = np.linalg.cholesky(plus_diagonal(curvature * unit[:, :, None] * unit[:, None, :], 1e-11 + ~moving))

    def solve(slope: Array) -> Array:
        lines = zip(factors, unit * slope.reshape(unit.shape), strict=True)
        return (unit * [dpotrs(factor.T, line)[0] for factor, line in lines]).ravel()

    return solve


def curvature_of(rows: Subset, line: LinearPredictor, loss: Loss, as_matrices: bool) -> Array:
    """The sum of h z zᵀ for each output, where a row that curves downward counts as straight."""

    def of_piece(piece: Block) -> Array:
        Z = shifted(piece.X, line.shift)
        h = weighted(piece, loss.curvature(piece.y, predictions(piece, Z, line.table)))
        h = np.where(np.isfinite(h) & (h > 0), h, 0.0).reshape(len(h), -1)
        return np.array([weighted_gram(Z, own) for own in h.T]) if as_matrices else apply_transposed(_squared(Z), h)

    at_once = max(1, AT_ONCE * rows.rows.n_rows // max(rows.rows.n_values, 1))
    return rows.rows.reduce(lambda block: (sum(map(of_piece, block.split(at_once))),))[0]


def _squared(Z: Matrix) -> Matrix:
    return type(Z)((np.square(Z.data, dtype=float), Z.indices, Z.indptr), Z.shape) if is_sparse(Z) else Z * Z
