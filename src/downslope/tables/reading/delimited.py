"""Delimited text, as pieces of text cells. Polars parses what is well formed, and Python's csv module the rest."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from downslope.errors import InputError
from downslope.tables.limits import MAX_ROW
from downslope.tables.reading.layout import HEAD, Layout, Row, drop_non_data, find_layout, is_value, usual_length
from downslope.tables.reading.margins import header_over_row_names, preamble_length, without_footnotes
from downslope.tables.reading.names import check_width
from downslope.tables.reading.pieces import PIECE_CELLS, SKIPPED_NOTE, Origin, Piece, Reading
from downslope.tables.reading.separators import SPACED, Record, find_separator, read_records, spaces_to_tabs
from downslope.tables.reading.text import NOT_TEXT
from downslope.tables.reading.totals import TOTAL

ASIDE = re.compile(rf"(?i)[(\[#*]|.*\b(?:{TOTAL})\b")  # such as "(40 rows)" or "Grand total 232"


def read_delimited(
    blocks: Iterator[bytes], origin: Origin, reading: Reading, wanted: list[str], plain: dict[str, Any]
) -> Iterator[Piece]:
    """`plain` gives the type of columns that have held plain numbers so far. It may change between pieces."""
    first = next(blocks, b"")
    if b"\0" in first[:8] or first.count(b"\0", 0, 1000) > 300:
        raise InputError(NOT_TEXT.format(origin.name))
    if first.count(b"\n") < 10:  # very long rows
        first += next(blocks, b"")
    parser, layout = _read_head(first, origin, reading, wanted, plain)
    yield Piece(pl.DataFrame(schema=dict.fromkeys(layout.names, pl.String)), np.arange(0), origin)
    for block, n_footnotes in without_footnotes(chain([first.split(b"\n", parser.line - 1)[-1]], blocks)):
        for piece in parser.parse(block):
            yield drop_non_data(piece, layout.headings)
        origin.noticed(SKIPPED_NOTE, [parser.line] * n_footnotes)
    parser.finish()


def _read_head(
    block: bytes, origin: Origin, reading: Reading, wanted: list[str], plain: dict[str, Any]
) -> tuple["_Parser", Layout]:
    skipped = preamble_length(block, wanted) if reading.header_row is None else max(reading.header_row - 1, 0)
    lines = [line.decode() for line in block.split(b"\n", skipped + HEAD)[:-1]]
    above = [number for number, line in enumerate(lines[:skipped], 1) if line.strip("\t;|, ")]
    origin.noticed("Skipped {}, above the header.", above)
    text = "\n".join(lines[skipped:]) + "\n"
    origin.separator = find_separator(text, origin, wanted)
    parser = _Parser(origin, plain)
    *records, last = read_records(parser.normalised(text.encode()).decode(), parser.separator, skipped + 1, origin)
    rows = [[cell.strip() for cell in record.cells] for record in records]
    if any(last.cells) and not any(map(any, rows)):
        raise InputError(
            f"A quote opens on {origin.place(last.first_line)} and is never closed. "
            "If the header is further down, give its line with --header-row."
        )
    starts, text_lines = [record.first_line for record in records], text.split("\n")
    short = header_over_row_names(rows, [text_lines[start - skipped - 1] for start in starts], origin.separator)
    if short is not None:
        rows[short].insert(0, "")
    layout = find_layout(rows, starts, origin, reading.header_row, wanted, reading.na)
    if short is not None and layout.headings[:1] == [rows[short]]:
        origin.notes.append("The header is one cell short, so each row's first cell is taken as its name, column_1.")
    parser.begin(layout, usual_length(rows), records[layout.start - 1].last_line if layout.start else skipped)
    return parser, layout


class _Parser:
    def __init__(self, origin: Origin, plain: dict[str, Any]) -> None:
        self.origin, self.plain = origin, plain
        self.separator = "\t" if origin.separator in SPACED else str(origin.separator)
        self.rest = b""  # a row whose quotes run on into the next block
        separator = f"\\x{ord(self.separator):02x}"
        self.well_formed = rf'\A(?:(?:"(?:[^"]|"")*"|[^"\n{separator}]*)[\n{separator}])*\z'

    def begin(self, layout: Layout, usual_length: int, lines_above: int) -> None:
        self.names = layout.names
        self.n_fields = max(len(self.names), usual_length)  # rows may end in separators that the header lacks
        check_width(self.n_fields, self.origin)
        unnamed = set(self.origin.unnamed)
        self.n_named = max((i for i, name in enumerate(self.names, 1) if name not in unnamed), default=0)
        self.line = lines_above + 1

    def normalised(self, block: bytes) -> bytes:
        spaced = self.origin.separator in SPACED
        return spaces_to_tabs(block.decode(), str(self.origin.separator)).encode() if spaced else block

    def parse(self, block: bytes) -> Iterator[Piece]:
        block, self.rest = self.rest + self.normalised(block), b""
        if not block:
            return
        if piece := self._quickly(block):
            yield piece
        else:
            yield from self._carefully(block.decode())
        if len(self.rest) > MAX_ROW:
            self.finish()

    def finish(self) -> None:
        if self.rest:
            raise InputError(f"A quote opens on {self.origin.place(self.line)} and is never closed.")

    def _quickly(self, block: bytes) -> Piece | None:
        """The block's rows, or None if anything about them is irregular."""
        quotes = b'"' in block
        if quotes and not pl.Series([block.decode()]).str.contains(self.well_formed).item():
            return None
        newlines = np.count_nonzero(np.frombuffer(block, np.uint8) == 10) if self.n_fields > 32 else 0
        if newlines * self.n_fields > 2 * len(block):
            return None  # mostly blank lines, each of which would become a whole row
        types = [self.plain.get(name, pl.String) for name in self.names]
        frame = self._read_csv(block, quotes, types)
        if frame is None and set(types) != {pl.String}:  # some cell is not what its column held so far
            frame = self._read_csv(block, quotes, [])
        if frame is None:
            return None
        if any(cells.str.strip_chars().str.len_bytes().max() for cells in frame[:, len(self.names) :]):
            return None
        lines, n_lines = np.arange(self.line, self.line + frame.height), frame.height
        if quotes and (n_lines := block.count(b"\n")) != frame.height:
            breaks = frame.select(pl.sum_horizontal(0, pl.col(pl.String).str.count_matches("\n"))).to_series()
            if frame.height + breaks.sum() != n_lines:
                return None
            lines += (breaks.cum_sum() - breaks).to_numpy()
        frame = frame[:, : len(self.names)]
        if frame.to_series(-1).has_nulls():
            if self.origin.separator in SPACED:
                return None  # each short row needs a look
            rows = pl.Series([block[:-1].decode()]).str.replace_all('"[^"]*"', "").str.split("\n").item()
            separators = rows.str.count_matches(self.separator, literal=True).to_numpy()
            self._note_short(lines[(separators > 0) & (separators + 1 < self.n_named)])
        self.line += n_lines
        frame.columns = self.names
        return Piece(frame, lines, self.origin)

    def _read_csv(self, block: bytes, quotes: bool, types: list[Any]) -> pl.DataFrame | None:
        schema = {str(i): types[i] if i < len(types) else pl.String for i in range(self.n_fields)}
        quote = '"' if quotes else None
        try:
            return pl.read_csv(block, has_header=False, separator=self.separator, schema=schema, quote_char=quote)
        except pl.exceptions.PolarsError:
            return None

    def _carefully(self, text: str) -> Iterator[Piece]:
        lines, start, width = text.split("\n"), self.line, len(self.names)
        records = read_records(text, self.separator, start, self.origin, blanks=width == 1)
        self.line += len(lines) - 1
        while batch := list(islice(records, max(PIECE_CELLS // 4 // width, 1))):
            if batch[-1].last_line == start + len(lines) - 1 and (last := batch.pop()).cells:
                self.rest, self.line = "\n".join(lines[last.first_line - start :]).encode(), last.first_line
            for record in batch:
                if record.last_line > record.first_line:
                    self._check_quotes(lines[record.first_line - start : record.last_line - start + 1], record)
            self._note_short([record.first_line for record in batch if 1 < len(record.cells) < self.n_named])
            if batch:
                columns = zip(*map(self._fitted, batch), strict=True)
                frame = pl.DataFrame([pl.Series(name, cells, pl.String) for name, cells in zip(self.names, columns)])  # noqa: B905
                frame = frame.select(pl.all().replace("", None))
                yield Piece(frame, np.array([record.first_line for record in batch]), self.origin)

    def _note_short(self, lines: np.ndarray | list[int]) -> None:
        self.origin.noticed("Fewer cells than columns on {}: the last columns count as missing there.", lines)

    def _check_quotes(self, lines: list[str], record: Record) -> None:
        """A stray quote that another stray quote closes would swallow the rows between them."""
        ended = [line + "\n" for line in lines]
        try:
            list(csv.reader(ended, delimiter=self.separator, skipinitialspace=True, strict=True))
        except csv.Error:
            raise InputError(f"A quote opens on {self.origin.place(record.first_line)} and is never closed.") from None

    def _fitted(self, record: Record) -> Row:
        cells, width = record.cells, len(self.names)
        if len(cells) < width and self.origin.separator in SPACED:
            line = " ".join(cells)
            if any(map(is_value, line.split())) and not ASIDE.match(line):
                raise InputError(
                    f"Only spaces separate the cells, and {self.origin.place(record.first_line)} has {len(cells):,} "
                    f"for {width:,} columns: nothing shows which is missing. Write NA in the gap, or save it as CSV."
                )
        if len(cells) <= width:
            return cells + [""] * (width - len(cells))
        spill = cells[width - 1 :] if self.names[-1] in self.origin.unnamed else cells[width:]
        if not "".join(spill).strip():
            return cells[:width]
        if self.separator == "\t" and len(filled := [cell for cell in cells if cell]) == width:
            return filled  # tabs doubled to line the columns up
        raise InputError(
            f"There are {len(cells):,} cells on {self.origin.place(record.first_line)}, but the table has {width:,} "
            "columns. A value that holds the separator needs quotes round it; if the wrong line was taken as the "
            "header, give the right one with --header-row."
        )
