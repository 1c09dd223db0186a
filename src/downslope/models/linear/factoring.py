"""Inverting a curvature matrix, whatever the columns' scales and however nearly they repeat each other."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array

#: Once the diagonal is scaled to 1, a direction flatter than this is measured again from the rows.
NEARLY_FLAT = 1e-9
#: What is then left of a direction that is exactly flat.
FLAT = 1e-25
#: Stands in for a curvature of zero, so that it can be divided by.
SMALLEST = 1e-290

Remeasure = Callable[[Array], tuple[Array, Array]]  # directions V, as columns -> H V and Vᵀ H V


class Inverse(NamedTuple):
    """H⁻¹ = root rootᵀ. In the coordinates of root's columns, the bowl is round."""

    root: Array
    flat: Array  # which of those columns have no curvature that rounding doesn't explain
    downhill: Array | None = None  # a direction of negative curvature, if there is one

    def solve(self, vector: Array) -> Array:
        return self.root @ (vector @ self.root)


def invert(hessian: Array, remeasure: Remeasure, noise: Array | float = 0.0) -> Inverse:
    """`noise` is the share of each column's curvature that the rounding of its own values could explain."""
    diagonal = abs(hessian.diagonal())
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


def bent_upward(hessian: Array) -> Array:
    """The same curvatures, with any that are negative turned positive."""
    size = np.sqrt(np.maximum(abs(hessian.diagonal()), SMALLEST))
    balanced = hessian / size / size[:, None]
    try:
        np.linalg.cholesky(balanced + 1e-12 * np.eye(len(size)))
    except np.linalg.LinAlgError:
        curvatures, directions = np.linalg.eigh(balanced)
        return (directions * abs(curvatures) @ directions.T) * size * size[:, None]
    return hessian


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


def conjugate_gradients(
    multiply: Callable[[Array], Array], precondition: Callable[[Array], Array], vector: Array, accuracy: float
) -> tuple[Array, bool]:
    """Solve H x = vector from products with H alone, and say whether `accuracy` was reached."""
    solution, residual = np.zeros_like(vector), vector.copy()
    direction = precondition(residual)
    size = first_size = float(residual @ direction)
    gains: list[float] = []
    for _ in range(2000):
        product = multiply(direction)
        bend = float(direction @ product)
        if not bend > 0 or not size > 1e-30 * first_size:
            return solution, True
        solution += size / bend * direction
        residual -= size / bend * product
        gains.append(size * size / bend)
        preconditioned = precondition(residual)
        previous, size = size, float(residual @ preconditioned)
        if size <= accuracy * first_size and len(gains) * gains[-1] <= accuracy * sum(gains):
            return solution, True
        direction = preconditioned + size / previous * direction
    return solution, False
