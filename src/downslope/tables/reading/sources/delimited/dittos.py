"""A quote alone in a cell repeats the cell above. Parsed as a quote, it would swallow the rows up to the next."""

import re
from itertools import pairwise

import polars as pl

from downslope.tables.reading.sources.delimited.dialect import Dialect

DITTOS = (b'"', b'""""')  # as typed, and as a spreadsheet saves it


def without_dittos(block: bytes, line_above: bytes, dialect: Dialect) -> tuple[bytes, list[int]]:
    """Also returns the positions of the lines that had such marks."""
    if not _may_have_dittos(block, dialect.escaped):
        return block, []
    mark = dialect.escaped
    delimiter = dialect.delimiter.encode()
    cell_pattern = re.compile(rf'{mark}( *"(?! *{mark})(?:[^"]|"")*+" *(?={mark}|$)|[^{mark}]*)'.encode())
    lines = block.split(b"\n")
    above, *rows = (cell_pattern.findall(delimiter + line) for line in [line_above, *lines])
    mended = []
    in_quotes = False
    for i, (cells, below) in enumerate(pairwise(rows)):
        is_ditto = [cell.strip() in DITTOS for cell in cells]
        # A last cell of several lines may start with a quote alone too, but then no whole row follows.
        below_closes = any(cell.count(b'"') % 2 for cell in below if cell.strip() not in DITTOS)
        is_last = not any(line.strip() for line in lines[i + 1 : i + 3])
        may_open_a_cell = is_ditto[-1] and not is_last and (len(below) != len(cells) or below_closes)
        if any(is_ditto) and len(cells) == len(above) and not in_quotes and not may_open_a_cell:
            cells = [over if ditto else cell for cell, over, ditto in zip(cells, above, is_ditto, strict=True)]
            lines[i] = delimiter.join(cells)
            is_ditto = []
            mended.append(i)
        if lines[i].count(b'"') % 2:
            in_quotes = not in_quotes and any(cell.lstrip().startswith(b'"') for cell in cells)
        if lines[i] and not any(is_ditto) and not in_quotes:
            above = cells
    return b"\n".join(lines), mended


def _may_have_dittos(block: bytes, mark: str) -> bool:
    if b'"' not in block:
        return False
    lone_quote = rf'{mark} *"(?:""")? *[\n{mark}]|(?m:^) *"(?:""")? *{mark}'
    all_of_them_close = rf'\A(?:[^"]|"(?:[^"\n{mark} ]|""[^"]| +[^"\n{mark} ])(?:[^"]|"")*"|""[^"])*\z'
    text = pl.Series([block]).cast(pl.String)
    return text.str.contains(lone_quote).item() and not text.str.contains(all_of_them_close).item()
