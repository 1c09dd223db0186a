"""Rows that don't fit in memory: blocks in a temporary file, mapped into memory one at a time."""

import math
import mmap
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, TypeVar

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.rows.base import Block, Places, Rows, by_block, stack
from downslope.rows.coded import Coded, Layout, is_coded
from downslope.rows.memory import MemoryRows
from downslope.rows.threads import map_in_order, thread_count

T = TypeVar("T")

MEMORY = 128_000_000  # bytes that a shelf keeps in memory before it turns to the disk
WRITTEN_AT_ONCE = 2**20  # bytes. More get huge pages, which a virtual machine can take ten times as long to supply
MIXED_VALUES = 8_000_000  # numbers held at once to shuffle rows into batches


@dataclass(frozen=True)
class Stored:
    """An array on a shelf. Indexing its first axis reads nothing."""

    home: Array | IO[bytes]  # the array itself, or the file that holds it
    shape: tuple[int, ...]
    dtype: np.dtype
    start: int = 0

    def load(self) -> Array:
        if isinstance(self.home, np.ndarray):
            return self.home
        skipped = self.start % mmap.ALLOCATIONGRANULARITY
        size = math.prod(self.shape) * self.dtype.itemsize
        # A private mapping is writable, so that compiled code sees the same type of array as in memory.
        pages = mmap.mmap(self.home.fileno(), skipped + size, access=mmap.ACCESS_COPY, offset=self.start - skipped)
        return np.frombuffer(pages, self.dtype, offset=skipped).reshape(self.shape)

    def __getitem__(self, which: int | slice) -> "Stored":
        first, count = (which, ()) if isinstance(which, int) else (which.start, (which.stop - which.start,))
        home = self.home[which] if isinstance(self.home, np.ndarray) else self.home
        start = self.start + first * math.prod(self.shape[1:]) * self.dtype.itemsize
        return Stored(home, count + self.shape[1:], self.dtype, start)


class Shelf:
    """Keeps arrays: in memory at first, then in the temporary folder.

    The file there has no name, so the system frees it however the process ends.
    """

    def __init__(self, memory: float | None = None) -> None:
        self.room = MEMORY if memory is None else memory
        self.file: IO[bytes] | None = None

    def put(self, array: Array) -> Stored:
        array = np.ascontiguousarray(array)
        self.room -= array.nbytes
        if self.room >= 0 or not array.size:
            return Stored(array, array.shape, array.dtype)
        try:
            self.file = self.file or tempfile.TemporaryFile(prefix="downslope-", buffering=0)  # noqa: SIM115
            start = self.file.seek(-self.file.tell() % 64, 1)  # aligned, for vector instructions
            unwritten = array.data.cast("B")
            while unwritten:
                unwritten = unwritten[self.file.write(unwritten[:WRITTEN_AT_ONCE]) :]
        except OSError as error:
            raise InputError(
                f"Can't write to the temporary folder {tempfile.gettempdir()}: {error.strerror}. A large table needs "
                "room there. Free some, or set TMPDIR to a folder on a larger disk."
            ) from None
        return Stored(self.file, array.shape, array.dtype, start)

    def put_block(self, block: Block) -> "StoredBlock":
        X = block.X
        arrays = [X.T] if isinstance(X, np.ndarray) else X.parts if is_coded(X) else [X.data, X.indices, X.indptr]
        others = [None if part is None else self.put(part) for part in block[1:]]
        layout = X.layout if is_coded(X) else None
        return StoredBlock(X.shape, [self.put(array) for array in arrays], others, layout)

    def __enter__(self) -> "Shelf":
        return self

    def __exit__(self, *error: object) -> None:
        if self.file:
            self.file.close()


@dataclass(frozen=True)
class StoredBlock:
    shape: tuple[int, int]
    X: list[Stored]  # the transpose of a dense matrix, or the three arrays of a CSR or a coded one
    others: Sequence[Stored | None] = ()  # a Block's parts after X
    layout: Layout | None = None

    def load(self) -> Block:
        arrays = [part.load() for part in self.X]
        others = (None if part is None else part.load() for part in self.others)
        if len(arrays) == 1:
            return Block(arrays[0].T, *others)
        if self.layout is not None:
            return Block(Coded(self.layout, arrays[0], arrays[1], arrays[2]), *others)
        from scipy.sparse import csr_array

        return Block(csr_array(tuple(arrays), shape=self.shape), *others)


class DiskRows(Rows):
    def __init__(self, blocks: list[StoredBlock], n_jobs: int | None = None) -> None:
        self.blocks = blocks
        self.n_jobs = n_jobs
        self.sizes = np.array([block.shape[0] for block in blocks])
        self.n_rows = int(self.sizes.sum())
        self.n_columns = blocks[0].shape[1]
        self.sparse = len(blocks[0].X) > 1
        self.layout = blocks[0].layout
        self.n_values = sum(math.prod(part.shape) for block in blocks for part in block.X[: 2 if self.layout else 1])

    def map_each(self, works: Sequence[Callable[[Block], T]]) -> Iterator[T]:
        self.passes += 1
        n_threads = thread_count(self.n_jobs)
        return map_in_order(lambda place: works[place](self.blocks[place].load()), range(len(works)), n_threads)

    def take(self, places: Places) -> Block:
        shares = zip(self.blocks, by_block(places, self.sizes), strict=True)
        return stack([block.load().take(rows) for block, rows in shares if len(rows)])

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Block]:
        """Each round shuffles a slice of every block, so a file sorted by time or class still gives mixed batches."""
        self.passes += 1
        n_rounds = math.ceil((self.n_values + self.n_rows) / MIXED_VALUES)
        turns = [rng.permutation(n_rounds) for _ in self.blocks]
        waiting: list[Block] = []
        for round_ in range(n_rounds):
            for block, n_rows, turn in zip(self.blocks, self.sizes, turns, strict=True):
                first = n_rows * turn[round_] // n_rounds
                last = n_rows * (turn[round_] + 1) // n_rounds
                waiting.append(block.load().take(np.arange(first, last)))  # a copy, so that the mapping can go
            mixed = stack(waiting)
            waiting = []
            for batch in MemoryRows(mixed).batches(size, rng):
                if batch.X.shape[0] == size:
                    yield batch
                else:
                    waiting = [batch]
        yield from waiting


def gather(blocks: list[StoredBlock], n_jobs: int | None = None) -> Rows:
    """The rows of stored blocks: as one matrix if all of them are still in memory."""
    if all(isinstance(part.home, np.ndarray) for block in blocks for part in block.X):
        loaded = [block.load() for block in blocks]
        return MemoryRows(stack(loaded, thread_count(n_jobs)) if blocks[1:] else loaded[0], n_jobs)
    return DiskRows(blocks, n_jobs)
