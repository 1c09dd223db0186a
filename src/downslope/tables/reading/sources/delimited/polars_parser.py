"""The quick way through a block of text, for one in which nothing is irregular."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.tables.files.csv_output import needs_no_change
from downslope.tables.reading.chunks import Chunk, TypeHint
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.sources.delimited.csv_parser import SHORT_ROWS
from downslope.tables.reading.sources.delimited.head import Head
from downslope.tables.reading.sources.delimited.quotes import swallowed_rows

WIDE = 32  # fields
_NEEDLESS_QUOTES = r'\A(?:(?:"[^",\n]+"|[^",\n]*)[,\n])*\z'  # as R puts round every word


class PolarsParser:
    def __init__(self, head: Head, origin: Origin, type_hints: dict[str, TypeHint]) -> None:
        self.head = head
        self.origin = origin
        self.type_hints = type_hints
        mark = head.dialect.escaped
        self._well_quoted = rf'\A(?:(?:"(?:[^"]|"")*"|[^"\n{mark}]*)[\n{mark}])*\z'
        is_like_output = origin.separator == "," and not origin.one_of_many and head.n_fields == len(head.names) > 1
        # Whether `predict` can write the lines again as they stand. That holds until a block shows otherwise.
        self._verbatim = origin.keeps_text and is_like_output

    def parse(self, block: bytes, first_line: int) -> tuple[Chunk, int] | None:
        """The block's rows, and how many lines they take. None if anything about them is irregular."""
        has_quotes = b'"' in block
        if has_quotes and self._verbatim and _matches(block, _NEEDLESS_QUOTES):
            block = block.translate(None, b'"')
            has_quotes = False
        if (has_quotes and not _matches(block, self._well_quoted)) or self._is_mostly_blank(block):
            return None
        if has_quotes:
            self._verbatim = False
        frame, text = self._read(block, has_quotes)
        width = len(self.head.names)
        if frame is None or any(cells.str.strip_chars().str.len_bytes().max() for cells in frame[:, width:]):
            return None
        n_lines = block.count(b"\n") if has_quotes else frame.height
        offsets = np.arange(frame.height) if n_lines == frame.height else self._offsets(frame, block, n_lines)
        if offsets is None:
            return None
        lines = first_line + offsets
        frame = frame[:, :width]
        if frame.to_series(-1).has_nulls():
            if self.head.dialect.is_spaced:
                return None  # each short row needs a look
            self.origin.note_rows(SHORT_ROWS, lines[self._are_short(block)])
        frame.columns = self.head.names
        return Chunk.of_frame(frame, lines, self.origin, text=text), n_lines

    def _is_mostly_blank(self, block: bytes) -> bool:
        """Each blank line would become a whole row."""
        if self.head.n_fields <= WIDE:
            return False
        n_lines = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))
        return bool(n_lines * self.head.n_fields > 2 * len(block))

    def _read(self, block: bytes, has_quotes: bool) -> tuple[pl.DataFrame | None, bytes | None]:
        """With numbers where the hints hold. Also returns the block, if it can be written again as it stands."""
        may_lose_text = self._verbatim or not self.origin.keeps_text
        known = self.type_hints if may_lose_text else {}
        hints = [known.get(name, TypeHint()) for name in self.head.names]
        frame = self._read_csv(block, has_quotes, [hint.dtype for hint in hints])
        text = None
        hints_hold = False
        if frame is not None:
            hints_hold = not any(hint.least and (frame[:, i] < hint.least).any() for i, hint in enumerate(hints))
            if self._verbatim:
                self._verbatim = self._has_no_short_row(block, frame) and needs_no_change(block, frame)
                hints_hold &= self._verbatim
                text = block if self._verbatim else None
        if not hints_hold and any(hint.dtype != pl.String for hint in hints):
            frame = self._read_csv(block, has_quotes, [])
        return frame, text

    def _read_csv(self, block: bytes, has_quotes: bool, dtypes: Sequence[type[pl.DataType]]) -> pl.DataFrame | None:
        schema = {str(i): dtypes[i] if i < len(dtypes) else pl.String for i in range(self.head.n_fields)}
        looks_compressed = block.startswith(b"x")  # Polars would take a start such as x^ for compressed data
        try:
            return pl.read_csv(
                b"\n" + block if looks_compressed else block,
                has_header=False,
                separator=self.head.dialect.delimiter,
                schema=schema,
                quote_char='"' if has_quotes else None,
                skip_lines=int(looks_compressed),
            )
        except pl.exceptions.PolarsError:
            return None

    def _offsets(self, frame: pl.DataFrame, block: bytes, n_lines: int) -> Array | None:
        """Each row's line within the block, where some cells have several. None if such a cell may hold rows."""
        breaks = pl.sum_horizontal(0, pl.col(pl.String).str.count_matches("\n"))
        n_breaks = frame.select(breaks).to_series().to_numpy().astype(int)
        if frame.height + n_breaks.sum() != n_lines:
            return None
        offsets = np.arange(frame.height) + n_breaks.cumsum() - n_breaks
        texts = pl.Series([block[:-1].decode()]).str.split("\n").item()
        may_be_rows = np.logical_and.reduceat(self._may_be_rows(texts), offsets)
        for i in np.flatnonzero(may_be_rows & (n_breaks > 0)):
            if swallowed_rows(texts.slice(offsets[i], n_breaks[i] + 1).to_list(), self.head):
                return None
        return offsets

    def _may_be_rows(self, texts: pl.Series) -> Array:
        """Rules out nearly every line within a cell, at little cost. A pair of quotes may hide some delimiters."""
        n_cells = texts.str.count_matches(self.head.dialect.delimiter, literal=True) + 1
        has_pair = texts.str.count_matches('"', literal=True) > 1
        fits = (n_cells >= len(self.head.names)) & (has_pair | (n_cells <= self.head.n_fields))
        return (fits | (texts.str.strip_chars() == "")).to_numpy()

    def _has_no_short_row(self, block: bytes, frame: pl.DataFrame) -> bool:
        """Polars has refused any that is long."""
        return not frame.to_series(-1).has_nulls() or block.count(b",") == frame.height * (self.head.n_fields - 1)

    def _are_short(self, block: bytes) -> Array:
        rows = pl.Series([block[:-1].decode()]).str.replace_all('"[^"]*"', "").str.split("\n").item()
        n_cells = rows.str.count_matches(self.head.dialect.delimiter, literal=True).to_numpy() + 1
        return (n_cells > 1) & (n_cells < self.head.n_named)


def _matches(block: bytes, pattern: str) -> bool:
    return pl.Series([block.decode()]).str.contains(pattern).item()
