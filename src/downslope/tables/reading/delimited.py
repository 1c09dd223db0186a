"""Delimited text, as pieces of text cells. Polars parses what is well formed, and Python's csv module the rest."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from downslope.errors import InputError
from downslope.tables.limits import MAX_CELL, MAX_ROW
from downslope.tables.reading.layout import HEAD, Layout, Row, drop_non_data, find_layout, is_value, usual_length
from downslope.tables.reading.names import check_width
from downslope.tables.reading.pieces import PIECE_CELLS, Origin, Piece, Reading

# Runs of spaces are turned into tabs first. Each pattern is one cell: the second lets it hold single spaces.
SPACED = {"spaces": r'(?:"[^"\n]*"|[^ \t\n])+', "wide spaces": r"[^ \t\n]+(?: [^ \t\n]+)*"}
SEPARATORS = ["\t", ";", "|", ",", *SPACED]  # of two that fit equally well, the first is the less likely by chance
ONE_COLUMN = "\x1f"
SEVERAL_VALUES = re.compile(r",$|\d\s+\d+[.,]|\t|,.*,.*\..*,")  # what a wrong separator leaves in a cell


class Record(NamedTuple):
    cells: Row
    first_line: int
    last_line: int


def read_delimited(
    blocks: Iterator[bytes], origin: Origin, reading: Reading, wanted: list[str], plain: dict[str, Any]
) -> Iterator[Piece]:
    """`plain` gives the type of columns that have held plain numbers so far. It may change between pieces."""
    first = next(blocks, b"")
    if b"\0" in first[:8] or first.count(b"\0", 0, 1000) > 300:
        raise InputError(f"{origin.name} is not a table: it holds binary data. Save it as CSV, Excel or Parquet.")
    if first.count(b"\n") < 10:  # very long rows
        first += next(blocks, b"")
    head = first.split(b"\n", HEAD + (reading.header_row or 0))
    text = b"\n".join(head[:-1]).decode() + "\n"
    skipped = max((reading.header_row or 0) - 1, 0)
    origin.separator = _find_separator("".join(text.split("\n", skipped)[-1:]), origin)
    parser = _Parser(origin, plain)
    *records, _ = _records(parser.normalised(text.encode()).decode(), parser.separator, 1, origin)
    rows = [[cell.strip() for cell in record.cells] for record in records]
    layout = find_layout(rows, [r.first_line for r in records], origin, reading.header_row, wanted, reading.na)
    parser.begin(layout, usual_length(rows), records[layout.start - 1].last_line if layout.start else 0)

    yield Piece(pl.DataFrame(schema=dict.fromkeys(layout.names, pl.String)), np.arange(0), origin)
    for block in chain([first.split(b"\n", parser.line - 1)[-1]], blocks):
        for piece in parser.parse(block):
            yield drop_non_data(piece, layout.headings)
    parser.finish()


def _records(text: str, separator: str, line: int, origin: Origin, blanks: bool = True) -> Iterator[Record]:
    """Reads one blank line past the text. If a quote is still open, the last record takes that line in."""
    reader = csv.reader(chain(io.StringIO(text, newline="\n"), ["\n"]), delimiter=separator, skipinitialspace=True)
    read = 0
    try:
        for cells in reader:
            if cells or blanks:
                yield Record(cells, line + read, line + reader.line_num - 1)
            read = reader.line_num
    except csv.Error:
        raise InputError(
            f"A cell on {origin.place(line + read)} is longer than the limit of {MAX_CELL:,} characters, "
            "or opens a quote that is never closed."
        ) from None


def _spaces_to_tabs(text: str, separator: str) -> str:
    cells = pl.Series([text]).str.replace_all(rf"[ \t]*({SPACED[separator]})[ \t]*", "${1}\t")
    return cells.item().replace("\t\n", "\n")


def _find_separator(text: str, origin: Origin) -> str:
    """The one that gives rows of one length, and cells that look like values."""
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    for line in lines[:3]:
        unquoted = re.sub(r'"[^"]*"', "", line)
        check_width(max(map(unquoted.count, "\t;|,")) + 1, origin)
    under_one_name = lines and not re.search(r"[\t;|,]|\d$", lines[0])
    if under_one_name and all(is_value(line) and not re.search(r"\s|,.*,", line) for line in lines[1:]):
        return ONE_COLUMN  # whose commas are decimal ones
    best, best_score, problem = ONE_COLUMN, 0.0, None
    for separator in SEPARATORS:
        split = (_spaces_to_tabs(text, separator), "\t") if separator in SPACED else (text, separator)
        try:
            rows = [[cell.strip() for cell in record.cells] for record in _records(*split, 1, origin)]
        except InputError as error:
            problem = error
            continue
        rows, length = [row for row in rows if any(row)], usual_length(rows)
        if length < 2:
            continue
        regular = [row for row in rows if len(row) == length]
        cells = list(islice((cell for row in reversed(regular) for cell in row if cell), 2000))
        values = sum(is_value(cell) and not SEVERAL_VALUES.search(cell) for cell in cells)
        score = len(regular) / len(rows) + values / len(cells) / 4
        if separator in SPACED:
            score -= 0.05 if values else 0.3
        if score > best_score + 1e-9:
            best, best_score = separator, score
        if separator == "," and best_score > 1.2:
            break
    if problem and best == ONE_COLUMN:
        raise problem
    return best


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
        return _spaces_to_tabs(block.decode(), str(self.origin.separator)).encode() if spaced else block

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
        if self.n_fields > 32 and np.count_nonzero(np.frombuffer(block, np.uint8) == 10) * self.n_fields > 2 * len(
            block
        ):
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
        records = _records(text, self.separator, start, self.origin, blanks=width == 1)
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
        try:
            list(
                csv.reader(
                    [line + "\n" for line in lines], delimiter=self.separator, skipinitialspace=True, strict=True
                )
            )
        except csv.Error:
            raise InputError(f"A quote opens on {self.origin.place(record.first_line)} and is never closed.") from None

    def _fitted(self, record: Record) -> Row:
        cells, width = record.cells, len(self.names)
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
