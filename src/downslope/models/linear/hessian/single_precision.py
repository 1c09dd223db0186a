"""The Gram matrix of many dense columns in single precision. It guides steps, whose gradients stay exact."""

import math
from dataclasses import dataclass, replace

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.models.linear.data import Data
from downslope.models.linear.hessian.factoring import Cholesky
from downslope.models.linear.hessian.matrix import Solve
from downslope.models.linear.hessian.syrk import column_products

LARGEST_ERROR = 0.01


@dataclass(frozen=True, eq=False)
class SinglePrecisionHessian:
    """`curvature` times the Gram matrix. It is held for (z - centre) scale, where rounding hurts least."""

    places: Array
    centre: Array  # for every place in a line of the table
    scale: Array
    gram: Array  # among `places`
    factored: Cholesky
    error: float  # a generous share of each solution
    curvature: float = 1.0
    is_matrix = True

    @classmethod
    def of(cls, data: Data, movable: Array, n_threads: int) -> "SinglePrecisionHessian | None":
        """None unless every direction is far steeper than rounding could explain. Then no column repeats others."""
        block, columns, places = data.all.block, data.columns, np.flatnonzero(movable)
        mean = columns.mean * movable[-1]
        scale = movable[:-1] / np.where(movable[:-1], columns.spread if movable[-1] else data.sizes[:-1], 1.0)
        roots = None if block.weights is None else np.sqrt(block.weights / block.weights.mean())
        gram = column_products(block.X, mean, scale, roots, np.float32, n_threads)
        gram = gram if movable.all() else gram[np.ix_(places, places)]
        gram /= len(block.X)
        try:
            factored = Cholesky(gram)
        except np.linalg.LinAlgError:
            return None
        rounding = float(np.finfo(np.float32).eps) * math.sqrt(len(places)) + (EPSILON * (mean * scale)).max() ** 2
        if not (error := rounding / factored.flattest()) < LARGEST_ERROR:
            return None
        centre = np.append(mean if data.shift is None else mean - data.shift, 0.0)
        return cls(places, centre[places], np.append(scale, 1.0)[places], gram, factored, error)

    def times(self, curvature: float) -> "SinglePrecisionHessian":
        return replace(self, curvature=curvature)

    @property
    def diagonal(self) -> Array:
        return self.curvature * (self.gram.diagonal() / self.scale**2 + self.centre**2)

    def solver(self, ridge: Array, among: Array, tolerance: float) -> Solve:
        """Among all of its places. With a centre, the last of them is an intercept that has no ridge."""
        own = ridge * self.scale**2 / self.curvature
        factored = Cholesky(self.gram, own) if own.any() else self.factored

        def solve(vector: Array) -> Array:
            solution = self.scale * factored.solve(self.scale * (vector - self.centre * vector[-1])) / self.curvature
            solution[-1] -= self.centre @ solution
            return solution

        return solve
