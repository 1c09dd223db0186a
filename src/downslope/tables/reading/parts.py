"""A piece of a table once it is parsed: its numbers, and whatever text is still needed, on a shelf."""

import io
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.rows.disk import Shelf, Stored, StoredBlock
from downslope.tables.reading.pieces import Origin

DATA, TOTALS, NOTE = 0, 1, 2  # what a row is


class Values(NamedTuple):
    """One column of a part, as a row of a stored matrix."""

    matrix: Stored
    position: int
    n_missing: int
    low: float  # NaN if every value is missing
    high: float


@dataclass
class Part:
    origin: Origin
    n_rows: int
    line_numbers: Stored | int  # just the first, if they run on without a gap
    values: dict[str, Values] = field(default_factory=dict)
    texts: dict[str, Stored] = field(default_factory=dict)
    unreadable: dict[str, Stored] = field(default_factory=dict)  # positions of cells that can't be read
    lone: Array | None = None
    last_starts: list[str] = field(default_factory=list)  # the first cell of each of the last few rows
    labels: Stored | None = None  # for each row, how much it sounds like a total
    roles: Stored | None = None  # for each row, DATA, TOTALS or NOTE; None if all are data

    def lines(self) -> Array:
        first = self.line_numbers
        return np.arange(first, first + self.n_rows) if isinstance(first, int) else first.load()

    def column(self, name: str) -> Array:
        return self.values[name].matrix[self.values[name].position].load()

    def is_missing(self, name: str) -> Array:
        """Unlike a cell that holds something unreadable."""
        missing = np.isnan(self.column(name))
        if name in self.unreadable:
            missing[self.unreadable[name].load()] = False
        return missing

    def is_data(self) -> Array:
        return np.ones(self.n_rows, dtype=bool) if self.roles is None else self.roles.load() == DATA

    def keep_values(self, names: list[str], matrix: Array, shelf: Shelf) -> None:
        """`matrix` has a row for each name."""
        stored = shelf.put(matrix)
        lows, highs = matrix.min(axis=1), matrix.max(axis=1)
        for position, (name, row, low, high) in enumerate(zip(names, matrix, lows, highs, strict=True)):
            gaps = int(np.isnan(row).sum()) if np.isnan(low) else 0
            extremes = (np.fmin.reduce(row), np.fmax.reduce(row)) if gaps else (low, high)
            self.values[name] = Values(stored, position, gaps, *map(float, extremes))

    def keep_text(self, cells: pl.Series, shelf: Shelf) -> None:
        buffer = io.BytesIO()
        cells.to_frame().write_ipc_stream(buffer, compression="lz4")
        self.texts[cells.name] = shelf.put(np.frombuffer(buffer.getvalue(), np.uint8))

    def text(self, name: str) -> pl.Series:
        return pl.read_ipc_stream(self.texts[name].load().tobytes()).to_series()

    def as_block(self, names: list[str]) -> StoredBlock | None:
        """These columns as a matrix X with no copy, if they lie side by side and have no gaps."""
        columns = [self.values[name] for name in names]
        first = columns[0]
        for step, column in enumerate(columns):
            if column.matrix is not first.matrix or column.position != first.position + step or column.n_missing:
                return None
        return StoredBlock((self.n_rows, len(names)), [first.matrix[first.position : first.position + len(names)]])
