"""A text file's blocks, one after another."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from downslope.options.reading import Reading
from downslope.tables.files.limits import MAX_ROW
from downslope.tables.reading import chunks
from downslope.tables.reading.chunks import Chunk, TypeHint
from downslope.tables.reading.layout.body import drop_non_data
from downslope.tables.reading.layout.footnotes import TAIL_ROWS, find_footnotes
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.sources.decoding import not_text_error
from downslope.tables.reading.sources.delimited.comments import without_comments
from downslope.tables.reading.sources.delimited.csv_parser import Position, parse_records
from downslope.tables.reading.sources.delimited.dittos import without_dittos
from downslope.tables.reading.sources.delimited.head import Head, read_head
from downslope.tables.reading.sources.delimited.polars_parser import PolarsParser

FEWEST_HEAD_LINES = 10
TAIL_BYTES = 50_000  # in which footnotes are looked for


def read_delimited(
    blocks: Iterator[bytes], origin: Origin, reading: Reading, wanted: list[str], type_hints: dict[str, TypeHint]
) -> Iterator[Chunk]:
    """The first chunk has the columns and no rows. `type_hints` may change from one chunk to the next."""
    if origin.skip.ranges:
        blocks = _with_skipped_lines_blank(blocks, origin)
    first = _first_block(blocks, origin)
    head = read_head(first, origin, reading, wanted)
    yield Chunk.of_frame(pl.DataFrame(schema=dict.fromkeys(head.names, pl.String)), np.arange(0), origin)
    for chunk in _BodyReader(head, origin, type_hints).read(first.split(b"\n", head.first_line - 1)[-1], blocks):
        yield drop_non_data(chunk, head.layout)


def _with_skipped_lines_blank(blocks: Iterator[bytes], origin: Origin) -> Iterator[bytes]:
    """So that a line which can't be parsed can be skipped. A row of several lines stays, and is dropped once parsed."""
    start = 1
    for block in blocks:
        n_lines = block.count(b"\n")
        if ranges := [(first, last) for first, last in origin.skip.ranges if first < start + n_lines and last >= start]:
            all_quotes_close = block.count(b'"') % 2 == 0
            texts = block.split(b"\n")
            for first, last in ranges:
                span = slice(max(first - start, 0), last + 1 - start)
                texts[span] = [text if text.count(b'"') % 2 and all_quotes_close else b"" for text in texts[span]]
            block = b"\n".join(texts)
        start += n_lines
        yield block


def _first_block(blocks: Iterator[bytes], origin: Origin) -> bytes:
    """Joined to the next ones, if its rows are very long, or many of them are skipped."""
    first = next(blocks, b"")
    if b"\0" in first[:8] or first.count(b"\0", 0, 1000) > 300:
        raise not_text_error(origin.name)
    while len(first.split(None, FEWEST_HEAD_LINES)) <= FEWEST_HEAD_LINES or first.count(b"\n") < FEWEST_HEAD_LINES:
        if len(first) > 4 * MAX_ROW or not (more := next(blocks, b"")):
            break
        first += more
    return first


class _BodyReader:
    """Reads the lines below the header."""

    def __init__(self, head: Head, origin: Origin, type_hints: dict[str, TypeHint]) -> None:
        self.head = head
        self.origin = origin
        self.polars_parser = PolarsParser(head, origin, type_hints)
        self.position = Position(head.first_line)
        self.line_above = b""  # the last one so far, which ditto marks would repeat

    def read(self, first: bytes, blocks: Iterator[bytes]) -> Iterator[Chunk]:
        held = [first]
        for block in blocks:
            held.append(block)
            while sum(map(len, held[1:])) > chunks.FIRST_CHUNK_BYTES // 100:  # footnotes share a block with some rows
                yield from self._parse(held.pop(0))
        yield from self._parse(self._without_footnotes(b"".join(held)))
        if self.position.unfinished:
            raise self.origin.unclosed_quote_error(self.position.line)

    def _parse(self, block: bytes) -> Iterator[Chunk]:
        head, origin = self.head, self.origin
        line, unfinished = self.position
        block, dittos = without_dittos(unfinished + head.dialect.delimited(block), self.line_above, head.dialect)
        origin.note_rows("Ditto marks on {} repeat the cell above.", [line + i for i in dittos])
        self.line_above = block[block.rfind(b"\n", 0, -1) + 1 : -1]
        if head.has_comments and b"#" in block:
            block = without_comments(block, line, head, origin)
        if not block:
            return
        if parsed := self.polars_parser.parse(block, line):
            chunk, n_lines = parsed
            self.position = Position(line + n_lines)
            yield chunk
        else:
            self.position = yield from parse_records(block.decode(), line, head, origin)
        if len(self.position.unfinished) > MAX_ROW:
            raise origin.unclosed_quote_error(self.position.line)

    def _without_footnotes(self, block: bytes) -> bytes:
        """Cut before parsing, since "Source: Census, 2024" would look like a row, and a longer note like a fault."""
        head, page = self.head, self.head.layout.page
        texts = block[-TAIL_BYTES:].split(b"\n")[:-1]
        if len(block) > TAIL_BYTES:
            texts = texts[1:]  # which may start in the middle
        texts = texts[-TAIL_ROWS:]
        if not texts or (len(head.names) == 1 and 0 not in page.value_columns):
            return block
        within_quotes = [i for i, text in enumerate(texts) if text.count(b'"') % 2]
        if within_quotes:  # lines within a cell are no notes
            texts = texts[within_quotes[-1] + 1 :]
        end_line = self.position.line + self.position.unfinished.count(b"\n") + block.count(b"\n")
        lines = list(range(end_line - len(texts), end_line))
        rows = [head.dialect.first_row(text, line, self.origin) for text, line in zip(texts, lines, strict=True)]
        start = find_footnotes(rows, lines, page, self.origin)
        return block[: len(block) - sum(len(text) + 1 for text in texts[start:])]
