"""A sheet of an Excel workbook, with the same layout rules as text."""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from downslope.errors import InputError
from downslope.tables.limits import MAX_SHEET, MAX_WORKBOOK
from downslope.tables.reading.layout import HEAD, drop_non_data, find_layout, is_value
from downslope.tables.reading.names import name_key
from downslope.tables.reading.pieces import Origin, Piece, Reading
from downslope.tables.wording import listing, quoted


def read_workbook(data: bytes, origin: Origin, reading: Reading, wanted: list[str]) -> Iterator[Piece]:
    import fastexcel

    origin.is_sheet = True

    try:
        if data.startswith(b"PK"):
            _check_archive(zipfile.ZipFile(io.BytesIO(data)), origin)
        book = fastexcel.read_excel(data)
        frame = _cells(book, _choose_sheet(book, origin, reading.sheet, wanted))
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{origin.name} can't be read as an Excel workbook: {reason}.") from None
    rows = [[(cell or "").strip() for cell in row] for row in frame.head(HEAD + (reading.header_row or 0)).rows()]
    layout = find_layout(rows, list(range(1, len(rows) + 1)), origin, reading.header_row, wanted, reading.na)
    frame.columns = layout.names
    lines = np.arange(layout.start, frame.height) + 1
    piece = drop_non_data(Piece(frame[layout.start :], lines, origin), layout.headings)
    piece.frame = pl.DataFrame([_as_stored(cells) for cells in piece.frame])
    yield piece


def _as_stored(cells: pl.Series) -> pl.Series:
    """Numbers again, if the cells are just as numbers print. No decimal mark is then in doubt."""
    numbers = cells.cast(pl.Float64, strict=False)
    printed = numbers.cast(pl.String).str.strip_suffix(".0")
    has_fractions = cells.str.contains(".", literal=True).any()
    return numbers if has_fractions and printed.eq_missing(cells).all() else cells


def _check_archive(archive: zipfile.ZipFile, origin: Origin) -> None:
    """A sheet is loaded as one rectangle, so a single cell in a far corner can ask for any amount of memory."""
    if not {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        raise InputError(f"{origin.name} is a zip archive of {listing(archive.namelist())}. Unpack it first.")
    if sum(member.file_size for member in archive.filelist) > MAX_WORKBOOK:
        raise InputError(f"{origin.name} unpacks to more than the limit of {MAX_WORKBOOK:,} bytes. Save it as CSV.")
    for name in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            xml = pl.Series([archive.read(name).decode(errors="replace")])
            cells = xml.str.extract_all(r'<c r="[A-Z]{1,3}\d{1,9}"[^>/]*>').item()
            letters = cells.str.extract("([A-Z]+)").unique()
            width = max((sum((ord(c) - 64) * 26**i for i, c in enumerate(text[::-1])) for text in letters), default=0)
            height = cells.str.extract(r"(\d+)").cast(int).max() or 0
            if width * height > MAX_SHEET:
                raise InputError(
                    f"A sheet of {origin.name} has values as far out as row {height:,} and column {width:,}, past the "
                    f"limit of {MAX_SHEET:,} cells. Clear the cells outside the table, or save it as CSV."
                )


def _choose_sheet(book: Any, origin: Origin, typed: str | None, wanted: list[str]) -> str:
    if typed is not None:
        for name in book.sheet_names:
            if name_key(name) == name_key(str(typed)):
                return name
        raise InputError(
            f"{origin.name} has no sheet {quoted(typed)}. It has {listing(map(quoted, book.sheet_names))}."
        )
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    sheets = [book.load_sheet(name, header_row=None, n_rows=20, dtypes="string") for name in book.sheet_names]
    tables = [sheet for sheet in sheets if sheet.width and sheet.visible == "visible"] or sheets
    keys = set(map(name_key, wanted))

    def likeness(sheet: Any) -> tuple[bool, ...]:
        """Not a cover page, nor a list of what each column means."""
        if sheet.width < 2 or sheet.total_height < 3:
            return (False,)
        rows = [[cell or "" for cell in row] for row in pl.DataFrame(sheet).rows()]
        named = next((i for i, row in enumerate(rows) if keys.intersection(map(name_key, row))), None)
        return True, named is not None, named is not None and any(map(is_value, chain(*rows[named + 1 :])))

    name = max(tables, key=likeness).name
    if others := [quoted(sheet.name) for sheet in tables if sheet.name != name and sheet.width]:
        origin.notes.append(f"Read the sheet {quoted(name)}. --sheet picks another: {listing(others)}.")
    return name


def _cells(book: Any, sheet: str) -> pl.DataFrame:
    """Every cell as text. The library rounds the numbers that it turns to text, so they are read a second time."""
    texts, numbers = (
        pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind)) for kind in ("string", "float")
    )
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        columns.append(number.cast(pl.String).zip_with(rounded, text))
    return pl.DataFrame(columns)
