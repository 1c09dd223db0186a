"""Descending quickly on rows that are held in single precision. `kernels/hartigan` has the method."""

from itertools import pairwise

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.models.clusters.kernels.hartigan import LISTED, Shortlist, shortlist, spread_of, sweep
from downslope.models.clusters.kernels.seeding import as_panels, grow
from downslope.rows import add_up
from downslope.rows.threads import map_in_order

SWEEPS = (8, 16, 32, *[64] * 9)  # on each shortlist in turn. The first go stale soonest
# Hartigan's test finds lower minima than Lloyd's, but with many columns it goes on finding crumbs for ever.
EAGER_SHORTLISTS = 3
PART = 5_000_000  # work that is worth handing to a thread


class Hartigan:
    """`X` is float32 and lies about 0. `shares` are above 0, and add up to 1."""

    def __init__(self, X: Array, shares: Array) -> None:
        self.X, self.shares, self.spread = X, shares, spread_of(X, shares)

    def shortlist(self, centres: Array, n_threads: int = 1) -> Shortlist:
        n_rows, n_columns = self.X.shape
        listed, distances = np.empty((n_rows, LISTED), np.uint16), np.empty((n_rows, 2), np.float32)
        n_parts = 2 * min(n_rows * len(centres) * (n_columns + 10) // (2 * PART), n_rows // len(centres) // 16, 8) or 1
        parts = [slice(*ends) for ends in pairwise(n_rows * part // n_parts for part in range(n_parts + 1))]

        def fill(rows: slice) -> tuple[Array, Array]:
            return shortlist(self.X[rows], self.shares[rows], centres, listed[rows], distances[rows])

        sizes, sums = add_up(map_in_order(fill, parts, n_threads if n_parts > 1 else 1))
        return Shortlist(listed, distances, sizes, sums)

    def two_nearest(self, centres: Array, n_threads: int = 1) -> tuple[Array, Array]:
        """Each row's nearest centre, and its distances to the nearest two."""
        found = self.shortlist(centres, n_threads)
        return found.listed[:, 0], found.distances

    def grow(self, centres: Array, random: Array, n_threads: int = 1) -> tuple[Array, float]:
        """The rows that greedy k-means++ adds to these centres, and the cost with them."""
        nearest = self.two_nearest(centres, n_threads)[1][:, 0].copy()
        return grow(self.X, self._panels, self.shares, nearest, random)

    @cached_property
    def _panels(self) -> Array:
        return as_panels(self.X)

    def settle(self, centres: Array, tol: float, n_threads: int = 1) -> tuple[Array, float]:
        """Descend until the means move by `tol` of the cost or less. Returns them and the cost."""
        for attempt, most in enumerate(SWEEPS):
            found, eager = self.shortlist(centres, n_threads), attempt < EAGER_SHORTLISTS
            centres, cost, n_sweeps = sweep(self.X, self.shares, centres, found, self.spread, tol, most, eager)
            if n_sweeps < SWEEPS[0]:
                break
        return centres, cost
