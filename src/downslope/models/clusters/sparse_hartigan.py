"""What `Hartigan` does, for sparse rows. They are measured from 0, in double precision, on one thread."""

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.jit.compiled import frozen, sparse_parts
from downslope.models.clusters.kernels.sparse import grow, sweep, two_nearest


class SparseHartigan:
    def __init__(self, X: Matrix, shares: Array) -> None:
        self.X, self.shares = sparse_parts(X), shares
        self.lengths = np.asarray(X.multiply(X).sum(axis=1)).ravel()
        self.spread = shares @ self.lengths

    def two_nearest(self, centres: Array, n_threads: int = 1) -> tuple[Array, Array]:
        return two_nearest(self.X, self.lengths, frozen(centres))

    def grow(self, centres: Array, random: Array, n_threads: int = 1) -> tuple[Array, float]:
        nearest = self.two_nearest(centres)[1][:, 0].copy()
        return grow(self.X, centres.shape[1], self.shares, self.lengths, nearest, random)

    def settle(self, centres: Array, tol: float, n_threads: int = 1) -> tuple[Array, float]:
        return sweep(self.X, self.shares, self.lengths, frozen(centres), self.two_nearest(centres)[0], tol)
