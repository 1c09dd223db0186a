"""The compiled twin of `nearest._nearest_in_tile`.

Single precision picks each row's centre. Wherever its rounding could have picked another, double precision does.
So the labels, like the distances and sums, are those of double precision.
"""

from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.jit.compiled import frozen, inner, kernel
from downslope.jit.lanes import LANES, load, prefetch, repeat, store, total
from downslope.models.clusters.kernels.panels import PANEL, in_groups, rank_centres, singles, tag_of


class KernelCentres(NamedTuple):
    """Centres as the kernel takes them. They serve any number of tiles."""

    exact: Array
    origin: Array  # among the centres, and seldom a far-out one. Only the speed depends on it
    rough: Array  # from there, in single precision
    mask: int
    doubts: Array  # rounding may have added this to a distance from each,
    sure: float  # and have shrunk any distance by this factor

    @classmethod
    def of(cls, centres: Array) -> "KernelCentres":
        n_centres, n_columns = centres.shape
        first, middle, last = centres[0], centres[n_centres // 2], centres[-1]
        origin = np.maximum(np.minimum(first, middle), np.minimum(np.maximum(first, middle), last))
        moved = centres - origin
        rough, mask = in_groups(moved)
        # Rounding moves a row and a centre by 6e-8 of their lengths, and a distance by a share for each term and tag.
        doubts = 1e-30 + 1e-9 * np.vecdot(moved, moved)
        return cls(frozen(centres), origin, rough, mask, doubts, 1 - 1e-4 - 2.4e-7 * (mask + n_columns + 8))


def nearest_in_tile(
    X: Array, weights: Array, stretch: Array, centres: KernelCentres, tie: float
) -> tuple[Array, Array, Array, Array]:
    """With no `weights`, it finds the labels alone. Distances within the ratio `tie` count as equal."""
    (n_rows, n_columns), n_centres = X.shape, len(centres.exact)
    labels, distances = np.empty(n_rows, np.int64), np.empty(n_rows)
    sizes, pulls = np.zeros(n_centres), np.zeros((n_centres, n_columns + -n_columns % LANES))
    panel, ranked = singles(n_columns, PANEL), singles(2, PANEL)
    _nearest(X, weights, stretch, centres, tie, panel, ranked, (labels, distances, sizes, pulls))
    return labels, distances, sizes, pulls[:, :n_columns]


@kernel(fastmath={"contract"}, _nrt=False)
def _nearest(
    X: Array,
    weights: Array,
    stretch: Array,
    prepared: KernelCentres,
    tie: float,
    panel: Array,
    ranked: Array,
    results: tuple[Array, Array, Array, Array],
) -> None:
    centres, origin, rough, mask, doubts, sure = prepared
    labels, distances, sizes, pulls = results
    (n_rows, n_columns), (n_centres, width) = X.shape, pulls.shape
    for first in range(0, n_rows, PANEL):
        count = min(PANEL, n_rows - first)
        for j in range(n_columns):
            factor, shift = stretch[j], origin[j]
            for i in range(count):
                panel[j, i] = X[np.uint64(first + i), j] * factor - shift
        rank_centres(panel, rough, mask, ranked, 2)
        for i in range(count):
            row, k = first + i, min(tag_of(ranked[0, i], mask), n_centres - 1)
            if not (ranked[0, i] < 1e30 and ranked[0, i] + doubts[k] < sure * ranked[1, i]) and n_centres > 1:
                k = _nearest_exactly(X, row, stretch, centres, tie)
            labels[row] = k
            for j in range(0, n_columns, LANES):
                prefetch(X, (row + PANEL) * n_columns + j)
            if not len(weights):
                continue
            weight, squares = repeat(weights[row]), repeat(0.0)
            for j in range(0, n_columns, LANES):
                apart = _apart(X, row, stretch, centres, k, j)
                squares = squares + apart * apart
                store(pulls, k * width + j, load(pulls, k * width + j, LANES) + weight * apart)
            distances[row] = total(squares)
            sizes[k] += weights[row]


@inner
def _apart(X: Array, row: int, stretch: Array, centres: Array, k: int, j: int) -> Array:
    n_columns = X.shape[1]
    left = n_columns - j
    return load(X, row * n_columns + j, left) * load(stretch, j, left) - load(centres, k * n_columns + j, left)


@inner
def _nearest_exactly(X: Array, row: int, stretch: Array, centres: Array, tie: float) -> int:
    nearest, lowest = 0, np.inf
    for k in range(len(centres)):
        squares = repeat(0.0)
        for j in range(0, X.shape[1], LANES):
            apart = _apart(X, row, stretch, centres, k, j)
            squares = squares + apart * apart
        if tie * total(squares) < lowest:
            nearest, lowest = k, total(squares)
    return nearest
