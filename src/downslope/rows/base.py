"""What every home of rows offers: a pass over all of them, a sample, and batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count, pairwise
from math import isqrt
from typing import Any, NamedTuple, TypeVar

import numpy as np

from downslope.arrays import Array, Matrix, beside, to_numpy, with_columns
from downslope.rows.coded import Coded, Layout, is_coded
from downslope.rows.threads import joined

T = TypeVar("T")
Places = slice | Array  # of rows, in rising order


class _Parts(NamedTuple):
    X: Matrix  # dense of any real type and order, CSR, or coded
    y: Any = None  # float64; for classes, each row's class as 0, 1, 2, ...
    weights: Any = None
    offset: Any = None  # added to the raw prediction, such as the log of an exposure
    columns: Any = None  # (rows, columns): what the loss reads besides y
    counts: Any = None  # how many identical rows each stands for. `weights` has them as a factor already
    context: Any = None  # (rows, columns): what no cost reads, and a prediction's interval depends on


class Block(_Parts):
    """Some rows. A missing `weights` means all ones, a missing `offset` all zeros."""

    __slots__ = ()

    @property
    def y(self) -> Any:
        """It carries `columns`, so that they reach the loss wherever the targets do."""
        return self[1] if self.columns is None else with_columns(self[1], self.columns)

    def take(self, which: slice | Array) -> "Block":
        return Block(*(None if part is None else part[which] for part in self))

    def on_host(self) -> "Block":
        """With NumPy arrays for tensors."""
        return Block(*map(to_numpy, self))

    def counted(self) -> "Block":
        """On the host, and without the rows of weight 0."""
        block = self if type(self.X) is np.ndarray else self.on_host()
        return block if block.weights is None or block.weights.all() else block.take(np.flatnonzero(block.weights))

    def split(self, size: int) -> Iterator["Block"]:
        n_rows = self.X.shape[0]
        if n_rows <= size:
            return iter([self])
        return (self.take(slice(first, first + size)) for first in range(0, n_rows, size))

    def row_weights(self) -> Array:
        return np.ones(self.X.shape[0]) if self.weights is None else self.weights

    def row_counts(self) -> Array:
        return np.ones(self.X.shape[0]) if self.counts is None else self.counts


class Rows(ABC):
    """The rows of one data set. Models say what to compute on a block, and never ask where the blocks live."""

    n_rows: int
    n_columns: int
    n_values: int  # numbers stored in X: what a pass has to read
    sparse: bool  # whether X is stored without its zeros, as CSR or coded
    layout: Layout | None = None  # where X is coded
    sizes: Array  # each block's number of rows
    passes: int = 0
    remote = False  # whether a pass is a round trip to other machines

    @abstractmethod
    def map_each(self, works: Sequence[Callable[[Block], T]]) -> Iterator[T]:
        """Like `map`, with work of its own for each block."""

    def map(self, work: Callable[[Block], T]) -> Iterator[T]:
        """One pass: `work` on every block, with the results in the blocks' order. No block is empty.

        `work` may run in another thread or process, so it must be picklable and change nothing.
        """
        return self.map_each([work] * len(self.sizes))

    def reweighted(self, weights: Array) -> "Rows":
        """The same rows with other weights. Its passes count as passes over these."""
        return _Reweighted(self, weights)

    def per_block(self, values: Array) -> list[Array]:
        """A value for each row, cut where the blocks are."""
        return [values[first:last] for first, last in pairwise([0, *self.sizes.cumsum().tolist()])]

    @abstractmethod
    def take(self, places: Places) -> Block:
        """Those rows, in memory."""

    @abstractmethod
    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Block]:
        """One pass in a shuffled order, `size` rows at a time."""

    def sample(self, size: int, rng: np.random.Generator) -> Block:
        """`size` rows, each as likely as any other; all if there are no more. They are the same wherever rows live."""
        return self.take(self._random(size, rng))

    def reduce(self, work: Callable[[Block], tuple[Any, ...]]) -> tuple[Any, ...]:
        """One pass: the sum over all blocks of each thing that `work` returns."""
        return add_up(self.map(work))

    def map_and_sample(self, work: Callable[[Block], T], size: int, rng: np.random.Generator) -> tuple[list[T], Block]:
        """A pass and about `size` evenly spaced rows, which on a cluster share a round trip."""
        return list(self.map(work)), self.take(self._spaced(size, rng))

    def _random(self, size: int, rng: np.random.Generator) -> Places:
        if size >= self.n_rows:
            return slice(None)
        return np.sort(rng.choice(self.n_rows, size, replace=False, shuffle=False))

    def _spaced(self, size: int, rng: np.random.Generator) -> Places:
        """One row from each stretch. A large sample takes them at a fixed step, so that it needn't be copied."""
        if (least := self.n_rows // size) < 8:
            return self._random(size, rng)
        if self.sparse or self.n_columns < 32 or size * self.n_columns < 2_000_000:
            return np.arange(self.n_rows // least) * least + rng.integers(least, size=self.n_rows // least)
        prime = next(step for step in count(least) if all(step % factor for factor in range(2, isqrt(step) + 1)))
        return slice(int(rng.integers(prime)), None, prime)  # a prime avoids most cycles in the rows


class _Reweighted(Rows):
    def __init__(self, rows: Rows, weights: Array) -> None:
        self.rows = rows
        self.weights = weights
        self.sizes = rows.sizes
        self.remote = rows.remote
        self.layout = rows.layout
        self.n_rows = rows.n_rows
        self.n_columns = rows.n_columns
        self.n_values = rows.n_values
        self.sparse = rows.sparse

    def map_each(self, works: Sequence[Callable[[Block], T]]) -> Iterator[T]:
        parts = zip(works, self.per_block(self.weights), strict=True)
        return self.rows.map_each([partial(_with_weights, work, weights) for work, weights in parts])

    def take(self, places: Places) -> Block:
        return _with_weights(lambda block: block, self.weights[places], self.rows.take(places))

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Block]:
        raise NotImplementedError("A batch doesn't say which rows it holds.")


def _with_weights(work: Callable[[Block], T], weights: Array, block: Block) -> T:
    return work(block._replace(weights=beside(block.X, weights)))


def by_block(places: Places, sizes: Array) -> list[Array]:
    """The same rows, counted from the start of each block."""
    ends = np.cumsum(sizes)
    places = np.arange(*places.indices(ends[-1])) if isinstance(places, slice) else places
    shares = np.split(places, np.searchsorted(places, ends[:-1]))
    return [share - first for share, first in zip(shares, ends - sizes, strict=True)]


def add_up(results: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Add in a fixed order, so that the number of threads never changes a digit."""
    remaining = iter(results)
    totals = next(remaining)
    for result in remaining:
        totals = tuple(total + part for total, part in zip(totals, result, strict=True))
    return totals


def stack(blocks: list[Block], n_threads: int = 1) -> Block:
    """The rows of several blocks as one."""

    def join(parts: tuple[Matrix, ...]) -> Matrix:
        if parts[0] is None:
            return None
        if isinstance(parts[0], np.ndarray):
            return joined(parts, 0, n_threads)
        if is_coded(parts[0]):
            return Coded.stacked(parts, n_threads)
        from scipy.sparse import vstack

        return vstack(parts, format="csr")

    return Block(*(join(parts) for parts in zip(*blocks, strict=True)))
