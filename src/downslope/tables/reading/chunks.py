"""What every kind of source hands on."""

from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import polars as pl

from downslope.arrays import Array
from downslope.tables.reading.cells.dtypes import Cells, DictionaryArray
from downslope.tables.reading.origin import Origin

FIRST_CHUNK_BYTES = 1_000_000  # of text; the layout is worked out from these
CHUNK_BYTES = 16_000_000
CHUNK_CELLS = 2_000_000  # where a file is cut by rows


class TypeHint(NamedTuple):
    """What a column of text has held so far, so that later chunks can be parsed straight into numbers."""

    dtype: type[pl.DataType] = pl.String
    least: int | None = None  # a smaller number may have been padded with zeros, so its text is needed


@dataclass
class Chunk:
    """Consecutive rows of a table. A column is text, a category's codes, or has one of the types in `cells.dtypes`."""

    frame: pl.DataFrame
    lines: Array  # where each row starts in its origin, counted from 1
    origin: Origin
    levels: dict[str, pl.Series] = field(default_factory=dict)  # of each declared category; the frame has its codes
    text: bytes | None = None  # a line for each row, if those can be written again as they stand
    ordered: frozenset[str] = frozenset()  # those categories whose levels have an order of their own

    def columns(self) -> dict[str, Cells]:
        """With each declared category's codes beside its levels."""
        columns: dict[str, Cells] = {}
        for cells in self.frame:
            levels = self.levels.get(cells.name)
            is_ordered = cells.name in self.ordered
            columns[cells.name] = cells if levels is None else DictionaryArray(levels, cells.to_numpy(), is_ordered)
        return columns

    def filter(self, keep: Array) -> "Chunk":
        if keep.all():
            return self
        text = self.text and b"".join(compress(self.text.splitlines(keepends=True), keep))
        return Chunk(self.frame.filter(keep), self.lines[keep], self.origin, self.levels, text, self.ordered)
