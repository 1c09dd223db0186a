"""What every kind of source hands on."""

from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import polars as pl

from downslope.arrays import Array
from downslope.tables.reading.cells.dtypes import Cells, filtered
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
    """Consecutive rows of a table."""

    columns: dict[str, Cells]
    lines: Array  # where each row starts in its origin, counted from 1
    origin: Origin
    text: bytes | None = None  # a line for each row, if those can be written again as they stand

    @classmethod
    def of_frame(cls, frame: pl.DataFrame, lines: Array, origin: Origin, text: bytes | None = None) -> "Chunk":
        return cls(dict(frame.to_dict()), lines, origin, text)

    def as_frame(self) -> pl.DataFrame:
        """Only for a chunk that was made of one."""
        return pl.DataFrame(self.columns)

    @property
    def n_rows(self) -> int:
        return len(self.lines)

    def filter(self, keep: Array) -> "Chunk":
        if keep.all():
            return self
        text = self.text and b"".join(compress(self.text.splitlines(keepends=True), keep))
        return Chunk(filtered(self.columns, keep), self.lines[keep], self.origin, text)
