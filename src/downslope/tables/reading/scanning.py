"""One pass over a source, which stores its rows.

Declared and plain numbers are stored as they come. Any other cell becomes a code for its spelling, and waits until
the whole column has shown how to read it, because the first rows may not show that 01/02/2024 is in February.
"""

from collections.abc import Callable, Iterator, Set
from contextlib import closing
from dataclasses import replace
from itertools import chain, compress
from typing import TypeGuard

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.rows.disk import Shelf
from downslope.tables.files.csv_output import as_lines
from downslope.tables.files.limits import MAX_CELL
from downslope.tables.reading.cells.dates import read_dates, without_zones
from downslope.tables.reading.cells.dtypes import (
    Cells,
    DeclaredKind,
    DictionaryArray,
    as_codes,
    as_numbers,
    as_series,
    as_text,
    is_empty,
    kind_of,
)
from downslope.tables.reading.cells.labels import labels_in
from downslope.tables.reading.cells.numbers import missing_codes
from downslope.tables.reading.chunks import Chunk, TypeHint
from downslope.tables.reading.inference.profile import Place, Profile
from downslope.tables.reading.inference.scan import Scan
from downslope.tables.reading.layout.second_header import drop_second_header
from downslope.tables.reading.names import Names
from downslope.tables.reading.parts import Part, Range, StoredLabels, StoredText, Texts
from downslope.tables.reading.request import Request
from downslope.tables.reading.sources import Source

FIRST_ROWS = 500
ChooseColumns = Callable[[Names], Request]


def scan_source(source: Source, shelf: Shelf, choose: ChooseColumns, kept_as_text: Set[str]) -> Scan:
    """The columns in `kept_as_text` are never stored as numbers straight away."""
    source.type_hints.clear()
    with closing(source.chunks()) as chunks:
        names, request, chunks_again = make_request(source, chunks, choose)
        scanner = _Scanner(source, shelf, names, request, kept_as_text)
        for chunk in chunks_again:
            scanner.add(chunk)
    return scanner.scan


def make_request(
    source: Source, chunks: Iterator[Chunk], choose: ChooseColumns
) -> tuple[Names, Request, Iterator[Chunk]]:
    """From a look at the first chunks. Also returns all the chunks, from the very first."""
    seen = [next(chunks)]
    names = Names(seen[0].columns, seen[0].origin)
    request = choose(names)
    if exact := names.find_all(source.reading.exact_levels):
        request = replace(request, exact=exact)
    if request.seek_dates and len(request.names) < len(names.all):
        while not seen[-1].n_rows and (following := next(chunks, None)):
            seen.append(following)
        requested = set(request.names)
        dates = _starting_with_dates({name: cells for name, cells in seen[-1].columns.items() if name not in requested})
        request = replace(request, names=request.names + dates, optional=dates, seek_dates=False)
    return names, request, chain(iter(seen), chunks)


def _starting_with_dates(columns: dict[str, Cells]) -> list[str]:
    """The columns that are declared as dates, or whose first cell is one."""
    dates = [name for name, cells in columns.items() if kind_of(cells) == "date"]
    texts = {name: cells.head(10).drop_nulls() for name, cells in columns.items() if _is_text(cells)}
    if texts:
        first_cells = pl.Series([cells.first() for cells in texts.values()], dtype=pl.String)
        is_date = read_dates(first_cells, "dmy").is_not_null() | read_dates(first_cells, "mdy").is_not_null()
        dates += compress(texts, is_date)
    return dates


def _is_text(cells: Cells) -> TypeGuard[pl.Series]:
    return isinstance(cells, pl.Series) and cells.dtype == pl.String


def _write_numbers(cells: pl.Series | Array, row: Array) -> None:
    if isinstance(cells, np.ndarray):
        row[:] = cells
    else:
        np.concatenate([piece.to_numpy() for piece in as_numbers(cells).get_chunks()], out=row)


def _blank_out(row: Array, codes: list[float], dtype: pl.DataType) -> list[str]:
    """Makes NaN of the codes for missing, as a column of this type holds them. Returns those that were there."""
    found = []
    for code in codes:
        as_stored = pl.Series([code]).cast(dtype, strict=False).item() if dtype.is_float() else code
        is_coded = row == as_stored
        if is_coded.any():
            row[is_coded] = np.nan
            found.append(f"{code:.12g}")
    return found


class _Scanner:
    def __init__(self, source: Source, shelf: Shelf, names: Names, request: Request, kept_as_text: Set[str]) -> None:
        self.source = source
        self.shelf = shelf
        self.request = request
        self.kept_as_text = {*kept_as_text, *(name for name, known in request.known.items() if known.unit == "%")}
        self.profiles = {name: Profile(name, source.reading, self._flags(name)) for name in request.names}
        self.scan = Scan(source, names, request, self.profiles, [], [], [])
        self._keeps_lines = False  # and not cells, of the text that `predict` writes again

    def _flags(self, name: str) -> list[str]:
        known = self.request.known.get(name)
        return sorted({*self.source.reading.flag_marks, *(known.flags if known else [])})

    def add(self, chunk: Chunk) -> None:
        scan, request, origin = self.scan, self.request, chunk.origin
        if not scan.origins or origin is not scan.origins[-1]:
            scan.origins.append(origin)
        if not chunk.n_rows:
            return
        if not request.predicting and (not scan.parts or origin is not scan.parts[-1].origin):
            levels = {name: known.levels for name, known in request.known.items()}
            chunk = drop_second_header(chunk, request.target, levels)
        if not scan.parts and origin.separator:
            scan.first_rows = list(chunk.as_frame()[np.arange(min(chunk.n_rows, FIRST_ROWS))])  # a copy frees the rest
        part = self._stored(chunk)
        if request.keep_all_text:
            self._keep_text(chunk, part)
        if not self.source.in_memory and (not request.keep_all_text or self._keeps_lines):
            for name, profile in self.profiles.items():
                self.source.type_hints[name] = profile.type_hint() if name in part.values else TypeHint()
        scan.parts.append(part)

    def _stored(self, chunk: Chunk) -> Part:
        lines = chunk.lines
        has_no_gap = lines[-1] - lines[0] == len(lines) - 1
        part = Part(chunk.origin, len(lines), int(lines[0]) if has_no_gap else self.shelf.put(lines))

        def place(row: int) -> str:
            return chunk.origin.place(lines[row])

        columns = dict(chunk.columns)
        for name in self.request.clocks:
            if isinstance(times := columns[name], pl.Series):
                columns[name] = without_zones(times)
        kinds = {name: kind_of(cells) for name, cells in columns.items()}
        plain = {
            name: columns[name] for name in self.profiles if self._may_be_numbers(name, columns[name], kinds[name])
        }
        self._store_numbers(plain, part, place)
        for name, cells in columns.items():
            kind = kinds[name]
            if name in self.profiles and not is_empty(cells):
                self.profiles[name].declared.add(kind)
            if name in part.values:
                continue
            if name in self.profiles and kind != "nested":
                self._store_text(name, cells, part, place)
            elif isinstance(cells, DictionaryArray):
                self._store_labels(name, cells.levels, cells.codes, part)
            elif kind == "text":
                self._store_labels(name, as_series(cells), None, part)
        return part

    def _may_be_numbers(self, name: str, cells: Cells, declared: DeclaredKind) -> bool:
        if declared in ("category", "boolean", "nested") or name in self.kept_as_text:
            return False
        if self.request.kind(name) not in (None, "date" if declared == "date" else "number"):
            return False
        return declared != "text" or self.profiles[name].starts_plain(as_series(cells))

    def _store_numbers(self, columns: dict[str, Cells], part: Part, place: Place) -> None:
        """Those of the columns that are declared or plain numbers in this chunk, side by side."""
        texts = {name: cells for name, cells in columns.items() if _is_text(cells)}  # cast at once, on all cores
        cast = pl.DataFrame(texts).cast(pl.Float64, strict=False).to_dict() if texts else {}
        codes = missing_codes(self.source.reading.missing_marks)
        matrix = np.empty((len(columns), part.n_rows))
        ranges: dict[str, Range] = {}
        for name, cells in columns.items():
            assert not isinstance(cells, DictionaryArray)
            row = matrix[len(ranges)]
            _write_numbers(cast.get(name, cells), row)
            own = Range.of(row)
            if name in texts:
                are_numbers = self.profiles[name].add_plain_numbers(texts[name], cast[name], own, place)
            else:
                are_numbers = self.profiles[name].add_declared_numbers(cells, own)
            if not are_numbers:
                continue
            if name in texts and own.n_missing > texts[name].null_count():
                part.origin.note_missing(
                    name, texts[name].filter(np.isnan(row)).drop_nulls().unique().str.strip_chars()
                )
            if codes and kind_of(cells) in ("number", "text"):
                part.origin.note_missing(name, _blank_out(row, codes, as_series(cells[:0]).dtype))
                own = Range.of(row)
            ranges[name] = own
        if ranges:
            part.keep_values(matrix[: len(ranges)], ranges, self.shelf)

    def _store_text(self, name: str, cells: Cells, part: Part, place: Place) -> None:
        profile = self.profiles[name]
        spellings, codes, is_ordered = as_codes(cells)
        if spellings.estimated_size() > MAX_CELL and (too_long := spellings.str.len_chars() > MAX_CELL).any():
            where = place(int(np.argmax(codes == too_long.arg_true()[0])))
            raise InputError(f"The cell of {name} on {where} is longer than the limit of {MAX_CELL:,} characters.")
        part.spelled[name] = StoredText(Texts(spellings, self.shelf), self.shelf.put(codes))
        declared, requested = kind_of(cells), self.request.kind(name)
        if declared == "category" and len(profile.declared_levels) < 2:  # two are enough to show that they differ
            profile.declared_levels.add(tuple(spellings.to_list()))
            profile.is_ordered |= is_ordered
        if requested in ("number", "date") or (requested is None and declared not in ("category", "boolean")):
            profile.add_text(part.tally(name), as_text(cells), place)
        self._store_labels(name, spellings, codes, part)

    def _store_labels(self, name: str, spellings: pl.Series, codes: Array | None, part: Part) -> None:
        """Such as Total. With no `codes`, there is a spelling for each row."""
        labels = labels_in(spellings)
        if labels is None:
            return
        known = self.request.known.get(name)
        if known and known.kind == "category":
            labels[np.isfinite(known.read(spellings, []))] = 0  # an ordinary level of the model's own table
        places = np.flatnonzero(labels)
        found, firsts = np.unique(labels[places], return_index=True)
        examples = dict(zip(found.tolist(), (spellings[int(place)].strip() for place in places[firsts]), strict=True))
        if codes is not None:
            labels = np.append(labels, np.int8(0)).take(codes)
        if labels.any():
            part.labels[name] = StoredLabels(self.shelf.put(labels), examples)

    def _keep_text(self, chunk: Chunk, part: Part) -> None:
        """As lines, where those will do. The first part keeps its cells, which show the columns to write."""

        def texts() -> list[pl.Series]:
            return [as_text(cells).alias(name) for name, cells in chunk.columns.items()]

        if not self.scan.parts:  # a column with no name and no cell isn't written
            all_are_written = all(not is_empty(chunk.columns[name]) for name in chunk.origin.unnamed)
            self._keeps_lines = self.request.as_csv and all_are_written
        elif self._keeps_lines:
            lines = np.frombuffer(chunk.text, np.uint8) if chunk.text else as_lines(texts())
            part.csv = None if lines is None else self.shelf.put(lines)
        if part.csv is None:
            part.texts = {cells.name: Texts(cells, self.shelf) for cells in texts()}
