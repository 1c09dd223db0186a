"""Lines among the rows that start with #. One that has all its cells is data, as a hashtag is."""

import re

from downslope.dialect import named
from downslope.tables.reading.cells.words import NO_LEVEL
from downslope.tables.reading.layout.rows import Row, is_value
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.sources.delimited.head import Head

_RECORD = re.compile(rb'(?:[^"\n]|"[^"]*")*+(?=\n)')  # up to a line break outside quotes


def without_comments(block: bytes, line: int, head: Head, origin: Origin) -> bytes:
    """Each comment becomes a blank line. `line` is the block's first."""
    kept = []
    copied = 0  # bytes, up to the end of the last comment
    counted = 0  # bytes, for `line` and `n_quotes`
    n_quotes = 0
    for found in re.finditer(rb"\n(#.*)", b"\n" + block):
        start, text = found.start(), found[1]
        line += block.count(b"\n", counted, start)
        n_quotes += block.count(b'"', counted, start)
        counted = start
        if n_quotes % 2:  # within a cell
            continue
        cells = head.dialect.first_row(text, line, origin)
        if text.count(b'"') % 2 and (record := _RECORD.match(block, start)):  # a later cell has several lines
            cells = head.dialect.first_row(record[0], line, origin)
        if cells[0] in NO_LEVEL or cells[0].endswith("!") or cells in head.layout.headings:
            continue  # a spreadsheet's error, or the header again
        if line in origin.keep:
            if head.layout.page.value_columns and _may_be_commented_out(cells, head):  # so #2 is fitted as 2
                kept.append(block[copied:start])
                copied = start + len(text) - len(text.lstrip(b"# "))
        elif not _has_all_its_cells(cells, head):
            origin.note_rows("Skipped {}: a comment.", [line], [text.decode().replace("\t", " ")])
            kept.append(block[copied:start])
            copied = counted = start + len(text)
        elif _may_be_commented_out(cells, head):
            origin.commented_out.append(line)
        else:
            note = f"Kept {{}} as data: a row with all its cells is no comment. {named('skip_lines')} leaves a row out."
            origin.note_rows(note, [line], cells[:1])
    return b"".join([*kept, block[copied:]])


def _has_all_its_cells(cells: Row, head: Head) -> bool:
    """A comment may hold as many separators by chance, but no values between them."""
    if not len(head.names) <= len(cells) <= head.n_fields:
        return False
    page = head.layout.page
    is_tag = 0 in page.word_columns and len(cells) > 1 and re.fullmatch(r"#\w+", cells[0]) is not None
    return page.is_data([cells[0].lstrip("# "), *cells[1:]]) or (is_tag and not page.split(cells).words)


def _may_be_commented_out(cells: Row, head: Head) -> bool:
    """A # is no part of a number. Among words alone, one with a space after it reads as a comment too."""
    page = head.layout.page
    if not page.value_columns:
        return cells[0].startswith("# ")
    return 0 in page.value_columns and is_value(cells[0].lstrip("# "))
