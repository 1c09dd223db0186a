"""Networks that train in step with the real one, each without one fold of the rows, and are scored on that fold.

Where rows are few, this finds when to stop, and the real network still learns from all of them.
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
ENOUGH_HELD_OUT = 300  # rows, over all twins
TEAM = 60_000  # parameters; more than these at once fall out of the cache


class Team(AveragedAdam):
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
        self.rows, self.shares = rows, weights / weights.sum(1)[:, None]
        self.used = np.flatnonzero(trains_on.any(axis=0))

    def epoch(self, cost: NetworkCost) -> Iterator[Callable[[Array], Array]]:
        cost.rows.passes += 1
        order = cost.put(self.rng.permutation(self.used))
        for first in range(0, len(order), self.batch_size):
            which = order[first : first + self.batch_size]
            batch = self.rows._replace(X=None, weights=None).take(namespace(which).concat([which] * len(self.shares)))
            batch = batch._replace(X=self.rows.X[which], weights=self.shares[:, which].reshape(-1))
            yield partial(cost.batch_gradient, batch, min(self.batch_size / len(order), 1.0))


class Twins(Team):
    """The real network comes first. The twins join its team, and form others once that is full."""

    def __init__(self, task: NetworkTask, start: Array, batch_size: int, epochs: int, rng: np.random.Generator) -> None:
        assert task.copy is not None
        rows, n_twins = task.copy, min(FOLDS, math.ceil(FOLDS * ENOUGH_HELD_OUT / task.n_rows))
        trains_on = deal_folds(rows, FOLDS, rng) != np.arange(-1, n_twins)[:, None]
        self.held = [task.cost_on(rows.take(~own)) for own in trains_on[1:]]
        first, *others = np.array_split(trains_on, math.ceil(len(trains_on) / max(TEAM // len(start), 1)))
        super().__init__(start, task.rate, rows, first, batch_size, epochs, rng)
        self.others = [Team(start, task.rate, rows, lines, batch_size, epochs, rng) for lines in others]

    def train(self, cost: NetworkCost) -> None:
        super().train(cost)
        for team in self.others:
            team.rate = self.rate
            team.train(cost)

    def point(self, cost: NetworkCost) -> Point:
        return cost.without_gradient(to_numpy(self.mean[0]).copy())

    def held_out_cost(self, params: Array) -> float:
        return mean_loss_on(self.held, [twin for team in (self, *self.others) for twin in team.mean][1:])
