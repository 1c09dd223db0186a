"""The steps of a training run, as a method for the one loop."""

import math
from collections import deque
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np
from torch import Tensor

from downslope.arrays import Array
from downslope.descent import Objective, Point
from downslope.models.module.batches import NO_BATCHES, Batch, Dealt, deal
from downslope.models.module.learner import Learner, to_host
from downslope.models.module.monitor import Monitor
from downslope.models.module.schedules import Schedule
from downslope.models.module.soap import SOAP

READ_EVERY = 10  # steps. Reading a loss makes the host wait for the device
NO_PARAMS = np.empty(0)  # the weights stay in the model, and the record holds none


class Failure(NamedTuple):
    """A step whose loss or gradient wasn't finite."""

    step: int
    dealt: Dealt


class InTheModel(Objective):
    """The loop's objective. Only the trainer can evaluate it."""

    def at(self, params: Array) -> Point:
        raise TypeError("A module's cost is measured on its own weights.")


class Trainer:
    """It takes up to `read_every` steps at once, and then hands their losses to the loop one by one."""

    def __init__(
        self,
        learner: Learner,
        batches: Iterable[Batch],
        monitor: Monitor,
        read_every: int,
        least_between_checks: int,
    ) -> None:
        self.learner = learner
        self.dealer = deal(batches)
        self.has_batches = batches is not NO_BATCHES
        self.schedule = Schedule(0.0, 0, 0)  # until the rate is known
        self.monitor = monitor
        self.read_every = read_every
        self.least_between_checks = least_between_checks
        self.optimizer = SOAP(learner.parameters, 0.0)
        self.step = 0
        self.age = 0  # steps since the start or the last restart
        self.failure: Failure | None = None
        self.batch_is_to_blame = False
        self._unrecorded: deque[float] = deque()
        self._since_check: list[float] = []

    def has_finished(self, point: Point) -> bool:
        return not self._unrecorded and self.schedule.is_over(self.learner.passes)

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point:
        if not self._unrecorded:
            self._take_steps()
        return Point(NO_PARAMS, self._unrecorded.popleft(), NO_PARAMS)

    def _take_steps(self) -> None:
        next_check = self._next_check()
        n_steps = min(self.read_every, next_check - self.step)
        taken: list[tuple[Dealt, Tensor]] = []
        try:
            for dealt in islice(self.dealer, n_steps):
                taken.append((dealt, self._take_step(dealt)))
        except BaseException as error:
            self._read(taken)
            if self.failure is None or isinstance(error, KeyboardInterrupt):
                raise
            return  # the model only refused weights that had become NaN
        self._read(taken)
        is_last = self.schedule.is_over(self.learner.passes)
        if self.failure is None and (is_last or self.step == next_check):
            self.check(is_last)
            self.schedule.review(self.monitor)

    def _next_check(self) -> int:
        """Checks thin out as the run goes on. One that would fall just before the end waits for it."""
        last_check = self.monitor.checks[-1].step
        between = max(self.least_between_checks, last_check // 8)
        end = self.step + self.schedule.most_passes - self.learner.passes
        return end if end < last_check + 1.5 * between else max(last_check + between, self.step + 1)

    def _take_step(self, dealt: Dealt) -> Tensor:
        self.age += 1
        self.optimizer.param_groups[0]["lr"] = self.schedule.rate(self.age, self.learner.passes)
        loss = self.learner.backward(dealt.batch)
        self.optimizer.step()
        self.monitor.follow(self.age)
        return loss

    def _read(self, taken: list[tuple[Dealt, Tensor]]) -> None:
        losses = to_host([loss for _, loss in taken]).tolist()
        for (dealt, _), loss in zip(taken, losses, strict=True):
            self._unrecorded.append(loss)
            if not math.isfinite(loss):
                self.failure = Failure(self.step + 1, dealt)
                return
            self.step += 1
            self._since_check.append(loss)

    def check(self, is_last: bool) -> None:
        if self._since_check and self.failure is None:
            self.monitor.check(self.step, float(np.mean(self._since_check)), is_last)
            self._since_check = []

    def find_cause(self) -> None:
        """After a failure: a batch that also fails at the best weights is at fault itself, and else the steps were."""
        if self.failure is None:
            return
        learner, batch = self.learner, self.failure.dealt.batch
        learner.restore(self.monitor.best_weights)
        has_a_pass_left = learner.passes < self.schedule.most_passes
        loss = learner.backward(batch) if has_a_pass_left else learner.score(batch)
        self.batch_is_to_blame = not math.isfinite(loss.item())

    def restart(self) -> None:
        """Go on from the best weights, at a lower rate."""
        self.learner.restore(self.monitor.best_weights)
        self.optimizer = SOAP(self.learner.parameters, 0.0)
        self.schedule.lower()
        self.age = 0
        self.failure = None
        self._unrecorded.clear()
        self._since_check = []

    def had_gradient(self, parameter: Tensor) -> bool:
        """Other than 0. True where too few steps were taken to tell."""
        if self.age < 2:
            return True
        state = self.optimizer.state.get(parameter)
        return bool(state and (state["step"] == 0 or state["square"].any()))
