"""Stored spellings as numbers and levels. Each spelling is read once, and each cell looks its value up."""

from dataclasses import replace

import numpy as np

from downslope.rows.disk import Shelf
from downslope.tables.reading.cells.dtypes import code_type, recoded
from downslope.tables.reading.columns import EMPTY, KINDS, Column
from downslope.tables.reading.parts import Part


def converted(part: Part, columns: dict[str, Column], na: list[str], shelf: Shelf) -> Part:
    """With values for every column that can have them."""
    if not part.spelled:
        return part
    part = replace(part, values=dict(part.values), unreadable={})
    numbers = {}
    for name, column in columns.items():
        if name in part.values or column.kind not in (*KINDS, EMPTY):
            continue
        spellings, codes = part.spellings(name)
        values = np.full(len(spellings), np.nan) if column.kind == EMPTY else column.read(spellings, na)
        if not np.isfinite(values).all():
            part.origin.note_missing(name, spellings.filter(np.isnan(values)).str.strip_chars())
            is_unreadable = np.isinf(values)
            if is_unreadable.any():
                part.unreadable[name] = shelf.put(np.flatnonzero(np.append(is_unreadable, False)[codes]))
            values[~np.isfinite(values)] = -1 if column.kind == "category" else np.nan
        if column.kind == "category":
            part.keep_codes(name, recoded(codes, values, code_type(len(column.levels))), shelf)
        else:
            numbers[name] = np.append(values, np.nan).take(codes)  # the last is for the code -1
    part.keep_numbers(numbers, shelf)
    return part
