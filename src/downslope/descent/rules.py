"""The textbook's other rules. In the equations θ is the parameters and g the gradient."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.descent.gradient_descent import GradientDescent, Memory, PureRule, Rule, Update
from downslope.dialect import named
from downslope.errors import InputError


@dataclass
class Momentum(PureRule):
    """Polyak's heavy ball: v = beta v - rate g, then θ = θ + v."""

    beta: float = 0.9
    linear = "always"

    def __post_init__(self) -> None:
        _check_fractions(beta=self.beta)

    def first_memory(self, params: Array) -> Memory:
        return (params,)

    def update(self, params: Any, gradient: Any, rate: float, count: float, memory: Memory) -> Update:
        (previous,) = memory
        velocity = params - previous  # the move really made, L1's shrinking included
        return params + (self.beta * velocity - rate * gradient), rate, (params,)

    def suggest_rate(self, curvature: float, distance: float) -> float:
        return 0.5 / curvature


@dataclass
class Nesterov(Momentum):
    """Momentum with the gradient measured where the ball is about to be, at θ + beta v."""

    def ahead(self, params: Any, memory: Memory) -> Any:
        (previous,) = memory
        return params + self.beta * (params - previous)


@dataclass
class Adagrad(PureRule):
    """Duchi, Hazan and Singer: s = s + g², then θ = θ - rate g / (√s + epsilon)."""

    epsilon: float = 1e-8
    linear = "at rest"

    def first_memory(self, params: Array) -> Memory:
        return (np.zeros_like(params),)

    def update(self, params: Any, gradient: Any, rate: float, count: float, memory: Memory) -> Update:
        (squares,) = memory
        squares = squares + gradient * gradient
        step_size = rate / (squares**0.5 + self.epsilon)
        return params - step_size * gradient, step_size, (squares,)

    def suggest_rate(self, curvature: float, distance: float) -> float:
        return distance


@dataclass
class RMSProp(PureRule):
    """Hinton's rule: s = beta s + (1 - beta) g², then θ = θ - rate g / (√s + epsilon)."""

    beta: float = 0.9
    epsilon: float = 1e-8
    linear = "at rest"

    def __post_init__(self) -> None:
        _check_fractions(beta=self.beta)

    def first_memory(self, params: Array) -> Memory:
        return (np.zeros_like(params),)

    def update(self, params: Any, gradient: Any, rate: float, count: float, memory: Memory) -> Update:
        (squares,) = memory
        squares = self.beta * squares + (1 - self.beta) * (gradient * gradient)
        step_size = rate / (squares**0.5 + self.epsilon)
        return params - step_size * gradient, step_size, (squares,)

    def suggest_rate(self, curvature: float, distance: float) -> float:
        return 0.1 * distance


@dataclass
class Adam(PureRule):
    """Kingma and Ba: θ = θ - rate m / (√s + epsilon), for running means m of g and s of g², freed of their bias."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        _check_fractions(beta1=self.beta1, beta2=self.beta2)

    def first_memory(self, params: Array) -> Memory:
        return np.zeros_like(params), np.zeros_like(params)

    def update(self, params: Any, gradient: Any, rate: float, count: float, memory: Memory) -> Update:
        mean, squares = memory
        mean = self.beta1 * mean + (1 - self.beta1) * gradient
        squares = self.beta2 * squares + (1 - self.beta2) * (gradient * gradient)
        step_size = rate / ((squares / (1 - self.beta2**count)) ** 0.5 + self.epsilon)
        return params - step_size * (mean / (1 - self.beta1**count)), step_size, (mean, squares)

    def suggest_rate(self, curvature: float, distance: float) -> float:
        return 0.1 * distance


@dataclass
class FixedStep(PureRule):
    """Steps of equal length, however steep the slope: θ = θ - rate g / |g|."""

    per_length = True
    linear = "at rest"

    def update(self, params: Any, gradient: Any, rate: float, count: float, memory: Memory) -> Update:
        return params - rate * gradient, rate, memory

    def step_size(self, rate: float) -> float:
        raise InputError("fixed-step can't be used with l1, whose shrinking changes a step's length. Use gd or auto.")

    def suggest_rate(self, curvature: float, distance: float) -> float:
        return 0.3 * distance


RULES: dict[str, type[PureRule]] = {
    "gd": GradientDescent,
    "momentum": Momentum,
    "nesterov": Nesterov,
    "adagrad": Adagrad,
    "rmsprop": RMSProp,
    "adam": Adam,
    "fixed-step": FixedStep,
}


def make_rule(optimizer: Any) -> Rule:
    """A fresh rule. `auto` gets here only with a learning rate or a batch size, and then means plain descent."""
    if isinstance(optimizer, Rule):
        return copy.deepcopy(optimizer)
    if isinstance(optimizer, str) and optimizer in ("auto", *RULES):
        return RULES.get(optimizer, GradientDescent)()
    raise InputError(f"{named('optimizer')} must be auto, {', '.join(RULES)}, or in Python a Rule, not {optimizer!r}.")


def rule_name(rule: Rule, batch_size: int | None = None) -> str:
    batches = "" if batch_size is None else f" in batches of {batch_size}"
    for name, kind in RULES.items():
        if type(rule) is kind:
            return (name if rule == kind() else repr(rule)) + batches
    return type(rule).__name__ + batches


def _check_fractions(**values: float) -> None:
    for name, value in values.items():
        if not 0 <= value < 1:
            raise InputError(f"{name} must be at least 0 and below 1, not {value!r}.")
