"""Random starts in the data's own units, from the formula's shape.

What is added to a column is about as large as the column, what stands in a function or an exponent is about 1, and the
whole is about the target. Those wishes are handed down the formula until they reach a parameter.
"""

from collections.abc import Callable

import numpy as np

from downslope.arrays import Array
from downslope.costs.operations import OPERATIONS
from downslope.models.curve.model import Curve
from downslope.models.curve.tree import INEQUALITIES, LIKE_A_SUM, PERIODIC, Node

INVERSES: dict[str, Callable[[Array], Array]] = {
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


def guesses(curve: Curve, X: Array, ideal: Array, given: Array, pairs: Array, rng: np.random.Generator) -> Array:
    """(guesses, parameters). `ideal` is the best prediction of each row, and `given` is NaN where no start is.

    Each guess looks at two rows, and `pairs` has their places: (2, guesses).
    """
    count = pairs.shape[1]
    known = {name: values[pairs] for name, values in curve.columns_of(X).items()}
    known |= {name: value for name, value in zip(curve.parameters, given, strict=True) if not np.isnan(value)}
    guesser = _Guesser(known, set(curve.columns), count, len(X), rng)
    guesser.settle(curve.tree, ideal[pairs[0]], inside=False)
    drawn = np.column_stack([np.broadcast_to(guesser.known[name], count) for name in curve.parameters])
    return np.where(np.isfinite(drawn), drawn, guesser.about_one()[:, None])


class _Guesser:
    def __init__(self, known: dict[str, Array], columns: set[str], count: int, n_rows: int, rng: np.random.Generator):
        self.known, self.columns, self.count, self.n_rows, self.rng = known, columns, count, n_rows, rng

    def either(self, chance: float, first: Array | float, second: Array | float) -> Array:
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
        return all(map(self.has_own_size, node.parts)) if node.operation in ("*", "/", "**", *INVERSES) else True

    def settle(self, node: Node, wish: Array, inside: bool) -> Array:
        """Draw its unknown parameters so that it is about `wish`, and return its value at both rows.

        `inside` a function, what matters may be how much it changes from row to row, as with a date.
        """
        if not node.operation:
            value = self.known.setdefault(node.name, wish) if node.name else node.number
            return value + np.zeros((2, self.count))
        if not self.is_known(node):
            self._settle_parts(node, wish, inside)
        return OPERATIONS[node.operation].value(np, *(self.settle(part, wish, inside) for part in node.parts))

    def _settle_parts(self, node: Node, wish: Array, inside: bool) -> None:
        operation, argument = node.operation, node.parts[0]
        if operation in LIKE_A_SUM:
            self._settle_sum(node, wish, inside)
        elif operation in ("*", "/"):
            self._settle_product(node, wish, inside)
        elif operation == "**":
            self._settle_power(node, wish, inside)
        elif operation in INVERSES:
            self.settle(argument, INVERSES[operation](wish), inside)
        elif operation in PERIODIC:  # up to about as many turns as the rows can show
            self.settle(argument, self.either(0.5, self.rng.random(self.count) * self.n_rows, self.about_one()), True)
        elif operation not in ("where", "clip"):
            size = 2 * self.about_one()
            self.settle(argument, self.either(0.2 * (operation == "exp"), np.log(abs(wish)), size), True)

    def _leader(self, node: Node) -> int:
        """Which of its two parts says more of its own size, and so is settled first."""
        left, right = (
            (self.is_known(part), self.has_own_size(part), bool(part.names & self.columns)) for part in node.parts
        )
        return int(right > left)

    def _settle_sum(self, node: Node, wish: Array, inside: bool) -> None:
        """The other part is as large as the leader at one row, or else makes up the wish exactly at the other."""
        leader = self._leader(node)
        here, there = self.settle(node.parts[leader], wish * self.about_one(0.5), inside)
        if node.operation in INEQUALITIES:  # so that two of them can enclose the rows between
            there = self.either(0.5, here, there)
        cancelling = -1.0 if node.operation == "+" and inside else 1.0
        rest = there * self.either(0.5, cancelling, self.about_one())
        if node.operation == "+":
            rest = self.either(0.25, wish - here, rest)
        elif node.operation == "-":
            rest = self.either(0.25, here + wish if leader else here - wish, rest)
        self.settle(node.parts[1 - leader], rest, inside)

    def _settle_product(self, node: Node, wish: Array, inside: bool) -> None:
        leader = self._leader(node)
        here, there = self.settle(node.parts[leader], self.about_one(), inside)
        if node.operation == "/" and leader:
            here, there = 1 / here, 1 / there
        factor = self.either(0.6 * inside, np.where(here == there, here, here - there), here)
        if node.operation == "/" and not leader:
            self.settle(node.parts[1], factor / wish, False)
        else:
            self.settle(node.parts[1 - leader], wish / factor, inside)

    def _settle_power(self, node: Node, wish: Array, inside: bool) -> None:
        base, exponent = node.parts
        if self.is_known(base):
            self.settle(exponent, self.about_one(1.0), True)
            return
        power = self.settle(exponent, self.about_one(0.8), True)[0]
        near_one = np.exp(self.about_one() / power) if exponent.names & self.columns else abs(self.about_one(0.7))
        self.settle(base, near_one if exponent.names else abs(wish) ** (1 / power), inside)
