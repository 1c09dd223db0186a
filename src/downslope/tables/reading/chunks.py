"""What every kind of source hands on."""

from dataclasses import dataclass, field
from itertools import compress

import polars as pl

from downslope.arrays import Array
from downslope.tables.reading.origin import Origin

FIRST_CHUNK_BYTES = 1_000_000  # bytes of text; the layout is worked out from these
CHUNK_BYTES = 16_000_000
CHUNK_CELLS = 2_000_000  # where a file is cut by rows


@dataclass
class Chunk:
    """Consecutive rows of a table. A column is text, a category's codes, or has a type that `declared` leaves."""

    frame: pl.DataFrame
    lines: Array  # where each row starts in its origin, counted from 1
    origin: Origin
    levels: dict[str, pl.Series] = field(default_factory=dict)  # of each declared category; the frame has its codes
    text: bytes | None = None  # a line for each row, if those can be written again as they stand

    def filter(self, keep: Array) -> "Chunk":
        if keep.all():
            return self
        text = self.text and b"".join(compress(self.text.splitlines(keepends=True), keep))
        return Chunk(self.frame.filter(keep), self.lines[keep], self.origin, self.levels, text)
