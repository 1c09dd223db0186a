"""A curve, its exact derivatives, and the plain model that predicts with it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from downslope.arrays import EPSILON, Array, Matrix, to_numpy
from downslope.caching import cached_property
from downslope.costs import Link, Loss
from downslope.costs.chain_rule import ChainRule
from downslope.costs.formula import Formula
from downslope.errors import InputError
from downslope.models.curve.tree import Node

MOST_PARAMETERS = 100
NEARLY_ZERO = 1e-100  # its square and its inverse's are finite


class Curve:
    """`columns` are the formula's names for the columns of X. Its other names are the parameters.

    Parameters come as (parameters,), or as (curves, parameters) for many curves at once.
    """

    def __init__(self, formula: Formula, columns: Sequence[str]) -> None:
        self.formula, self.columns = formula, list(columns)
        self.parameters = [name for name in formula.variables if name not in self.columns]
        if not self.parameters:
            raise InputError("The curve has nothing to fit: each of its names is a column. Give the parameters others.")
        if len(self.parameters) > MOST_PARAMETERS:
            raise InputError(f"The curve has {len(self.parameters):,} parameters, and the limit is {MOST_PARAMETERS}.")
        self._rule = ChainRule(formula, given=self.columns)
        self._places = np.array([formula.variables.index(name) for name in self.parameters])

    @classmethod
    def of(cls, text: str, columns: Sequence[str], parameters: Sequence[str]) -> "Curve":
        """From all that is saved of one."""
        return cls(Formula.of_its_names(text, [*columns, *parameters]), columns)

    def __reduce__(self) -> tuple[type["Curve"], tuple[Formula, list[str]]]:
        return Curve, (self.formula, self.columns)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Curve) and (self.formula.terms, self.columns) == (other.formula.terms, other.columns)

    @cached_property
    def tree(self) -> Node:
        return Node.of(self.formula)

    def columns_of(self, X: Matrix) -> dict[str, Array]:
        return dict(zip(self.columns, np.asarray(to_numpy(X), float).T, strict=True))

    def variables(self, X: Matrix, params: Array) -> dict[str, Array]:
        """By name, in shapes that broadcast to (rows,) or (curves, rows)."""
        values = params if params.ndim == 1 else params.T[..., None]
        return self.columns_of(X) | dict(zip(self.parameters, values, strict=True))

    def _variables(self, X: Matrix, params: Array) -> list[Array]:
        by_name = self.variables(X, params)
        return [by_name[name] for name in self.formula.variables]

    def values(self, X: Matrix, params: Array) -> Array:
        return self._rule.on_arrays(self._variables(X, params)) + np.zeros((*params.shape[:-1], X.shape[0]))

    def with_jacobian(self, X: Matrix, params: Array, among: Array | None = None) -> tuple[Array, Array]:
        """The values, and their derivatives in a line for each parameter: (parameters, rows), after any curves."""
        shape = (*params.shape[:-1], X.shape[0])
        places = self._places if among is None else self._places[among]
        jacobian = np.empty((*params.shape[:-1], len(places), X.shape[0]))
        for mend in (False, True):
            values, partials = self._rule.partials(self._variables(X, params), mend)
            for line, place in enumerate(places.tolist()):
                jacobian[..., line, :] = partials[place]
            if mend or np.isfinite(jacobian.sum()):
                break
        return values if np.shape(values) == shape else np.broadcast_to(values, shape), jacobian

    @cached_property
    def linear(self) -> Array:
        """Parameters that the curve is a straight function of, all together: given the others, they can be solved."""
        chosen: set[str] = set()
        for name in self.parameters:
            trial = chosen | {name}
            if self.formula.walk(lambda _: 0, trial.__contains__, _degree) <= 1:
                chosen = trial
        return np.array([name in chosen for name in self.parameters])


def _degree(operation: str, degrees: list[int]) -> int:
    """As a polynomial; 2 stands for anything that is not straight."""
    if operation in ("+", "-", "negative") or (operation == "where" and not degrees[0]):
        return max(degrees)
    if operation == "*" or (operation == "/" and not degrees[1]):
        return sum(degrees)
    return 2 * any(degrees)


def raw_of(link: Link, values: Array) -> tuple[Array, Array | None]:
    """The curve is the prediction itself. These are the raw predictions that a loss takes, and their slopes in it."""
    if link.rate is None:
        return values, None
    low, high = link.ends  # a curve may touch them, as one through the origin does
    values = np.where((values >= low) & (values <= high), np.clip(values, NEARLY_ZERO, high * (1 - EPSILON)), np.nan)
    return link.forward(values), link.rate(values)


@dataclass(frozen=True, eq=False)
class CurveModel:
    curve: Curve
    params: Array
    loss: Loss

    def raw(self, X: Matrix, n_jobs: int | None = None) -> Array:
        """NaN where the curve is undefined, or outside what its loss can predict."""
        with np.errstate(all="ignore"):
            return raw_of(self.loss.link, self.curve.values(X, self.params))[0]

    def predict(self, X: Matrix, offset: Array | None = None) -> Array:
        raw = self.raw(X)
        return self.loss.predict(raw if offset is None else raw + offset)
