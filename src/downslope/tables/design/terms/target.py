"""A transformed target, such as log(price), and the way back to the column's own units."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs.formula import Formula
from downslope.costs.operations import OPERATIONS
from downslope.errors import InputError
from downslope.rows import Block, Rows, single_threaded_blas
from downslope.tables.design.terms import Cells, Number, Transform

NODES = 8  # that stand for the residuals; they share their first 15 moments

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
    can_fail = True

    def __post_init__(self) -> None:
        if [type(argument) for argument in self.transform.arguments] != [Number] or not self._steps:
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
    def _steps(self) -> list[Formula]:
        part = self.transform.formula.walk(lambda c: _Part(0, c), lambda _: _Part(1, 0), _operation)
        return [] if part is None or not part.slope else [Formula(text, ["p"]) for text in part.settled().steps]

    def forward(self, y: Array) -> Array:
        return self.transform.values({self.inputs[0]: y})

    def inverse(self, p: Array) -> Array:
        for step in self._steps:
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
        first = [f"(p - {self.offset!r})/{self.slope!r}"] * ((self.slope, self.offset) != (1, 0))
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


@dataclass(frozen=True, eq=False)
class WayBack:
    """From predictions of the transformed target to the column's own units.

    The exp of a mean log falls short of the mean. So under the squared loss, the inverse is averaged over the
    prediction plus each residual (Duan's smearing estimate). A few weighted residuals stand for them all.
    """

    target: Target
    residuals: Array
    shares: Array
    limits: Array  # that a prediction is held within, where the inverse has a pole beyond them, as that of 1/y does

    @property
    def notes(self) -> list[str]:
        name, ends = self.target.inputs[0], self.target.inverse(self.limits[np.isfinite(self.limits)])
        note = (
            f"The coefficients and the loss are for {self.target.label}. Predictions, R², RMSE and MAE are for {name}"
        )
        note += ": a prediction estimates its mean." if self.residuals.any() else "."
        return [note, *(f"No prediction goes past {end:.6g}, the last fitted {name} on that side." for end in ends)]

    def undone(self, p: Array) -> Array:
        """For the end of an interval, or any other quantile."""
        return self.target.inverse(np.clip(p, *self.limits) if np.isfinite(self.limits).any() else p)

    def predict(self, p: Array) -> Array:
        total = np.zeros(p.shape)
        for residual, share in zip(self.residuals, self.shares, strict=True):
            total += share * self.undone(p + residual)
        return total

    def in_own_units(self, y: Array, p: Array) -> tuple[Array, Array]:
        return self.target.inverse(y), self.predict(p)

    @classmethod
    def measured(cls, target: Target, rows: Rows, predict: Any) -> "WayBack":
        """`predict(block)` gives the predicted means of the transformed target. It is None if they aren't means."""
        with single_threaded_blas(), np.errstate(all="ignore"):
            found = rows.map(partial(_block_nodes, predict))
            residuals, weights, ends = map(np.concatenate, zip(*found, strict=True))
            way = cls(target, *_gauss_nodes(residuals, weights / weights.sum()), _limits(target, ends))
            # For a log, the average is the same as one shift of every prediction.
            shifts = target.forward(way.predict(p := np.linspace(ends.min(), ends.max(), 5))) - p
            one_shift = predict is not None and np.ptp(shifts) <= 1e-12 * abs(ends).max()
            return cls(target, shifts[2:3], np.ones(1), way.limits) if one_shift else way


def _block_nodes(predict: Any, block: Block) -> tuple[Array, Array, Array]:
    nodes = np.zeros(1), np.ones(1)
    if predict is not None:
        nodes = _gauss_nodes(block.y - predict(block), block.row_weights())
    return *nodes, np.array([block.y.min(), block.y.max()])


def _gauss_nodes(values: Array, weights: Array) -> tuple[Array, Array]:
    """Gauss quadrature for these weighted values: the Lanczos recurrence, then its matrix's eigenvalues."""
    if len(values) <= NODES or not np.isfinite(values).all() or not (total := weights.sum()):
        return values[:NODES], weights[:NODES]
    before, vector, diagonal, beside = np.zeros(len(values)), np.sqrt(weights / total), [], [0.0]
    for _ in range(NODES):
        following = values * vector - beside[-1] * before
        diagonal.append(following @ vector)
        following -= diagonal[-1] * vector
        beside.append(np.sqrt(following @ following))
        if beside[-1] <= 1e-7 * (abs(diagonal[0]) + max(beside)):  # there are no more different values
            break
        before, vector = vector, following / beside[-1]
    nodes, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside[1:-1], -1))
    return nodes, total * vectors[0] ** 2


def _limits(target: Target, ends: Array) -> Array:
    """On a side where the inverse soon turns back or is undefined, the last of the fitted values."""
    ends = np.array([ends.min(), ends.max()])
    rise, steps = np.sign(np.diff(target.inverse(ends))), np.linspace(0, 10, 200) * np.ptp(ends)
    for side, way in enumerate((-1, 1)):
        outward = way * rise * target.inverse(ends[side] + way * steps)
        if (outward[1:] >= outward[:-1] - 1e-9 * abs(outward[0])).all():
            ends[side] = way * np.inf
    return ends
