"""Inverting a curvature matrix, whatever the columns' scales and however nearly they repeat each other."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.rows.threads import single_threaded_blas

#: Once the diagonal is scaled to 1, a direction flatter than this is measured again from the rows.
NEARLY_FLAT = 1e-9
#: What is then left of a direction that is exactly flat.
FLAT = 1e-25
#: Stands in for a curvature of zero, so that it can be divided by.
SMALLEST = 1e-290

Remeasure = Callable[[Array], tuple[Array, Array]]  # directions V, as columns -> H V and Vᵀ H V


class Inverse(NamedTuple):
    """H⁻¹ = root rootᵀ. In the coordinates of root's columns, every direction curves alike."""

    root: Array
    flat: Array  # which of those columns have no curvature that rounding doesn't explain
    downhill: Array | None = None  # a direction of negative curvature, if there is one

    @property
    def flat_directions(self) -> Array:
        return self.root[:, self.flat]

    def solve(self, vector: Array) -> Array:
        """With no step along a flat direction."""
        return self.root @ (vector @ self.root * ~self.flat)


def invert(hessian: Array, remeasure: Remeasure, noise: Array | float = 0.0, diagonal: Array | None = None) -> Inverse:
    """`noise` is the share of each column's curvature that the rounding of its own values could explain.

    `diagonal` is what the matrix's was before anything was subtracted from it.
    """
    diagonal = abs(hessian.diagonal()) if diagonal is None else diagonal
    unit = 1 / np.sqrt(np.where(diagonal > SMALLEST, diagonal, 1.0))
    balanced = hessian * unit * unit[:, None]
    try:
        root = invert_triangle(np.linalg.cholesky(balanced)).T
        if (root * root).sum() * max(NEARLY_FLAT, np.max(noise, initial=0.0)) < 1:  # the sum is at least 1 / flattest
            return Inverse(unit[:, None] * root, np.zeros(len(unit), bool))
    except np.linalg.LinAlgError:
        pass

    curvatures, directions = np.linalg.eigh(balanced)
    downhill = unit * directions[:, 0] / np.sqrt(-curvatures[0]) if curvatures[0] < -1e-4 else None
    weak = abs(curvatures) < NEARLY_FLAT
    if weak.any():
        forces, energy = remeasure(unit[:, None] * directions[:, weak])
        overlap = directions[:, ~weak].T @ (unit[:, None] * forces)
        correction = overlap / curvatures[~weak, None]
        curvatures[weak], turn = np.linalg.eigh(energy - overlap.T @ correction)
        directions[:, weak] = (directions[:, weak] - directions[:, ~weak] @ correction) @ turn
    floor = FLAT + (noise * directions.T**2).sum(axis=1)
    root = unit[:, None] * directions / np.sqrt(np.maximum(abs(curvatures), floor))
    return Inverse(root, abs(curvatures) <= floor, downhill)


def invert_triangle(lower: Array) -> Array:
    """By halves, so that matrix products do the work."""
    half = len(lower) // 2
    if half < 24:
        return np.linalg.inv(lower)
    inverse = np.zeros_like(lower)
    inverse[:half, :half] = invert_triangle(lower[:half, :half])
    inverse[half:, half:] = invert_triangle(lower[half:, half:])
    inverse[half:, :half] = -inverse[half:, half:] @ lower[half:, :half] @ inverse[:half, :half]
    return inverse


class Cholesky:
    """L Lᵀ = matrix + diag(ridge), in the matrix's own precision. Only the lower triangle is read.

    Raises `LinAlgError` unless that is positive definite.
    """

    def __init__(self, matrix: Array, ridge: Array | float = 0.0) -> None:
        from scipy.linalg import cho_factor, get_blas_funcs

        diagonal = matrix.diagonal() + ridge
        #: What would scale the diagonal to 1.
        self.unit = 1 / np.sqrt(np.maximum(diagonal, SMALLEST, dtype=float))
        transposed = np.array(matrix.T, order="F")
        np.fill_diagonal(transposed, diagonal)
        with single_threaded_blas():  # SciPy's own BLAS may have been loaded only now
            self.upper = cho_factor(transposed, overwrite_a=True, check_finite=False)[0]
        if not np.isfinite(self.upper.diagonal()).all():
            raise np.linalg.LinAlgError("The matrix is not finite.")
        self._solve_triangle = get_blas_funcs("trsv", [self.upper])

    def solve(self, vector: Array) -> Array:
        size = abs(vector).max(initial=0.0) or 1.0  # single precision has a narrow range
        half = self._solve_triangle(self.upper, (vector / size).astype(self.upper.dtype), trans=1)
        return self._solve_triangle(self.upper, half).astype(float) * size

    def flattest(self) -> float:
        """About the least curvature once the diagonal is 1, by inverse iteration. One far below the rest stands out."""
        direction = np.random.default_rng(0).normal(size=len(self.unit))
        for _ in range(3):
            direction = self.solve(direction / np.linalg.norm(direction) / self.unit) / self.unit
        return float(1 / np.linalg.norm(direction))
