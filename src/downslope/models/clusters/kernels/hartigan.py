"""Hartigan's method on float32 rows: one row at a time joins another cluster, and both centres shift at once.

A row chooses only among a shortlist of its four nearest centres, and is passed over until those have travelled far
enough to matter. Both are guesses that save time. A new shortlist puts right what they missed.
"""

from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.jit import lanes
from downslope.jit.compiled import bare_kernel, inner
from downslope.jit.simd import total
from downslope.jit.singles import SINGLES, load, repeat
from downslope.models.clusters.kernels.panels import PANEL, in_groups, rank_centres, singles, tag_of

LISTED = 4
MOMENTUM = 0.75
AHEAD = 8  # rows are fetched from memory this long before their turn


class Shortlist(NamedTuple):
    listed: Array  # each row's four nearest centres
    distances: Array  # to the first two
    sizes: Array  # each cluster's weight
    sums: Array  # and the weighted sum of its rows


class Motion(NamedTuple):
    """What `_sweep` keeps up as it goes."""

    means: Array
    leads: Array  # how far momentum puts each centre ahead of its mean
    centres: Array
    travelled: Array  # by each centre so far
    due: Array  # a row has its next turn once its listed centres have travelled this far in all
    turns: Array  # the rows whose turn it is


def shortlist(X: Array, shares: Array, centres: Array, listed: Array, distances: Array) -> tuple[Array, Array]:
    """Fill in each row's four nearest centres, and its distances to two. Returns the clusters' sizes and sums."""
    n_columns = X.shape[1]
    rough, mask = in_groups(centres)
    sizes, sums = np.zeros(len(rough)), np.zeros((len(rough), n_columns + -n_columns % lanes.LANES))
    panel, ranked = singles(n_columns, PANEL), singles(LISTED, PANEL)
    _shortlist(X, shares, rough, mask, panel, ranked, Shortlist(listed, distances, sizes, sums))
    return sizes, sums


@bare_kernel
def _shortlist(X: Array, shares: Array, rough: Array, mask: int, panel: Array, ranked: Array, found: Shortlist) -> None:
    listed, distances, sizes, sums = found
    n_rows, n_columns = X.shape
    for first in range(0, n_rows, PANEL):
        count = min(PANEL, n_rows - first)
        for j in range(n_columns):
            for i in range(count):
                panel[j, i] = X[np.uint64(first + i), j]
        rank_centres(panel, rough, mask, ranked, LISTED)
        for i in range(count):
            row = np.uint64(first + i)
            for rank in range(LISTED):
                listed[row, rank] = tag_of(ranked[rank, i], mask)
            distances[row, 0], distances[row, 1] = ranked[0, i], ranked[1, i]
            _fetch(X, first + i + PANEL)
            _add_row(X, first + i, shares[row], np.int64(listed[row, 0]), sizes, sums)


@bare_kernel
def spread_of(X: Array, shares: Array) -> float:
    n_rows, n_columns = X.shape
    squares = lanes.repeat(0.0)
    for row in range(n_rows):
        for j in range(0, n_columns, lanes.LANES):
            x = lanes.load(X, row * n_columns + j, n_columns - j)
            squares = squares + lanes.repeat(shares[row]) * x * x
    return total(squares)


def sweep(
    X: Array, shares: Array, start: Array, found: Shortlist, spread: float, tol: float, most: int, eager: bool
) -> tuple[Array, float, int]:
    """Go on from `shortlist` until the means move by `tol` of the cost or less. Returns means, cost and sweeps.

    `spread` is the mean squared length of the rows. The shortlist is used up.
    """
    n_rows, n_columns = X.shape
    felt = 1.0 if eager else 1e-9  # how much of a row's own pull on the centres counts. Without it, the test is Lloyd's
    patience = min(1.1 * n_columns**0.5, 8.0)  # among more columns, a centre's step less often points at a row
    centres, _ = in_groups(start)
    motion = Motion(
        means=start.copy(),
        leads=singles(*centres.shape),
        centres=centres,
        travelled=np.zeros(len(centres), np.float32),
        due=np.empty(n_rows, np.float32),
        turns=np.zeros(n_rows + AHEAD, np.uint32),
    )
    cost, n_sweeps = _sweep(X, shares, found, motion, spread, tol, most, felt, patience)
    return motion.means, cost, n_sweeps


@bare_kernel
def _sweep(
    X: Array,
    shares: Array,
    found: Shortlist,
    motion: Motion,
    spread: float,
    tol: float,
    most: int,
    felt: float,
    patience: float,
) -> tuple[float, int]:
    listed, distances, sizes, sums = found
    means, leads, centres, travelled, due, turns = motion
    n_rows, (n_centres, n_columns) = len(X), means.shape
    for row in range(n_rows):
        leaving = distances[row, 0] * leaving_factor(sizes[listed[row, 0]], felt * shares[row])
        joining = distances[row, 1] * joining_factor(sizes[listed[row, 1]], felt * shares[row])
        due[row] = patience * (np.sqrt(np.float32(joining)) - np.sqrt(np.float32(leaving)))

    cost, n_sweeps, coasting = np.inf, 0, False
    while True:
        before, cost, gain = cost, spread, 0.0
        for k in range(n_centres):
            if sizes[k] > 0:
                share, length, step = 1 / sizes[k], 0.0, 0.0
                for j in range(n_columns):
                    mean = sums[k, j] * share
                    move, means[k, j] = mean - means[k, j], mean
                    length, step, leads[k, j] = length + mean * mean, step + move * move, MOMENTUM * move
                cost, gain = cost - sizes[k] * length, gain + sizes[k] * step
                travelled[k] += np.sqrt(step)
        still = n_sweeps > 0 and gain <= tol * cost
        if (still and not coasting) or n_sweeps == most:  # only a sweep without momentum shows a minimum
            return cost, n_sweeps
        coasting = n_sweeps > 0 and cost < before and not still
        for k in range(n_centres):
            if not coasting:
                for j in range(n_columns):
                    leads[k, j] = 0.0
            _place(k, sizes, sums, leads, centres)
        n_sweeps += 1

        n_turns = 0
        for row in range(n_rows):
            turns[np.uint64(n_turns)] = row
            n_turns += _travel(travelled, listed, row) >= due[row]
        for turn in range(n_turns):
            # With one type for every index, each part is compiled once.
            _fetch(X, np.int64(turns[turn + AHEAD]))
            row = np.int64(turns[turn])  # type: ignore[assignment]
            own, share = np.int64(listed[row, 0]), shares[row]
            if sizes[own] < 1.001 * share:  # it is alone
                continue
            to_listed = _distances(X, row, centres, listed)
            leaving, joining, best = to_listed[0] * leaving_factor(sizes[own], felt * share), np.inf, 1
            for rank in range(1, LISTED):
                this = to_listed[rank] * joining_factor(sizes[listed[row, rank]], felt * share)
                best, joining = (rank, this) if this < joining else (best, joining)
            if joining < leaving:
                other = np.int64(listed[row, best])
                listed[row, 0], listed[row, best] = other, own
                _add_row(X, row, -share, own, sizes, sums)
                _add_row(X, row, share, other, sizes, sums)
                _place(own, sizes, sums, leads, centres)
                _place(other, sizes, sums, leads, centres)
            margin = abs(np.sqrt(np.float32(joining)) - np.sqrt(np.float32(leaving)))
            due[row] = _travel(travelled, listed, row) + patience * margin


@inner
def leaving_factor(size: float, share: float) -> float:
    """Times the row's distance and share, what its cluster saves without it."""
    return size / max(size - share, 1e-3 * share)


@inner
def joining_factor(size: float, share: float) -> float:
    """The same for what another cluster pays to take it."""
    return size / (size + share)


@inner
def _travel(travelled: Array, listed: Array, row: int) -> float:
    return travelled[listed[row, 0]] + travelled[listed[row, 1]] + travelled[listed[row, 2]] + travelled[listed[row, 3]]


@inner
def _distances(X: Array, row: int, centres: Array, listed: Array) -> tuple[float, float, float, float]:
    n_columns = X.shape[1]
    a = b = c = d = repeat(0.0)
    for j in range(0, n_columns, SINGLES):
        x = load(X, row * n_columns + j, n_columns - j)
        a, b = _add_square(a, x, centres, listed[row, 0], j), _add_square(b, x, centres, listed[row, 1], j)
        c, d = _add_square(c, x, centres, listed[row, 2], j), _add_square(d, x, centres, listed[row, 3], j)
    return total(a), total(b), total(c), total(d)


@inner
def _add_square(squares: Array, x: Array, centres: Array, k: int, j: int) -> Array:
    apart = x - load(centres, k * centres.shape[1] + j, centres.shape[1] - j)
    return squares + apart * apart


@inner
def _add_row(X: Array, row: int, share: float, k: int, sizes: Array, sums: Array) -> None:
    n_columns, line = X.shape[1], k * sums.shape[1]
    sizes[k] += share
    for j in range(0, n_columns, lanes.LANES):
        added = lanes.repeat(share) * lanes.load(X, row * n_columns + j, n_columns - j)
        lanes.store(sums, line + j, lanes.load(sums, line + j, lanes.LANES) + added)


@inner
def _place(k: int, sizes: Array, sums: Array, leads: Array, centres: Array) -> None:
    """A centre stands at its mean, or ahead of it by momentum. One without rows stays where it is."""
    if sizes[k] > 0:
        share = 1 / sizes[k]
        for j in range(centres.shape[1]):
            centres[k, j] = sums[k, j] * share + leads[k, j]


@inner
def _fetch(X: Array, row: int) -> None:
    for j in range(0, X.shape[1], SINGLES):
        lanes.prefetch(X, row * X.shape[1] + j)
