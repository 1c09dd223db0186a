"""Networks that train in step with the real one, each without one fold of the rows, and are scored on that fold.

Where rows are few, this finds when to stop, and the real network still learns from all of them.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from downslope.arrays import Array, beside
from downslope.descent import Point
from downslope.models.network.averaged_adam import AveragedAdam
from downslope.models.network.held_out import deal_folds, mean_loss_on
from downslope.models.network.objective import NetworkCost
from downslope.models.network.problem import Problem

FOLDS = 5
ENOUGH_HELD_OUT = 300  # rows, over all twins


class Twins(AveragedAdam):
    """The parameters have a line for the real network, and then one for each twin.

    All see the same batches, so each matrix product serves them all. A twin gives the rows of its fold no weight.
    """

    def __init__(self, problem: Problem, start: Array, batch_size: int, epochs: int, rng: np.random.Generator) -> None:
        assert problem.copy is not None
        rows, n_twins = problem.copy, min(FOLDS, math.ceil(FOLDS * ENOUGH_HELD_OUT / problem.n_rows))
        super().__init__(np.tile(start, (1 + n_twins, 1)), batch_size, epochs, rng)
        trains_on = deal_folds(rows, FOLDS, rng) != np.arange(-1, n_twins)[:, None]
        self.held = [problem.cost_on(rows.take(~own)) for own in trains_on[1:]]
        weights = rows.weights * beside(rows.X, trains_on)
        self.rows, self.shares = rows, weights / weights.sum(1)[:, None]

    def epoch(self, cost: NetworkCost) -> Iterator[Callable[[Array], Array]]:
        cost.rows.passes += 1
        order = self.rng.permutation(cost.rows.n_rows)
        for first in range(0, len(order), self.batch_size):
            which = order[first : first + self.batch_size]
            batch = self.rows._replace(X=None, weights=None).take(np.concatenate([which] * len(self.shares)))
            batch = batch._replace(X=self.rows.X[which], weights=self.shares[:, which].reshape(-1))
            yield partial(cost.batch_gradient, batch, min(self.batch_size / len(order), 1.0))

    def point(self, cost: NetworkCost) -> Point:
        return cost.without_gradient(self.mean[0].copy())

    def held_out_cost(self, params: Array) -> float:
        return mean_loss_on(self.held, self.mean[1:])
