"""The end of a slow descent, in one leap.

Where clusters touch, Lloyd's steps go on for hundreds of passes, and each moves only a few rows near the borders. So
copy the rows that are nearest to a border, let Hartigan's method settle those, and hold the others in their clusters.
The next pass over all rows says whether that was a minimum.
"""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.descent import Point
from downslope.jit.compiled import frozen
from downslope.models.clusters.hartigan import Hartigan, Totals
from downslope.models.clusters.kernels.copying import in_singles, merge_in_place
from downslope.models.clusters.nearest import dense, tiles
from downslope.models.clusters.objective import ClusterCost
from downslope.models.clusters.sample import prepare
from downslope.models.clusters.sparse_hartigan import SparseHartigan
from downslope.rows import Block, add_up

MOST_BYTES = 80_000_000  # for the copy, with the 50 or so that each row's weight and shortlist take


def leap_for(cost: ClusterCost, sparse: bool, tol: float, n_threads: int) -> Callable[[Point], Point] | None:
    """None where the copy would be too large, or have to travel."""
    if cost.rows.remote or (sparse and 24 * cost.rows.n_values > MOST_BYTES):
        return None
    return partial(_leap_on_sparse_rows, cost, tol) if sparse else partial(_leap, cost, tol, n_threads)


def _leap_on_sparse_rows(cost: ClusterCost, tol: float, point: Point) -> Point:
    """With so many columns every row is near a border, so all are copied."""
    from scipy.sparse import csr_array

    whole = prepare(cost.rows.take(slice(None)), cost.stretch)
    rows = SparseHartigan(csr_array(whole.X), whole.weights / whole.weights.sum())
    return cost.at(rows.settle(cost.centres(point.params), tol)[0].ravel())


def _leap(cost: ClusterCost, tol: float, n_threads: int, point: Point) -> Point:
    rows, centres, sizes = cost.rows, cost.centres(point.params), cost.tally(point.params).sizes
    unit = 2.0 ** np.round(np.log2(point.cost) / 2)  # round in binary, so that zeros and ones are copied exactly
    origin = np.round(sizes @ centres / sizes.sum() * (256 / unit)) * (unit / 256)
    kept = min(MOST_BYTES / (4 * rows.n_columns + 50) / rows.n_rows, 1.0)
    start = (centres - origin) / unit
    rooms = np.cumsum(np.ceil(kept * rows.sizes).astype(int))
    X, shares = np.empty((rooms[-1], rows.n_columns), np.float32), np.zeros(rooms[-1])
    copy = partial(_copy_borderline, cost.stretch / unit, origin / unit, sizes.sum(), start, kept)
    # The rows aren't remote, so each block can write to its own part of the copy.
    parts = zip(np.split(X, rooms[:-1]), np.split(shares, rooms[:-1]), strict=True)
    of_all = reduce(_together, rows.map_each([partial(copy, *part) for part in parts]))
    n_rows = merge_in_place(X, shares)
    settled, _ = Hartigan(X[:n_rows], shares[:n_rows]).settle(start, tol / 10, n_threads, of_all)
    return cost.at((settled * unit + origin).ravel())


def _copy_borderline(
    stretch: Array, origin: Array, weight: float, centres: Array, kept: float, X: Array, shares: Array, block: Block
) -> Totals | None:
    """Write the share `kept` of the block's rows to `X` and `shares`. If that isn't all, returns the totals of all."""
    totals, last = None, 0
    for tile in tiles(block, len(centres), compiled=True):
        values = dense(tile.X) if is_sparse(tile.X) else tile.X
        piece = Block(in_singles(frozen(values, values.dtype), stretch, origin), weights=tile.weights / weight)
        if kept < 1:
            count, piece = int(kept * len(piece.X)), piece.take(np.flatnonzero(piece.weights))
            _, distances, found = Hartigan(piece.X, piece.weights).shortlist(centres)
            piece = piece.take(np.argsort(np.diff(np.sqrt(distances))[:, 0])[:count])
            totals = _together(totals, found)
        first, last = last, last + len(piece.X)
        X[first:last], shares[first:last] = piece.X, piece.weights
    return totals


def _together(some: Totals | None, others: Totals | None) -> Totals | None:
    return Totals(*add_up([some, others])) if some and others else some or others
