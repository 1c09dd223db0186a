"""Networks that train in step with the real one, each without one fold of the rows, and are scored on that fold.

Where rows are few, this finds when to stop, and the real network still learns from all of them. Users read "twins".
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from downslope.arrays import Array, beside, namespace, to_numpy
from downslope.descent import Point
from downslope.models.network.averaged_adam import AveragedAdam
from downslope.models.network.held_out import deal_folds, mean_loss_on
from downslope.models.network.objective import NetworkCost
from downslope.models.network.task import NetworkTask
from downslope.rows import Block

FOLDS = 5
ENOUGH_HELD_OUT = 300  # rows, over all folds
MOST_STACKED = 60_000  # parameters; more than these at once fall out of the cache


class StackedAdam(AveragedAdam):
    """Networks that see the same batches, so that each matrix product serves them all.

    The parameters and `trains_on` have a line for each network. Rows that it doesn't train on get no weight.
    """

    def __init__(
        self,
        start: Array,
        rate: float,
        rows: Block,
        trains_on: Array,
        batch_size: int,
        epochs: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(np.tile(start, (len(trains_on), 1)), rate, batch_size, epochs, rng)
        weights = rows.weights * beside(rows.X, trains_on)
        self.rows = rows
        self.shares = weights / weights.sum(1)[:, None]
        self.used = np.flatnonzero(trains_on.any(axis=0))

    def epoch(self, cost: NetworkCost) -> Iterator[Callable[[Array], Array]]:
        cost.rows.passes += 1
        order = cost.to_device(self.rng.permutation(self.used))
        for first in range(0, len(order), self.batch_size):
            which = order[first : first + self.batch_size]
            batch = self.rows._replace(X=None, weights=None).take(namespace(which).concat([which] * len(self.shares)))
            batch = batch._replace(X=self.rows.X[which], weights=self.shares[:, which].reshape(-1))
            yield partial(cost.batch_gradient, batch, min(self.batch_size / len(order), 1.0))


class FoldNetworks(StackedAdam):
    """The real network comes first. The folds' networks join its stack, and form others once that is full."""

    def __init__(self, task: NetworkTask, start: Array, batch_size: int, epochs: int, rng: np.random.Generator) -> None:
        assert task.copy is not None
        rows = task.copy
        n_folds = min(FOLDS, math.ceil(FOLDS * ENOUGH_HELD_OUT / task.n_rows))
        trains_on = deal_folds(rows, FOLDS, rng) != np.arange(-1, n_folds)[:, None]
        self.held = [task.cost_on(rows.take(~own)) for own in trains_on[1:]]
        first, *others = np.array_split(trains_on, math.ceil(len(trains_on) / max(MOST_STACKED // len(start), 1)))
        super().__init__(start, task.rate, rows, first, batch_size, epochs, rng)
        self.others = [StackedAdam(start, task.rate, rows, lines, batch_size, epochs, rng) for lines in others]

    def train(self, cost: NetworkCost) -> None:
        super().train(cost)
        for stack in self.others:
            stack.rate = self.rate
            stack.train(cost)

    def point(self, cost: NetworkCost) -> Point:
        return cost.without_gradient(to_numpy(self.mean[0]).copy())

    def held_out_cost(self, params: Array) -> float:
        return mean_loss_on(self.held, [own for stack in (self, *self.others) for own in stack.mean][1:])
