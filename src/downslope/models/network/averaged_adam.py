"""The default way to train: Adam on small batches, with the weights averaged over the last steps."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.descent import Adam, Point
from downslope.models.network.objective import NetworkCost

RATE = 0.01
AVERAGED = 16  # the mean is mostly of the last sixteenth of all steps


class AveragedAdam:
    """Adam's weights jitter about the valley's floor, and their running mean lies on it. That mean is the point."""

    def __init__(self, start: Array, batch_size: int, epochs: int, rng: np.random.Generator) -> None:
        self.batch_size, self.epochs, self.rng = batch_size, epochs, rng
        self.rate, self.steps = RATE, 0
        self.params = self.mean = start
        self.rule = Adam(beta2=0.99)
        self.rule.begin(start)

    def train(self, cost: NetworkCost) -> None:
        self.mean = self.mean.copy()
        for _ in range(self.epochs):
            for gradient_at in self.epoch(cost):
                self.steps += 1
                rate = self.rate * min(self.steps / 20, 1.0)  # Adam's first steps are too long for a wide layer
                self.params = self.rule.step(self.params, gradient_at(self.params), rate)
                self.mean += (self.params - self.mean) / (1 + self.steps / AVERAGED)

    def epoch(self, cost: NetworkCost) -> Iterator[Callable[[Array], Array]]:
        return cost.batch_gradients(self.batch_size, self.rng)

    def point(self, cost: NetworkCost) -> Point:
        return cost.without_gradient(self.mean)

    def advance(self, objective: Any, point: Point, iteration: int) -> Point:
        self.train(objective)
        return self.point(objective)

    def __str__(self) -> str:
        epochs = "" if self.epochs == 1 else f", {self.epochs} epochs an iteration,"
        return f"adam with averaged weights from rate {RATE:g}, in batches of {self.batch_size:,}{epochs}"


class EasingAdam(AveragedAdam):
    """For going all the way to a minimum: the rate falls whenever the jitter costs far more than an iteration gains."""

    def advance(self, objective: Any, point: Point, iteration: int) -> Point:
        following = super().advance(objective, point, iteration)
        gain = point.cost - following.cost
        jitter = objective.without_gradient(self.params).cost - following.cost
        self.rate = 0.7 * self.rate if gain < 0 or jitter > 10 * gain else min(1.2 * self.rate, RATE)
        return following
