"""What stands between a table's rows: blank rows, titles, and the header again."""

from itertools import islice

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.tables.reading.cells.dtypes import as_series
from downslope.tables.reading.chunks import Chunk
from downslope.tables.reading.layout.footnotes import TITLE_OR_NOTE
from downslope.tables.reading.layout.header import Layout
from downslope.tables.reading.layout.rows import Row
from downslope.tables.reading.origin import TableStart


def drop_non_data(chunk: Chunk, layout: Layout) -> Chunk:
    suspects = _suspects(chunk, layout.headings)
    if not len(suspects):
        return chunk
    origin = chunk.origin
    lines = chunk.lines[suspects]
    cells = chunk.as_frame()[suspects].select(pl.all().cast(pl.String).fill_null("").str.strip_chars())
    first_cells = cells.to_series(0)
    n_filled = cells.select(pl.sum_horizontal(pl.all() != "")).to_series().to_numpy()
    is_blank = n_filled == 0
    is_lone_word = (n_filled == 1) & first_cells.str.contains(r"\pL").to_numpy() & (cells.width > 1)
    repeats = [_is_same_as(heading, cells) for heading in layout.headings]
    dropped = np.any([is_blank, *repeats], axis=0)

    headers = np.flatnonzero(repeats[0]).tolist() if repeats else []
    for header in headers:  # another table begins
        title = _title_above(header, suspects, is_lone_word, is_blank)
        dropped[title:header] = True
        origin.table_starts.append(TableStart(first_cells[title] if title < header else "", int(lines[title])))

    if 0 in layout.page.value_columns:  # a word alone in a column of values can only be a title
        lone = {i: first_cells[i] for i in np.flatnonzero(is_lone_word & ~dropped).tolist()}
        titles = [i for i, cell in lone.items() if layout.page.split([cell]).words and not cell[0].isdigit()]
        origin.note_rows(TITLE_OR_NOTE, lines[titles], [lone[i] for i in titles])
        dropped[titles] = True

    keep = np.ones(chunk.n_rows, dtype=bool)
    keep[suspects[dropped]] = False
    return chunk.filter(keep)


def _suspects(chunk: Chunk, headings: list[Row]) -> Array:
    """The rows that start as a heading does, or whose second cell is empty. Only these are looked at in full."""
    first, *others = map(as_series, islice(chunk.columns.values(), 2))
    is_suspect = np.zeros(chunk.n_rows, bool)
    if others:  # in a single column, a blank line is a missing value
        second = others[0]
        is_empty = (second.str.strip_chars() == "").fill_null(True) if second.dtype == pl.String else second.is_null()
        is_suspect |= is_empty.to_numpy()
    if first.dtype == pl.String and headings:
        starts = [in_case(row[0]) for row in headings for in_case in (str, str.lower, str.upper, str.title)]
        is_suspect |= first.fill_null("").str.strip_chars().is_in(starts).to_numpy()
    return np.flatnonzero(is_suspect & ~chunk.origin.keep.among(chunk.lines))


def _is_same_as(heading: Row, cells: pl.DataFrame) -> Array:
    same = [pl.nth(i).str.to_lowercase() == cell.lower() for i, cell in enumerate(heading[: cells.width])]
    return cells.select(pl.all_horizontal(same)).to_series().to_numpy()


def _title_above(header: int, suspects: Array, is_lone_word: Array, is_blank: Array) -> int:
    """The topmost lone word with only such rows and blank ones down to the header. The header, if there is none."""
    title = header
    for i in reversed(range(header)):
        if suspects[i] != suspects[i + 1] - 1 or not (is_lone_word[i] or is_blank[i]):
            break
        if is_lone_word[i]:
            title = i
    return title
