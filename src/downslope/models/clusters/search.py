"""Looking for a good minimum among the many, on rows that are few enough to make trying cheap."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.models.clusters.array_trials import ArrayTrials
from downslope.models.clusters.trials import Trials
from downslope.rows import Block

ROUGH = 1e-4  # a gap at which two minima can be told apart
CLOSE = 1.01  # a sample can't tell which of two costs within this ratio is the lower on all rows
MOST_RESTARTS = 16
MOST_SEEDS = 240  # centres in all restarts together. With many, some are always misplaced, and relocation does better
MOST_SEED_VALUES = 4_000_000
MOST_MOVED = 5
# A trial's work is rows * (centres + ROW_OVERHEAD) * (columns + DISTANCE_OVERHEAD).
ROW_OVERHEAD, DISTANCE_OVERHEAD = 20, 10
NON_ZERO_COST = 4  # in dense values
BUDGET, PASSES = 50_000_000, 0.4  # the search may spend this much work, and this share of a pass more
MENDED = 0.25  # of one cluster's cost. A round that gains as much has found a misplaced centre, and is free
MOST_POLISHED = 2_000_000  # rows times centres


class Search:
    """`sample` is already stretched, and each of its rows has a weight above 0.

    `n_rows` is the number that it stands for, or None if it is all the data. With `n_threads`, kernels do the work.
    """

    def __init__(
        self, sample: Block, n_clusters: int, n_rows: int | None, rng: np.random.Generator, n_threads: int | None = None
    ) -> None:
        self.n_clusters, self.whole, self.rng = n_clusters, n_rows is None, rng
        self.affordable = _affordable_trials(sample.X, n_clusters, n_rows or sample.X.shape[0])
        n_sets = _restarts(sample.X, n_clusters, self.affordable)
        for self.make_trials in _kinds_of_trials(n_threads):
            self.trials = self.make_trials(sample)
            self.seeds, costs = self.trials.seeds(n_sets, n_clusters, rng)
            if self.trials.resolves(costs.min()):
                break
        self.perfect = costs[0] == 0

    def finalists(self) -> Array:
        """The lowest minima found, best first."""
        if self.perfect:
            return self.seeds[:1]
        sets, costs = self.trials.settle(self.seeds, ROUGH)
        # A lowest minimum that so many restarts reach is taken for the lowest of all.
        if np.count_nonzero(costs < (1 + ROUGH) * costs.min()) < max(len(sets) // 3, 3):
            sets, costs = _distinct(sets, costs)
            best = slice(3 if self.whole and self.affordable > 100 else 2)
            sets[best], costs[best] = self._relocate(sets[best], costs[best])
        sets, costs = _distinct(sets, costs)
        n_rows = len(self.trials.shares)
        if self.whole and n_rows * self.n_clusters <= MOST_POLISHED:
            near = costs <= costs[0] * (1 + self.n_clusters / n_rows / 2)  # single rows count for less in big clusters
            sets, costs = _distinct(*self.trials.polish(sets[near][:4], self.rng))
        return sets[costs <= CLOSE * costs[0]][:8]

    def _relocate(self, sets: Array, costs: Array) -> tuple[Array, Array]:
        """Split the clusters where that helps most, descend, drop as many of the least useful, and descend again.

        This is Fritzke's breathing k-means. It moves fewer centres each time that it fails to help.
        """
        trials, count = self.trials, min(max(MOST_MOVED, self.n_clusters // 8), self.n_clusters)
        rounds_left = max(self.affordable // 2, 1)
        while count and rounds_left:
            grown, _ = trials.settle(trials.split(sets, count, self.rng), 10 * ROUGH)
            moved, moved_costs = trials.settle(trials.shrink(grown, count), ROUGH)
            gain = 1 - moved_costs.min() / costs.min()
            if not gain > ROUGH:
                count //= 2
            if not gain > MENDED / self.n_clusters:
                rounds_left -= 1
            lower = moved_costs < costs
            sets[lower], costs[lower] = moved[lower], moved_costs[lower]
        return sets, costs


def _affordable_trials(X: Matrix, n_clusters: int, n_rows: int) -> int:
    size, n_columns = X.shape
    width = NON_ZERO_COST * X.nnz / size if is_sparse(X) else n_columns
    work_per_row = (n_clusters + ROW_OVERHEAD) * (width + DISTANCE_OVERHEAD)
    return int((BUDGET / work_per_row + PASSES * n_rows) / size)


def _restarts(X: Matrix, n_clusters: int, affordable: int) -> int:
    """An even number, for threads to share. They can share the rows of one dense set too."""
    most = min(MOST_RESTARTS, MOST_SEEDS // n_clusters, MOST_SEED_VALUES // (n_clusters * X.shape[1]), affordable // 2)
    fewest = 2 if is_sparse(X) or affordable >= 4 else 1
    return max(most - most % 2, fewest)


def _kinds_of_trials(n_threads: int | None) -> Iterator[Callable[[Block], Trials]]:
    """The kernels' single precision is too coarse for very tight clusters."""
    if n_threads:
        from downslope.models.clusters.compiled_trials import CompiledTrials

        yield partial(CompiledTrials, n_threads=n_threads)
    yield ArrayTrials


def _distinct(sets: Array, costs: Array) -> tuple[Array, Array]:
    """Lowest first, and without those that reached the same minimum as a lower one."""
    order = np.argsort(costs)
    sets, costs = sets[order], costs[order].clip(0.0)  # rounding can leave a cost below 0
    new = np.append(True, costs[1:] > (1 + ROUGH) * costs[:-1])
    return sets[new], costs[new]
