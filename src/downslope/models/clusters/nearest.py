"""Which centre is nearest to each row. Distances are squared, and measured between X * stretch and the centres."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse, to_numpy
from downslope.models.compiled import frozen
from downslope.rows import Block, Rows, add_up

TILE = 200_000  # values worked on at once, to stay in the cache


class Nearest(NamedTuple):
    labels: Array
    distances: Array
    runners_up: Array  # each row's distance to the second nearest centre
    sizes: Array  # the weight of each centre's rows
    pulls: Array  # for each centre, the sum over its rows of weight * (row - centre)


def worth_compiling(rows: Rows, n_centres: int, fitting: bool) -> bool:
    """A fit gains far sooner than a prediction, because its search makes hundreds of passes."""
    return rows.n_rows * (rows.n_columns + 10) * (n_centres + 4) > (400_000 if fitting else 2_500_000)


def find_nearest(block: Block, stretch: Array, centres: Array, compiled: bool) -> Nearest:
    if compiled:
        from downslope.models.clusters.kernel import nearest_in_tile
    found = []
    for tile in tiles(block, 1 if compiled and not is_sparse(block.X) else len(centres)):
        if compiled and not is_sparse(tile.X):
            found.append(Nearest(*nearest_in_tile(*map(frozen, (tile.X, tile.weights, stretch, centres)))))
        else:
            found.append(_nearest_in_tile(stretched(tile.X, stretch), tile.weights, centres))
    if len(found) == 1:
        return found[0]
    labels, distances, runners_up = (np.concatenate(parts) for parts in zip(*(tile[:3] for tile in found), strict=True))
    return Nearest(labels, distances, runners_up, *add_up(tile[3:] for tile in found))


def tiles(block: Block, n_centres: int) -> Iterator[Block]:
    """A few rows at a time, as float64 with weights. Sparse rows stay so only where that saves real work."""
    n_rows, n_columns = block.X.shape
    stays_sparse = is_sparse(block.X) and n_columns > max(100, 10 * block.X.nnz / max(n_rows, 1))
    size = max(TILE // n_centres, n_columns) if stays_sparse else max(TILE // max(n_centres, n_columns), 256)
    for tile in block.split(size):
        X = tile.X if stays_sparse else dense(tile.X)
        yield Block(X, weights=np.ascontiguousarray(to_numpy(tile.row_weights()), dtype=float))


def dense(X: Matrix) -> Array:
    return np.ascontiguousarray(X.toarray() if is_sparse(X) else to_numpy(X), dtype=float)


def stretched(X: Matrix, stretch: Array) -> Matrix:
    return X.multiply(stretch).tocsr() if is_sparse(X) else X * stretch


def _nearest_in_tile(X: Matrix, weights: Array, centres: Array) -> Nearest:
    table = squared_distances(X, centres)
    own = labels, _ = table.argmin(axis=0), np.arange(X.shape[0])
    distances = table[own]
    table[own] = np.inf
    members = np.zeros_like(table)
    members[own] = weights
    sizes = members.sum(axis=1)
    pulls = members @ X - sizes[:, None] * centres if is_sparse(X) else members @ (X - centres[labels])
    return Nearest(labels, distances, table.min(axis=0), sizes, pulls)


def squared_distances(X: Matrix, centres: Array) -> Array:
    return Ruler(X).to(centres)


class Ruler:
    """Distances from some rows by one matrix product: |x - c|² = |x|² - 2 x·c + |c|²."""

    def __init__(self, X: Matrix) -> None:
        self.X = X
        if is_sparse(X):
            self.lengths = np.asarray(X.multiply(X).sum(axis=1)).ravel()
        else:
            self.origin = X[:1]
            self.moved = X - self.origin
            self.lengths = _lengths(self.moved)

    def to(self, centres: Array) -> Array:
        """A table of centres by rows."""
        if is_sparse(self.X):
            table = np.ascontiguousarray((self.X @ (-2 * centres.T)).T) + self.lengths + _lengths(centres)[:, None]
            return np.where(table < 1e-14 * self.lengths, 0.0, table)
        moved = centres - self.origin
        table = (-2 * moved) @ self.moved.T
        table += self.lengths
        table += _lengths(moved)[:, None]
        # Where the three terms nearly cancel, few digits are left, so those distances are measured directly.
        centre, row = np.divmod(np.flatnonzero(table < 1e-4 * self.lengths), len(self.X))
        table[centre, row] = _lengths(self.X[row] - centres[centre])
        return table


def _lengths(vectors: Array) -> Array:
    return np.einsum("ij,ij->i", vectors, vectors)
