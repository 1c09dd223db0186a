"""Delimited text, as chunks of text cells. Polars parses what is well formed, and Python's csv module the rest."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from downslope.errors import InputError
from downslope.options.reading import Reading
from downslope.tables.files.csv_output import needs_no_change
from downslope.tables.files.limits import MAX_ROW
from downslope.tables.reading import chunks
from downslope.tables.reading.cells.words import NO_LEVEL
from downslope.tables.reading.chunks import Chunk
from downslope.tables.reading.layout import margins
from downslope.tables.reading.layout.page import (
    ABOVE,
    FOOT,
    HEAD,
    Row,
    drop_non_data,
    find_layout,
    is_value,
    usual_length,
)
from downslope.tables.reading.layout.separators import SPACED, Record, find_separator, read_records, spaces_to_tabs
from downslope.tables.reading.names import check_width, name_key
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.sources.decoding import NOT_TEXT

ASIDE = re.compile(r"(?i)[(\[#*]|.*\b(?:sub)?total\b")  # such as "(40 rows)" or "Grand total 232"
NEEDLESS_QUOTES = r'\A(?:(?:"[^",\n]+"|[^",\n]*)[,\n])*\z'  # as R puts round every word


def read_delimited(
    blocks: Iterator[bytes], origin: Origin, reading: Reading, wanted: list[str], plain: dict[str, Any]
) -> Iterator[Chunk]:
    """`plain` gives the type and the least value of columns that have held plain numbers so far. It may change."""
    blocks = margins.with_skipped_lines_blank(blocks, origin) if origin.skip.ranges else blocks
    first = next(blocks, b"")
    if b"\0" in first[:8] or first.count(b"\0", 0, 1000) > 300:
        raise InputError(NOT_TEXT.format(origin.name))
    while len(first.split(None, 10)) <= 10 or first.count(b"\n") < 10:  # very long rows, or many skipped ones
        if len(first) > 4 * MAX_ROW or not (more := next(blocks, b"")):
            break
        first += more
    parser = _Parser(first, origin, reading, wanted, plain)
    yield Chunk(pl.DataFrame(schema=dict.fromkeys(parser.names, pl.String)), np.arange(0), origin)
    held = [first.split(b"\n", parser.line - 1)[-1]]
    for block in blocks:
        held.append(block)
        while sum(map(len, held[1:])) > chunks.FIRST_CHUNK_BYTES // 100:  # footnotes share a block with some rows
            yield from parser.parse(held.pop(0))
    yield from parser.parse(parser.without_foot(b"".join(held)))
    if parser.rest:
        raise origin.refuse_quote(parser.line)


class _Parser:
    def __init__(
        self, first: bytes, origin: Origin, reading: Reading, wanted: list[str], plain: dict[str, Any]
    ) -> None:
        """Reads the head of the file, and stands at its first row of data."""
        self.origin, self.plain = origin, plain
        self.rest = b""  # a row whose quotes run on into the next block
        header_row = reading.header_row
        skipped = header_row - 1 if header_row else margins.preamble_length(first, wanted)
        head = re.match(rb"(?:\n*+[^\n]+\n){0,%d}" % (skipped + HEAD), first)
        lines = head[0].decode().split("\n")[:-1] if head else []
        origin.noticed(ABOVE, [number for number, line in enumerate(lines[:skipped], 1) if line.strip("\t;|, ")])
        text = "\n".join(lines[skipped:]) + "\n"
        origin.separator = find_separator(text, origin, wanted)
        self.separator = "\t" if origin.separator in SPACED else origin.separator
        mark = f"\\x{ord(self.separator):02x}"
        self.well_formed = rf'\A(?:(?:"(?:[^"]|"")*"|[^"\n{mark}]*)[\n{mark}])*\z'
        self.above = b""  # the last line so far, which ditto marks would repeat

        normal = margins.without_dittos(self._with_tabs(text.encode()), b"", self.separator)[0].decode()
        records = list(read_records(normal, self.separator, skipped + 1, origin, blanks=False))
        unclosed = records.pop() if records and records[-1].last_line > len(lines) else None
        records = [record for record in records if record.first_line not in origin.skip]
        if unclosed and not any(any(record.cells) for record in records):
            raise origin.refuse_quote(unclosed.first_line)
        self._find_layout(_with_gaps(records), lines, reading, wanted)
        as_output = origin.separator == "," and not origin.one_of_many and self.n_fields == len(self.names) > 1
        self.verbatim = origin.keeps_text and as_output  # until a block shows that the output must differ

    def _find_layout(self, records: list[Record], lines: Row, reading: Reading, wanted: list[str]) -> None:
        origin, starts = self.origin, [record.first_line for record in records]
        rows = [[cell.strip() for cell in record.cells] for record in records]
        comments = margins.set_comments_aside(rows, starts, origin) if origin.separator in SPACED else {}
        keys, texts = set(map(name_key, wanted)), [lines[start - 1] for start in starts]
        completed = margins.complete_header(rows, starts, texts, origin, reading, keys)
        header_row = None if reading.header_row in comments else reading.header_row
        self.layout = layout = find_layout(rows, starts, origin, header_row, wanted, reading.missing_marks)
        named = [line for line, words in comments.items() if keys.intersection(map(name_key, words))]
        if reading.header_row in comments or (named and header_row is None and not layout.headings):
            line = reading.header_row or named[-1]
            raise InputError(
                f"The comment on {origin.place(line)} has {len(comments[line]):,} words for {len(layout.names):,} "
                "columns, so it can't name them. Give --header-row 0, and call the columns column_1, column_2, ..."
            )
        origin.noticed(ABOVE, list(comments))
        if layout.headings[:1] == [completed] and reading.row_names is None:
            origin.notes.append(
                "The header is one cell short, so each row's first cell is taken as its name, column_1."
            )
        self.names = layout.names
        self.n_fields = max(len(self.names), usual_length(rows))  # rows may end in separators that the header lacks
        check_width(self.n_fields, origin)
        unnamed = set(origin.unnamed)
        self.n_named = max((i for i, name in enumerate(self.names, 1) if name not in unnamed), default=0)
        self.line = records[layout.start - 1].last_line + 1 if layout.start else starts[0]
        marks = [row[0].startswith("#") for row in rows[layout.start :] if layout.page.is_data(row)]
        self.has_comments = 2 * sum(marks) <= len(marks)  # or else the first column holds such as #1 and #2

    def _with_tabs(self, block: bytes) -> bytes:
        spaced = self.origin.separator in SPACED
        return spaces_to_tabs(block.decode(), str(self.origin.separator)).encode() if spaced else block

    def _cells(self, line: bytes) -> Row:
        """Of one line, taken alone."""
        record = next(read_records(self._with_tabs(line + b"\n").decode(), self.separator, self.line, self.origin))
        return [cell.strip() for cell in record.cells]

    def without_foot(self, block: bytes) -> bytes:
        """Cut before parsing, since "Source: Census, 2024" would look like a row, and a longer note like a fault."""
        tail = block[-50_000:].split(b"\n")[len(block) > 50_000 : -1][-FOOT:]
        if not tail or (len(self.names) == 1 and 0 not in self.layout.page.value_columns):
            return block
        first = self.line + self.rest.count(b"\n") + block.count(b"\n") - len(tail)
        quoted_on = [i for i, line in enumerate(tail) if line.count(b'"') % 2]
        end = quoted_on[-1] + 1 if quoted_on else 0  # lines within a cell are no notes
        rows = list(map(self._cells, tail[end:]))
        start = end + self.layout.page.foot(rows, list(range(first + end, first + len(tail))), self.origin)
        return block[: len(block) - sum(len(line) + 1 for line in tail[start:])]

    def _without_comments(self, block: bytes) -> bytes:
        kept, end, seen, line, n_quotes = [], 0, 0, self.line, 0
        for found in re.finditer(rb"\n(#.*)", b"\n" + block):
            line, n_quotes = (
                line + block.count(b"\n", seen, found.start()),
                n_quotes + block.count(b'"', seen, found.start()),
            )
            seen, text = found.start(), found[1].decode().replace("\t", " ")
            if n_quotes % 2 or line in self.origin.keep:
                continue
            cells = self._cells(found[1])
            if cells[0] in NO_LEVEL or cells[0].endswith("!") or cells in self.layout.headings:
                continue  # a spreadsheet's error, or the header again
            if len(cells) == len(self.names) and self.layout.page.is_data([cells[0].lstrip("# "), *cells[1:]]):
                self.origin.marked.append(line)
                continue
            self.origin.noticed("Skipped {}: a comment.", [line], [text])
            kept.append(block[end:seen])
            end = seen = seen + len(found[1])
        return b"".join([*kept, block[end:]])

    def parse(self, block: bytes) -> Iterator[Chunk]:
        block, dittos = margins.without_dittos(self.rest + self._with_tabs(block), self.above, self.separator)
        self.origin.noticed("Ditto marks on {} repeat the cell above.", [self.line + i for i in dittos])
        self.rest, self.above = b"", block[block.rfind(b"\n", 0, -1) + 1 : -1]
        if self.has_comments and b"#" in block:
            block = self._without_comments(block)
        if block:
            quick = self._quickly(block)
            for chunk in [quick] if quick else self._carefully(block.decode()):
                yield drop_non_data(chunk, self.layout)
        if len(self.rest) > MAX_ROW:
            raise self.origin.refuse_quote(self.line)

    def _quickly(self, block: bytes) -> Chunk | None:
        """The block's rows, or None if anything about them is irregular."""
        quotes = b'"' in block
        if quotes and self.verbatim and pl.Series([block.decode()]).str.contains(NEEDLESS_QUOTES).item():
            block, quotes = block.translate(None, b'"'), False
        if quotes and not pl.Series([block.decode()]).str.contains(self.well_formed).item():
            return None
        newlines = np.count_nonzero(np.frombuffer(block, np.uint8) == 10) if self.n_fields > 32 else 0
        if newlines * self.n_fields > 2 * len(block):
            return None  # mostly blank lines, each of which would become a whole row
        self.verbatim &= not quotes
        plain = self.plain if self.verbatim or not self.origin.keeps_text else {}
        types, least = zip(*(plain.get(name, (pl.String, None)) for name in self.names), strict=True)
        frame = self._read_csv(block, quotes, types)
        fits = frame is not None and not any(low and (frame[:, i] < low).any() for i, low in enumerate(least))
        if self.verbatim and frame is not None:
            fits &= (verbatim := self._is_whole(block, frame) and needs_no_change(block, frame))
            self.verbatim = verbatim
        text = block if self.verbatim and frame is not None else None
        if not fits and set(types) != {pl.String}:  # some cell is not what its column held so far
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
        return Chunk(frame, lines, self.origin, text=text)

    def _is_whole(self, block: bytes, frame: pl.DataFrame) -> bool:
        """Whether no row is short. Polars has refused any that is long."""
        return not frame.to_series(-1).has_nulls() or block.count(b",") == frame.height * (self.n_fields - 1)

    def _read_csv(self, block: bytes, quotes: bool, types: Sequence[Any]) -> pl.DataFrame | None:
        schema = {str(i): types[i] if i < len(types) else pl.String for i in range(self.n_fields)}
        quote = '"' if quotes else None
        skip = int(block.startswith(b"x"))  # Polars would take a start such as x^ for compressed data
        try:
            return pl.read_csv(
                b"\n" + block if skip else block,
                has_header=False,
                separator=self.separator,
                schema=schema,
                quote_char=quote,
                skip_lines=skip,
            )
        except pl.exceptions.PolarsError:
            return None

    def _carefully(self, text: str) -> Iterator[Chunk]:
        lines, start, width = text.split("\n"), self.line, len(self.names)
        records = read_records(text, self.separator, start, self.origin, blanks=width == 1)
        self.line += len(lines) - 1
        while batch := list(islice(records, max(chunks.CHUNK_CELLS // 4 // width, 1))):
            if batch[-1].last_line == start + len(lines) - 1 and (last := batch.pop()).cells:
                self.rest, self.line = "\n".join(lines[last.first_line - start :]).encode(), last.first_line
            batch = [record for record in batch if record.first_line not in self.origin.skip]
            for record in batch:
                if record.last_line > record.first_line:
                    self._check_quotes(lines[record.first_line - start : record.last_line - start + 1], record)
            self._note_short([record.first_line for record in batch if 1 < len(record.cells) < self.n_named])
            if batch:
                columns = zip(*map(self._fitted, batch), strict=True)
                frame = pl.DataFrame([pl.Series(name, cells, pl.String) for name, cells in zip(self.names, columns)])  # noqa: B905
                frame = frame.select(pl.all().replace("", None))
                yield Chunk(frame, np.array([record.first_line for record in batch]), self.origin)

    def _note_short(self, lines: np.ndarray | list[int]) -> None:
        self.origin.noticed("Fewer cells than columns on {}: the last columns count as missing there.", lines)

    def _check_quotes(self, lines: list[str], record: Record) -> None:
        """A stray quote that another stray quote closes would swallow the rows between them."""
        ended = [line + "\n" for line in lines]
        try:
            list(csv.reader(ended, delimiter=self.separator, skipinitialspace=True, strict=True))
        except csv.Error:
            raise self.origin.refuse_quote(record.first_line) from None

    def _fitted(self, record: Record) -> Row:
        cells, width = record.cells, len(self.names)
        if len(cells) == width:
            return cells
        skip = self.origin.option("--skip-lines", [record.first_line])
        if len(cells) < width and self.origin.separator in SPACED:
            line = " ".join(cells)
            if any(map(is_value, line.split())) and not ASIDE.match(line):
                raise InputError(
                    f"Only spaces separate the cells of {self.origin.title}, and line {record.first_line} has "
                    f"{len(cells):,} for {width:,} columns: nothing shows which is missing. Write NA in the gap, or "
                    f"leave the line out with {skip}."
                )
        if len(cells) < width:
            return cells + [""] * (width - len(cells))
        spill = cells[width - 1 :] if self.names[-1] in self.origin.unnamed else cells[width:]
        if not "".join(spill).strip():
            return cells[:width]
        page = self.layout.page  # a remark such as "Provisional" shifts nothing, if every value is in its place
        in_place = width - 1 not in page.word_columns and not page.split(cells[: width - 1])[1]
        remark = re.search(r"\d|^\W+$", cells[width - 1]) and not any(map(is_value, spill))
        if self.origin.separator in SPACED and in_place and remark:
            self.origin.noticed("Ignored the words after the last column on {}.", [record.first_line], spill)
            return cells[:width]
        if self.separator == "\t" and len(filled := [cell for cell in cells if cell]) == width:
            return filled  # tabs doubled to line the columns up
        raise InputError(
            f"There are {len(cells):,} cells on {self.origin.place(record.first_line)}, but the table has {width:,} "
            f"columns. A value that holds the separator needs quotes round it. {skip} leaves the line out; if the "
            "wrong line was taken as the header, give the right one with --header-row."
        )


def _with_gaps(records: list[Record]) -> list[Record]:
    """With one empty record for each run of blank lines."""
    result: list[Record] = []
    for record in records:
        if result and record.first_line > (gap := result[-1].last_line + 1):
            result.append(Record([], gap, record.first_line - 1))
        result.append(record)
    return result
