"""Rows in PyTorch tensors. Block code runs on their device, through the array API."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from downslope.arrays import Array, beside, is_tensor
from downslope.rows.base import Block, Places, Rows
from downslope.rows.memory import MemoryRows

T = TypeVar("T")


class TensorRows(Rows):
    """One block, since the device shares out the work itself. Samples and batches stay on it."""

    sparse = False

    def __init__(self, block: Block, counted_in: Rows | None = None) -> None:
        self.block = block
        self.counted_in = counted_in
        self.n_rows, self.n_columns = block.X.shape
        self.n_values = self.n_rows * self.n_columns
        self.sizes = np.array([self.n_rows])

    def map_each(self, works: Sequence[Callable[[Block], T]]) -> Iterator[T]:
        (self.counted_in or self).passes += 1
        return iter([works[0](self.block)])

    def reweighted(self, weights: Array) -> "TensorRows":
        return TensorRows(self.block._replace(weights=beside(self.block.X, weights)), self.counted_in or self)

    def take(self, places: Places) -> Block:
        return self.block.take(places if isinstance(places, slice) else beside(self.block.X, places))

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Block]:
        self.passes += 1
        order = beside(self.block.X, rng.permutation(self.n_rows))
        for first in range(0, self.n_rows, size):
            yield self.block.take(order[first : first + size])


def rows_of(block: Block, n_jobs: int | None = None) -> Rows:
    """The home that suits a block: its device if X is a tensor, or else this process's threads."""
    if not is_tensor(block.X):
        return MemoryRows(block, n_jobs)
    return TensorRows(Block(*(None if part is None else beside(block.X, part) for part in block)))
