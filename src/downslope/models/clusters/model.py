"""Fitted centres, and the rows nearest to each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.models.clusters.nearest import (
    find_labels,
    find_nearest,
    squared_distances,
    stretched,
    tiles,
    worth_compiling,
)
from downslope.rows import Block, MemoryRows, single_threaded_blas


@dataclass(frozen=True, eq=False)
class Clusters:
    centers: Array  # (clusters, columns), in the data's own units
    scale: Array  # what each column is divided by before distances are measured: 1 unless standardising

    @property
    def params(self) -> Array:
        return self.centers.ravel()

    def predict(self, X: Matrix, n_jobs: int | None = None) -> Array:
        """Each row's cluster: 0, 1, 2, ..."""
        return np.concatenate(self._on_blocks(find_labels, X, n_jobs))

    def nearest(self, X: Matrix, n_jobs: int | None = None) -> tuple[Array, Array]:
        """Each row's cluster, and its squared distance to that cluster's centre."""
        labels, distances = zip(*self._on_blocks(_labels_and_distances, X, n_jobs), strict=True)
        return np.concatenate(labels), np.concatenate(distances)

    def raw(self, X: Matrix, n_jobs: int | None = None) -> Array:
        """The distance from each row to each centre."""
        rows, table = MemoryRows(Block(X), n_jobs), np.empty((X.shape[0], len(self.centers)))
        fill = partial(_fill_distances, 1 / self.scale, self.centers * (1 / self.scale))
        with single_threaded_blas():
            list(rows.map_each([partial(fill, part) for part in rows.per_block(table)]))
        return table

    def _on_blocks(self, find: Callable[..., Any], X: Matrix, n_jobs: int | None) -> list[Any]:
        rows, stretch = MemoryRows(Block(X), n_jobs), 1 / self.scale
        compiled = worth_compiling(rows, len(self.centers))
        with single_threaded_blas():
            return list(rows.map(partial(find, stretch=stretch, centres=self.centers * stretch, compiled=compiled)))


def _labels_and_distances(block: Block, stretch: Array, centres: Array, compiled: bool) -> tuple[Array, Array]:
    return find_nearest(block, stretch, centres, compiled)[:2]


def _fill_distances(stretch: Array, centres: Array, table: Array, block: Block) -> None:
    last, plain = 0, (stretch == 1).all()
    for tile in tiles(block, len(centres)):
        first, last = last, last + tile.X.shape[0]
        np.sqrt(squared_distances(tile.X if plain else stretched(tile.X, stretch), centres).T, out=table[first:last])
