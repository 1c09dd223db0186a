"""A sheet of an Excel workbook, with the same layout rules as text."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from downslope.errors import InputError
from downslope.options.reading import Reading
from downslope.tables.files.limits import MAX_SHEET, MAX_WORKBOOK
from downslope.tables.reading.chunks import Chunk
from downslope.tables.reading.layout.page import FOOT, HEAD, drop_non_data, find_layout, is_value
from downslope.tables.reading.names import name_key
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.sources.xlsx import SheetFormats, column_number
from downslope.text import listing, quoted


def read_workbook(data: bytes, origin: Origin, reading: Reading, wanted: list[str]) -> Iterator[Chunk]:
    import fastexcel

    origin.is_sheet = True
    try:
        if archive := zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None:
            _check_archive(archive, origin)
        book = fastexcel.read_excel(data)
        sheet = _choose_sheet(book, origin, reading.sheet, wanted)
        formats = SheetFormats(archive, sheet)
        frame, first_column = _cells(book, sheet, formats)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, SyntaxError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{origin.name} can't be read as an Excel workbook: {reason}.") from None
    lines = np.arange(frame.height) + 1
    chunk = Chunk(frame, lines, origin).filter(~origin.skip.among(lines))
    head = chunk.frame.head(HEAD + (reading.header_row or 0))
    layout = find_layout(
        _rows(head), chunk.lines[: head.height].tolist(), origin, reading.header_row, wanted, reading.missing_marks
    )
    frame, lines = chunk.frame[layout.start :], chunk.lines[layout.start :]
    frame.columns, above = layout.names, max(frame.height - FOOT, 0)
    end = above + layout.page.foot(_rows(frame[above:]), lines[above:].tolist(), origin)
    chunk = drop_non_data(Chunk(frame[:end], lines[:end], origin), layout)
    for column, rows in formats.uncalculated().items():
        if 0 <= column - first_column < frame.width and len(rows := np.intersect1d(rows + 1, chunk.lines)):
            name = layout.names[column - first_column]
            origin.faults[name] = (
                f"{name} holds a formula with no stored result on {origin.place(rows[0])}. Open the workbook in a "
                "spreadsheet program, let it recalculate, and save it."
            )
    chunk.frame = pl.DataFrame([_as_stored(cells) for cells in chunk.frame])
    yield chunk


def _rows(frame: pl.DataFrame) -> list[list[str]]:
    return [[(cell or "").strip() for cell in row] for row in frame.rows()]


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
            width = max(map(column_number, letters), default=0)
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


def _cells(book: Any, name: str, formats: SheetFormats) -> tuple[pl.DataFrame, int]:
    """Every cell as text that means what the sheet shows, and the position of the first column that isn't empty."""

    def load(kind: str) -> Any:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind)

    sheet = load("string")
    first = sheet.selected_columns[0].absolute_index if sheet.width else 0
    texts, columns, durations = pl.DataFrame(sheet), [], cache(lambda: pl.DataFrame(load("duration")))
    for position, (text, number) in enumerate(zip(texts, pl.DataFrame(load("float")), strict=True)):
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)  # by the library
        text = number.cast(pl.String).zip_with(rounded, text) if rounded.any() else text
        percent, clock = (formats.mask(kind, first + position, len(text)) for kind in ("percent", "clock"))
        if (percent := percent & number.is_not_null()).any():
            text = ((number * 100).round_sig_figs(15).cast(pl.String) + "%").zip_with(percent, text)
        if (clock := clock | text.str.starts_with("1899-12-31 ").fill_null(False)).any():  # day 0 is a time of day
            shown = _as_clock(durations().to_series(position))
            text = shown.zip_with(clock & shown.is_not_null(), text)
        sources = np.arange(len(text))
        for top, bottom in formats.merged.get(first + position, []):
            sources[top : bottom + 1] = top
        columns.append((text.gather(sources) if first + position in formats.merged else text).alias(str(position)))
    return pl.DataFrame(columns), first


def _as_clock(durations: pl.Series) -> pl.Series:
    time = durations.dt.total_milliseconds().abs()
    parts = [time // 3_600_000, time // 60_000 % 60, time // 1000 % 60, time % 1000]
    digits = [part.cast(pl.String).str.zfill(width) for part, width in zip(parts, (1, 2, 2, 3), strict=True)]
    sign = pl.when(durations.dt.total_milliseconds() < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    return (
        pl.select(pl.format("{}{}:{}:{}.{}", sign, *digits).str.strip_suffix(".000")).to_series().alias(durations.name)
    )
