"""Plain gradient descent, and the shape of every other rule."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from downslope.arrays import Array

Memory = tuple[Any, ...]  # what a rule carries from step to step: arrays shaped like the parameters
Update = tuple[Any, Any, Memory]  # the next parameters, what the gradient was multiplied by, and the next memory


class Rule(ABC):
    """How to get from one point to the next. Only `step` has to be written. Each fit works on its own copy."""

    @abstractmethod
    def step(self, params: Array, gradient: Array, rate: float) -> Array:
        """The next parameters, as a new array."""

    def begin(self, params: Array) -> None:  # noqa: B027
        """Set up whatever the rule remembers between steps."""

    def lookahead(self, params: Array) -> Array:
        """Where to measure the gradient."""
        return params

    def step_size(self, rate: float) -> Array | float:
        """What the last step multiplied the gradient by. The L1 penalty shrinks each parameter in proportion."""
        return rate

    def suggest_rate(self, curvature: float, distance: float) -> float:
        """A rate for a cost of this largest curvature, whose minimum is at least `distance` away."""
        return 1 / curvature


class PureRule(Rule):
    """A rule whose equations are plain arithmetic on each parameter alone, and read only the rule's own settings.

    So NumPy runs `update` and `ahead` on whole arrays, and a compiled epoch runs the same lines on a few numbers.
    """

    per_length: ClassVar[bool] = False  # whether the rate is first divided by the gradient's length
    #: Whether `update` is linear and ignores `count`: always, or where the gradient is 0. The steps that a sparse
    #: column sits out can then be taken all at once.
    linear: ClassVar[Literal["always", "at rest", "never"]] = "never"
    memory: Memory = ()
    count = 0  # of steps taken

    @abstractmethod
    def update(self, params: Any, gradient: Any, rate: float, count: float, memory: Memory) -> Update:
        """Step number `count`, from 1."""

    def ahead(self, params: Any, memory: Memory) -> Any:
        return params

    def first_memory(self, params: Array) -> Memory:
        return ()

    def begin(self, params: Array) -> None:
        self.resume(self.first_memory(params), 0)

    def resume(self, memory: Memory, count: int) -> None:
        self.memory, self.count = memory, count

    def lookahead(self, params: Array) -> Array:
        return self.ahead(params, self.memory)

    def step(self, params: Array, gradient: Array, rate: float) -> Array:
        if self.per_length:
            rate /= float(np.linalg.norm(gradient)) or 1.0
        self.count += 1
        params, self._step_size, self.memory = self.update(params, gradient, rate, self.count, self.memory)
        return params

    def step_size(self, rate: float) -> Array | float:
        return self._step_size


@dataclass
class GradientDescent(PureRule):
    """Step against the gradient."""

    linear = "always"

    def update(self, params: Any, gradient: Any, rate: float, count: float, memory: Memory) -> Update:
        return params - rate * gradient, rate, memory
