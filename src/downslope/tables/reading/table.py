"""One pass over a source gives a table of numbers.

Plain numbers are converted as they come. Any other cells wait on a shelf until the whole column has settled how to
read them, because the first rows may not show that 01/02/2024 is in February.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import compress, groupby

import numpy as np
import polars as pl

from downslope.errors import InputError
from downslope.rows.disk import Shelf
from downslope.tables.limits import MAX_CELL
from downslope.tables.reading.columns import KINDS, Column
from downslope.tables.reading.dates import ORDERS
from downslope.tables.reading.levels import EMPTY, add_tallies, as_category, tally_of
from downslope.tables.reading.names import Names
from downslope.tables.reading.numbers import missing_codes
from downslope.tables.reading.parts import Part
from downslope.tables.reading.pieces import Origin, Piece
from downslope.tables.reading.sources import Source
from downslope.tables.reading.survey import Survey, decimal_shown_by
from downslope.tables.reading.totals import FOOT, Totals, foot_words, sounds_like_total
from downslope.tables.wording import count, listing, quoted

NESTED = "made of lists or objects"


@dataclass
class Request:
    """Which columns to read, by the table's own names, and what is known of them."""

    names: list[str]
    target: str | None = None
    categorical: list[str] = field(default_factory=list)
    known: dict[str, Column] = field(default_factory=dict)  # how a model's own table was read
    known_separator: str | None = None
    keep_all_text: bool = False
    predicting: bool = False  # then a row is taken for totals only if it says so and adds up


class Table:
    def __init__(self, source: Source, shelf: Shelf, choose: Callable[[Names], Request]) -> None:
        self.source, self.shelf, self.reading = source, shelf, source.reading
        self.as_text: set[str] = set()
        self._choose, self._missing_codes = choose, missing_codes(self.reading.na)
        self._read()
        if misjudged := {name for name, column in self.columns.items() if self._misjudged(column)}:
            self.as_text = misjudged
            self._read()
        self._convert_all()
        self._note_mixed_marks()
        self.notes = [note for origin in self.origins for note in origin.all_notes()] + self.doubts

    def _convert_all(self) -> None:
        for part in self.parts:
            self._convert(part)
        numeric = [name for name, column in self.columns.items() if column.kind == "number"]
        for key, parts in groupby(self.parts, lambda part: id(part.origin)):
            Totals(list(parts), numeric, self._foot_words[key], self.request.predicting).set_roles(self.shelf)

    def _note_mixed_marks(self) -> None:
        numeric = [survey for survey in self.surveys.values() if self.columns[survey.name].kind == "number"]
        point, comma = ([survey.name for survey in numeric if survey.shown_decimal() == mark] for mark in ".,")
        if point and comma and not self.reading.decimal:
            self.doubts.append(f"The decimal mark is a point in {listing(point)}, but a comma in {listing(comma)}.")

    def _misjudged(self, column: Column) -> bool:
        """Whether later pieces showed that what looked like plain numbers is something else."""
        survey = self.surveys[column.name]
        marks_matter = "number" in survey.doubts or survey.n_numbers(".") != survey.n_numbers(",")
        return survey.read_early and (column.kind != "number" or (column.decimal == "," and marks_matter))

    def _read(self) -> None:
        self._parse_all()
        self._marks = cache(lambda: decimal_shown_by(self._first_rows, list(self.surveys.values()), self.reading))
        self.columns = {name: self._settle(survey) for name, survey in self.surveys.items()}

    def _parse_all(self) -> None:
        self.parts: list[Part] = []
        self.origins: list[Origin] = []
        self.doubts: list[str] = []  # notes on values that could have been read another way
        self._foot_words: dict[int, list[bool]] = {}
        self._first_rows = pl.DataFrame()
        self.source.plain.clear()
        for piece in self.source.pieces():
            if not self.origins:
                self._begin(piece)
            if not self.origins or piece.origin is not self.origins[-1]:
                self.origins.append(piece.origin)
            if piece.frame.height:
                self.parts.append(self._parse(piece))

    def _begin(self, piece: Piece) -> None:
        self.names = Names(piece.frame.columns, piece.origin)
        self.request = self._choose(self.names)
        self.surveys = {name: Survey(name, self.reading) for name in self.request.names}
        self._nested = {name for name, dtype in piece.frame.schema.items() if _is_nested(dtype)}
        self.as_text |= {name for name, known in self.request.known.items() if known.kind != "number"}
        self.as_text |= set(self.request.categorical)

    def _parse(self, piece: Piece) -> Part:
        frame, lines = piece.frame, piece.lines
        runs_on = lines[-1] - lines[0] == len(lines) - 1
        part = Part(piece.origin, frame.height, int(lines[0]) if runs_on else self.shelf.put(lines), lone=piece.lone)
        part.last_starts = _as_text(frame.to_series(0).tail(FOOT)).fill_null("").to_list()
        if self._first_rows.is_empty() and piece.origin.separator:
            self._first_rows = frame[np.arange(min(frame.height, 500))]

        def place(row: int) -> str:
            return piece.origin.place(lines[row])

        cells = {series.name: _simplified(series) for series in frame if series.name not in self._nested}
        self._keep_plain([cells[n] for n in self.surveys if n in cells and n not in self.as_text], part, place)
        if not self.request.keep_all_text:
            self.source.plain |= {n: s.plain_type() if n in part.values else pl.String for n, s in self.surveys.items()}

        texts = []
        for name, series in cells.items():
            if name not in part.values and (name in self.surveys or series.dtype == pl.String):
                texts.append(series := series.cast(pl.String))
                _check_length(series, place)
                if name in self.surveys and not self._is_category(name):
                    self.surveys[name].add(series, place)
            if name in self.surveys and name not in part.values and not self.request.keep_all_text:
                part.keep_text(series, self.shelf)
        for series in frame if self.request.keep_all_text else []:
            part.keep_text(_as_text(series), self.shelf)
        if (labels := sounds_like_total(texts)) is not None:
            part.labels = self.shelf.put(labels)
        earlier = self._foot_words.get(id(piece.origin), [])
        self._foot_words[id(piece.origin)] = (earlier + foot_words(texts, frame.height))[-FOOT:]
        return part

    def _keep_plain(self, columns: list[pl.Series], part: Part, place: Callable[[int], str]) -> None:
        """Those of the columns that are plain numbers in this part."""
        numbers = pl.DataFrame(columns).cast(pl.Float64, strict=False)  # all at once, on all cores
        matrix = numbers.to_numpy(writable=True).T
        plain = [
            not infinite and self.surveys[cells.name].votes_as_plain(cells, values, place)
            for cells, values, infinite in zip(columns, numbers, np.isinf(matrix).any(axis=1), strict=True)
        ]
        if any(plain):
            matrix = matrix if all(plain) else matrix[plain]
            for code in self._missing_codes:
                matrix[matrix == code] = np.nan
            part.keep_values(list(compress(numbers.columns, plain)), matrix, self.shelf)

    def _is_category(self, name: str) -> bool:
        known = self.request.known.get(name)
        return name in self.request.categorical or (known is not None and known.kind in ("category", "boolean"))

    def _settle(self, survey: Survey) -> Column:
        name, known = survey.name, self.request.known.get(survey.name)
        if name in self._nested:
            return Column(name, NESTED)
        if known and self._is_category(name):
            return known
        kind = "category" if self._is_category(name) else known.kind if known else survey.kind()
        if kind == "number":
            return survey.as_number(self.doubts, lambda: self._decimal_of_file(survey.name, known), known)
        if kind == "date":
            return survey.as_date(self.doubts, known)
        asked_for, is_target = name in self.request.categorical, name == self.request.target
        column = as_category(name, self._spellings(name), self.reading.na, asked_for, is_target, self.doubts)
        if column.kind == "category" and len(survey.some_numbers) > 1 and len(survey.some_words) == 1:
            word = quoted(min(survey.some_words).strip())
            self.doubts.append(f"{name} is a category: most of it is {word}. If that means missing, add --na {word}.")
        return column

    def _spellings(self, name: str) -> pl.DataFrame:
        return add_tallies(tally_of(part.text(name)) for part in self.parts if name in part.texts)

    def _decimal_of_file(self, name: str, known: Column | None) -> str | None:
        """For a column such as 1.234, 2.500, which reads both ways."""
        separator = self.origins[0].separator
        if separator and len(self._marks()) == 1:
            return min(self._marks())
        if self.origins[0].is_sheet and self.surveys[name].ends_in_zero:
            return None  # a sheet's own numbers never end as 2.500 does: these cells are text
        if known and separator and separator == self.request.known_separator:
            return known.decimal
        return None if separator == ";" else "."

    def _convert(self, part: Part) -> None:
        waiting = [c for c in self.columns.values() if c.name not in part.values and c.kind in (*KINDS, EMPTY)]
        matrix = np.full((len(waiting), part.n_rows), np.nan)
        for row, column in zip(matrix, waiting, strict=True):
            if column.kind != EMPTY:
                row[:], unreadable = column.read(part.text(column.name), self.reading.na)
                if len(unreadable):
                    part.unreadable[column.name] = self.shelf.put(unreadable)
        if waiting:
            part.keep_values([column.name for column in waiting], matrix, self.shelf)

    def unreadable(self, name: str) -> Iterator[tuple[Part, np.ndarray]]:
        """Positions of the column's cells that can't be read, in rows of data."""
        for part in self.parts:
            if name in part.unreadable:
                rows = part.unreadable[name].load()
                if len(rows := rows[part.is_data()[rows]]):
                    yield part, rows

    def refuse_strays(self, names: list[str]) -> None:
        for name in names:
            for part, rows in self.unreadable(name):
                column, cell = self.columns[name], part.text(name)[int(rows[0])].strip()
                what = KINDS[column.kind] + (f" in {column.unit}" if column.unit else "")
                if column.kind == "number" and (column.decimal == "," or "," in cell):
                    what += f" with {quoted(column.decimal)} as its decimal mark"
                if column.date_order:
                    what += f" with the {ORDERS[column.date_order]} first"
                others = sum(len(rows) for _, rows in self.unreadable(name)) - 1
                ways = "" if self.request.known else ", --categorical if the column is a category, or --ignore it"
                raise InputError(
                    f"{name} holds {quoted(cell)} on {part.origin.place(part.lines()[rows[0]])}, which is not {what}"
                    + (f" (and {count(others, 'more such cell')})" if others else "")
                    + f". Correct it, or use --na {quoted(cell)} if it means a missing value{ways}."
                )


def _is_nested(dtype: pl.DataType) -> bool:
    return dtype.is_nested() or dtype in (pl.Object, pl.Binary)


def _simplified(cells: pl.Series) -> pl.Series:
    """As numbers or as text."""
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 86_400e6  # days, like a date
    return cells if cells.dtype.is_numeric() else cells.cast(pl.String)


def _as_text(cells: pl.Series) -> pl.Series:
    if _is_nested(cells.dtype):
        return pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
    return _simplified(cells).cast(pl.String)


def _check_length(cells: pl.Series, place: Callable[[int], str]) -> None:
    if (cells.str.len_bytes() > MAX_CELL).any() and (long := cells.str.len_chars() > MAX_CELL).any():
        where = place(long.arg_true()[0])
        raise InputError(f"The cell of {cells.name} on {where} is longer than the limit of {MAX_CELL:,} characters.")
