"""A descent with nothing behind it, and what every other subject adds to that."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.caching import cached_property
from downslope.descent import Descent
from downslope.errors import InputError
from downslope.functions import FunctionDescent
from downslope.settings import Settings
from downslope.tables.fitted import FittedModel
from downslope.text import listing

Picked = str | int | Iterable[str | int]  # parameters, by name or by position

NEEDS_DATA = (
    "This figure needs more than the run, because a fit keeps no rows and no function. Pass them after it: "
    "(estimator, X, y), (model, table) or (descent, function)."
)


@dataclass(frozen=True)
class Track:
    """One run, under the name that it has in a legend."""

    label: str
    descent: Descent
    look: int = 0  # which of the runs' colours and symbols it has

    def entry(self, iteration: int) -> int:
        """The place in the history of this iteration, or of the last one before it."""
        return int(np.searchsorted(self.descent.steps, iteration, side="right")) - 1

    def at(self, iteration: int) -> Array:
        return self.descent.path[self.entry(iteration)]


def runs_away(descent: Descent) -> bool:
    return descent.verdict in ("diverged", "unbounded")


class Subject:
    """Enough for `cost`. The other figures need a subclass."""

    has_cost = False
    #: Whether the cost is a mean over rows, whose size means something. A formula's may be shifted by any amount.
    data_cost = False
    #: Points along each side of a map of the cost.
    grid = 70
    #: How the cost that is drawn differs from the one that was descended.
    caveat = ""
    #: What to call `best`.
    bottom = "minimum"
    #: Whether its steps were taken on standardised columns.
    is_standardised = False

    def __init__(self, descent: Descent, model: FittedModel | None = None) -> None:
        """It has a `model` where the run is a table's fit."""
        self.descent = descent
        self.model = model
        self.tracks = [Track("path", descent)]

    @property
    def settings(self) -> Settings | None:
        """That its run was given, where they are known."""
        return self.descent.settings if isinstance(self.descent, FunctionDescent) else None

    def costs(self, points: Array) -> Array:
        """The cost at each row of `points`."""
        raise InputError(NEEDS_DATA)

    def rerun(self, **settings: Any) -> "Subject":
        """The same problem, descended by the engine with other settings."""
        raise InputError(NEEDS_DATA)

    def gradient(self, params: Array) -> Array | None:
        """None where the engine offers none."""
        return None

    def slope(self, params: Array, index: int, reach: float) -> float:
        """Along one parameter, of which `reach` is a change that matters."""
        if (gradient := self.gradient(params)) is not None:
            return float(gradient[index])
        points = np.tile(params, (2, 1))
        points[:, index] += 1e-5 * reach, -1e-5 * reach
        return float(np.subtract(*self.costs(points)) / (2e-5 * reach))

    @cached_property
    def names(self) -> list[str]:
        return self.descent.names or [f"parameter {index}" for index in range(self.descent.params.size)]

    def label(self, index: int) -> str:
        return self.names[index]

    def find(self, picked: Picked) -> list[int]:
        if isinstance(picked, str) or not isinstance(picked, Iterable):
            return [self._position(picked)]
        return list(map(self._position, picked))

    def _position(self, parameter: str | int) -> int:
        size = len(self.names)
        if isinstance(parameter, Integral) and -size <= int(parameter) < size:
            return int(parameter) % size
        for spellings in (self.names, [self.label(index) for index in range(size)]):
            if parameter in spellings:
                return spellings.index(str(parameter))
        raise InputError(
            f"There is no parameter {parameter!r}. Give a position from 0 to {size - 1}, or a name: "
            f"{listing(self.names, 12)}."
        )

    @cached_property
    def sizes(self) -> Array:
        """How much a change of 1 in each parameter matters, so that units don't decide which moves most."""
        return np.ones(self.descent.params.size)

    @property
    def best(self) -> Array | None:
        descent = self.descent
        return descent.params if descent.best is None and descent.verdict == "converged" else descent.best

    @property
    def anchor(self) -> Array:
        """Where the parameters that a figure doesn't show are held."""
        if self.best is not None:
            return self.best
        return self.descent.path[np.argmin(self.descent.costs)] if runs_away(self.descent) else self.descent.params

    @cached_property
    def lowest(self) -> float | None:
        """The lowest minimum that any of the runs knows of."""
        known = [lowest for track in self.tracks if (lowest := self._lowest_of(track.descent)) is not None]
        return min(known, default=None)

    def _lowest_of(self, descent: Descent) -> float | None:
        if descent.gap is not None:
            lowest = descent.cost - descent.gap
            # After a blow-up, rounding may have eaten all of that difference's digits.
            if descent.verdict != "diverged" or EPSILON * descent.gap < 1e-9 * (descent.costs.min() - lowest):
                return lowest
        return float(self.costs(descent.best[None])[0]) if descent.best is not None and self.has_cost else None

    @property
    def last_iteration(self) -> int:
        return max(int(track.descent.steps[-1]) for track in self.tracks)
