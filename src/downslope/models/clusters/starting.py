"""Where the descent on all rows starts."""

from typing import NoReturn

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.descent import Point
from downslope.errors import InputError
from downslope.models.clusters.lloyd import Lloyd, fill_empty
from downslope.models.clusters.nearest import Distances, dense, squared_distances, work_of_pass
from downslope.models.clusters.objective import ClusterCost
from downslope.models.clusters.sample import EVEN, importance_sample, merge_repeats, prepare
from downslope.models.clusters.search import ROUGH, Search
from downslope.models.columns import describe_columns
from downslope.rows import Block, Rows

FEWEST_SAMPLED = 5_000
FEWEST_PER_CLUSTER, USUAL_PER_CLUSTER, AMPLE_PER_CLUSTER = 20, 100, 200  # sampled rows
MOST_SAMPLED_VALUES = 1_500_000
# Hartigan's method has no NumPy twin, and finds other minima. So the job alone decides on it, and never the cache.
# With less work in a pass, NumPy's search of dense rows is behind by a few hundredths of a second.
HARTIGAN_FROM_WORK = 10_000_000


class Starter:
    """`whole` says that the rows are few enough to search on all of them."""

    def __init__(
        self, cost: ClusterCost, n_clusters: int, names: list[str] | None, rng: np.random.Generator, n_threads: int
    ) -> None:
        self.cost, self.n_clusters, self.names, self.rng = cost, n_clusters, names, rng
        size = self._sample_size(1)
        self.whole = cost.rows.n_rows <= 2 * size
        sample = self._sample(size)
        sample, n_rows = (merge_repeats(sample), None) if self.whole else (sample, cost.rows.n_rows)
        is_hard = is_sparse(sample.X) or work_of_pass(cost.rows, n_clusters) >= HARTIGAN_FROM_WORK
        self.by_hartigan = cost.compiled and is_hard
        self.search = Search(sample, n_clusters, n_rows, rng, n_threads if self.by_hartigan else None)
        self.seeds = self.search.seeds[0]  # any that repeat start empty, and get rows of their own
        if self.search.perfect and self.whole:
            describe_columns(cost.rows, names)  # names values so small that their squares vanish

    def best_centres(self) -> Array:
        """Where restarts leave a close call, a larger sample decides, if that is still small beside all rows."""
        finalists, size = self.search.finalists(), min(self._sample_size(20), self.cost.rows.n_rows // 4)
        if len(finalists) == 1 or len(self.search.seeds) <= 2 or size < 2 * self._sample_size(1):
            return finalists[0]
        sets, costs = self.search.make_trials(self._sample(size)).settle(finalists[:4], ROUGH / 10)
        return sets[costs.argmin()]

    def rows_near_the_best(self) -> Array:
        """They lie in the best centres' valley, and leave a named rule some way to go."""
        X = self.search.trials.X
        distances = Distances(X, X[[0]])
        return dense(X[[distances.to(centre).argmin() for centre in self.best_centres()]])

    def jump_from(self, point: Point) -> Point:
        """The search's best centres, each in the place of a nearby old one, so that the path shows few jumps."""
        old, new = self.cost.centres(point.params), self.best_centres()
        table, places = squared_distances(new, old), np.arange(len(old))
        for place in np.argsort(table.min(axis=1)):
            places[place] = table[place].argmin()
            table[:, places[place]] = np.inf
        landed = fill_empty(self.cost, self.cost.at(new[places].ravel()))
        return Lloyd().advance(self.cost, landed, 0) or landed  # the search's means have single precision

    def _sample_size(self, times: int) -> int:
        """Enough rows to tell good minima from poor ones, and few enough to copy."""
        rows = self.cost.rows
        affordable = MOST_SAMPLED_VALUES * rows.n_rows // max(rows.n_values, 1)
        ample = min(AMPLE_PER_CLUSTER * self.n_clusters, rows.n_rows // 16)
        usual = max(FEWEST_SAMPLED, USUAL_PER_CLUSTER * self.n_clusters, ample)
        return max(min(times * usual, affordable), FEWEST_PER_CLUSTER * self.n_clusters)

    def _sample(self, size: int) -> Block:
        """All rows, if there are at most twice `size`."""
        cost, whole = self.cost, self.cost.rows.n_rows <= 2 * size
        even = prepare(cost.rows.sample(cost.rows.n_rows if whole else min(size, EVEN), self.rng), cost.stretch)
        if not np.isfinite(even.X.sum() ** 2):
            refuse_values(cost.rows, self.names)
        if whole:
            sample = even
        else:
            drawn = importance_sample(cost, even, min(self.n_clusters, 8), size, self.rng)
            sample = prepare(drawn or refuse_values(cost.rows, self.names), cost.stretch)
        if not len(sample.weights):
            raise InputError("Every row has a weight of 0, so there is nothing to fit.")
        return sample


def refuse_values(rows: Rows, names: list[str] | None) -> NoReturn:
    describe_columns(rows, names)  # names a value that is missing, infinite or huge
    raise InputError("The squared distances between the rows and the centres are too large to hold.")
