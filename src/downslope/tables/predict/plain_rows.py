"""A few rows in a dict, or in a list of records, read without the machinery for tables: a web service's request.

Only cells that leave nothing to settle or to report are read here. For anything else there is no answer, and the
general reader takes the table.
"""

import datetime
import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.rows import Block
from downslope.tables.design.encoding import Design
from downslope.tables.reading.cells.labels import labels_in
from downslope.tables.reading.cells.numbers import missing_codes
from downslope.tables.reading.columns import Column
from downslope.tables.reading.names import name_key

MOST_CELLS = 5_000  # with more, the general reader is as quick
LARGEST = 2**53  # of the whole numbers that a float holds exactly
CELLS = {str, int, float, bool, datetime.date, type(None), np.float64}
ISO_DATE = re.compile(r"(?:19|20)[0-9]{2}-[0-9]{2}-[0-9]{2}")
EPOCH = datetime.date(1970, 1, 1)
CellReader = Callable[[Any], float]


class PlainRowReader:
    """Knows a design's columns, so that reading a cell is one look-up."""

    def __init__(self, design: Design, limits: tuple[Array, Array] | None = None) -> None:
        """A feature beyond its `limits` gets a warning."""
        self.design = design
        ends = [] if limits is None else enumerate(zip(*(end.tolist() for end in limits), strict=True))
        self.limits = [(j, low, high) for j, (low, high) in ends if low <= high]
        self.columns = [*design.features, *filter(None, [design.exposure])]
        self.readers = [_reader(column, design.na) for column in self.columns]
        self.names = {column.name for column in self.columns}
        self.keys = set(map(name_key, self.names))

    def block(self, table: object) -> Block | None:
        given = _by_column(table)
        if given is None or len(given) * len(next(iter(given.values()))) > MOST_CELLS:
            return None
        if not all(map(_is_of_one_type, given.values())) or not self._can_ignore_others(given):
            return None
        if self.design.keeps_gaps and any(None in cells for cells in given.values()):
            return None
        try:
            values = [_values(c, read, given[c.name]) for c, read in zip(self.columns, self.readers, strict=True)]
        except (KeyError, ValueError):
            return None
        if any(not low <= value <= high for j, low, high in self.limits for value in values[j].tolist()):
            return None
        exposure = values.pop() if self.design.exposure else None
        if exposure is not None and exposure.min() <= 0:
            return None
        if self.design.fallible and self.design.unusable(values).any():
            return None
        return Block(self.design.matrix(values), offset=None if exposure is None else np.log(exposure))

    def _can_ignore_others(self, given: dict[str, list[Any]]) -> bool:
        """A column that the model doesn't use may be a twin of one that it does, or mark a row as a total of two."""
        others = given.keys() - self.names
        if any(type(name) is not str or not name.strip() or name_key(name) in self.keys for name in others):
            return False
        texts = [cell for name in others if len(given[name]) > 2 for cell in given[name] if type(cell) is str]
        return not texts or labels_in(pl.Series(texts)) is None


def _by_column(table: object) -> dict[str, list[Any]] | None:
    if type(table) is list and table and all(type(row) is dict and row.keys() == table[0].keys() for row in table):
        return {name: [row[name] for row in table] for name in table[0]} or None
    if type(table) is not dict or not table:
        return None
    if not any(type(cells) is list for cells in table.values()):
        return {name: [cell] for name, cell in table.items()}
    lengths = {len(cells) if type(cells) is list else 0 for cells in table.values()}
    return table if len(lengths) == 1 and lengths != {0} else None


def _is_of_one_type(cells: list[Any]) -> bool:
    types = set(map(type, cells)) - {type(None)}
    if int in types and any(type(cell) is int and abs(cell) > LARGEST for cell in cells):
        return False
    return types <= CELLS and (len(types) < 2 or types == {int, float})


def _values(column: Column, read: CellReader, cells: list[Any]) -> Array:
    if column.fill is None and None in cells:
        raise ValueError
    return np.array(
        [column.fill if cell is None else read(cell) for cell in cells], np.int32 if column.levels else float
    )


def _reader(column: Column, na: list[str]) -> CellReader:
    """It raises KeyError or ValueError for a cell that it can't vouch for."""
    if column.kind == "date":
        return _refuse if na else _days
    if column.kind == "number":
        return _refuse if column.unit == "%" else partial(_number, missing_codes(na))
    spellings = column.levels or ["true", "false"]
    values = column.read(pl.Series(spellings), na).tolist()
    known = {spelling: value for spelling, value in zip(spellings, values, strict=True) if math.isfinite(value)}
    return partial(_word, known)


def _number(missing: list[float], cell: Any) -> float:
    plain = type(cell) in (int, float, np.float64) and math.isfinite(cell) and cell not in missing
    return cell if plain else _refuse(cell)


def _word(known: dict[str, float], cell: Any) -> float:
    return known[str(cell).lower() if type(cell) in (int, bool) else cell]


def _days(cell: Any) -> float:
    day = datetime.date.fromisoformat(cell) if type(cell) is str and ISO_DATE.fullmatch(cell) else cell
    return (day - EPOCH).days if type(day) is datetime.date else _refuse(cell)


def _refuse(cell: Any) -> float:
    raise ValueError
