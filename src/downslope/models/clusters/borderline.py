"""The end of a slow descent, in one leap.

Where clusters touch, Lloyd's steps go on for hundreds of passes, and each moves only a few rows near the borders. So
copy the rows that are nearest to a border, let Hartigan's method settle those, and hold the others in their clusters.
The next pass over all rows says whether that was a minimum.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.descent import Point
from downslope.models.clusters.hartigan import Hartigan, Totals
from downslope.models.clusters.kernels.copying import in_singles, merge_in_place
from downslope.models.clusters.nearest import dense, tiles
from downslope.models.clusters.objective import ClusterCost
from downslope.models.clusters.sample import prepare
from downslope.models.clusters.sparse_hartigan import SparseHartigan
from downslope.models.compiled import frozen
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
    origin, unit = sizes @ centres / sizes.sum(), np.sqrt(point.cost)
    kept = min(MOST_BYTES / (4 * rows.n_columns + 50) / rows.n_rows, 1.0)
    start = (centres - origin) / unit
    work = partial(_borderline_rows, cost.stretch / unit, origin / unit, sizes.sum(), start, kept)

    room = int(kept * rows.n_rows) + 1
    X, shares = np.empty((room, rows.n_columns), np.float32), np.empty(room)
    n_rows, of_all = 0, None
    for pieces, totals in rows.map(work):
        for piece in pieces:
            first, n_rows = n_rows, n_rows + len(piece.X)
            X[first:n_rows], shares[first:n_rows] = piece.X, piece.weights
        of_all = Totals(*add_up([of_all, totals])) if of_all and totals else of_all or totals
    n_rows = merge_in_place(X[:n_rows], shares[:n_rows])
    settled, _ = Hartigan(X[:n_rows], shares[:n_rows]).settle(start, tol / 10, n_threads, of_all)
    return cost.at((settled * unit + origin).ravel())


def _borderline_rows(
    stretch: Array, origin: Array, weight: float, centres: Array, kept: float, block: Block
) -> tuple[list[Block], Totals | None]:
    """The share `kept` of the block's rows; and if that isn't all, the totals of all."""
    pieces, totals = [], []
    for tile in tiles(block, len(centres), compiled=True):
        if not tile.weights.all():
            tile = tile.take(np.flatnonzero(tile.weights))
        X = dense(tile.X) if is_sparse(tile.X) else tile.X
        piece = Block(in_singles(frozen(X, X.dtype), stretch, origin), weights=tile.weights / weight)
        if kept < 1 and len(piece.X):
            found = Hartigan(piece.X, piece.weights).shortlist(centres)
            margins, count = np.diff(np.sqrt(found.distances))[:, 0], int(kept * len(piece.X))
            piece = piece.take(np.argpartition(margins, count)[:count])
            totals.append(found.totals)
        pieces.append(piece)
    return pieces, Totals(*add_up(totals)) if totals else None
