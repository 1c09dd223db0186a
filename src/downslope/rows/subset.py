"""Some of the rows of any home, picked out a block at a time as they are read."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from downslope.arrays import Array, beside
from downslope.rows.base import Block, Places, Rows
from downslope.rows.disk import MIXED_VALUES
from downslope.rows.memory import LARGEST_BLOCK, MemoryRows
from downslope.rows.tensors import rows_of

T = TypeVar("T")


def subset(rows: Rows, kept: Array) -> Rows:
    """The rows for which `kept` is True. No more than a block of X is ever copied."""
    if isinstance(rows, MemoryRows) and rows.n_values <= LARGEST_BLOCK:
        return MemoryRows(rows.block.take(np.flatnonzero(kept)), rows.n_jobs)
    return _Subset(rows, kept)


class _Subset(Rows):
    def __init__(self, rows: Rows, kept: Array) -> None:
        self.rows, self.kept, self.remote, self.sparse = rows, kept, rows.remote, rows.sparse
        self.shares, self.layout = rows.per_block(kept), rows.layout
        counts = np.array([np.count_nonzero(share) for share in self.shares])
        self.filled, self.sizes = counts > 0, counts[counts > 0]
        self.n_rows, self.n_columns = int(counts.sum()), rows.n_columns
        self.n_values = rows.n_values * self.n_rows // rows.n_rows

    def map_each(self, works: Sequence[Callable[[Block], T]]) -> Iterator[T]:
        self.passes += 1
        waiting = iter(works)
        tasks: list[Callable[[Block], Any]] = [
            partial(_on_share, next(waiting), np.packbits(share)) if filled else _nothing
            for share, filled in zip(self.shares, self.filled, strict=True)
        ]
        return (result for result, filled in zip(self.rows.map_each(tasks), self.filled, strict=True) if filled)

    def take(self, places: Places) -> Block:
        return self.rows.take(np.flatnonzero(self.kept)[places])

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Block]:
        """A whole number of batches at a time is brought into memory and shuffled there."""
        self.passes += 1
        order = rng.permutation(np.flatnonzero(self.kept))
        at_once = size * math.ceil(MIXED_VALUES * self.n_rows / (self.n_values + self.n_rows) / size)
        for first in range(0, self.n_rows, at_once):
            yield from rows_of(self.rows.take(np.sort(order[first : first + at_once]))).batches(size, rng)


def _on_share(work: Callable[[Block], T], bits: Array, block: Block) -> T:
    n_rows = block.X.shape[0]
    places = np.flatnonzero(np.unpackbits(bits, count=n_rows))
    return work(block if len(places) == n_rows else block.take(beside(block.X, places)))


def _nothing(block: Block) -> None:
    return None
