"""The default way to train: Adam on small batches, with the weights averaged over the last steps."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from downslope.arrays import Array, is_tensor, to_numpy
from downslope.descent import Adam, Objective, Point
from downslope.models.network.objective import NetworkCost

RATE = 0.01
MOST_INPUTS = 64  # of size 1, at the full rate
WARM_UP_STEPS = 20  # over which the rate rises: Adam's first steps are too long for a wide layer
AVERAGED = 16  # the mean is mostly of the last sixteenth of all steps


def first_rate(input_size: float) -> float:
    """Adam moves every weight by about the rate, and the first layer's weights are of size 1 / √inputs."""
    return float(f"{RATE * math.sqrt(MOST_INPUTS / max(input_size, MOST_INPUTS)):.2g}")


class AveragedAdam:
    """Adam's weights jitter about the valley's floor, and their running mean lies on it. That mean is the point."""

    def __init__(self, start: Array, rate: float, batch_size: int, epochs: int, rng: np.random.Generator) -> None:
        self.batch_size = batch_size
        self.epochs = epochs
        self.rng = rng
        self.first_rate = rate
        self.rate = rate
        self.steps = 0
        self.params = self.mean = start
        self.rule = Adam(beta2=0.99)
        self.rule.begin(start)
        self.sample: NetworkCost | None = None  # of the rows, to measure each point's cost on in place of all

    def train(self, cost: NetworkCost) -> None:
        """The weights and Adam's memory move to the rows' device, and stay there."""
        self.params = 1 * cost.to_device(self.params)  # a copy, to change in place
        self.mean = 1 * cost.to_device(self.mean)
        self.rule.resume(tuple(map(cost.to_device, self.rule.memory)), self.rule.count)
        step: Callable[[Adam, Array, Array, float, Array, float], None] = _step
        if cost.blueprint.compiled and not is_tensor(self.params):
            from downslope.models.network.kernels import adam_step

            step = adam_step
        for _ in range(self.epochs):
            for gradient_at in self.epoch(cost):
                self.steps += 1
                rate = self.rate * min((self.rule.count + 1) / WARM_UP_STEPS, 1.0)
                share = 1 / (1 + self.steps / AVERAGED)
                step(self.rule, self.params, gradient_at(self.params), rate, self.mean, share)

    def epoch(self, cost: NetworkCost) -> Iterator[Callable[[Array], Array]]:
        return cost.batch_gradients(self.batch_size, self.rng)

    def point(self, cost: NetworkCost) -> Point:
        return (self.sample or cost).without_gradient(to_numpy(self.mean))

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point:
        assert isinstance(objective, NetworkCost)
        self.train(objective)
        return self.point(objective)

    def __str__(self) -> str:
        epochs = "" if self.epochs == 1 else f", {self.epochs} epochs an iteration,"
        return f"adam with averaged weights from rate {self.first_rate:g}, in batches of {self.batch_size:,}{epochs}"


def _step(rule: Adam, params: Array, gradient: Array, rate: float, mean: Array, share: float) -> None:
    params[...] = rule.step(params, gradient, rate)
    mean += (params - mean) * share


class AnnealedAdam(AveragedAdam):
    """For going all the way to a minimum: the rate falls whenever the jitter costs far more than an iteration gains."""

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point:
        assert isinstance(objective, NetworkCost)
        following = super().advance(objective, point, iteration)
        gain = point.cost - following.cost
        jitter = objective.without_gradient(to_numpy(self.params)).cost - following.cost
        if gain < 0 or jitter > 10 * gain:
            self.rate *= 0.7
        else:
            self.rate = min(1.2 * self.rate, self.first_rate)
        return following
