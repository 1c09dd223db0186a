"""The cost of a set of centres: the mean squared distance from each row to the nearest one."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from downslope.arrays import EPSILON, Array, to_numpy
from downslope.descent import Objective, Point
from downslope.models.clusters.nearest import dense, find_nearest
from downslope.rows import Block, Rows


class Tally(NamedTuple):
    """What one pass found."""

    inertia: float  # the weighted sum of squared distances
    sizes: Array
    pulls: Array
    outliers: list[tuple[float, Array]]  # from each block, the largest weighted distance and its row
    labels: list[Array]  # from each block, if they are kept


class ClusterCost(Objective):
    """The parameters are the centres, one after another, each multiplied by `stretch`."""

    def __init__(self, rows: Rows, stretch: Array, compiled: bool, keeps_labels: bool = False) -> None:
        self.rows, self.stretch, self.compiled, self.keeps_labels = rows, stretch, compiled, keeps_labels
        self._tallies: deque[tuple[Array, Tally]] = deque(maxlen=2)
        self._last_gap: tuple[Point | None, float] = None, 0.0

    def at(self, params: Array) -> Point:
        tally = self.tally(params)
        weight = tally.sizes.sum()
        return Point(params, tally.inertia / weight, tally.pulls.ravel() * (-2 / weight))

    def tally(self, params: Array) -> Tally:
        for known, tally in self._tallies:
            if known is params:
                return tally
        work = partial(_tally_block, self.stretch, self.centres(params), self.compiled, self.keeps_labels)
        tally = Tally(*self.rows.reduce(work))
        self._tallies.append((params, tally))
        return tally

    def batch_gradients(self, size: int, rng: np.random.Generator) -> Iterator[Callable[[Array], Array]]:
        weight = self._batch_weight(size)
        for batch in self.rows.batches(size, rng):
            yield partial(self._batch_gradient, batch, weight)

    def batch_curvature(self, params: Array, size: int, rng: np.random.Generator, curvature: float) -> float:
        """Twice the largest share of a batch that one centre has. Differences would see a jump where a row is tied."""
        for batch in islice(self.rows.batches(size, rng), 100):
            sizes = find_nearest(batch, self.stretch, self.centres(params), self.compiled).sizes
            curvature = max(curvature, 2 * float(sizes.max()) / self._batch_weight(size))
        return curvature

    def _batch_weight(self, size: int) -> float:
        """Dividing by a batch's own weight would make heavy rows count for too little, so its expected one is used."""
        mean_weight = float(self._tallies[-1][1].sizes.sum()) / self.rows.n_rows
        return mean_weight * min(size, self.rows.n_rows)

    def _batch_gradient(self, batch: Block, weight: float, params: Array) -> Array:
        return find_nearest(batch, self.stretch, self.centres(params), self.compiled).pulls.ravel() * (-2 / weight)

    def centres(self, params: Array) -> Array:
        return params.reshape(-1, self.rows.n_columns)

    def in_data_units(self, params: Array) -> Array:
        return (params.reshape(-1, len(self.stretch)) / self.stretch).reshape(params.shape)

    def rates(self, point: Point) -> Array:
        """One over each parameter's curvature. A step at these rates takes each centre to the mean of its rows."""
        sizes = self.tally(point.params).sizes
        return np.repeat(sizes.sum() / (2 * np.where(sizes > 0, sizes, np.inf)), self.rows.n_columns)

    def gap(self, point: Point) -> float:
        """How much that step lowers the cost before any row changes sides. What rounding explains doesn't count."""
        if self._last_gap[0] is not point:
            step = self.rates(point) * point.gradient
            step[abs(step) <= 2 * EPSILON * abs(point.params)] = 0.0
            self._last_gap = point, float(point.gradient @ step) / 2
        return self._last_gap[1]

    def has_empty(self, point: Point) -> bool:
        return not self.tally(point.params).sizes.all()

    def is_minimum(self, point: Point, tol: float) -> bool:
        return self.gap(point) <= tol * point.cost and not self.has_empty(point)


def _tally_block(stretch: Array, centres: Array, compiled: bool, keeps_labels: bool, block: Block) -> Tally:
    found = find_nearest(block, stretch, centres, compiled)
    errors = found.distances if block.weights is None else found.distances * to_numpy(block.weights)
    worst = int(errors.argmax())
    outlier = errors[worst], dense(block.X[worst : worst + 1])[0] * stretch
    labels = [found.labels.astype(np.int16)] if keeps_labels else []
    return Tally(errors.sum(), found.sizes, found.pulls, [outlier], labels)
