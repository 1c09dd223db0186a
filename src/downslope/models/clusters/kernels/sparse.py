"""The search's kernels for sparse rows, which cost their non-zeros: |x - c|² = |x|² - 2 x·c + |c|².

`X` is CSR's three arrays. A `table` holds the centres by column, so that a non-zero meets all of them in one line.
"""

import numpy as np

from downslope.arrays import Array
from downslope.jit.compiled import bare_kernel, inner
from downslope.jit.lanes import LANES, aligned_zeros, load, prefetch, repeat, store
from downslope.models.clusters.kernels.hartigan import AHEAD, joining_factor, leaving_factor

Parts = tuple[Array, Array, Array]
MOST_SWEEPS = 50


def two_nearest(X: Parts, lengths: Array, centres: Array) -> tuple[Array, Array]:
    """Each row's nearest centre, and its distances to the nearest two."""
    table = _table(*centres.T.shape)
    table[:, : len(centres)] = centres.T
    labels, distances = np.empty(len(lengths), np.int64), np.empty((len(lengths), 2))
    _two_nearest(X, lengths, table, np.vecdot(centres, centres), np.empty(table.shape[1]), labels, distances)
    return labels, distances


@bare_kernel
def _two_nearest(
    X: Parts, lengths: Array, table: Array, norms: Array, dots: Array, labels: Array, distances: Array
) -> None:
    n_rows, n_centres = len(lengths), len(norms)
    for row in range(n_rows):
        _dots(X, row, table, dots)
        length = lengths[row]
        label, first, second = 0, np.inf, np.inf
        for k in range(n_centres):
            distance = length - 2 * dots[k] + norms[k]
            distance = 0.0 if distance < 1e-14 * length else distance
            if distance < first:
                label, first, second = k, distance, first
            elif distance < second:
                second = distance
        labels[row], distances[row, 0], distances[row, 1] = label, first, second


def sweep(X: Parts, shares: Array, lengths: Array, start: Array, labels: Array, tol: float) -> tuple[Array, float]:
    """Hartigan's method from these labels, until a sweep gains `tol` of the cost or less. Returns means and cost.

    The table holds each cluster's sum, not its mean, so a row that moves changes only its own columns.
    """
    n_centres, n_columns = start.shape
    table = _table(n_columns, n_centres)
    _add_rows(X, shares, labels, table)
    sums, sizes = table[:, :n_centres], np.bincount(labels, shares, n_centres)
    norms, held = np.einsum("jk,jk->k", sums, sums), sizes > 0
    cost = shares @ lengths - (norms[held] / sizes[held]).sum()
    cost = _sweep(
        X, shares, lengths, labels, table, sizes, norms, np.empty(table.shape[1]), np.empty(n_centres), cost, tol
    )
    return np.divide(sums.T, sizes[:, None], out=start.copy(), where=held[:, None]), cost


@bare_kernel
def _add_rows(X: Parts, shares: Array, labels: Array, table: Array) -> None:
    for row in range(len(shares)):
        _add_row(X, row, shares[row], table, labels[row])


@bare_kernel
def _sweep(
    X: Parts,
    shares: Array,
    lengths: Array,
    labels: Array,
    table: Array,
    sizes: Array,
    norms: Array,
    dots: Array,
    changes: Array,
    cost: float,
    tol: float,
) -> float:
    n_rows, n_centres = len(shares), len(sizes)
    for _ in range(MOST_SWEEPS):
        before = cost
        for row in range(n_rows):
            own, share, length = labels[row], shares[row], lengths[row]
            if sizes[own] < 1.001 * share:  # it is alone
                continue
            _dots(X, row, table, dots)
            for k in range(n_centres):
                changes[k] = _distance(length, dots[k], norms[k], sizes[k]) * joining_factor(sizes[k], share)
            leaving = _distance(length, dots[own], norms[own], sizes[own]) * leaving_factor(sizes[own], share)
            other, joining = own, leaving
            for k in range(n_centres):
                if changes[k] < joining and k != own:
                    other, joining = k, changes[k]
            if other != own:
                labels[row], cost = other, cost - share * (leaving - joining)
                for k, added in ((own, -share), (other, share)):
                    sizes[k] += added
                    norms[k] += added * (2 * dots[k] + added * length)
                    _add_row(X, row, added, table, k)
        if before - cost <= tol * cost:
            break
    return cost


def grow(X: Parts, n_columns: int, shares: Array, lengths: Array, nearest: Array, random: Array) -> tuple[Array, float]:
    """As `seeding.grow`."""
    table, chosen = _table(n_columns, random.shape[1]), np.empty(len(random), np.int64)
    lowered = np.empty((len(shares), table.shape[1]))
    for step, draws in enumerate(random):
        running = np.cumsum(shares * nearest)
        drawn = np.searchsorted(running[:-1], draws * running[-1], "right")
        _with_each(X, lengths, nearest, drawn, table, lowered)
        best = (shares @ lowered[:, : len(drawn)]).argmin()
        chosen[step], nearest = drawn[best], lowered[:, best].copy()
    return chosen, float(shares @ nearest)


@bare_kernel
def _with_each(X: Parts, lengths: Array, nearest: Array, drawn: Array, table: Array, lowered: Array) -> None:
    """Each row's distance to its nearest centre, were each drawn row a centre too. `table` is left as 0."""
    for draw in range(len(drawn)):
        _add_row(X, drawn[draw], 1.0, table, draw)
    for row in range(len(lengths)):
        _dots(X, row, table, lowered[row])
        for draw in range(len(drawn)):
            distance = max(lengths[row] - 2 * lowered[row, draw] + lengths[drawn[draw]], 0.0)
            lowered[row, draw] = min(distance, nearest[row])
    for draw in range(len(drawn)):
        _add_row(X, drawn[draw], -1.0, table, draw)


def _table(n_columns: int, n_centres: int) -> Array:
    """Each line fills whole cache lines."""
    return aligned_zeros((n_columns, n_centres + -n_centres % LANES))


@inner
def _dots(X: Parts, row: int, table: Array, dots: Array) -> None:
    (values, columns, starts), width = X, table.shape[1]
    for k in range(0, width, LANES):
        store(dots, k, repeat(0.0))
    for place in range(starts[row], starts[row + 1]):
        value, line = repeat(values[place]), columns[place] * width
        coming = columns[min(int(place) + AHEAD, len(columns) - 1)] * width
        for k in range(0, width, LANES):
            prefetch(table, coming + k)
            store(dots, k, load(dots, k, LANES) + value * load(table, line + k, LANES))


@inner
def _add_row(X: Parts, row: int, share: float, table: Array, k: int) -> None:
    values, columns, starts = X
    for place in range(starts[row], starts[row + 1]):
        table[columns[place], k] += share * values[place]


@inner
def _distance(length: float, dot: float, norm: float, size: float) -> float:
    """To the mean of a cluster, from the row's product with its sum, and that sum's squared length."""
    return length + (norm / size - 2 * dot) / size if size else 0.0
