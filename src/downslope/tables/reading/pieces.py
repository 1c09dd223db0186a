"""What every kind of source is given, and what it hands on."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.settings import check_count
from downslope.tables.reading.dates import ORDERS
from downslope.tables.wording import count

FIRST_PIECE = 1_000_000  # bytes of text; the layout is worked out from these
PIECE = 16_000_000
PIECE_CELLS = 2_000_000  # where a source is cut by rows
SKIPPED_NOTE = "Skipped {}: a title or a note, not data."


@dataclass
class Reading:
    """What the user says about a file, where the file itself can't."""

    na: Any = ()
    decimal: str | None = None
    date_order: str | None = None
    header_row: int | None = None  # 0 for none
    sheet: str | None = None

    def __post_init__(self) -> None:
        given = self.na if isinstance(self.na, list | tuple | set) else [] if self.na is None else [self.na]
        self.na = [str(value).strip() for value in given]
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, *ORDERS):
            raise InputError(f"--date-order must be dmy, mdy or ymd, not {self.date_order!r}.")
        check_count("--header-row", self.header_row, least=0)


@dataclass
class Origin:
    """One file, sheet or data frame, and what reading it brought to light."""

    name: str
    counts_in: str = "row"  # or "line"
    one_of_many: bool = False
    separator: str | None = None
    is_sheet: bool = False
    unnamed: list[str] = field(default_factory=list)  # columns with a blank where the header names the others
    notes: list[str] = field(default_factory=list)
    oddities: Counter[str] = field(default_factory=Counter)
    first_seen: dict[str, int] = field(default_factory=dict)

    def place(self, line: int) -> str:
        return f"{self.counts_in} {line}" + (f" of {self.name}" if self.one_of_many else "")

    def noticed(self, sentence: str, lines: Array | list[int]) -> None:
        """Count rows of one kind. `sentence` has {} where their number and place go."""
        if len(lines):
            self.oddities[sentence] += len(lines)
            self.first_seen.setdefault(sentence, int(lines[0]))

    def all_notes(self) -> list[str]:
        def where(sentence: str) -> str:
            place, n = self.place(self.first_seen[sentence]), self.oddities[sentence]
            return place if n == 1 else f"{count(n, 'row')}, from {place}"

        return self.notes + [sentence.format(where(sentence)) for sentence in self.oddities]


@dataclass
class Piece:
    """Consecutive rows of a table, their cells as the source holds them."""

    frame: pl.DataFrame
    lines: Array  # where each row starts in its origin, counted from 1
    origin: Origin
    lone: Array | None = None  # positions of rows that hold one text and nothing else, as a footnote does
