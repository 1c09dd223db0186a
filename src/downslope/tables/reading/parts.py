"""A chunk of a table once it is stored: its numbers, its codes and their spellings, on a shelf."""

import io
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.rows.disk import Shelf, Stored, StoredBlock
from downslope.tables.reading.origin import Origin

FEW_TEXTS = 1000  # stay in memory


class Range(NamedTuple):
    """Of some numbers, among which NaN is none."""

    n_missing: int
    low: float  # NaN if every value is missing
    high: float

    @classmethod
    def of(cls, numbers: Array) -> "Range":
        low = float(np.minimum.reduce(numbers))
        if not math.isnan(low):
            return cls(0, low, float(np.maximum.reduce(numbers)))
        n_missing = int(np.count_nonzero(np.isnan(numbers)))
        return cls(n_missing, float(np.fmin.reduce(numbers)), float(np.fmax.reduce(numbers)))


class Values(NamedTuple):
    """One column of a part, as a row of a stored matrix: numbers with NaN for none, or a category's codes with -1."""

    matrix: Stored
    position: int
    n_missing: int
    low: float
    high: float


class Texts:
    """On the shelf if there are many."""

    def __init__(self, texts: pl.Series, shelf: Shelf) -> None:
        self.kept: pl.Series | Stored = texts
        if len(texts) > FEW_TEXTS and shelf.room < np.inf:
            buffer = io.BytesIO()
            texts.to_frame().write_ipc_stream(buffer, compression="lz4")
            self.kept = shelf.put(np.frombuffer(buffer.getvalue(), np.uint8))

    def load(self) -> pl.Series:
        kept = self.kept
        return kept if isinstance(kept, pl.Series) else pl.read_ipc_stream(kept.load().tobytes()).to_series()


class StoredText(NamedTuple):
    """A column that waits to be converted: its different spellings, and each cell's code among them."""

    spellings: Texts
    codes: Stored


class StoredLabels(NamedTuple):
    """A column in which some cells are labels such as Total."""

    labels: Stored  # of each cell, as `labels_in` gives them
    examples: dict[int, str]  # a cell for each label


@dataclass
class Part:
    origin: Origin
    n_rows: int
    line_numbers: Stored | int  # just the first, if they run on without a gap
    values: dict[str, Values] = field(default_factory=dict)
    spelled: dict[str, StoredText] = field(default_factory=dict)
    texts: dict[str, Texts] = field(default_factory=dict)  # every cell, where `predict` must write them again
    csv: Stored | None = None  # or else the rows as the lines that it will write
    unreadable: dict[str, Stored] = field(default_factory=dict)  # positions of cells that can't be read
    labels: dict[str, StoredLabels] = field(default_factory=dict)
    summaries: Stored | None = None  # a mask of the rows that aren't data, if there are any

    def lines(self) -> Array:
        first = self.line_numbers
        return np.arange(first, first + self.n_rows) if isinstance(first, int) else first.load()

    def place(self, row: int) -> str:
        return self.origin.place(self.lines()[row])

    def stored(self, name: str, rows: Array | None = None) -> Array:
        """Numbers, or a category's codes in the smallest integers that hold them. None stands for all the rows."""
        matrix, position = self.values[name].matrix, self.values[name].position
        values = matrix.home[position] if isinstance(matrix.home, np.ndarray) else matrix[position].load()
        return values if rows is None else values.take(rows)

    def column(self, name: str, rows: Array | None = None) -> Array:
        """As numbers even for a category, with NaN where there is none."""
        values = self.stored(name, rows)
        return values if values.dtype.kind == "f" else np.where(values < 0, np.nan, values)

    def product(self, names: list[str], rows: Array | None = None) -> Array | None:
        """Of some columns, such as those that weigh a row."""
        return np.prod([self.column(name, rows) for name in names], axis=0) if names else None

    def spellings(self, name: str) -> tuple[pl.Series, Array]:
        stored = self.spelled[name]
        return stored.spellings.load(), stored.codes.load()

    def cell(self, name: str, row: int) -> str:
        spellings, codes = self.spellings(name)
        return spellings[int(codes[row])].strip()

    def tally(self, name: str) -> pl.DataFrame:
        """Each `spelling` in the column, and its `count`."""
        spellings, codes = self.spellings(name)
        counts = count_codes(codes, len(spellings))
        tally = pl.DataFrame([spellings.alias("spelling"), pl.Series("count", counts)])
        return tally if counts.all() else tally.filter(counts > 0)

    def is_missing(self, name: str) -> Array:
        """Unlike a cell that holds something unreadable."""
        missing = np.isnan(self.column(name))
        if name in self.unreadable:
            missing[self.unreadable[name].load()] = False
        return missing

    def is_data(self) -> Array:
        return np.ones(self.n_rows, dtype=bool) if self.summaries is None else ~self.summaries.load()

    def keep_values(self, matrix: Array, ranges: dict[str, Range], shelf: Shelf) -> None:
        """`matrix` has a row for each name in `ranges`."""
        stored = shelf.put(matrix)
        for position, (name, own) in enumerate(ranges.items()):
            self.values[name] = Values(stored, position, *own)

    def keep_numbers(self, columns: dict[str, Array], shelf: Shelf) -> None:
        if columns:
            ranges = {name: Range.of(numbers) for name, numbers in columns.items()}
            self.keep_values(np.array(list(columns.values())), ranges, shelf)

    def keep_codes(self, name: str, codes: Array, shelf: Shelf) -> None:
        own = Range.of(codes)
        if own.low < 0:
            own = Range.of(np.where(codes < 0, np.float32(np.nan), codes))
        stored = shelf.put(np.array([codes]))  # a copy: a data frame's own codes may yet be changed
        self.values[name] = Values(stored, 0, *own)

    def as_block(self, names: list[str]) -> StoredBlock | None:
        """These columns as a matrix X with no copy, if they lie side by side and have no gaps."""
        columns = [self.values[name] for name in names]
        first = columns[0]
        for step, column in enumerate(columns):
            if column.matrix is not first.matrix or column.position != first.position + step or column.n_missing:
                return None
        return StoredBlock((self.n_rows, len(names)), [first.matrix[first.position : first.position + len(names)]])


def count_codes(codes: Array, n_levels: int, weights: Array | None = None) -> Array:
    """Of each level, without the cells that have none."""
    return np.bincount(np.add(codes, 1, dtype=np.intp), weights, n_levels + 1)[1:]
