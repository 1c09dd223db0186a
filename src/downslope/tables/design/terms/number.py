"""A column's own numbers, and the parts of a date."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.tables.design.terms.base import Cells, Quantity

DATE_PARTS = ("year", "month", "weekday", "hour")
_SPELLED = {
    "month": "January February March April May June July August September October November December",
    "weekday": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
}


@dataclass(frozen=True)
class _OfOneColumn(Quantity):
    label: str
    column: str

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.column,)

    def values(self, cells: Cells) -> Array:
        return cells[self.column]


@dataclass(frozen=True)
class Number(_OfOneColumn):
    """As it is."""


@dataclass(frozen=True)
class Position(_OfOneColumn):
    """Of each row's level, for a model that reads a category itself; -1 for one that is unknown."""


@dataclass(frozen=True)
class DatePart(_OfOneColumn):
    """Months count from 1 for January, weekdays from 1 for Monday, and hours from 0."""

    part: str

    def __post_init__(self) -> None:
        if self.part not in DATE_PARTS:
            raise ValueError(f"a date has no part {self.part}")

    @property
    def clocks(self) -> tuple[str, ...]:
        return self.inputs

    @property
    def own_cells(self) -> str:
        """The key under which its values may be given apart from the dates, to ask what this part does alone."""
        return f"{self.column}\0{self.part}"

    def values(self, cells: Cells) -> Array:
        if self.own_cells in cells:
            return cells[self.own_cells]
        since_1970 = cells[self.column]
        known = ~np.isnan(since_1970)
        # A day's fraction can fall a rounding error short of the full hour.
        hours = np.floor(np.where(known, since_1970, 0) * 24 + 1e-8).astype(np.int64)
        days = hours // 24
        if self.part in ("hour", "weekday"):
            part = hours - 24 * days if self.part == "hour" else days + 4 - (days + 3) // 7 * 7
        else:
            months = _months_since_1970(days)
            part = months // 12 + 1970 if self.part == "year" else months % 12 + 1
        return np.where(known, part, np.nan)

    def spell(self, value: float) -> str:
        return _SPELLED[self.part].split()[int(value) - 1] if self.part in _SPELLED else super().spell(value)


def _months_since_1970(days: Array) -> Array:
    """The calendar is slow, so where days repeat, each is looked up once."""
    if len(days) > 1 and np.ptp(days) + 1 < len(days):
        return _months_since_1970(np.arange(first := days.min(), days.max() + 1))[days - first]
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
