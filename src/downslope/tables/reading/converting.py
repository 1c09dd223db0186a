"""Stored spellings as numbers and levels. Each spelling is read once, and each cell looks its value up."""

from dataclasses import replace

import numpy as np

from downslope.rows.disk import Shelf
from downslope.tables.reading.cells.dtypes import code_type, recoded
from downslope.tables.reading.columns import EMPTY, KINDS, Column
from downslope.tables.reading.parts import Part


def converted(part: Part, columns: dict[str, Column], na: list[str], shelf: Shelf) -> Part:
    """With values for every column that can have them."""
    part = replace(part, values=dict(part.values), unreadable={})
    numbers = {}
    for name, column in columns.items():
        if name in part.values or column.kind not in (*KINDS, EMPTY):
            continue
        spellings, codes = part.spellings(name)
        values = np.full(len(spellings), np.nan) if column.kind == EMPTY else column.read(spellings, na)
        if np.isnan(values).any():
            part.origin.note_missing(name, spellings.filter(np.isnan(values)).str.strip_chars())
        values = np.append(values, np.nan)  # for the code -1
        is_unreadable = np.isinf(values)
        if is_unreadable.any():
            part.unreadable[name] = shelf.put(np.flatnonzero(is_unreadable[codes]))
            values[is_unreadable] = np.nan
        if column.kind == "category":
            positions = np.nan_to_num(values[:-1], nan=-1)
            part.keep_codes(name, recoded(codes, positions, code_type(len(column.levels))), shelf)
        else:
            numbers[name] = values.take(codes)
    if numbers:
        first, *others = numbers.values()
        part.keep_values(list(numbers), np.array([first, *others]) if others else first[None], shelf)
    return part
