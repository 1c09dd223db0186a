"""The end of a slow descent, in one leap.

Where clusters touch, Lloyd's steps go on for hundreds of passes, and each moves only a few rows near the borders. So
copy the rows in single precision, and let Hartigan's method, which passes over the others, settle them. The next pass
says whether that was a minimum.
"""

from functools import partial
from mmap import mmap

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.descent import Point
from downslope.jit.compiled import frozen
from downslope.models.clusters.hartigan import Hartigan
from downslope.models.clusters.kernels.copying import in_singles, merge_in_place
from downslope.models.clusters.nearest import dense, tiles
from downslope.models.clusters.objective import ClusterCost
from downslope.models.footprint import room
from downslope.rows import Block, MemoryRows, Rows

MOST_BYTES = 80_000_000  # of the copy, where the rows are on disk or on a device
MOST_OF_ROOM = 0.25  # of the memory that is left, where they are an array
BYTES_BESIDE_A_ROW = 50  # its weight and its shortlist


def can_leap(rows: Rows) -> bool:
    """Not where the copy would be too large, or have to travel."""
    if rows.remote:
        return False
    n_bytes = rows.n_rows * (4 * rows.n_columns + BYTES_BESIDE_A_ROW)
    is_array = isinstance(rows, MemoryRows) and _is_in_memory(rows.block.X)
    return n_bytes <= MOST_BYTES or (is_array and n_bytes <= MOST_OF_ROOM * room())


def _is_in_memory(X: object) -> bool:
    """A view of a mapped file has that file among its bases."""
    if not isinstance(X, np.ndarray):
        return False
    while isinstance(X, np.ndarray):
        X = X.base
    return not isinstance(X, mmap)


def leap(cost: ClusterCost, tol: float, n_threads: int, point: Point) -> Point:
    rows, centres, sizes = cost.rows, cost.centres(point.params), cost.tally(point.params).sizes
    unit = 2.0 ** np.round(np.log2(point.cost) / 2)  # round in binary, so that zeros and ones are copied exactly
    origin = np.round(sizes @ centres / sizes.sum() * (256 / unit)) * (unit / 256)
    X, shares = np.empty((rows.n_rows, rows.n_columns), np.float32), np.empty(rows.n_rows)
    # The rows aren't remote, so each block can write to its own part of the copy.
    cuts = np.cumsum(rows.sizes)[:-1]
    parts = zip(np.split(X, cuts), np.split(shares, cuts), strict=True)
    list(rows.map_each([partial(_copy, cost.stretch / unit, origin / unit, sizes.sum(), *part) for part in parts]))
    n_rows = merge_in_place(X, shares)
    settled, _ = Hartigan(X[:n_rows], shares[:n_rows]).settle((centres - origin) / unit, tol / 10, n_threads)
    return cost.at((settled * unit + origin).ravel())


def _copy(stretch: Array, origin: Array, weight: float, X: Array, shares: Array, block: Block) -> None:
    first = 0
    for tile in tiles(block, 1, compiled=True):
        values = dense(tile.X) if is_sparse(tile.X) else tile.X
        own = slice(first, first + len(values))
        X[own] = in_singles(frozen(values, values.dtype), stretch, origin)
        shares[own] = tile.weights / weight
        first = own.stop
