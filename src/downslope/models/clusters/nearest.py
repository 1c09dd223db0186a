"""Which centre is nearest to each row. Distances are squared, and measured between X * stretch and the centres."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse, to_numpy
from downslope.jit.compiled import COMPILED_FROM, can_compile, frozen
from downslope.jit.twins import SMALL, kernel_or_twin
from downslope.rows import Block, Rows, add_up

TILE = 200_000  # values worked on at once, to stay in the cache
#: Distances within this ratio are a tie, which the first centre wins. Rounding would decide it anew in each twin.
TIE = 1 + 1e-11
KERNEL_SIZE = 2 * SMALL


class Nearest(NamedTuple):
    labels: Array
    distances: Array
    sizes: Array  # the weight of each centre's rows
    pulls: Array  # for each centre, the sum over its rows of weight * (row - centre)


def work_of_pass(rows: Rows, n_centres: int) -> int:
    return (rows.n_values + 10 * rows.n_rows) * (n_centres + 4)


def worth_compiling(rows: Rows, n_centres: int) -> bool:
    return work_of_pass(rows, n_centres) > COMPILED_FROM and can_compile()


def find_labels(block: Block, stretch: Array, centres: Array, compiled: bool) -> Array:
    if not compiled or stays_sparse(block.X):
        return find_nearest(block, stretch, centres, compiled).labels

    def by_kernel() -> Array:
        return np.concatenate([tile.labels for tile in _tiles_by_kernel(block, stretch, centres, labels_only=True)])

    return kernel_or_twin(
        by_kernel, lambda: find_nearest(block, stretch, centres, compiled=False).labels, size=KERNEL_SIZE
    )


def find_nearest(block: Block, stretch: Array, centres: Array, compiled: bool) -> Nearest:
    def by_numpy() -> Nearest:
        pieces = tiles(block, len(centres))
        return _joined([_nearest_in_tile(stretched(tile.X, stretch), tile.weights, centres) for tile in pieces])

    if not compiled or stays_sparse(block.X):  # SciPy's product is nearly as quick as a kernel
        return by_numpy()
    return kernel_or_twin(lambda: _joined(list(_tiles_by_kernel(block, stretch, centres))), by_numpy, size=KERNEL_SIZE)


def _joined(found: list[Nearest]) -> Nearest:
    if len(found) == 1:
        return found[0]
    labels, distances = (np.concatenate(parts) for parts in zip(*(tile[:2] for tile in found), strict=True))
    return Nearest(labels, distances, *add_up(tile[2:] for tile in found))


def tiles(block: Block, n_centres: int, compiled: bool = False) -> Iterator[Block]:
    """A few rows at a time, with weights. They are float64, but a kernel gets float32 rows as they are."""
    if sparse := stays_sparse(block.X):
        size = max(TILE // n_centres, block.X.shape[1])
    elif compiled:  # a kernel makes no table, but it makes a sum for each centre
        size = max(TILE // block.X.shape[1], 256, 8 * n_centres)
    else:
        size = max(TILE // max(n_centres, block.X.shape[1]), 256)
    for tile in block.split(size):
        as_it_is = sparse or (compiled and isinstance(tile.X, np.ndarray) and tile.X.dtype == np.float32)
        weights = np.ascontiguousarray(to_numpy(tile.row_weights()), dtype=float)
        yield Block(tile.X if as_it_is else dense(tile.X), weights=weights)


def stays_sparse(X: Matrix) -> bool:
    """Only where that saves real work."""
    return is_sparse(X) and X.shape[1] > max(100, 10 * X.nnz / max(X.shape[0], 1))


def dense(X: Matrix) -> Array:
    return np.ascontiguousarray(X.toarray() if is_sparse(X) else to_numpy(X), dtype=float)


def stretched(X: Matrix, stretch: Array) -> Matrix:
    if is_sparse(X):
        return type(X)((X.data * stretch[X.indices], X.indices.copy(), X.indptr.copy()), shape=X.shape)
    return X * stretch


def _tiles_by_kernel(block: Block, stretch: Array, centres: Array, labels_only: bool = False) -> Iterator[Nearest]:
    from downslope.models.clusters.kernels.nearest import KernelCentres, nearest_in_tile

    prepared = KernelCentres.of(centres)
    for tile in tiles(block, len(centres), compiled=True):
        weights = frozen(None if labels_only else tile.weights)
        yield Nearest(*nearest_in_tile(frozen(tile.X, tile.X.dtype), weights, frozen(stretch), prepared, TIE))


def _nearest_in_tile(X: Matrix, weights: Array, centres: Array) -> Nearest:
    table = squared_distances(X, centres)
    distances = table.min(axis=0)
    labels = first_true(table <= TIE * distances)
    members = table  # fresh memory would take longer to get than all the rest
    members.fill(0.0)
    members[labels, np.arange(len(labels))] = weights
    sizes = np.bincount(labels, weights, len(centres))
    pulls = members @ X - sizes[:, None] * centres if is_sparse(X) else members @ (X - centres.take(labels, axis=0))
    return Nearest(labels, distances, sizes, pulls)


def first_true(table: Array) -> Array:
    """The argmax over the centres of a table of centres by rows. NumPy's own is slow along that axis."""
    n_centres = table.shape[-2]
    countdown = np.arange(n_centres, 0, -1, dtype=np.int16)[:, None]
    return (n_centres - (table * countdown).max(axis=-2).astype(int)) % n_centres


def squared_distances(X: Matrix, centres: Array) -> Array:
    return Distances(X, None if is_sparse(X) else X[0]).to(centres)


class Distances:
    """Distances from some rows by one matrix product: |x - c|² = |x|² - 2 x·c + |c|², about an origin among the rows.

    Where the three terms nearly cancel, few digits are left. So a distance below `doubtful` |x|² is measured directly.
    """

    def __init__(self, X: Matrix, origin: Matrix, doubtful: float = 1e-4) -> None:
        self.X, self.doubtful = X, doubtful
        if is_sparse(X):  # zeros have to stay zeros
            self.origin, self.lengths = 0.0, np.asarray(X.multiply(X).sum(axis=1)).ravel()
            return
        self.origin, self.terms = origin, np.ones((len(X), X.shape[1] + 2))
        self.moved, self.lengths = self.terms[:, :-2], self.terms[:, -2]
        np.subtract(X, origin, out=self.moved)
        np.einsum("ij,ij->i", self.moved, self.moved, out=self.lengths)

    def to(self, centres: Array, rows: slice = slice(None)) -> Array:
        """A table of centres by rows, or one for each set of centres."""
        shape, centres = (*centres.shape[:-1], -1), centres.reshape(-1, centres.shape[-1])
        X, lengths = self.X[rows], self.lengths[rows]
        if is_sparse(X):
            table = np.ascontiguousarray((X @ (-2 * centres.T)).T) + lengths + np.vecdot(centres, centres)[:, None]
            return np.where(table < 1e-14 * lengths, 0.0, table).reshape(shape)
        moved, factors = centres - self.origin, np.empty((len(centres), X.shape[1] + 2))
        factors[:, :-2], factors[:, -2], factors[:, -1] = -2 * moved, 1.0, np.vecdot(moved, moved)
        table = factors @ self.terms[rows].T
        if self.doubtful:
            centre, row = np.divmod(np.flatnonzero(table < self.doubtful * lengths), len(X))
            apart = X[row] - centres[centre]
            table[centre, row] = np.vecdot(apart, apart)
        return table.reshape(shape)
