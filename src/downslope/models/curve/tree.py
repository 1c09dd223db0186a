"""A curve's formula as a tree, for whatever depends on its shape."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs.formula import Formula
from downslope.costs.operations import OPERATIONS

INEQUALITIES = {"<", "<=", ">", ">="}
LIKE_A_SUM = {"+", "-", "max", "min", "hypot", "logaddexp", "arctan2", "==", "!=", *INEQUALITIES}
PERIODIC = {"sin", "cos", "tan"}
JUMPING = {"sign", *INEQUALITIES}

Variables = Mapping[str, Array]


class Node(NamedTuple):
    """An operation on its parts, or else a name, or else a number."""

    operation: str = ""
    parts: tuple["Node", ...] = ()
    names: frozenset[str] = frozenset()  # all that occur in it
    name: str = ""
    number: float = 0.0

    @classmethod
    def of(cls, formula: Formula) -> "Node":
        return formula.walk(
            lambda number: cls(number=number),
            lambda name: cls(names=frozenset([name]), name=name),
            lambda operation, parts: cls(operation, tuple(parts), frozenset().union(*(part.names for part in parts))),
        )

    def nodes(self) -> Iterator["Node"]:
        """Itself and all that are inside it."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            waiting += reversed(node.parts)
            yield node

    def summands(self) -> Iterator["Node"]:
        waiting = [self]
        while waiting:
            node = waiting.pop()
            if node.operation in ("+", "-"):
                waiting += node.parts
            else:
                yield node

    def value(self, variables: Variables, in_jumps: Variables | None = None) -> Array:
        """`in_jumps` are other values for the variables, which hold inside comparisons and signs."""
        if not self.operation:
            return variables[self.name] if self.name else np.asarray(self.number)
        if in_jumps is not None and self.operation in JUMPING:
            return self.value(in_jumps)
        return OPERATIONS[self.operation].value(np, *[part.value(variables, in_jumps) for part in self.parts])
