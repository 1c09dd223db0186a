"""Many sets of centres, tried side by side on a sample. `sets` has the shape (sets, centres, columns)."""

from abc import ABC, abstractmethod

import numpy as np

from downslope.arrays import Array
from downslope.models.clusters.nearest import dense
from downslope.rows import Block

NUDGE = 0.1  # how far a new centre goes toward its row. In many columns, one on the row would win that row alone


class Trials(ABC):
    """Each row of `sample` has a weight above 0. Costs are good enough to rank sets by, and no better."""

    coarseness: float  # a cost below this share of `spread` is lost in rounding
    spread: float  # the cost of one centre

    def __init__(self, sample: Block) -> None:
        self.X, self.shares = sample.X, sample.weights / sample.weights.sum()

    def resolves(self, cost: float) -> bool:
        """Whether so low a cost is within the range of single precision, and these trials' digits."""
        return bool(self.spread < 1e30 * self.shares.min() and cost > max(self.coarseness * self.spread, 1e-20))

    def seeds(self, n_sets: int, n_centres: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Sets of rows, and their costs. Centres repeat where the rows run out of distinct points."""
        firsts = np.searchsorted(self.shares.cumsum()[:-1], rng.random(n_sets))
        return self._grow(dense(self.X[firsts])[:, None], n_centres - 1, rng)

    def split(self, sets: Array, count: int, rng: np.random.Generator) -> Array:
        """With `count` more centres, each on the way from an old one to a row."""
        grown, _ = self._grow(sets, count, rng)
        for new in grown[:, -count:].swapaxes(0, 1):
            new += (1 - NUDGE) * (sets[np.arange(len(sets)), _apart(sets, new).argmin(axis=1)] - new)
        return grown

    def shrink(self, sets: Array, count: int) -> Array:
        """Without the `count` least useful centres. A neighbour takes over each one's rows, so that one stays."""
        order, every = np.array(self._uses(sets), dtype=float), np.arange(len(sets))
        kept = np.ones(order.shape, dtype=bool)
        for _ in range(count):
            dropped = np.where(kept, order, np.inf).argmin(axis=1)
            kept[every, dropped] = False
            neighbours = np.where(kept, _apart(sets, sets[every, dropped]), np.inf).argmin(axis=1)
            order[every, neighbours] = np.finfo(float).max
        return sets[kept].reshape(len(sets), -1, sets.shape[2])

    @abstractmethod
    def settle(self, sets: Array, tol: float) -> tuple[Array, Array]:
        """Each set at a nearby minimum, and its cost. A set stops once its means move by `tol` of that or less."""

    @abstractmethod
    def polish(self, sets: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The same for settled sets, once no single row gains by joining another cluster."""

    @abstractmethod
    def _grow(self, sets: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """`count` more centres by greedy k-means++: draw a few rows, the distant ones likelier, and keep the best."""

    @abstractmethod
    def _uses(self, sets: Array) -> Array:
        """What each centre's rows would lose by going to their second nearest."""


def draws_for(n_centres: int) -> int:
    return 2 + int(np.log(n_centres))


def _apart(sets: Array, points: Array) -> Array:
    """The distances from each set's centres to that set's point."""
    differences = sets - points[:, None]
    return np.vecdot(differences, differences)
