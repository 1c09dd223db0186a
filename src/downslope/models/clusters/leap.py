"""The end of a slow descent, in one leap.

Where clusters touch, Lloyd's steps go on for hundreds of passes, and each moves only a few rows near the borders. So
copy the rows in single precision, and let Hartigan's method, which passes over the others, settle them. The next pass
says whether that was a minimum.

Where there is no room for all rows, those nearest to a border are copied, and the rest of a cluster is one heavy row.
"""

from functools import partial

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.descent import Point
from downslope.jit.compiled import frozen
from downslope.models.clusters.hartigan import Hartigan
from downslope.models.clusters.kernels.copying import in_singles, merge_in_place
from downslope.models.clusters.nearest import dense, tiles
from downslope.models.clusters.objective import ClusterCost
from downslope.rows import Block, add_up

MOST_BYTES = 80_000_000  # of the copy
BYTES_BESIDE_A_ROW = 50  # its weight and its shortlist


def leap(cost: ClusterCost, tol: float, n_threads: int, point: Point) -> Point:
    """The rows mustn't be remote: each block writes to its own part of the copy."""
    rows, centres, sizes = cost.rows, cost.centres(point.params), cost.tally(point.params).sizes
    unit = 2.0 ** np.round(np.log2(point.cost) / 2)  # round in binary, so that zeros and ones are copied exactly
    origin = np.round(sizes @ centres / sizes.sum() * (256 / unit)) * (unit / 256)
    start = (centres - origin) / unit
    copied = min(MOST_BYTES / (rows.n_rows * (4 * rows.n_columns + BYTES_BESIDE_A_ROW)), 1.0)
    ends = np.cumsum(np.ceil(copied * rows.sizes).astype(int))
    X, shares = np.empty((ends[-1] + len(start), rows.n_columns), np.float32), np.zeros(ends[-1] + len(start))
    *parts, (means, held) = zip(np.split(X, ends), np.split(shares, ends), strict=True)
    copy = partial(_copy, cost.stretch / unit, origin / unit, sizes.sum(), start)
    left_sizes, left_sums = add_up(rows.map_each([partial(copy, *part) for part in parts]))
    is_left = left_sizes > 1e-9 * sizes / sizes.sum()  # any less is rounding
    means[is_left], held[is_left] = left_sums[is_left] / left_sizes[is_left, None], left_sizes[is_left]
    n_rows = merge_in_place(X, shares)
    settled, _ = Hartigan(X[:n_rows], shares[:n_rows]).settle(start, tol / 10, n_threads)
    return cost.at((settled * unit + origin).ravel())


def _copy(
    stretch: Array, origin: Array, weight: float, centres: Array, X: Array, shares: Array, block: Block
) -> tuple[Array, Array]:
    """Fill `X` and `shares`. Returns each cluster's weight and weighted sum in the rows that were left out."""
    sizes, sums = np.zeros(len(centres)), np.zeros(centres.shape)
    n_seen, first = 0, 0
    for tile in tiles(block, 1, compiled=True):
        values = dense(tile.X) if is_sparse(tile.X) else tile.X
        n_seen += len(values)
        own = slice(first, n_seen * len(X) // block.X.shape[0])
        first = own.stop
        if len(X[own]) == len(values):
            in_singles(frozen(values, values.dtype), stretch, origin, X[own])
            shares[own] = tile.weights / weight
            continue
        singles, weights = np.empty(values.shape, np.float32), tile.weights / weight
        in_singles(frozen(values, values.dtype), stretch, origin, singles)
        _, distances, all_sizes, all_sums = Hartigan(singles, weights).shortlist(centres)
        margins = np.where(weights > 0, np.sqrt(distances[:, 1]) - np.sqrt(distances[:, 0]), np.inf)
        nearest = np.argpartition(margins, len(X[own]))[: len(X[own])]
        X[own], shares[own] = singles[nearest], weights[nearest]
        band = Hartigan(X[own], shares[own]).shortlist(centres)
        sizes += (all_sizes - band.sizes)[: len(centres)]
        sums += (all_sums - band.sums)[: len(centres), : X.shape[1]]
    return sizes, sums
