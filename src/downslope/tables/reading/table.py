"""A table, read: its columns' formats, and its rows as numbers and codes."""

from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from functools import partial, reduce
from typing import TypeVar

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.rows.disk import Shelf
from downslope.tables.reading.cells.numbers import flags_in
from downslope.tables.reading.columns import Column
from downslope.tables.reading.converting import converted
from downslope.tables.reading.forking import unless_stuck
from downslope.tables.reading.inference.infer import infer_columns, was_stored_wrongly
from downslope.tables.reading.inference.profile import Profile
from downslope.tables.reading.inference.scan import Scan
from downslope.tables.reading.names import Names
from downslope.tables.reading.notes import ColumnNotes, notes_of
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.parts import Part
from downslope.tables.reading.request import Request
from downslope.tables.reading.scanning import ChooseColumns, scan_source
from downslope.tables.reading.sources import Source
from downslope.tables.reading.strays import Strays, stray_error
from downslope.tables.reading.summaries import with_summaries_marked
from downslope.text import listing

AnyScan = TypeVar("AnyScan", bound=Scan)
MOST_LINES_ASKED = 200  # about, in one message


@dataclass
class Table:
    source: Source
    names: Names  # of all columns
    request: Request
    profiles: dict[str, Profile]  # of the requested ones
    origins: list[Origin]
    columns: dict[str, Column]
    column_notes: ColumnNotes
    parts: list[Part]
    shelf: Shelf

    def notes(self, used: list[str]) -> list[str]:
        """On rows, and on the columns that are used."""
        notes = notes_of(self.origins)
        renamed = self.origins[0].renamed
        if twins := {name: new for new, name in reversed(renamed.items()) if new in used or name in used}:
            notes.append(
                f"More than one column is named {listing(sorted(twins))}. Each later one gets its position added, as "
                f"in {min(twins.values())}."
            )
        return notes + self.doubts(used)

    def doubts(self, used: list[str]) -> list[str]:
        """Notes on values that could have been read another way."""
        notes = self.column_notes.about(set(used))
        marks = {name: self.profiles[name].shown_decimal() for name in used if self.columns[name].kind == "number"}
        with_point = [name for name, mark in marks.items() if mark == "."]
        with_comma = [name for name, mark in marks.items() if mark == ","]
        if with_point and with_comma and not self.source.reading.decimal:
            notes.append(f"The decimal mark is a point in {listing(with_point)}, but a comma in {listing(with_comma)}.")
        return notes

    def unreadable(self, name: str) -> Iterator[tuple[Part, Array]]:
        """Positions of the column's cells that can't be read, in rows of data."""
        for part in self.parts:
            if name in part.unreadable:
                rows = part.unreadable[name].load()
                if len(rows := rows[part.is_data()[rows]]):
                    yield part, rows

    def strays(self, name: str) -> Strays | None:
        found = []
        for part, rows in self.unreadable(name):
            spellings, codes = part.spellings(name)
            flags = frozenset(flags_in(spellings.gather(np.unique(codes[rows]))))
            found.append(Strays(part.cell(name, rows[0]), part.origin, int(part.lines()[rows[0]]), len(rows), flags))
        return reduce(Strays.followed_by, found) if found else None

    def refuse_strays(self, names: list[str]) -> None:
        found = {name: strays for name in names if (strays := self.strays(name))}
        if found:
            name = next(iter(found))
            flags = {
                flag for own, strays in found.items() if self.columns[own].kind == "number" for flag in strays.flags
            }
            raise stray_error(found[name], self.columns[name], flags, is_fitted=bool(self.request.known))


def read_table(source: Source, shelf: Shelf, choose: ChooseColumns) -> Table:
    """`choose` is given the table's names, and says which columns to read."""

    def read() -> Table:
        scan, columns, notes = scan_and_infer(partial(scan_source, source, shelf, choose))
        return finish_table(scan, columns, notes, shelf)

    return unless_stuck(read, source.in_memory)


def scan_and_infer(scan_with: Callable[[Set[str]], AnyScan]) -> tuple[AnyScan, dict[str, Column], ColumnNotes]:
    """`scan_with` takes the columns to keep as text. A second pass is needed if a column's end overrules its start."""
    scan = scan_with(set())
    _refuse_doubtful_lines(scan)
    columns, notes = infer_columns(scan)
    if misread := {name for name, column in columns.items() if was_stored_wrongly(scan.profiles[name], column)}:
        del scan  # frees its parts
        scan = scan_with(misread)
        columns, notes = infer_columns(scan)
    return scan, columns, notes


def _refuse_doubtful_lines(scan: Scan) -> None:
    for origin in scan.origins:
        for name, message in origin.column_errors.items():
            if name in scan.profiles and name not in scan.request.optional:
                raise InputError(message)
        if origin.commented_out and not scan.request.predicting:
            template = "A # starts {}, which may be a comment or a row."
            raise origin.skip_or_keep_error(template, origin.commented_out[:MOST_LINES_ASKED])


def finish_table(scan: Scan, columns: dict[str, Column], notes: ColumnNotes, shelf: Shelf) -> Table:
    parts = [converted(part, columns, scan.source.reading.missing_marks, shelf) for part in scan.parts]
    parts = with_summaries_marked(parts, columns, scan.request.predicting, shelf)
    return Table(scan.source, scan.names, scan.request, scan.profiles, scan.origins, columns, notes, parts, shelf)


def shelf_for(source: Source) -> Shelf:
    """Where its rows are kept: a table that came in memory stays there."""
    return Shelf(np.inf if source.in_memory else None)
