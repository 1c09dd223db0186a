"""The search's kernels for sparse rows, which cost their non-zeros: |x - c|² = |x|² - 2 x·c + |c|².

`X` is CSR's three arrays. A `table` holds the centres by column, so that a non-zero meets all of them in one line.
"""

import numpy as np

from downslope.arrays import Array
from downslope.jit.compiled import inner, kernel
from downslope.jit.lanes import LANES, load, prefetch, repeat, store
from downslope.models.clusters.kernels.hartigan import AHEAD, joining_factor, leaving_factor
from downslope.models.clusters.kernels.panels import aligned

Parts = tuple[Array, Array, Array]
MOST_SWEEPS = 50


@kernel
def two_nearest(X: Parts, lengths: Array, centres: Array) -> tuple[Array, Array]:
    """Each row's nearest centre, and its distances to the nearest two."""
    (n_centres, n_columns), n_rows = centres.shape, len(X[2]) - 1
    table, norms = _table(n_columns, n_centres), np.zeros(n_centres)
    for j in range(n_columns):
        for k in range(n_centres):
            table[j, k] = centres[k, j]
            norms[k] += centres[k, j] ** 2
    labels, distances, dots = np.empty(n_rows, np.int64), np.empty((n_rows, 2)), np.empty(table.shape[1])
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
    return labels, distances


@kernel
def sweep(X: Parts, shares: Array, lengths: Array, start: Array, labels: Array, tol: float) -> tuple[Array, float]:
    """Hartigan's method from these labels, until a sweep gains `tol` of the cost or less. Returns means and cost.

    The table holds each cluster's sum, not its mean, so a row that moves changes only its own columns.
    """
    (n_centres, n_columns), n_rows = start.shape, len(shares)
    table, sizes, norms, cost = _table(n_columns, n_centres), np.zeros(n_centres), np.zeros(n_centres), 0.0
    for row in range(n_rows):
        sizes[labels[row]] += shares[row]
        _add_row(X, row, shares[row], table, labels[row])
        cost += shares[row] * lengths[row]
    for j in range(n_columns):
        for k in range(n_centres):
            norms[k] += table[j, k] ** 2
    for k in range(n_centres):
        cost -= norms[k] / sizes[k] if sizes[k] else 0.0

    dots, changes = np.empty(table.shape[1]), np.empty(n_centres)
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

    means = np.empty(start.shape)
    for j in range(n_columns):
        for k in range(n_centres):
            means[k, j] = table[j, k] / sizes[k] if sizes[k] else start[k, j]
    return means, cost


@kernel
def grow(X: Parts, n_columns: int, shares: Array, lengths: Array, nearest: Array, random: Array) -> tuple[Array, float]:
    """As `seeding.grow`, and it uses up `nearest`."""
    n_rows, (count, n_draws) = len(shares), random.shape
    table, chosen, drawn = _table(n_columns, n_draws), np.empty(count, np.int64), np.empty(n_draws, np.int64)
    lowered, running, cost = np.empty((n_rows, table.shape[1])), np.empty(n_rows), 0.0
    for row in range(n_rows):
        running[row] = cost = cost + shares[row] * nearest[row]
    for step in range(count):
        for draw in range(n_draws):
            drawn[draw] = min(np.searchsorted(running, random[step, draw] * cost, "right"), n_rows - 1)
            _add_row(X, drawn[draw], 1.0, table, draw)
        costs = np.zeros(n_draws)
        for row in range(n_rows):
            _dots(X, row, table, lowered[row])
            for draw in range(n_draws):
                distance = max(lengths[row] - 2 * lowered[row, draw] + lengths[drawn[draw]], 0.0)
                lowered[row, draw] = min(distance, nearest[row])
                costs[draw] += shares[row] * lowered[row, draw]
        for draw in range(n_draws):
            _add_row(X, drawn[draw], -1.0, table, draw)
        best, cost = costs.argmin(), 0.0
        chosen[step] = drawn[best]
        for row in range(n_rows):
            nearest[row] = lowered[row, best]
            running[row] = cost = cost + shares[row] * nearest[row]
    return chosen, cost


@kernel
def _table(n_columns: int, n_centres: int) -> Array:
    """Each line fills whole cache lines."""
    return aligned(n_columns, 2 * (n_centres + -n_centres % LANES)).view(np.float64)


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
