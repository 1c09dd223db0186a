"""The textbook's other rules. In the equations θ is the parameters and g the gradient."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.descent.gradient_descent import GradientDescent, Rule
from downslope.errors import InputError


@dataclass
class Momentum(Rule):
    """Polyak's heavy ball: v = beta v - rate g, then θ = θ + v."""

    beta: float = 0.9

    def __post_init__(self) -> None:
        _check_fractions(beta=self.beta)

    def begin(self, params: Array) -> None:
        self.previous = params

    def step(self, params: Array, gradient: Array, rate: float) -> Array:
        velocity = params - self.previous  # the move really made, L1's shrinking included
        self.previous = params
        return params + (self.beta * velocity - rate * gradient)

    def suggest_rate(self, curvature: float, distance: float) -> float:
        return 0.5 / curvature


@dataclass
class Nesterov(Momentum):
    """Momentum with the gradient measured where the ball is about to be, at θ + beta v."""

    def lookahead(self, params: Array) -> Array:
        return params + self.beta * (params - self.previous)


@dataclass
class Adagrad(Rule):
    """Duchi, Hazan and Singer: s = s + g², then θ = θ - rate g / (√s + epsilon)."""

    epsilon: float = 1e-8

    def begin(self, params: Array) -> None:
        self.squares = np.zeros_like(params)

    def step(self, params: Array, gradient: Array, rate: float) -> Array:
        self.squares += gradient**2
        return params - self.step_size(rate) * gradient

    def step_size(self, rate: float) -> Array:
        return rate / (np.sqrt(self.squares) + self.epsilon)

    def suggest_rate(self, curvature: float, distance: float) -> float:
        return distance


@dataclass
class RMSProp(Rule):
    """Hinton's rule: s = beta s + (1 - beta) g², then θ = θ - rate g / (√s + epsilon)."""

    beta: float = 0.9
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        _check_fractions(beta=self.beta)

    def begin(self, params: Array) -> None:
        self.squares = np.zeros_like(params)

    def step(self, params: Array, gradient: Array, rate: float) -> Array:
        self.squares = self.beta * self.squares + (1 - self.beta) * gradient**2
        return params - self.step_size(rate) * gradient

    def step_size(self, rate: float) -> Array:
        return rate / (np.sqrt(self.squares) + self.epsilon)

    def suggest_rate(self, curvature: float, distance: float) -> float:
        return 0.1 * distance


@dataclass
class Adam(Rule):
    """Kingma and Ba: θ = θ - rate m / (√s + epsilon), for running means m of g and s of g², freed of their bias."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        _check_fractions(beta1=self.beta1, beta2=self.beta2)

    def begin(self, params: Array) -> None:
        self.mean, self.squares, self.count = np.zeros_like(params), np.zeros_like(params), 0

    def step(self, params: Array, gradient: Array, rate: float) -> Array:
        self.count += 1
        self.mean = self.beta1 * self.mean + (1 - self.beta1) * gradient
        self.squares = self.beta2 * self.squares + (1 - self.beta2) * gradient**2
        return params - self.step_size(rate) * (self.mean / (1 - self.beta1**self.count))

    def step_size(self, rate: float) -> Array:
        return rate / (np.sqrt(self.squares / (1 - self.beta2**self.count)) + self.epsilon)

    def suggest_rate(self, curvature: float, distance: float) -> float:
        return 0.1 * distance


@dataclass
class FixedStep(Rule):
    """Steps of equal length, however steep the slope: θ = θ - rate g / |g|."""

    def step(self, params: Array, gradient: Array, rate: float) -> Array:
        steepness = float(np.linalg.norm(gradient))
        return params - rate * gradient / steepness if steepness else params

    def step_size(self, rate: float) -> float:
        raise InputError("fixed-step can't be used with l1, whose shrinking changes a step's length. Use gd or auto.")

    def suggest_rate(self, curvature: float, distance: float) -> float:
        return 0.3 * distance


RULES: dict[str, type[Rule]] = {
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
    raise InputError(f"optimizer must be one of auto, {', '.join(RULES)}, or a Rule object, not {optimizer!r}.")


def rule_name(rule: Rule) -> str:
    for name, kind in RULES.items():
        if type(rule) is kind:
            return name if rule == kind() else repr(rule)
    return type(rule).__name__


def _check_fractions(**values: float) -> None:
    for name, value in values.items():
        if not 0 <= value < 1:
            raise InputError(f"{name} must be at least 0 and below 1, not {value!r}.")
