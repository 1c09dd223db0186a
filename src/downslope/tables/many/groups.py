"""A table's rows by group, each group as a small table of its own."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from downslope.arrays import Array
from downslope.rows.disk import Shelf
from downslope.tables.reading.parts import Part, StoredText
from downslope.tables.reading.table import Table


def rows_by_level(part: Part, name: str) -> Iterator[tuple[int, Array]]:
    """Each level's position with its rows of data, in their order. Rows with no level come first, under -1."""
    rows = np.flatnonzero(part.is_data())
    codes = part.stored(name)[rows]
    order = np.argsort(codes, kind="stable")
    levels, starts = np.unique(codes[order], return_index=True)
    return zip(levels.tolist(), np.split(rows[order], starts[1:]), strict=False)


def table_of(table: Table, members: list[tuple[Part, Array]]) -> Table:
    """These rows of these parts, in memory."""
    shelf = Shelf(np.inf)
    return replace(table, parts=[_taken(part, rows, shelf) for part, rows in members], shelf=shelf)


def _taken(part: Part, rows: Array, shelf: Shelf) -> Part:
    first = part.line_numbers
    piece = Part(part.origin, len(rows), shelf.put(first + rows if isinstance(first, int) else part.lines()[rows]))
    numbers = {}
    for name in part.values:
        values = part.stored(name)[rows]
        if values.dtype.kind == "f":
            numbers[name] = values
        else:
            piece.keep_codes(name, values, shelf)
    piece.keep_numbers(numbers, shelf)
    for name, unreadable in part.unreadable.items():
        if len(own := np.flatnonzero(np.isin(rows, unreadable.load()))):
            spelled = part.spelled[name]
            piece.unreadable[name] = shelf.put(own)
            piece.spelled[name] = StoredText(spelled.spellings, shelf.put(spelled.codes.load()[rows]))
    return piece
