"""Looking for a good minimum among the many, on rows that are few enough to make trying cheap."""

import numpy as np

from downslope.arrays import Array
from downslope.models.clusters.trials import Trials
from downslope.rows import Block

ROUGH = 1e-4  # a gap at which two minima can be told apart
CLOSE = 1.01  # a sample can't tell which of two costs within this ratio is the lower on all rows
RESTARTS, AGREEING = 16, 5  # a lowest minimum that this many restarts reach is taken for the lowest of all
MOST_MOVED = 5


class Search:
    """`sample` is already stretched, and each of its rows has a weight above 0. `whole`: it is all the data."""

    def __init__(self, sample: Block, n_clusters: int, whole: bool, rng: np.random.Generator) -> None:
        self.n_clusters, self.whole, self.rng = n_clusters, whole, rng
        # Restarts suit a few centres. With many, some are always misplaced, and relocation does better.
        n_sets = max(min(RESTARTS, 240 // n_clusters, 4_000_000 // (n_clusters * sample.X.shape[1])), 2)
        for dtype in (np.float32, np.float64):  # the first is twice as quick, and too coarse for very tight clusters
            self.trials = Trials(sample, dtype)
            self.seeds, costs = self.trials.seeds(n_sets, n_clusters, rng)
            lengths = self.trials.ruler.lengths
            if lengths.max() < 1e30 and costs.min() > max(1e-4 * (self.trials.shares @ lengths), 1e-20):
                break
        self.perfect = costs[0] == 0

    def finalists(self) -> Array:
        """The lowest minima found, best first."""
        if self.perfect:
            return self.seeds[:1]
        sets, costs = self.trials.settle(self.seeds, ROUGH)
        if np.count_nonzero(costs < (1 + ROUGH) * costs.min()) < AGREEING:
            sets, costs = _distinct(sets, costs)
            best = slice(3 if self.whole else 2)
            sets[best], costs[best] = self._relocate(sets[best], costs[best])
        sets, costs = _distinct(sets, costs)
        n_rows = len(self.trials.shares)
        if self.whole and n_rows * self.n_clusters <= 2_000_000:
            near = costs <= costs[0] * (1 + self.n_clusters / n_rows / 2)  # single rows count for less in big clusters
            sets, costs = _distinct(*self._move_rows(sets[near][:4]))
        return sets[costs <= CLOSE * costs[0]][:8]

    def _relocate(self, sets: Array, costs: Array) -> tuple[Array, Array]:
        """Split the clusters where that helps most, descend, drop as many of the least useful, and descend again.

        This is Fritzke's breathing k-means. It moves fewer centres each time that it fails to help.
        """
        trials, count = self.trials, min(MOST_MOVED, self.n_clusters)
        while count:
            grown, _ = trials.settle(trials.split(sets, count, self.rng), 10 * ROUGH)
            moved, moved_costs = trials.settle(trials.shrink(grown, count), ROUGH)
            if not moved_costs.min() < (1 - ROUGH) * costs.min():
                count -= 1
            lower = moved_costs < costs
            sets[lower], costs[lower] = moved[lower], moved_costs[lower]
        return sets, costs

    def _move_rows(self, sets: Array) -> tuple[Array, Array]:
        """Hartigan's test: a row can gain by joining a farther centre, because both centres then shift with it.

        All rows that would gain move at once. Where that doesn't help their set, half of them try again.
        """
        trials, shares = self.trials, self.trials.shares
        each_set, each_row = np.arange(len(sets))[:, None], np.arange(len(shares))
        names = np.arange(self.n_clusters, dtype=np.int16)[:, None]
        tried = _lowest(trials.ruler.to(sets), names)[0]
        labels, targets, movers = tried.copy(), tried.copy(), np.zeros(tried.shape, dtype=bool)
        costs = np.full(len(sets), np.inf)
        for _ in range(50):
            sizes, sums = trials.sums((tried[:, None] == names).astype(shares.dtype))
            means = trials.means(sets, sizes, sums)
            table = trials.ruler.to(means)
            distances, own_size = table[each_set, tried, each_row], sizes[each_set, tried]
            leaving = distances * own_size / np.where(own_size > 1.001 * shares, own_size - shares, np.inf)
            table *= sizes[..., None] / (sizes[..., None] + shares)
            table[each_set, tried, each_row] = np.inf
            others, joining = _lowest(table, names)

            cost = distances @ shares
            kept = cost < costs
            sets[kept], costs[kept], labels[kept], targets[kept] = means[kept], cost[kept], tried[kept], others[kept]
            movers &= self.rng.random(len(shares)) < 0.5
            movers[kept] = (shares * (leaving - joining) > 1e-9 * cost[:, None])[kept]
            if not movers.any():
                break
            tried = np.where(movers, targets, labels)
        return sets, costs


def _lowest(table: Array, names: Array) -> tuple[Array, Array]:
    """The argmin and the min over centres. NumPy's own argmin is slow along that axis."""
    lowest = table.min(axis=1)
    return ((table == lowest[:, None]) * names).max(axis=1), lowest


def _distinct(sets: Array, costs: Array) -> tuple[Array, Array]:
    """Lowest first, and without those that reached the same minimum as a lower one."""
    order = np.argsort(costs)
    sets, costs = sets[order], costs[order].clip(0.0)  # rounding can leave a cost below 0
    new = np.append(True, costs[1:] > (1 + ROUGH) * costs[:-1])
    return sets[new], costs[new]
