"""Fitted centres, and the rows nearest to each."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.models.clusters.nearest import find_nearest, squared_distances, stretched, tiles, worth_compiling
from downslope.rows import Block, MemoryRows, single_threaded_blas


@dataclass(frozen=True, eq=False)
class Clusters:
    centers: Array  # (clusters, columns), in the data's own units
    scale: Array  # what each column is divided by before distances are measured: 1 unless standardising

    def predict(self, X: Matrix, n_jobs: int | None = None) -> Array:
        """Each row's cluster: 0, 1, 2, ..."""
        return self.nearest(X, n_jobs)[0]

    def nearest(self, X: Matrix, n_jobs: int | None = None) -> tuple[Array, Array]:
        """Each row's cluster, and its squared distance to that cluster's centre."""
        rows = MemoryRows(Block(X), n_jobs)
        work = partial(self._nearest, worth_compiling(rows, len(self.centers)))
        with single_threaded_blas():
            labels, distances = zip(*rows.map(work), strict=True)
        return np.concatenate(labels), np.concatenate(distances)

    def raw(self, X: Matrix) -> Array:
        """The distance from each row to each centre."""
        stretch, table, first = 1 / self.scale, np.empty((X.shape[0], len(self.centers))), 0
        for tile in tiles(Block(X), len(self.centers)):
            last = first + tile.X.shape[0]
            table[first:last] = np.sqrt(squared_distances(stretched(tile.X, stretch), self.centers * stretch)).T
            first = last
        return table

    def _nearest(self, compiled: bool, block: Block) -> tuple[Array, Array]:
        stretch = 1 / self.scale
        return find_nearest(block, stretch, self.centers * stretch, compiled)[:2]
