"""Random starts in the data's own units, from the formula's shape.

What is added to a column is about as large as the column, what stands in a function or an exponent is about 1, and the
whole is about the target. Those wishes are handed down the formula until they reach a parameter.
"""

from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs.operations import OPERATIONS
from downslope.models.curve.model import Curve

LIKE_A_SUM = {"+", "-", "max", "min", "hypot", "logaddexp", "arctan2", "<", "<=", ">", ">=", "==", "!="}
PERIODIC = {"sin", "cos", "tan"}
UNDONE: dict[str, Any] = {
    "negative": np.negative,
    "abs": np.abs,
    "relu": np.abs,
    "sqrt": np.square,
    "square": lambda wish: np.sqrt(abs(wish)),
    "log": np.exp,
    "log1p": np.expm1,
    "log2": np.exp2,
    "log10": lambda wish: 10.0**wish,
}


class Node(NamedTuple):
    operation: str  # empty for a number or a name
    parts: Any  # its arguments, or the number or name
    names: frozenset[str]


def guesses(curve: Curve, X: Array, ideal: Array, given: Array, count: int, rng: np.random.Generator) -> Array:
    """(count, parameters). `ideal` is the best prediction of each row, and `given` is NaN where no start is."""
    tree = curve.formula.walk(
        lambda number: Node("", np.float64(number), frozenset()),
        lambda name: Node("", name, frozenset([name])),
        lambda name, parts: Node(name, parts, frozenset().union(*(part.names for part in parts))),
    )
    rows = rng.integers(len(X), size=(2, count))  # each guess looks at two rows
    known = {name: X[rows, column] for column, name in enumerate(curve.columns)}
    known |= {name: value for name, value in zip(curve.parameters, given, strict=True) if not np.isnan(value)}
    guesser = _Guesser(known, set(curve.columns), count, len(X), rng)
    guesser.settle(tree, ideal[rows[0]], inside=False)
    drawn = np.column_stack([np.broadcast_to(known[name], count) for name in curve.parameters])
    return np.where(np.isfinite(drawn), drawn, guesser.about_one()[:, None])


class _Guesser:
    def __init__(self, known: dict[str, Any], columns: set[str], count: int, n_rows: int, rng: np.random.Generator):
        self.known, self.columns, self.count, self.n_rows, self.rng = known, columns, count, n_rows, rng

    def either(self, chance: float, first: Any, second: Any) -> Array:
        return np.where(self.rng.random(self.count) < chance, first, second)

    def about_one(self, width: float = 1.5) -> Array:
        return np.exp(self.rng.normal(0.0, width, self.count)) * self.either(0.6, 1.0, -1.0)

    def is_known(self, node: Node) -> bool:
        return node.names <= self.known.keys()

    def has_own_size(self, node: Node) -> bool:
        """Whether its size follows from what is in it, so that a factor beside it has to make up the rest."""
        if self.is_known(node) or not node.operation:
            return self.is_known(node)
        if node.operation in LIKE_A_SUM:
            return any(map(self.has_own_size, node.parts))
        return all(map(self.has_own_size, node.parts)) if node.operation in ("*", "/", "**", *UNDONE) else True

    def settle(self, node: Node, wish: Array, inside: bool) -> Array:
        """Draw its unknown parameters so that it is about `wish`, and return its value at both rows.

        `inside` a function, what matters may be how much it changes from row to row, as with a date.
        """
        name, parts = node.operation, node.parts
        if not name:
            value = self.known.setdefault(parts, wish) if node.names else parts
            return value + np.zeros((2, self.count))
        if not self.is_known(node):
            self._settle_parts(name, parts, wish, inside)
        return OPERATIONS[name].value(np, *(self.settle(part, wish, inside) for part in parts))

    def _settle_parts(self, name: str, parts: list[Node], wish: Array, inside: bool) -> None:
        if name in ("*", "/") or name in LIKE_A_SUM:
            urgency = [(self.is_known(it), self.has_own_size(it), bool(it.names & self.columns)) for it in parts]
            first = int(urgency[1] > urgency[0])
            like_a_sum = name in LIKE_A_SUM
            own_wish = wish * self.about_one(0.5) if like_a_sum else self.about_one()
            here, there = self.settle(parts[first], own_wish, inside)
            if like_a_sum:
                matching = there * self.either(0.5, -1.0 if name == "+" and inside else 1.0, self.about_one())
                exact = wish - here if name == "+" else here + wish * (1 if first else -1)
                rest = self.either(0.25, exact, matching) if name in "+-" else matching
            else:
                factor, other = (1 / here, 1 / there) if name == "/" and first else (here, there)
                factor = self.either(0.6 * inside, np.where(factor == other, factor, factor - other), factor)
                rest = factor / wish if name == "/" and not first else wish / factor
            self.settle(parts[1 - first], rest, inside and not (name == "/" and not first))
        elif name == "**":
            base, exponent = parts
            if self.is_known(base):
                self.settle(exponent, self.about_one(1.0), True)
            else:
                power = self.settle(exponent, self.about_one(0.8), True)[0]
                near_one = (
                    np.exp(self.about_one() / power) if exponent.names & self.columns else abs(self.about_one(0.7))
                )
                self.settle(base, near_one if exponent.names else abs(wish) ** (1 / power), inside)
        elif name in UNDONE:
            self.settle(parts[0], UNDONE[name](wish), inside)
        elif name in PERIODIC:  # up to about as many turns as the rows can show
            self.settle(parts[0], self.either(0.5, self.rng.random(self.count) * self.n_rows, self.about_one()), True)
        elif name not in ("where", "clip"):
            size = 2 * self.about_one()
            self.settle(parts[0], self.either(0.2 * (name == "exp"), np.log(abs(wish)), size), True)
