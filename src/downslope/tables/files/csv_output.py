"""Predictions as CSV in which users' text stays text.

A large table's rows wait for their predictions as lines of CSV, which is far cheaper than as cells. Where the input
already spells them as the output would, its own bytes serve.
"""

import io
import os
import re
from typing import IO, Any

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.text import printable

LINES = " "  # the name of a column of finished lines; no table's column is blank


def _would_run(cells: pl.Series) -> pl.Series:
    """A spreadsheet would run a cell that starts like a formula."""
    starts = cells.str.contains(r"^(?:\s*[-+=@＝＋－＠]|[\t\r])")  # noqa: RUF001
    number = r"^\s*[-+][\d\s.,'\p{Sc}]*(?:[eE][-+]?\d+)?\s?%?$"
    return starts & ~cells.str.contains(number) if starts.any() else starts


def _inert(cells: pl.Series) -> pl.Series:
    """An apostrophe in front keeps a cell text."""
    if cells.dtype != pl.String or not (runs := _would_run(cells)).any():
        return cells
    return ("'" + cells).zip_with(runs, cells).alias(cells.name)


def needs_no_change(block: bytes, frame: pl.DataFrame) -> bool:
    """Of whole rows with commas and no quotes, and their cells, of which some may be parsed as numbers."""
    if b"\t" in block or not all(cells.is_finite().all() for cells in frame if cells.dtype.is_float()):  # such as -inf
        return False
    return not any(_would_run(cells).any() for cells in frame if cells.dtype == pl.String)


def as_lines(columns: list[pl.Series]) -> Array | None:
    """The bytes of a line for each row. None if a row would take more than one."""
    pl.DataFrame(list(map(_inert, columns))).write_csv(buffer := io.BytesIO(), include_header=False)
    text = np.frombuffer(buffer.getbuffer(), np.uint8)
    return text if len(columns) > 1 and np.count_nonzero(text == ord("\n")) == len(columns[0]) else None


def column_of(lines: Array) -> pl.Series:
    text = b"".join([b"\n", lines.data])  # Polars would take a start such as x^ for compressed data
    return pl.read_lines(text, name=LINES).to_series()[1:]


def _quoted(cells: pl.Series) -> pl.Series:
    """Of a few different labels, as CSV has them."""
    if cells.dtype != pl.String:
        return cells
    labels = cells.unique().drop_nulls()
    return cells.replace(
        labels, [_inert(pl.Series([label])).to_frame().write_csv(include_header=False)[:-1] for label in labels]
    )


def write_csv(frame: pl.DataFrame, stream: IO[bytes], header: bool, on_screen: bool = False) -> None:
    if header:
        _write(pl.DataFrame([_inert(pl.Series(frame.columns)).to_list()], orient="row"), stream, on_screen)
    first, *others = frame
    if first.name == LINES:
        _write(frame.with_columns(map(_quoted, others)), stream, on_screen, quote_style="never")
    else:
        _write(pl.DataFrame(list(map(_inert, frame))), stream, on_screen)


def _write(rows: pl.DataFrame, stream: IO[bytes], on_screen: bool, **style: Any) -> None:
    if on_screen:
        stream.write(printable(rows.write_csv(include_header=False, **style)).encode())
        return
    try:
        stream.flush()
        rows.write_csv(stream, include_header=False, **style)
    except OSError as error:
        if number := re.search(r"os error (\d+)", str(error)):  # Polars gives it only in words
            raise OSError(int(number[1]), os.strerror(int(number[1]))) from None
        raise
