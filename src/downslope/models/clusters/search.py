"""Looking for a good minimum among the many, on rows that are few enough to make trying cheap."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from downslope.arrays import Array
from downslope.descent import Point
from downslope.errors import InputError
from downslope.models.clusters.lloyd import settle
from downslope.models.clusters.nearest import Nearest, Ruler, dense, find_nearest
from downslope.models.clusters.objective import ClusterCost
from downslope.rows import Block, MemoryRows

ROUGH = 1e-4  # a gap at which two minima can be told apart
CLOSE = 1.01  # a sample can't tell which of two costs within this ratio is the lower on all rows
MOST_MOVED = 5


def seed_centres(ruler: Ruler, weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Greedy k-means++: draw a few rows, the distant ones likelier, and keep the one that lowers the cost most.

    There are fewer than `count` if the rows run out of distinct points.
    """
    centres: list[Array] = []
    distances, chances = np.full(len(weights), np.inf), weights
    while len(centres) < count and chances.any():
        candidates = dense(ruler.X[_draw(chances, 2 + int(np.log(count)) if centres else 1, rng)])
        tables = np.minimum(ruler.to(candidates), distances)
        best = np.argmin(tables @ weights)
        centres.append(candidates[best])
        distances, chances = tables[best], tables[best] * weights
    return np.array(centres).reshape(-1, ruler.X.shape[1])


def _draw(chances: Array, count: int, rng: np.random.Generator) -> Array:
    totals = np.cumsum(chances)
    return np.searchsorted(totals, (1 - rng.random(count)) * totals[-1])


def _distinct(points: list[Point]) -> list[Point]:
    """Lowest first, and without those that reached the same minimum as a lower one."""
    points = sorted(points, key=lambda point: point.cost)
    return [points[0], *(point for lower, point in pairwise(points) if point.cost > (1 + ROUGH) * lower.cost)]


class Search:
    """`sample` is already stretched, and each of its rows has a weight above 0. `whole`: it is all the data."""

    def __init__(self, sample: Block, n_clusters: int, compiled: bool, whole: bool, rng: np.random.Generator) -> None:
        self.sample, self.n_clusters, self.whole, self.rng = sample, n_clusters, whole, rng
        self.cost = ClusterCost(MemoryRows(sample, n_jobs=1), np.ones(sample.X.shape[1]), compiled)

    @cached_property
    def ruler(self) -> Ruler:
        return Ruler(self.sample.X)

    def seeds(self) -> Array:
        return seed_centres(self.ruler, self.sample.weights, self.n_clusters, self.rng)

    def finalists(self, first: Array) -> list[Array]:
        """The lowest minima found, best first: descents from `first` and from fresh seeds, then relocated."""
        found = [settle(self.cost, first, ROUGH)]
        if self.n_clusters == 1 or found[0].cost == 0:
            return [self.cost.centres(found[0].params)]
        # Restarts suit a few centres. With many, some are always misplaced, and relocation does better.
        affordable = 4_000_000 // (self.cost.rows.n_values + 8 * self.cost.rows.n_rows)
        restarts = max(min(240 // self.n_clusters, 40, max(affordable, 12)), 2)
        found += [settle(self.cost, self.seeds(), ROUGH) for _ in range(restarts)]
        found = _distinct(found)
        n_relocated = 3 if self.whole else 2
        found = _distinct([*map(self._relocate, found[:n_relocated]), *found[n_relocated:]])
        if self.whole and self.cost.rows.n_rows * self.n_clusters <= 2_000_000:
            found = sorted(map(self._move_rows, found[:4]), key=lambda point: point.cost)
        return [self.cost.centres(point.params) for point in found[:8] if point.cost <= CLOSE * found[0].cost]

    def winner(self, finalists: list[Array]) -> Array:
        """The best of another search's finalists on these rows."""
        return self.cost.centres(_distinct([settle(self.cost, centres, ROUGH / 30) for centres in finalists])[0].params)

    def nearest(self, centres: Array) -> Nearest:
        return find_nearest(self.sample, self.cost.stretch, centres, self.cost.compiled)

    def _relocate(self, best: Point) -> Point:
        """Split the costliest clusters, descend, drop as many of the least useful centres, and descend again.

        This is Fritzke's breathing k-means. It moves fewer centres each time that it fails to help.
        """
        count = min(MOST_MOVED, self.n_clusters)
        while count:
            grown = self._split(self.cost.centres(best.params), count)
            trial = settle(self.cost, self._drop(grown), ROUGH)
            if trial.cost > (1 - ROUGH) * best.cost:
                count -= 1
            best = min(best, trial, key=lambda point: point.cost)
        return best

    def _split(self, centres: Array, count: int) -> Array:
        found = self.nearest(centres)
        errors = found.distances * self.sample.weights
        totals = np.bincount(found.labels, errors, len(centres)) * self.rng.uniform(0.5, 1, len(centres))
        costliest = [cluster for cluster in np.argsort(-totals)[:count] if totals[cluster] > 0]
        toward = [_draw(errors * (found.labels == cluster), 1, self.rng)[0] for cluster in costliest]
        nudges = 0.1 * (dense(self.sample.X[toward]) - centres[costliest])
        grown = np.concatenate([centres, centres[costliest] + nudges])
        grown[costliest] -= nudges
        try:
            return self.cost.centres(settle(self.cost, grown, 10 * ROUGH).params)
        except InputError:  # there are too few distinct points for the extra centres
            return centres

    def _drop(self, centres: Array) -> Array:
        """A centre's use is what its rows would lose without it. Its neighbour takes them over, so that one stays."""
        found = self.nearest(centres)
        uses = np.bincount(found.labels, (found.runners_up - found.distances) * self.sample.weights, len(centres))
        kept = np.ones(len(centres), dtype=bool)
        for _ in range(len(centres) - self.n_clusters):
            dropped = np.flatnonzero(kept)[uses[kept].argmin()]
            kept[dropped] = False
            uses[np.where(kept, ((centres - centres[dropped]) ** 2).sum(axis=1), np.inf).argmin()] = np.inf
        return centres[kept]

    def _move_rows(self, point: Point) -> Point:
        """Hartigan's test: a row can gain by joining a farther centre, because both centres then shift with it."""
        weights, every = self.sample.weights, np.arange(len(self.sample.weights))
        for _ in range(50):
            point = settle(self.cost, point.params, 1e-12)
            centres, sizes = self.cost.centres(point.params).copy(), self.cost.tally(point.params).sizes
            table = self.ruler.to(centres)
            old = table.argmin(axis=0)
            rest = sizes[old] - weights
            leaving = table[old, every] * sizes[old] / np.where(rest > 1e-9 * weights, rest, np.inf)
            joining = table * sizes[:, None] / (sizes[:, None] + weights)
            joining[old, every] = np.inf
            new = joining.argmin(axis=0)
            gains = weights * (leaving - joining[new, every])
            movers = np.flatnonzero(gains > 1e-10 * point.cost * sizes.sum())
            if not len(movers):
                break
            sizes = sizes.copy()
            for i in movers:
                row, a, b, weight = dense(self.sample.X[i : i + 1])[0], old[i], new[i], weights[i]
                if sizes[a] - weight > 1e-9 * weight:
                    out, into = (row - centres[a]) / (sizes[a] - weight), (row - centres[b]) / (sizes[b] + weight)
                    if into @ (row - centres[b]) * sizes[b] < out @ (row - centres[a]) * sizes[a]:
                        centres[a] -= weight * out
                        centres[b] += weight * into
                        sizes[a] -= weight
                        sizes[b] += weight
            point = self.cost.at(centres.ravel())
        return point
