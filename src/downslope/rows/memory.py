"""Rows in this process's memory, or mapped into it. X is never copied: blocks are views."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.caching import cached_property
from downslope.rows.base import Block, Places, Rows
from downslope.rows.coded import is_coded
from downslope.rows.threads import map_in_order, thread_count

T = TypeVar("T")

SMALLEST_BLOCK = 250_000  # values; below this, handing a block to a thread costs more than reading it
LARGEST_BLOCK = 8_000_000


class MemoryRows(Rows):
    def __init__(self, block: Block, n_jobs: int | None = None, counted_in: Rows | None = None) -> None:
        self.block = block
        self.counted_in = counted_in
        self.n_jobs = n_jobs
        self.n_rows, self.n_columns = block.X.shape
        self.layout = block.X.layout if is_coded(block.X) else None
        self.sparse = is_sparse(block.X) or self.layout is not None
        self.n_values = block.X.nnz if self.sparse else block.X.size

    @cached_property
    def blocks(self) -> list[Block]:
        """Where the cuts fall depends on the data's size alone, never on the number of threads."""
        # Each block returns a number for every column, so a block of wide data must hold many more than that.
        work = self.n_values + 4 * self.n_rows
        returned = self.n_columns * (1 if self.layout is None else 6)  # a level also has a line of the curvature
        values = max(min(work // 8, LARGEST_BLOCK), SMALLEST_BLOCK, 16 * returned)
        n_blocks = min(round(work / values), self.n_rows)
        if n_blocks <= 1:
            return [self.block]
        n_blocks = min(n_blocks + -n_blocks % (2 if n_blocks < 8 else 4), self.n_rows)  # so that threads end together
        cuts = np.linspace(0, self.n_rows, n_blocks + 1).astype(int)
        return [self._view(first, last) for first, last in pairwise(cuts)]

    def _view(self, first: int, last: int) -> Block:
        if not is_sparse(self.block.X):
            return self.block.take(slice(first, last))
        columns_only = self.block._replace(X=None).take(slice(first, last))
        return columns_only._replace(X=_sparse_view(self.block.X, first, last))

    @cached_property
    def sizes(self) -> Array:  # type: ignore[override]
        return np.array([block.X.shape[0] for block in self.blocks])

    def map_each(self, works: Sequence[Callable[[Block], T]]) -> Iterator[T]:
        (self.counted_in or self).passes += 1
        if len(works) == 1:
            return iter([works[0](self.block)])
        return map_in_order(
            lambda place: works[place](self.blocks[place]), range(len(works)), thread_count(self.n_jobs)
        )

    def reduce(self, work: Callable[[Block], tuple[Any, ...]]) -> tuple[Any, ...]:
        if len(self.blocks) > 1:
            return super().reduce(work)
        (self.counted_in or self).passes += 1
        return work(self.block)

    def like(self, block: Block) -> "MemoryRows":
        """These rows in another form. Its passes count as passes over these."""
        return MemoryRows(block, self.n_jobs, self.counted_in or self)

    def reweighted(self, weights: Array) -> "MemoryRows":
        return self.like(self.block._replace(weights=weights))

    def take(self, places: Places) -> Block:
        """Rows at a fixed step stay where they lie if X is in C order. In any other, they are slow to read there."""
        if not isinstance(places, slice):
            return self.block.take(places)
        if places == slice(None):
            return self.block
        in_place = type(self.block.X) is np.ndarray and self.block.X.flags.c_contiguous
        return self.block.take(places if in_place else np.arange(self.n_rows)[places])

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Block]:
        self.passes += 1
        order = rng.permutation(self.n_rows)
        for first in range(0, self.n_rows, size):
            yield self.block.take(order[first : first + size])


def _sparse_view(X: Matrix, first: int, last: int) -> Matrix:
    """Rows of a CSR matrix that share its storage. Slicing would copy them, and so would the constructor."""
    view = type(X)((last - first, X.shape[1]), dtype=X.dtype)
    stored = slice(X.indptr[first], X.indptr[last])
    view.data = X.data[stored]
    view.indices = X.indices[stored]
    view.indptr = X.indptr[first : last + 1] - stored.start
    return view
