"""From a database's typed columns to the numbers and the positions of levels that terms read."""

import json
import re
from typing import NamedTuple

import polars as pl

from downslope.tables.design.encoding import MISSING_LEVEL, Design
from downslope.tables.reading.cells.numbers import missing_codes
from downslope.tables.reading.cells.words import MISSING, NO_NUMBER, TRUTH, level_key
from downslope.tables.reading.columns import UNREADABLE, Column
from downslope.tables.sql.query import Query
from downslope.tables.sql.values import FALSE, NULL, Value, call, case, look_up, whole

UNSEEN = -1  # a level's position
OTHER_SPACES = "\t\n\r\N{NO-BREAK SPACE}"
JULIAN_1970, SECONDS_IN_A_DAY = 2_440_587.5, 86_400


class Cell(NamedTuple):
    value: Value  # NULL if it is missing or unreadable
    is_missing: Value


class Inputs:
    """It notes each column that is read, and what a row needs of it to get a prediction."""

    def __init__(self, query: Query, design: Design) -> None:
        self.query, self.design = query, design
        self.conditions: list[Value] = []
        self._read: dict[str, tuple[Column, Cell]] = {}

    def required(self, column: Column) -> Value:
        """With its fill. In a model that keeps gaps, a missing number stays NULL."""
        (value, is_missing), fill = self._reading(column), column.fill
        is_category, keeps_gaps = column.kind == "category", self.design.keeps_gaps
        if fill is not None and keeps_gaps and not is_category:
            self.conditions.append(is_missing | ~value.is_null())
            return value
        if fill is not None:
            if keeps_gaps and not column.levels[int(fill)].startswith(MISSING_LEVEL):
                fill = UNSEEN
            filled = case((is_missing, whole(int(fill)) if is_category else fill), otherwise=value)
            value = self.query.step(filled, column.name)
        self.conditions.append(value > whole(UNSEEN) if is_category and not keeps_gaps else ~value.is_null())
        return value

    def optional(self, column: Column) -> Value:
        return self._reading(column).value

    def expectations(self) -> list[str]:
        """A line for each column that was read."""
        dates = "DATE, or TIMESTAMP" if self.query.dialect.is_typed else "text such as 2026-01-31 or 2026-01-31 09:30,"
        types = {
            "number": "a number",
            "boolean": "BOOLEAN, 0 and 1, or yes and no",
            "category": "text",
            "date": f"{dates} with no time zone",
        }
        lines = []
        for column, _ in self._read.values():
            unit = f", in {_as_text(column.unit)}" if column.unit else ""
            lines.append(f"  {_as_text(column.name)}: {types[column.kind]}{unit}")
        return lines

    def _reading(self, column: Column) -> Cell:
        if column.name not in self._read:
            read = {"number": self._number, "date": self._date, "boolean": self._boolean, "category": self._position}
            self._read[column.name] = column, read[column.kind](column, self.query.cell(column.name))
        return self._read[column.name][1]

    def _number(self, column: Column, cell: Value) -> Cell:
        query, number = self.query, cell.cast("double")
        is_coded = number.is_among(missing_codes(self.design.na))
        is_number = query.is_finite(number)
        if query.dialect.nan is None:  # any text is cast to 0, so see whether the cast changed it
            is_number, is_missing = is_number & cell.equals(number), self._is_blank(cell)
            is_missing |= is_coded & is_number
        else:
            is_missing = cell.is_null() | number.equals(query.dialect.nan) | is_coded
        return self._steps(column, case((is_number & ~is_coded, number)), is_missing)

    def _date(self, column: Column, cell: Value) -> Cell:
        """In days since 1970."""
        if self.query.dialect.is_typed:
            days = call("DATE_PART", "epoch", cell) / SECONDS_IN_A_DAY
            return self._steps(column, case((self.query.is_finite(days), days)), cell.is_null())
        milliseconds = call("ROUND", (call("JULIANDAY", cell) - JULIAN_1970) * (1000 * SECONDS_IN_A_DAY))
        is_date = call("SUBSTR", cell, whole(5), whole(1)).equals("-")  # JULIANDAY takes any number too
        return self._steps(column, case((is_date, milliseconds / (1000 * SECONDS_IN_A_DAY))), self._is_blank(cell))

    def _boolean(self, column: Column, cell: Value) -> Cell:
        word = call("LOWER", call("TRIM", cell.cast("text")))
        truth = look_up(word, [*TRUTH.items(), ("1.0", 1), ("0.0", 0)]).cast("double")
        marks = [mark.lower() for mark in self.design.na]
        is_missing = cell.is_null() | word.is_among(sorted({*NO_NUMBER, *marks}))
        return self._steps(column, case((word.is_among(marks), NULL), otherwise=truth), is_missing)

    def _position(self, column: Column, cell: Value) -> Cell:
        """A level's own spelling comes first, and then the others that `Column.read` allows for spaces and case."""
        spaced = cell.cast("text")
        for space in OTHER_SPACES:
            spaced = call("REPLACE", spaced, call(self.query.dialect.character, whole(ord(space))), " ")
        text = self.query.step(cell.cast("text"), column.name)
        key = code = self.query.step(
            call("TRIM", cell.cast("text") if column.exact else spaced), f"{column.name} trimmed"
        )
        if column.shortest_word and not column.exact:
            word = call("LOWER", call("REPLACE", code, " ", ""))
            is_word = (call("LENGTH", code) >= whole(column.shortest_word)) | word.is_among(["yes", "no"])
            key = case((is_word, word), otherwise=code)
        lower = call("LOWER", code)
        is_marked = FALSE if column.exact else lower.is_among(mark.lower() for mark in self.design.na)
        unknown = case((lower.is_among([""] if column.exact else sorted(MISSING)), NULL), otherwise=whole(UNSEEN))
        by_key = look_up(key, _by_key(column), unknown)
        by_spelling = look_up(text, ((level, whole(j)) for j, level in enumerate(column.levels)), by_key)
        position = self.query.step(case((text.is_null() | is_marked, NULL), otherwise=by_spelling), column.name)
        return Cell(position, position.is_null())

    def _is_blank(self, cell: Value) -> Value:
        """SQLite imports an empty cell as an empty text."""
        return cell.is_null() | call("TRIM", cell).is_among(["", "NA"])

    def _steps(self, column: Column, value: Value, is_missing: Value) -> Cell:
        return Cell(self.query.step(value, column.name), self.query.step(is_missing, f"no {column.name}"))


def _by_key(column: Column) -> list[tuple[str, Value]]:
    """The reader itself says which level each key finds, if any."""
    keys = [level.strip() if column.exact else level_key(level, column.shortest_word) for level in column.levels]
    spellings = dict(zip(keys, column.levels, strict=True))
    spellings |= {f"{key}.0": f"{key}.0" for key in keys if re.fullmatch(r"-?\d+", key)}
    padded = pl.Series([f" {spelling}" for spelling in spellings.values()])  # so that none is found letter for letter
    found = zip(spellings, column.read(padded, []), strict=True)
    return [(key, whole(int(position))) for key, position in found if position < UNREADABLE]


def _as_text(name: str) -> str:
    """With any line break escaped, so that it can't end a comment."""
    return json.dumps(name, ensure_ascii=not name.isprintable())
