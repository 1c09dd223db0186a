"""A sheet of an Excel workbook, with the same layout rules as text."""

import io
import zipfile
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from downslope.dialect import named
from downslope.errors import InputError
from downslope.options.reading import Reading
from downslope.tables.reading.chunks import Chunk
from downslope.tables.reading.layout.body import drop_non_data
from downslope.tables.reading.layout.footnotes import TAIL_ROWS, find_footnotes
from downslope.tables.reading.layout.header import find_layout
from downslope.tables.reading.layout.rows import HEAD_ROWS, Row, is_value, without_padding
from downslope.tables.reading.names import name_key
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.sources.xlsx import SheetFormats, check_archive
from downslope.text import listing, quoted

if TYPE_CHECKING:
    from fastexcel import ExcelReader, ExcelSheet

PREVIEW_ROWS = 20  # of each sheet, to choose one


def read_workbook(data: bytes, origin: Origin, reading: Reading, wanted: list[str]) -> Chunk:
    import fastexcel

    origin.is_sheet = True
    try:
        archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
        if archive:
            check_archive(archive, origin.name)
        book = fastexcel.read_excel(data)
        sheet = _choose_sheet(book, origin, wanted) if reading.sheet is None else _named(book, reading.sheet, origin)
        formats = SheetFormats(archive, sheet)
        frame, first_column = _shown_cells(book, sheet, formats)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, SyntaxError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{origin.name} can't be read as an Excel workbook: {reason}.") from None
    chunk = _table_in(frame, origin, reading, wanted)
    table = chunk.as_frame()
    for column, rows in formats.uncalculated().items():
        lines = np.intersect1d(rows + 1, chunk.lines)
        if 0 <= column - first_column < table.width and len(lines):
            name = table.columns[column - first_column]
            origin.column_errors[name] = (
                f"{name} holds a formula with no stored result on {origin.place(lines[0])}. Open the workbook in a "
                "spreadsheet program, let it recalculate, and save it."
            )
    return Chunk({cells.name: _as_stored(cells) for cells in table}, chunk.lines, origin)


def _table_in(sheet: pl.DataFrame, origin: Origin, reading: Reading, wanted: list[str]) -> Chunk:
    lines = np.arange(sheet.height) + 1
    is_read = ~origin.skip.among(lines)
    sheet = sheet.filter(is_read)
    lines = lines[is_read]
    head = without_padding(_rows(sheet.head(HEAD_ROWS + (reading.header_row or 0))))
    head_lines = lines[: len(head)].tolist()
    layout = find_layout(head, head_lines, origin, reading.header_row, wanted, reading.missing_marks)
    frame = sheet[layout.start :]
    frame.columns = layout.names
    lines = lines[layout.start :]
    tail = max(frame.height - TAIL_ROWS, 0)
    end = tail + find_footnotes(_rows(frame[tail:]), lines[tail:].tolist(), layout.page, origin)
    return drop_non_data(Chunk.of_frame(frame[:end], lines[:end], origin), layout)


def _rows(frame: pl.DataFrame) -> list[Row]:
    return [[(cell or "").strip() for cell in row] for row in frame.rows()]


def _as_stored(cells: pl.Series) -> pl.Series:
    """Numbers again, if the cells are just as numbers print. No decimal mark is then in doubt."""
    numbers = cells.cast(pl.Float64, strict=False)
    printed = numbers.cast(pl.String).str.strip_suffix(".0")
    has_fractions = cells.str.contains(".", literal=True).any()
    return numbers if has_fractions and printed.eq_missing(cells).all() else cells


def _named(book: "ExcelReader", typed: str, origin: Origin) -> str:
    for name in book.sheet_names:
        if name_key(name) == name_key(str(typed)):
            return name
    raise InputError(f"{origin.name} has no sheet {quoted(typed)}. It has {listing(map(quoted, book.sheet_names))}.")


def _choose_sheet(book: "ExcelReader", origin: Origin, wanted: list[str]) -> str:
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    sheets = [book.load_sheet(name, header_row=None, n_rows=PREVIEW_ROWS, dtypes="string") for name in book.sheet_names]
    candidates = [sheet for sheet in sheets if sheet.width and sheet.visible == "visible"] or sheets
    keys = set(map(name_key, wanted))

    def likeness(sheet: "ExcelSheet") -> tuple[bool, bool, bool]:
        """Whether it is more than a cover page, holds the names, and is no list of what each column means."""
        if sheet.width < 2 or sheet.total_height < 3:
            return False, False, False
        rows = [[cell or "" for cell in row] for row in pl.DataFrame(sheet).rows()]
        header = next((i for i, row in enumerate(rows) if keys.intersection(map(name_key, row))), None)
        if header is None:
            return True, False, False
        return True, True, any(map(is_value, chain(*rows[header + 1 :])))

    name = max(candidates, key=likeness).name
    if others := [quoted(sheet.name) for sheet in candidates if sheet.name != name and sheet.width]:
        origin.notes.append(f"Read the sheet {quoted(name)}. {named('sheet')} picks another: {listing(others)}.")
    return name


def _shown_cells(book: "ExcelReader", name: str, formats: SheetFormats) -> tuple[pl.DataFrame, int]:
    """Every cell as text that means what the sheet shows, and the position of the first column that isn't empty."""

    def load(dtype: Literal["string", "float", "duration"]) -> "ExcelSheet":
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)

    @cache
    def durations() -> pl.DataFrame:
        return pl.DataFrame(load("duration"))

    sheet = load("string")
    first_column = sheet.selected_columns[0].absolute_index if sheet.width else 0
    columns = []
    for position, (texts, numbers) in enumerate(zip(pl.DataFrame(sheet), pl.DataFrame(load("float")), strict=True)):
        column = first_column + position
        is_rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)  # by the library
        if is_rounded.any():
            texts = numbers.cast(pl.String).zip_with(is_rounded, texts)
        is_percent = formats.mask("percent", column, len(texts)) & numbers.is_not_null()
        if is_percent.any():
            texts = ((numbers * 100).round_sig_figs(15).cast(pl.String) + "%").zip_with(is_percent, texts)
        is_day_0 = texts.str.starts_with("1899-12-31 ").fill_null(False)  # which holds the times of day
        is_clock = formats.mask("clock", column, len(texts)) | is_day_0
        if is_clock.any():
            clocks = _as_clocks(durations().to_series(position))
            texts = clocks.zip_with(is_clock & clocks.is_not_null(), texts)
        columns.append(_filled_down(texts, formats.merged.get(column, [])).alias(str(position)))
    return pl.DataFrame(columns), first_column


def _filled_down(cells: pl.Series, merged: list[tuple[int, int]]) -> pl.Series:
    if not merged:
        return cells
    sources = np.arange(len(cells))
    for top, bottom in merged:
        sources[top : bottom + 1] = top
    return cells.gather(sources)


def _as_clocks(durations: pl.Series) -> pl.Series:
    time = durations.dt.total_milliseconds().abs()
    parts = [time // 3_600_000, time // 60_000 % 60, time // 1000 % 60, time % 1000]
    digits = [part.cast(pl.String).str.zfill(width) for part, width in zip(parts, (1, 2, 2, 3), strict=True)]
    sign = pl.when(durations.dt.total_milliseconds() < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    clocks = pl.format("{}{}:{}:{}.{}", sign, *digits).str.strip_suffix(".000")
    return pl.select(clocks).to_series().alias(durations.name)
