"""Many sets of centres, tried side by side on a sample. A step for all of them is two matrix products.

`sets` has the shape (sets, centres, columns), and a table of distances the shape (sets, centres, rows).
"""

import math
from collections.abc import Iterator

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.models.clusters.nearest import TILE, Ruler, dense
from downslope.rows import Block, add_up

MOMENTUM = 0.75  # it shortens the long creep of clusters that touch, and carries a set through shallow minima
MOST_STEPS = 100
NUDGE = 0.1  # how far a new centre goes toward its row. In many columns, one on the row would win that row alone


class Trials:
    """Each row of `sample` has a weight above 0. Costs are good enough to rank sets by, and no better."""

    def __init__(self, sample: Block, dtype: type = np.float64) -> None:
        X, shares = sample.X, sample.weights / sample.weights.sum()
        self.X, self.dtype, self.shares = X, dtype, shares.astype(dtype)
        self.ruler = Ruler(X, shares @ X, dtype, doubtful=1e-9 if dtype is np.float64 else 0.0)
        self.weighted = X.multiply(shares[:, None]).tocsr() if is_sparse(X) else self.ruler.moved * self.shares[:, None]

    def seeds(self, n_sets: int, n_centres: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Sets of rows, and their costs. Centres repeat where the rows run out of distinct points."""
        firsts = self._draw(self.shares[None], n_sets, rng)
        return self._grow(firsts.swapaxes(0, 1), n_centres - 1, rng)

    def _grow(self, sets: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """`count` more centres by greedy k-means++: draw a few rows, the distant ones likelier, and keep the best."""
        every, n_draws = np.arange(len(sets)), 2 + int(np.log(sets.shape[1] + count))
        distances, grown = np.hstack([table.min(axis=1) for _, table in self._tables(sets)]), [sets]
        for _ in range(count):
            drawn = self._draw(abs(distances) * self.shares, n_draws, rng)
            table = self.ruler.to(drawn)
            best = (np.minimum(table, distances[:, None], out=table) @ self.shares).argmin(axis=1)
            grown.append(drawn[every, best, None])
            distances = table[every, best]
        return np.hstack(grown), distances @ self.shares

    def split(self, sets: Array, count: int, rng: np.random.Generator) -> Array:
        """With `count` more centres, each on the way from an old one to a row."""
        grown, _ = self._grow(sets, count, rng)
        for new in grown[:, -count:].swapaxes(0, 1):
            new += (1 - NUDGE) * (sets[np.arange(len(sets)), _apart(sets, new).argmin(axis=1)] - new)
        return grown

    def shrink(self, sets: Array, count: int) -> Array:
        """Without the `count` least useful centres. A neighbour takes over each one's rows, so that one stays."""
        uses = sum(_uses(table, self.shares[rows]) for rows, table in self._tables(sets))
        order, every = np.array(uses, dtype=float), np.arange(len(sets))
        kept = np.ones(order.shape, dtype=bool)
        for _ in range(count):
            dropped = np.where(kept, order, np.inf).argmin(axis=1)
            kept[every, dropped] = False
            neighbours = np.where(kept, _apart(sets, sets[every, dropped]), np.inf).argmin(axis=1)
            order[every, neighbours] = np.finfo(float).max
        return sets[kept].reshape(len(sets), -1, sets.shape[2])

    def settle(self, sets: Array, tol: float) -> tuple[Array, Array]:
        """Each set at its nearest minimum, and its cost. A set stops once its means move by `tol` of that or less."""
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

    def sums(self, members: Array, rows: slice = slice(None)) -> tuple[Array, Array]:
        """Each centre's weight and the weighted sum of its rows. `members` is a table with 1 for a row's centre."""
        flat = members.reshape(-1, members.shape[2])
        return (flat @ self.shares[rows]).reshape(members.shape[:2]), flat @ self.weighted[rows]

    def means(self, sets: Array, sizes: Array, sums: Array) -> Array:
        """A centre without rows stays where it is."""
        sizes = sizes[..., None]
        return np.where(sizes > 0, self.ruler.origin + sums.reshape(sets.shape) / sizes, sets)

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
            yield (rows := slice(first, first + size)), self.ruler.to(sets, rows)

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
    """What each centre's rows would lose by going to their second nearest."""
    distances = table.min(axis=1, keepdims=True)
    members = (table == distances).astype(table.dtype)
    table += members * (np.finfo(table.dtype).max / 2)
    return np.vecdot(members, (table.min(axis=1, keepdims=True) - distances) * shares)


def _apart(sets: Array, points: Array) -> Array:
    """The distances from each set's centres to that set's point."""
    differences = sets - points[:, None]
    return np.vecdot(differences, differences)


def _gains(moves: Array, sizes: Array) -> Array:
    """How much each set's cost falls if its centres make these moves and end at the means of their rows."""
    return np.vecdot(np.vecdot(moves, moves), sizes)
