"""What every home of rows offers: a pass over all of them, a sample, and batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from downslope.arrays import Array, Matrix

T = TypeVar("T")


class Block(NamedTuple):
    """Some rows. A missing `weights` means all ones, a missing `offset` all zeros."""

    X: Matrix  # dense of any real type and order, or CSR
    y: Any = None  # float64; for classes, each row's class as 0, 1, 2, ...
    weights: Any = None
    offset: Any = None  # added to the raw prediction, such as the log of an exposure

    def take(self, which: slice | Array) -> "Block":
        return Block(*(None if part is None else part[which] for part in self))

    def split(self, size: int) -> Iterator["Block"]:
        n_rows = self.X.shape[0]
        if n_rows <= size:
            yield self
        else:
            yield from (self.take(slice(first, first + size)) for first in range(0, n_rows, size))

    def row_weights(self) -> Array:
        return np.ones(self.X.shape[0]) if self.weights is None else self.weights


class Rows(ABC):
    """The rows of one data set. Models say what to compute on a block, and never ask where the blocks live."""

    n_rows: int
    n_columns: int
    n_values: int  # numbers stored in X: what a pass has to read
    sparse: bool
    passes: int = 0
    remote = False  # whether a pass is a round trip to other machines

    @abstractmethod
    def map(self, work: Callable[[Block], T]) -> Iterator[T]:
        """One pass: `work` on every block, with the results in the blocks' order. No block is empty.

        `work` may run in another thread or process, so it must be picklable and change nothing.
        """

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> Block:
        """About `size` rows in memory, each as likely as any other; all of them if there are no more."""

    @abstractmethod
    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Block]:
        """One pass in a shuffled order, `size` rows at a time."""

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """The places of a sample's rows, in order. They are the same wherever the rows live."""
        if size >= self.n_rows:
            return np.arange(self.n_rows)
        return np.sort(rng.choice(self.n_rows, size, replace=False, shuffle=False))

    def reduce(self, work: Callable[[Block], tuple[Any, ...]]) -> tuple[Any, ...]:
        """One pass: the sum over all blocks of each thing that `work` returns."""
        return add_up(self.map(work))

    def map_and_sample(self, work: Callable[[Block], T], size: int, rng: np.random.Generator) -> tuple[list[T], Block]:
        """Both at once, which on a cluster saves a round trip."""
        return list(self.map(work)), self.sample(size, rng)


def add_up(results: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Add in a fixed order, so that the number of threads never changes a digit."""
    remaining = iter(results)
    totals = next(remaining)
    for result in remaining:
        totals = tuple(total + part for total, part in zip(totals, result, strict=True))
    return totals


def stack(blocks: list[Block]) -> Block:
    """The rows of several blocks as one."""

    def join(parts: tuple[Any, ...]) -> Any:
        if parts[0] is None:
            return None
        if isinstance(parts[0], np.ndarray):
            return np.concatenate(parts)
        from scipy.sparse import vstack

        return vstack(parts, format="csr")

    return Block(*(join(parts) for parts in zip(*blocks, strict=True)))
