"""How one column's cells become numbers. A saved model keeps this for every column that it uses."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.tables.reading.dates import read_dates
from downslope.tables.reading.numbers import missing_codes, read_numbers
from downslope.tables.reading.words import MISSING, NO_NUMBER, TRUTH, is_missing, level_keys

KINDS = {"number": "a number", "date": "a date", "boolean": "true or false", "category": "a known level"}


@dataclass
class Column:
    name: str
    kind: str  # one of KINDS; before a fit, also "empty" or a reason why the column is of no use
    decimal: str = "."
    unit: str = ""
    date_order: str | None = None  # None if no date in the column depends on it
    levels: list[str] = field(default_factory=list)  # in a model, the first is the baseline
    fill: float | None = None  # stands in for a missing value; for a category, a level's position

    def read(self, cells: pl.Series, na: list[str]) -> tuple[Array, Array]:
        """The values, NaN where there is none; and where that is because a cell can't be read."""
        spellings = cells.drop_nulls().unique()
        if spellings.is_empty():
            return np.full(len(cells), np.nan), np.arange(0)
        values = self._values(spellings).cast(pl.Float64)
        missing = is_missing(spellings, MISSING if self.kind == "category" else NO_NUMBER, []) & values.is_null()
        missing |= is_missing(spellings, frozenset(), na)
        if self.kind == "number":
            missing |= values.is_in(missing_codes(na)).fill_null(False)
        # Infinity is no cell's value, so it can carry "unreadable" through the one look-up.
        values = values.fill_null(np.inf).set(missing, None)
        result = cells.replace_strict(spellings, values, default=None, return_dtype=pl.Float64).to_numpy(writable=True)
        unreadable = np.flatnonzero(np.isinf(result))
        result[unreadable] = np.nan
        return result, unreadable

    def _values(self, spellings: pl.Series) -> pl.Series:
        if self.kind == "number":
            return read_numbers(spellings, self.decimal, self.unit)
        if self.kind == "date":
            return read_dates(spellings, self.date_order or "dmy")
        if self.kind == "boolean":
            return level_keys(spellings).replace_strict(TRUTH, default=None)
        keys = level_keys(pl.Series(self.levels, dtype=pl.String))
        return level_keys(spellings).replace_strict(keys, pl.int_range(len(keys), eager=True), default=None)
