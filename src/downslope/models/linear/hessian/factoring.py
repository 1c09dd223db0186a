"""Inverting a curvature matrix, whatever the columns' scales and however nearly they repeat each other."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.rows.threads import map_in_order

#: Once the diagonal is scaled to 1, a direction flatter than this is measured again from the rows.
NEARLY_FLAT = 1e-9
#: What is then left of a direction that is exactly flat.
FLAT = 1e-25
#: Stands in for a curvature of zero, so that it can be divided by.
SMALLEST = 1e-290
PANEL = 128  # columns that `Cholesky` factors at a time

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

    It goes by panels, so that matrix products do the work, on threads. Raises `LinAlgError` unless positive definite.
    """

    def __init__(self, matrix: Array, ridge: Array | float = 0.0, n_threads: int = 1) -> None:
        from downslope.models.linear.kernels.cholesky import inverse_factor

        size = len(matrix)
        ridge = np.broadcast_to(ridge, size)
        #: What would scale the diagonal to 1.
        self.unit = 1 / np.sqrt(np.maximum(matrix.diagonal() + ridge, SMALLEST, dtype=float))
        #: L below the diagonal blocks. Those hold their own inverses.
        self.factor = np.empty((size, size), matrix.dtype)
        self.panels = [slice(first, min(first + PANEL, size)) for first in range(0, size, PANEL)]
        for panel in self.panels:
            done = self.factor[panel, : panel.start]
            inverse = inverse_factor(matrix[panel, panel] - done @ done.T + np.diag(ridge[panel]))
            if not len(inverse):
                raise np.linalg.LinAlgError("The matrix is not positive definite.")
            self.factor[panel, panel] = inverse
            below = [slice(first, first + 3 * PANEL) for first in range(panel.stop, size, 3 * PANEL)]
            list(map_in_order(partial(self._eliminate, matrix, panel), below, n_threads if len(below) > 1 else 1))

    def _eliminate(self, matrix: Array, panel: slice, rows: slice) -> None:
        factor = self.factor
        left = matrix[rows, panel] - factor[rows, : panel.start] @ factor[panel, : panel.start].T
        np.matmul(left, factor[panel, panel].T, out=factor[rows, panel])

    def solve(self, vector: Array) -> Array:
        factor, size = self.factor, abs(vector).max(initial=0.0) or 1.0  # single precision has a narrow range
        solution = (vector / size).astype(factor.dtype)
        for panel in self.panels:
            known = slice(panel.start)
            solution[panel] = factor[panel, panel] @ (solution[panel] - factor[panel, known] @ solution[known])
        for panel in reversed(self.panels):
            solution[panel] = solution[panel] @ factor[panel, panel]
            solution[: panel.start] -= solution[panel] @ factor[panel, : panel.start]
        return solution.astype(float) * size

    def flattest(self) -> float:
        """About the least curvature once the diagonal is 1, by inverse iteration. One far below the rest stands out."""
        direction = np.random.default_rng(0).normal(size=len(self.unit))
        for _ in range(3):
            direction = self.solve(direction / np.linalg.norm(direction) / self.unit) / self.unit
        return float(1 / np.linalg.norm(direction))
