"""What one pass over a source has found."""

from dataclasses import dataclass

import polars as pl

from downslope.tables.reading.inference.levels import add_tallies
from downslope.tables.reading.inference.profile import Profile
from downslope.tables.reading.names import Names
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.parts import Part
from downslope.tables.reading.request import Request
from downslope.tables.reading.sources import Source


@dataclass
class Scan:
    source: Source
    names: Names  # of all columns
    request: Request
    profiles: dict[str, Profile]  # of the requested ones
    origins: list[Origin]
    parts: list[Part]
    first_rows: list[pl.Series]  # of delimited text, whose other columns may show the decimal mark

    def tally(self, name: str) -> pl.DataFrame:
        """Each `spelling` of a column, and its `count`."""
        return add_tallies(part.tally(name) for part in self.parts if name in part.spelled)
