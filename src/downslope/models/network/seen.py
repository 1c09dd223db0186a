"""What is kept of the rows that a network has learnt from, so that it can go on with more."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.models.columns import Columns
from downslope.rows import Block, stack

MOST_TARGETS = 2_000


@dataclass(frozen=True, eq=False)
class Seen:
    """Its size doesn't grow with the rows. `targets` are a reservoir sample: the rows with the lowest random `keys`."""

    columns: Columns
    n_rows: int
    targets: Block
    keys: Array

    @classmethod
    def of(cls, columns: Columns, n_rows: int, targets: Block, rng: np.random.Generator) -> "Seen":
        """`targets` are those of all the rows, or of a sample."""
        count = len(targets.y)
        return cls(columns, n_rows, *_lowest(targets, rng.random(count) * count / n_rows))

    def __add__(self, other: "Seen") -> "Seen":
        targets = _lowest(stack([self.targets, other.targets]), np.append(self.keys, other.keys))
        return Seen(self.columns + other.columns, self.n_rows + other.n_rows, *targets)


def _lowest(targets: Block, keys: Array) -> tuple[Block, Array]:
    if len(keys) <= MOST_TARGETS:
        return targets, keys
    kept = np.argpartition(keys, MOST_TARGETS)[:MOST_TARGETS]
    return targets.take(kept), keys[kept]
