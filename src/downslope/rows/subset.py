"""Some of the rows of any home, picked out a block at a time as they are read."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar, cast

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


def recounted(rows: Rows, counts: Array, copies: Array | None = None) -> Rows:
    """Each row `copies` times, or once, and each copy standing for as many identical rows as `counts` says."""
    copies = np.ones(rows.n_rows, bool) if copies is None else copies
    if isinstance(rows, MemoryRows) and rows.n_values * len(counts) <= LARGEST_BLOCK * rows.n_rows:
        return MemoryRows(_with_counts(rows.block.take(_places(copies)), counts), rows.n_jobs)
    return _Recounted(rows, copies, counts)


class _Subset(Rows):
    def __init__(self, rows: Rows, kept: Array) -> None:
        self.rows = rows
        self.kept = kept
        self.remote = rows.remote
        self.sparse = rows.sparse
        self.shares = rows.per_block(kept)
        self.layout = rows.layout
        counts = np.array([share.sum() for share in self.shares])
        self.filled = counts > 0
        self.sizes = counts[counts > 0]
        self.n_rows = int(counts.sum())
        self.n_columns = rows.n_columns
        self.n_values = rows.n_values * self.n_rows // rows.n_rows

    def map_each(self, works: Sequence[Callable[[Block], T]]) -> Iterator[T]:
        self.passes += 1
        waiting = iter(works)
        tasks: list[Callable[[Block], T | None]] = [
            self._on_share(next(waiting), number) if filled else _nothing for number, filled in enumerate(self.filled)
        ]
        results = zip(self.rows.map_each(tasks), self.filled, strict=True)
        return (cast(T, result) for result, filled in results if filled)

    def _on_share(self, work: Callable[[Block], T], number: int) -> Callable[[Block], T]:
        return partial(_on_kept, work, np.packbits(self.shares[number]))

    def take(self, places: Places) -> Block:
        return self.rows.take(np.flatnonzero(self.kept)[places])

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Block]:
        """A whole number of batches at a time is brought into memory and shuffled there."""
        self.passes += 1
        order = rng.permutation(self.n_rows)
        at_once = size * math.ceil(MIXED_VALUES * self.n_rows / (self.n_values + self.n_rows) / size)
        for first in range(0, self.n_rows, at_once):
            yield from rows_of(self.take(np.sort(order[first : first + at_once]))).batches(size, rng)


class _Recounted(_Subset):
    def __init__(self, rows: Rows, copies: Array, counts: Array) -> None:
        super().__init__(rows, copies)
        self.counts = counts
        self.counts_by_block = np.split(counts, np.cumsum([share.sum() for share in self.shares])[:-1])

    def _on_share(self, work: Callable[[Block], T], number: int) -> Callable[[Block], T]:
        return partial(_on_copies, work, self.shares[number], self.counts_by_block[number])

    def take(self, places: Places) -> Block:
        return _with_counts(self.rows.take(_places(self.kept)[places]), self.counts[places])


def _places(copies: Array) -> Array:
    return np.repeat(np.arange(len(copies)), copies)


def _with_counts(block: Block, counts: Array) -> Block:
    counts = counts.astype(float)
    return block._replace(weights=block.weights / block.counts * counts, counts=counts)


def _on_copies(work: Callable[[Block], T], copies: Array, counts: Array, block: Block) -> T:
    is_whole = bool((copies == 1).all())
    return work(_with_counts(block if is_whole else block.take(_places(copies)), counts))


def _on_kept(work: Callable[[Block], T], bits: Array, block: Block) -> T:
    n_rows = block.X.shape[0]
    places = np.flatnonzero(np.unpackbits(bits, count=n_rows))
    return work(block if len(places) == n_rows else block.take(beside(block.X, places)))


def _nothing(block: Block) -> None:
    return None
