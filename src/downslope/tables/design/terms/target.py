"""A transformed target, such as log(price), and its inverse."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.costs.formula import Formula
from downslope.costs.operations import OPERATIONS
from downslope.errors import InputError
from downslope.tables.design.terms import Cells, Number, Transform

_UNDONE_BY = {
    "log": "exp(p)",
    "log1p": "expm1(p)",
    "log2": "2**p",
    "log10": "10**p",
    "exp": "log(p)",
    "expm1": "log1p(p)",
    "sqrt": "max(p, 0)**2",
    "square": "sqrt(max(p, 0))",
    "negative": "-p",
    "arcsin": "sin(clip(p, -pi/2, pi/2))",
    "arcsinh": "sinh(p)",
    "arctanh": "tanh(p)",
    "sinh": "arcsinh(p)",
    "tanh": "arctanh(p)",
}


@dataclass(frozen=True)
class Target:
    transform: Transform
    #: What it does as the column rises through the fitted values: both where it has a pole among them. Never saved.
    rises: bool = field(default=True, compare=False)
    falls: bool = field(default=False, compare=False)
    can_fail = True

    def __post_init__(self) -> None:
        if [type(argument) for argument in self.transform.arguments] != [Number] or not self.steps:
            raise InputError(
                f"The target {self.label} can't be undone, so predictions couldn't be in the units of "
                f"{self.inputs[0]}. Use a function such as log, log1p, sqrt or a power, or add it as a column."
            )

    @property
    def label(self) -> str:
        return self.transform.label

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.transform.inputs

    @property
    def folds(self) -> bool:
        """Whether it may send two values to one, as a square does."""
        return bool({("operation", "**"), ("operation", "square")} & set(self.transform.formula.terms))

    @cached_property
    def steps(self) -> list[Formula]:
        part = self.transform.formula.walk(lambda c: _Part(0, c), lambda _: _Part(1, 0), _operation)
        return [] if part is None or not part.slope else [Formula(text, ["p"]) for text in part.settled().steps]

    def between(self, low: float, high: float) -> "Target":
        with np.errstate(all="ignore"):
            steps = np.diff(self.forward(np.linspace(low, high, 1000)))
        return replace(self, rises=bool((steps > 0).any()), falls=bool((steps < 0).any()))

    def forward(self, y: Array) -> Array:
        return self.transform.values({self.inputs[0]: y})

    def inverse(self, p: Array) -> Array:
        for step in self.steps:
            p = step(p=p)
        return p

    def unusable(self, cells: Cells) -> Array:
        p = self.forward(y := cells[self.inputs[0]])
        return ~np.isfinite(p) | (self.folds and ~np.isclose(self.inverse(p), y))


class _Part(NamedTuple):
    """A part of the transform: slope * z + offset, where `steps` lead from z back to the target."""

    slope: float
    offset: float
    steps: tuple[str, ...] = ()

    def then(self, step: str) -> "_Part":
        """After an operation which this step undoes."""
        first = [f"(p - {self.offset!r})/{self.slope!r}"] if (self.slope, self.offset) != (1, 0) else []
        return _Part(1, 0, (step, *first, *self.steps))

    def settled(self) -> "_Part":
        return self if (self.slope, self.offset) == (1, 0) and self.steps else self.then("p")


def _operation(name: str, parts: list[Any]) -> _Part | None:
    """None for a part that has no inverse. Operations on numbers alone have been worked out by the parser."""
    if None in parts or len(parts) > 2:
        return None
    if len(parts) == 1:
        return parts[0].then(_UNDONE_BY[name]) if name in _UNDONE_BY and parts[0].slope else None
    (a, b, steps), (c, d, others) = parts
    if a and c and steps != others:
        return None
    steps = steps if a else others
    if name in ("+", "-"):
        return _Part(*(OPERATIONS[name].value(np, *pair) for pair in ((a, c), (b, d))), steps)  # type: ignore[call-arg]
    if name == "*" and not (a and c):
        return _Part(a * d + b * c, b * d, steps)
    if name == "/" and a * d != b * c:  # such as 1/y, or the odds y/(1 - y)
        return _Part(1, 0, (f"({d!r}*p - {b!r})/({a!r} - {c!r}*p)", *steps)) if c else _Part(a / d, b / d, steps)
    if name == "**" and a and d and not c:
        return parts[0].then(f"{'max(p, 0)' if d > 0 else 'p'}**{1 / d!r}")
    if name == "**" and c and not a and 0 < b != 1:
        return parts[1].then(f"log(p)/log({b!r})")
    return None
