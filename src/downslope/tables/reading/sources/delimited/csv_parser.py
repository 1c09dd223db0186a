"""The careful way through a block of text, a record at a time: for rows of the wrong length, and odd quotes."""

import re
from collections.abc import Generator, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from downslope.dialect import named
from downslope.errors import InputError
from downslope.tables.reading import chunks
from downslope.tables.reading.chunks import Chunk
from downslope.tables.reading.layout.rows import Row, is_value
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.sources.delimited.dialect import Record
from downslope.tables.reading.sources.delimited.head import Head
from downslope.tables.reading.sources.delimited.quotes import closes_properly, swallowed_rows

SHORT_ROWS = "Fewer cells than columns on {}: the last columns count as missing there."
_ASIDE = re.compile(r"(?i)[(\[#*]|.*\b(?:sub)?total\b")  # such as "(40 rows)" or "Grand total 232"


class Position(NamedTuple):
    """Where parsing goes on."""

    line: int
    unfinished: bytes = b""  # from that line on: a row whose quotes run on into the next block


def parse_records(text: str, first_line: int, head: Head, origin: Origin) -> Generator[Chunk, None, Position]:
    texts = text.split("\n")
    width = len(head.names)
    position = Position(first_line + len(texts) - 1)
    records = head.dialect.records(text, first_line, origin, blanks=width == 1)
    batch_size = max(chunks.CHUNK_CELLS // 4 // width, 1)  # a cell in Python takes more room
    while batch := list(islice(records, batch_size)):
        if batch[-1].last_line == position.line:  # the blank line past the text, or an open quote that takes it in
            last = batch.pop()
            if last.cells:
                position = Position(last.first_line, "\n".join(texts[last.first_line - first_line :]).encode())
        batch = [row for record in batch for row in _rows_of(record, texts, first_line, head, origin)]
        origin.note_rows(SHORT_ROWS, [record.first_line for record in batch if 1 < len(record.cells) < head.n_named])
        if batch:
            columns = zip(*(_one_cell_per_column(record, head, origin) for record in batch), strict=True)
            series = [pl.Series(name, cells, pl.String) for name, cells in zip(head.names, columns, strict=True)]
            frame = pl.DataFrame(series).select(pl.all().replace("", None))
            yield Chunk.of_frame(frame, np.array([record.first_line for record in batch]), origin)
    return position


def _rows_of(record: Record, texts: list[str], first_line: int, head: Head, origin: Origin) -> Iterator[Record]:
    """The record, unless it is to be skipped; or the rows that its stray quotes swallowed."""
    is_skipped = record.first_line in origin.skip
    if record.last_line > record.first_line:
        own_texts = texts[record.first_line - first_line : record.last_line - first_line + 1]
        if rows := swallowed_rows(own_texts, head):
            template = "Took the quotes on {} as text: each line from one to the other is a whole row."
            origin.note_rows(template, [record.first_line, record.last_line])
            for offset, cells in rows.items():
                if (line := record.first_line + offset) not in origin.skip:
                    yield Record(cells, line, line)
            return
        if not is_skipped and not closes_properly(own_texts, head):
            raise origin.unclosed_quote_error(record.first_line)
    if not is_skipped:
        yield record


def _one_cell_per_column(record: Record, head: Head, origin: Origin) -> Row:
    if len(record.cells) < len(head.names):
        return _lengthened(record, head, origin)
    if len(record.cells) > len(head.names):
        return _shortened(record, head, origin)
    return record.cells


def _lengthened(record: Record, head: Head, origin: Origin) -> Row:
    cells, width = record.cells, len(head.names)
    text = " ".join(cells)
    if head.dialect.is_spaced and any(map(is_value, text.split())) and not _ASIDE.match(text):
        raise InputError(
            f"Only spaces separate the cells of {origin.title}, and line {record.first_line} has "
            f"{len(cells):,} for {width:,} columns: nothing shows which is missing. Write NA in the gap, or "
            f"leave the line out with {origin.option('skip_lines', [record.first_line])}."
        )
    return cells + [""] * (width - len(cells))


def _shortened(record: Record, head: Head, origin: Origin) -> Row:
    cells, width = record.cells, len(head.names)
    extra = cells[width - 1 :] if head.names[-1] in origin.unnamed else cells[width:]
    if not "".join(extra).strip():
        return cells[:width]
    if head.dialect.is_spaced and _is_remark(extra, cells[:width], head):
        origin.note_rows("Ignored the words after the last column on {}.", [record.first_line], extra)
        return cells[:width]
    filled = [cell for cell in cells if cell]
    if head.dialect.delimiter == "\t" and len(filled) == width:
        return filled  # tabs doubled to line the columns up
    raise InputError(
        f"There are {len(cells):,} cells on {origin.place(record.first_line)}, but the table has {width:,} columns. A "
        f"value that holds the separator needs quotes round it. {origin.option('skip_lines', [record.first_line])} "
        "leaves the line out; if the wrong line was taken as the header, give the right one with "
        f"{named('header_row')}."
    )


def _is_remark(extra: Row, cells: Row, head: Head) -> bool:
    """Words such as "Provisional" shift nothing, if every value before them is in its place."""
    page = head.layout.page
    are_in_place = len(cells) - 1 not in page.word_columns and not page.split(cells[:-1]).words
    ends_in_value_or_gap = re.search(r"\d|^\W+$", cells[-1]) is not None
    return are_in_place and ends_in_value_or_gap and not any(map(is_value, extra))
