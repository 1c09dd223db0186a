"""Where the descent on all rows starts."""

from typing import NoReturn

import numpy as np

from downslope.arrays import Array
from downslope.descent import Point
from downslope.errors import InputError
from downslope.models.clusters.lloyd import too_few_points
from downslope.models.clusters.nearest import Ruler, dense, squared_distances
from downslope.models.clusters.objective import ClusterCost
from downslope.models.clusters.sample import EVEN, merge_repeats, prepare, telling_rows
from downslope.models.clusters.search import Search, seed_centres
from downslope.models.columns import describe_columns
from downslope.rows import Rows


class Starter:
    """`whole` says that the rows are few enough to search on all of them."""

    def __init__(self, cost: ClusterCost, n_clusters: int, names: list[str] | None, rng: np.random.Generator) -> None:
        self.cost, self.n_clusters, self.names, self.rng = cost, n_clusters, names, rng
        size = self._sample_size(1)
        self.whole = cost.rows.n_rows <= 2 * size
        self.search = self._search_on(size)
        seeds = self.search.seeds()
        if len(seeds) < n_clusters and self.whole:
            describe_columns(cost.rows, names)  # names values so small that their squares vanish
            raise too_few_points(len(seeds), n_clusters)
        self.enough_points = len(seeds) == n_clusters
        self.seeds = np.resize(seeds, (n_clusters, seeds.shape[1]))  # repeats start empty, and get rows of their own

    def best_centres(self) -> Array:
        """Where the sample leaves a close call, one twenty times its size decides."""
        if not self.enough_points:
            return self.seeds
        finalists = self.search.finalists(self.seeds)
        if len(finalists) == 1 or self.whole:
            return finalists[0]
        return self._search_on(self._sample_size(20)).winner(finalists)

    def rows_near_the_best(self) -> Array:
        """They lie in the best centres' valley, and leave a named rule some way to go."""
        return dense(self.search.sample.X[[self.search.ruler.to(c[None]).argmin() for c in self.best_centres()]])

    def jump_from(self, point: Point) -> Point:
        """The search's best centres, each in the place of a nearby old one, so that the path shows few jumps."""
        old = self.cost.centres(point.params)
        new = self.search.finalists(old)[0]
        table, places = squared_distances(new, old), np.arange(len(old))
        for place in np.argsort(table.min(axis=1)):
            places[place] = table[place].argmin()
            table[:, places[place]] = np.inf
        return self.cost.at(new[places].ravel())

    def _sample_size(self, times: int) -> int:
        """Enough rows to tell good minima from poor ones, and few enough to copy."""
        rows = self.cost.rows
        affordable = 1_500_000 * rows.n_rows // max(rows.n_values, 1)
        return max(min(times * max(5_000, 100 * self.n_clusters), affordable), 20 * self.n_clusters)

    def _search_on(self, size: int) -> Search:
        cost, rng, whole = self.cost, self.rng, self.cost.rows.n_rows <= 2 * size
        sample = prepare(cost.rows.sample(cost.rows.n_rows if whole else min(size, EVEN), rng), cost.stretch)
        if not np.isfinite(sample.X.sum() ** 2):
            refuse_values(cost.rows, self.names)
        if not whole:
            rough = seed_centres(Ruler(sample.X), sample.weights, min(self.n_clusters, 8), rng)
            drawn = telling_rows(cost, rough, sample, size, int(rng.integers(2**32)))
            sample = prepare(drawn or refuse_values(cost.rows, self.names), cost.stretch)
        return Search(merge_repeats(sample) if self.whole else sample, self.n_clusters, cost.compiled, whole, rng)


def refuse_values(rows: Rows, names: list[str] | None) -> NoReturn:
    describe_columns(rows, names)  # names a value that is missing, infinite or huge
    raise InputError("The squared distances between the rows and the centres are too large to hold.")
