"""Checks along the way: the loss on fixed batches, and the best weights so far."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from downslope.models.module.batches import Batch
from downslope.models.module.learner import Learner

NOTICEABLE = 0.02  # of the loss, or of its whole fall if that is less
AVERAGED_PART = 9  # the running average of the weights reaches back over about a ninth of the steps
AVERAGED_POINTS = 20  # of which so many are enough


class Check(NamedTuple):
    step: int
    training: float  # the mean loss of the batches since the check before
    watched: float  # the loss on the fixed batches


class Monitor:
    """Checks are of a running average of the weights, which is free of the last steps' noise.

    `watched` is the held-out batches, or else some of the training ones. `is_sample` says that those are only a part.
    """

    def __init__(self, learner: Learner, watched: Iterable[Batch], start: Check, is_sample: bool) -> None:
        self.learner = learner
        self.watched = watched
        self.is_sample = is_sample
        self.checks = [start]
        self.best = start
        self.best_weights = learner.snapshot()
        self._averages: list[tuple[torch.Tensor, torch.Tensor]] = []  # each beside the model's own tensor

    def _averaged(self) -> list[torch.Tensor]:
        """The parameters, and batch norm's statistics, which must match them."""
        buffers = self.learner.model.named_buffers()
        statistics = [buffer for name, buffer in buffers if name.endswith(("running_mean", "running_var"))]
        return [*self.learner.parameters, *statistics]

    @torch.no_grad()
    def follow(self, age: int) -> None:
        """Add the weights to the average, after the step that is number `age` since a start or a restart."""
        if age == 1:
            self._averages = [
                (tensor.to(torch.promote_types(tensor.dtype, torch.float32), copy=True), tensor)
                for tensor in self._averaged()
            ]
            return
        stride = 1 + age // (AVERAGED_PART * AVERAGED_POINTS)
        if age % stride:
            return
        for average, tensor in self._averages:
            average.lerp_(tensor.to(average.dtype), stride * AVERAGED_PART / (age + AVERAGED_PART - 1))

    def check(self, step: int, training: float, is_last: bool) -> None:
        """At the end the rate has fallen to 0, and the weights themselves are often better than their average."""
        latest = self.learner.snapshot()
        candidates = [self._measure(step, training)] if is_last else []
        with torch.no_grad():
            for average, tensor in self._averages:
                tensor.copy_(average)
        candidates.append(self._measure(step, training))
        self.learner.restore(latest)
        self.checks.append(min(candidates, key=lambda check: check.watched))

    def _measure(self, step: int, training: float) -> Check:
        watched = float(np.mean(self.learner.evaluate(self.watched)))
        check = Check(step, training, watched if math.isfinite(watched) else math.inf)
        if self._is_best(check):
            self.best, self.best_weights = check, self.learner.snapshot()
        return check

    def _is_best(self, check: Check) -> bool:
        if self.is_sample and check.step > self.best.step:
            # A few training batches score best just after they were learnt from, so only a collapse counts as worse.
            return check.watched < (self.checks[0].watched + self.lowest()) / 2
        return check.watched < self.best.watched

    def lowest(self, until: float = math.inf) -> float:
        return min(check.watched for check in self.checks if check.step <= until)

    @property
    def fall(self) -> float:
        return self.checks[0].watched - self.lowest()

    @property
    def noticeable(self) -> float:
        """The least change that counts. The addition ends the pursuit of ever more digits of a loss that tends to 0."""
        return NOTICEABLE * (min(abs(self.lowest()), self.fall) + 1e-6 * self.fall)

    def gain_since(self, step: float) -> float:
        return self.lowest(until=step) - self.lowest()

    @property
    def lasting_rise(self) -> float:
        """How far both of the last two checks are above the best. One alone may be noise."""
        return min(check.watched for check in self.checks[-2:]) - self.best.watched
