"""How one column's cells become numbers. A saved model keeps this for every column that it uses."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.tables.files.records import UNSAVED
from downslope.tables.reading.cells.dates import FIRST_YEAR, read_dates
from downslope.tables.reading.cells.numbers import missing_codes, read_numbers, without_flags
from downslope.tables.reading.cells.words import MISSING, NO_LEVEL, NO_NUMBER, TRUTH, WORD, is_missing, level_key

KINDS = {"number": "a number", "date": "a date", "boolean": "true or false", "category": "a known level"}
# What a column is, if it is of no use:
EMPTY = "empty"
IDENTIFIER = "an identifier"
FREE_TEXT = "free text"
NESTED = "made of lists or objects"
AMBIGUOUS = "unreadable without more options"
SAVED_INDEX = "a saved index"
UNREADABLE = np.inf  # no cell's value


@dataclass
class Column:
    name: str
    kind: str  # one of KINDS; before a fit, also "empty" or a reason why the column is of no use
    decimal: str | None = None  # None if no number in the column has a mark
    unit: str = ""
    date_order: str | None = None  # None if no date in the column depends on it
    levels: list[str] = field(default_factory=list)  # in a model, the first is the baseline
    fill: float | None = None  # stands in for a missing value; for a category, a level's position
    shortest_word: int = WORD  # from this length on, letter case doesn't split a level; 0 if it always does
    exact: bool = False  # whether every spelling is a level of its own, even NA
    first_year: int | None = None  # of the hundred that a year of two digits may mean, where that was in doubt
    fractions: bool | None = None  # whether the fitted numbers lay within ±1, and so may be percentages over 100
    flags: list[str] = field(default_factory=list)  # marks after a number that are no part of it, as in 53 b
    #: For this table's numbers without their unit, and with it.
    scales: tuple[float, float] = field(default=(1, 1), metadata=UNSAVED)

    def read(self, spellings: pl.Series, na: list[str]) -> Array:
        """The value of each spelling, or its level's position: NaN if it means missing, and else UNREADABLE."""
        if self.kind == "category":
            return self._positions(spellings.to_list(), na)
        marked_missing = is_missing(spellings.to_list(), frozenset(), na) if na else False
        if self.kind == "number":
            spellings = without_flags(spellings, self.flags)
            found = read_numbers(spellings, self.decimal or ".", self.unit, self.scales)
        elif self.kind == "date":
            found = read_dates(spellings, self.date_order or "dmy", self.first_year or FIRST_YEAR)
        else:
            found = pl.Series([TRUTH.get(level_key(cell)) for cell in spellings.to_list()], dtype=pl.Float64)
        values = found.to_numpy().astype(float)
        unread = found.is_null()
        means_missing = is_missing(spellings.filter(unread).to_list(), NO_NUMBER, [])
        values[unread.to_numpy()] = np.where(means_missing, np.nan, UNREADABLE)
        values[marked_missing] = np.nan
        if na and self.kind == "number":
            values[np.isin(values, missing_codes(na))] = np.nan
        return values

    def places_of(self, spellings: list[str]) -> Array:
        """The position of each among the levels, letter for letter, or -1."""
        return np.arange(len(spellings)) if spellings == self.levels else _look_up(spellings, self._by_spelling)

    def _positions(self, spellings: list[str], na: list[str]) -> Array:
        positions = self.places_of(spellings).astype(float)
        if len(unknown := np.flatnonzero(positions < 0)):  # a level's own spelling comes first, and then any other
            cells = [spellings[i] for i in unknown.tolist()]
            others = _look_up(list(map(self._key, cells)), self._by_key)
            others = np.where(others < 0, UNREADABLE, others)
            if self.exact:
                others[[not cell.strip() for cell in cells]] = np.nan
            else:
                others[is_missing(cells, NO_LEVEL.difference(self.levels), [], any_case=False)] = np.nan
                others[is_missing(cells, MISSING, []) & np.isinf(others)] = np.nan
            positions[unknown] = others
        if na and not self.exact:
            positions[is_missing(spellings, frozenset(), na)] = np.nan
        return positions

    def _key(self, cell: str) -> str:
        return cell.strip() if self.exact else level_key(cell, self.shortest_word)

    @cached_property
    def _by_spelling(self) -> dict[str, int]:
        return _unique_positions(self.levels)

    @cached_property
    def _by_key(self) -> dict[str, int]:
        return _unique_positions(list(map(self._key, self.levels)))


def _unique_positions(keys: list[str]) -> dict[str, int]:
    """A key that several share finds none of them."""
    positions = dict(zip(keys, range(len(keys)), strict=True))
    if len(positions) == len(keys):
        return positions
    return {key: positions[key] for key, n in Counter(keys).items() if n == 1}


def _look_up(keys: list[str], positions: dict[str, int]) -> Array:
    return np.fromiter(map(positions.get, keys, repeat(-1)), int, len(keys))
