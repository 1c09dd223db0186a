"""Plain gradient descent, and the shape of every other rule."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from downslope.arrays import Array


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


@dataclass
class GradientDescent(Rule):
    """Step against the gradient."""

    def step(self, params: Array, gradient: Array, rate: float) -> Array:
        return params - rate * gradient
