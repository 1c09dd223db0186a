"""How one column's cells become numbers. A saved model keeps this for every column that it uses."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.tables.reading.dates import FIRST_YEAR, read_dates
from downslope.tables.reading.numbers import missing_codes, read_numbers
from downslope.tables.reading.words import MISSING, NO_LEVEL, NO_NUMBER, TRUTH, WORD, is_missing, level_keys

KINDS = {"number": "a number", "date": "a date", "boolean": "true or false", "category": "a known level"}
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
    scales: tuple[float, float] = (1, 1)  # for this table's numbers without their unit, and with it; never saved

    def read(self, spellings: pl.Series, na: list[str]) -> Array:
        """The value of each spelling, or its level's position: NaN if it means missing, and else UNREADABLE."""
        if self.kind == "category":
            return self._positions(spellings, na)
        if self.kind == "number":
            values = read_numbers(spellings, self.decimal or ".", self.unit, self.scales)
        elif self.kind == "date":
            values = read_dates(spellings, self.date_order or "dmy", self.first_year or FIRST_YEAR)
        else:
            values = level_keys(spellings).replace_strict(TRUTH, default=None, return_dtype=pl.Float64)
        missing = (is_missing(spellings, NO_NUMBER, []) & values.is_null()) | is_missing(spellings, frozenset(), na)
        if self.kind == "number" and na:
            missing |= values.is_in(missing_codes(na)).fill_null(False)
        return np.where(missing.to_numpy(), np.nan, values.fill_null(UNREADABLE).to_numpy())

    def _positions(self, spellings: pl.Series, na: list[str]) -> Array:
        levels = pl.Series(self.levels, dtype=pl.String)
        positions = _look_up(spellings, levels)
        if np.isinf(positions).any():  # a level's own spelling comes first, and then any other of it
            if self.exact:
                bare = spellings.str.strip_chars()
                others = np.where((bare == "").to_numpy(), np.nan, _look_up(bare, levels.str.strip_chars()))
            else:
                others = _look_up(*(level_keys(each, self.shortest_word) for each in (spellings, levels)))
                words = NO_LEVEL.difference(self.levels)
                others[is_missing(spellings, words, [], any_case=False).to_numpy()] = np.nan
                others[is_missing(spellings, MISSING, []).to_numpy() & np.isinf(others)] = np.nan
            positions = np.where(np.isinf(positions), others, positions)
        if na and not self.exact:
            positions[is_missing(spellings, frozenset(), na).to_numpy()] = np.nan
        return positions


def _look_up(keys: pl.Series, known: pl.Series) -> Array:
    """A key that several share finds none of them."""
    own = known.is_unique()
    found = keys.replace_strict(known.filter(own), own.arg_true(), default=UNREADABLE, return_dtype=pl.Float64)
    return found.to_numpy(writable=True)
