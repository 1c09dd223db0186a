"""One covariance C that several classes share. Each class solves, roughly, with its own weight times C plus a ridge."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.hessian.factoring import SMALLEST, invert_triangle
from downslope.models.linear.hessian.matrix import Solve

ALIKE = 3.0  # classes whose weights are within this factor share one factoring
MOST_FACTORINGS = 8


@dataclass(frozen=True, eq=False)
class SharedCovariance:
    matrix: Array

    @classmethod
    def about(cls, centres: Array, shares: Array, squares: Array) -> "SharedCovariance":
        """Mean squares less those of the centres, and a little more than the rounding of that difference."""
        return cls(squares - (centres.T * shares) @ centres + np.diag(1e-11 * squares.diagonal()))

    @classmethod
    def of_gram(cls, gram: Array, columns: Array) -> "SharedCovariance":
        """That of the rows as one class. `columns` are places in the Gram matrix, whose last is the intercept's."""
        of_X, moments = columns[columns < len(gram) - 1], gram / gram[-1, -1]
        return cls.about(moments[-1:, of_X] * (len(of_X) < len(columns)), np.ones(1), moments[np.ix_(of_X, of_X)])

    @property
    def diagonal(self) -> Array:
        return abs(self.matrix.diagonal())

    def solver(self, weights: Array, ridge: Array, used: Array) -> Solve:
        """For a table with a line for each class, in the `used` columns."""
        matrix, steps, parts = self.matrix[np.ix_(used, used)], np.log(weights.max() / weights), []
        groups = steps // max(np.log(ALIKE), 1.001 * steps.max() / MOST_FACTORINGS)
        for group in np.unique(groups):
            classes = np.flatnonzero(groups == group)
            weight = np.exp(np.log(weights[classes]).mean())
            # A class's own solution would differ by the whole ratio where C rules, and not at all where the ridge does.
            parts.append(
                (classes, np.sqrt(weight / weights[classes, None]), _inverse(weight * matrix + np.diag(ridge)))
            )

        def solve(table: Array) -> Array:
            solution = np.zeros_like(table)
            for classes, factors, inverse in parts:
                solution[classes] = factors * (table[classes] @ inverse)
            return solution

        return solve


def _inverse(matrix: Array) -> Array:
    """Or near it. A column with no curvature gets no step."""
    diagonal = matrix.diagonal()
    scale = (diagonal > SMALLEST) / np.sqrt(np.maximum(diagonal, SMALLEST))
    equilibrated = matrix * scale * scale[:, None]
    for floor in (1e-12, 1e-6, 1.0):
        try:
            root = invert_triangle(np.linalg.cholesky(equilibrated + floor * np.eye(len(scale)))) * scale
            return root.T @ root
        except np.linalg.LinAlgError:
            pass
    return np.diag(scale**2)
