"""`Trials` in NumPy. A step for all sets is two matrix products.

A table of distances has the shape (sets, centres, rows).
"""

import math
from collections.abc import Iterator

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.models.clusters.nearest import TILE, Distances, dense, first_true
from downslope.models.clusters.trials import Trials, draws_for
from downslope.rows import Block, add_up

MOMENTUM = 0.75  # it shortens the long creep of clusters that touch, and carries a set through shallow minima
MOST_STEPS = 100


class ArrayTrials(Trials):
    coarseness = 0.0

    def __init__(self, sample: Block) -> None:
        super().__init__(sample)
        X = self.X
        origin = None if is_sparse(X) else np.median(X, axis=0)  # far-out rows would drag a mean away from the others
        self.distances = Distances(X, origin, doubtful=1e-9)
        self.weighted = (
            X.multiply(self.shares[:, None]).tocsr() if is_sparse(X) else self.distances.moved * self.shares[:, None]
        )
        self.spread = self.shares @ self.distances.lengths

    def settle(self, sets: Array, tol: float) -> tuple[Array, Array]:
        settled, costs, going, last = sets.copy(), np.empty(len(sets)), np.arange(len(sets)), sets
        for step in range(1, MOST_STEPS + 1):
            cost, sizes, sums = add_up(self._tallies(sets))
            means = self.means(sets, sizes, sums)
            move, last = means - last, means
            moving = (_gains(move, sizes) > tol * cost) & (step < MOST_STEPS)
            if not moving.all():
                settled[going], costs[going] = means, cost - _gains(means - sets, sizes)
                going, last, move = going[moving], means[moving], move[moving]
                if not len(going):
                    break
            sets = last + MOMENTUM * move if step > 1 else last
        return settled, costs

    def polish(self, sets: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Hartigan's test: a row can gain by joining a farther centre, because both centres then shift with it.

        All rows that would gain move at once. Where that doesn't help their set, half of them try again.
        """
        shares, sets = self.shares, sets.copy()
        each_set, each_row = np.arange(len(sets))[:, None], np.arange(len(shares))
        names = np.arange(sets.shape[1], dtype=np.int16)[:, None]
        tried = _lowest(self.distances.to(sets))[0]
        labels, targets, movers = tried.copy(), tried.copy(), np.zeros(tried.shape, dtype=bool)
        costs = np.full(len(sets), np.inf)
        for _ in range(50):
            sizes, sums = self.sums((tried[:, None] == names).astype(shares.dtype))
            means = self.means(sets, sizes, sums)
            table = self.distances.to(means)
            distances, own_size = table[each_set, tried, each_row], sizes[each_set, tried]
            leaving = distances * own_size / np.where(own_size > 1.001 * shares, own_size - shares, np.inf)
            table *= sizes[..., None] / (sizes[..., None] + shares)
            table[each_set, tried, each_row] = np.inf
            others, joining = _lowest(table)

            cost = distances @ shares
            kept = cost < costs
            sets[kept], costs[kept], labels[kept], targets[kept] = means[kept], cost[kept], tried[kept], others[kept]
            movers &= rng.random(len(shares)) < 0.5
            movers[kept] = (shares * (leaving - joining) > 1e-9 * cost[:, None])[kept]
            if not movers.any():
                break
            tried = np.where(movers, targets, labels)
        return sets, costs

    def _grow(self, sets: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        every, n_draws = np.arange(len(sets)), draws_for(sets.shape[1] + count)
        distances, grown = np.hstack([table.min(axis=1) for _, table in self._tables(sets)]), [sets]
        for _ in range(count):
            drawn = self._draw(abs(distances) * self.shares, n_draws, rng)
            table = self.distances.to(drawn)
            best = (np.minimum(table, distances[:, None], out=table) @ self.shares).argmin(axis=1)
            grown.append(drawn[every, best, None])
            distances = table[every, best]
        return np.hstack(grown), distances @ self.shares

    def _uses(self, sets: Array) -> Array:
        return np.sum([_uses(table, self.shares[rows]) for rows, table in self._tables(sets)], axis=0)

    def sums(self, members: Array, rows: slice = slice(None)) -> tuple[Array, Array]:
        """Each centre's weight and the weighted sum of its rows. `members` is a table with 1 for a row's centre."""
        flat = members.reshape(-1, members.shape[2])
        return (flat @ self.shares[rows]).reshape(members.shape[:2]), flat @ self.weighted[rows]

    def means(self, sets: Array, sizes: Array, sums: Array) -> Array:
        """A centre without rows stays where it is."""
        sizes = sizes[..., None]
        return np.where(sizes > 0, self.distances.origin + sums.reshape(sets.shape) / sizes, sets)

    def _draw(self, chances: Array, count: int, rng: np.random.Generator) -> Array:
        """A set of `count` rows for each line of `chances`. Drawing a run of rows first saves most of the adding."""
        n_sets, n_rows = chances.shape
        length = math.isqrt(n_rows)
        runs = np.add.reduceat(chances, np.arange(0, n_rows, length), axis=1)
        firsts = length * _pick(runs[:, None], rng.random((n_sets, count, 1)))
        rows = firsts[..., None] + np.arange(length)
        within = chances[np.arange(n_sets)[:, None, None], rows % n_rows] * (rows < n_rows)
        drawn = firsts + _pick(within, rng.random((n_sets, count, 1)))
        return dense(self.X[drawn.ravel()]).reshape(n_sets, count, -1)

    def _tables(self, sets: Array) -> Iterator[tuple[slice, Array]]:
        n_sets, n_centres, n_columns = sets.shape
        size = max(TILE // (n_sets * n_centres), 256, n_columns)
        for first in range(0, len(self.shares), size):
            yield (rows := slice(first, first + size)), self.distances.to(sets, rows)

    def _tallies(self, sets: Array) -> Iterator[tuple[Array, Array, Array]]:
        """A row that is equally near to two centres counts for both, which is far quicker than choosing."""
        for rows, table in self._tables(sets):
            distances = table.min(axis=1)
            yield distances @ self.shares[rows], *self.sums(np.equal(table, distances[:, None], out=table), rows)


def _pick(chances: Array, random: Array) -> Array:
    """For each random number from 0 to 1, a place along the last axis, as likely as its chance."""
    totals = chances.cumsum(axis=-1)
    return (totals >= (1 - random) * totals[..., -1:]).argmax(axis=-1)


def _uses(table: Array, shares: Array) -> Array:
    distances = table.min(axis=1, keepdims=True)
    members = (table == distances).astype(table.dtype)
    table += members * (np.finfo(table.dtype).max / 2)
    return np.vecdot(members, (table.min(axis=1, keepdims=True) - distances) * shares)


def _lowest(table: Array) -> tuple[Array, Array]:
    """The argmin and the min over centres."""
    lowest = table.min(axis=1)
    return first_true(table == lowest[:, None]), lowest


def _gains(moves: Array, sizes: Array) -> Array:
    """How much each set's cost falls if its centres make these moves and end at the means of their rows."""
    return np.vecdot(np.vecdot(moves, moves), sizes)
