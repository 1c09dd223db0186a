"""Sources whose columns already have names and types: data frames, Parquet and JSON Lines."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from downslope.arrays import is_dask
from downslope.errors import InputError
from downslope.tables.reading import pieces
from downslope.tables.reading.names import check_width, tidy_names
from downslope.tables.reading.pieces import Origin, Piece


def read_frame(frame: pl.DataFrame | pl.LazyFrame, origin: Origin) -> Iterator[Piece]:
    schema = frame.collect_schema()
    if not schema:
        raise InputError(f"{origin.name} is empty.")
    names = tidy_names(schema.names(), origin)
    size = max(pieces.PIECE_CELLS // len(names), 1)
    yield Piece(_renamed(pl.DataFrame(schema=schema), names), np.arange(0), origin)
    done = 0
    for part in frame.iter_slices(size) if isinstance(frame, pl.DataFrame) else frame.collect_batches(chunk_size=size):
        yield Piece(_renamed(part, names), np.arange(done, done + part.height) + 1, origin)
        done += part.height


def _renamed(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    return pl.DataFrame([cells.alias(name) for cells, name in zip(frame, names, strict=True)])


def as_frame(table: Any, origin: Origin) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table
    if is_dask(table):
        raise InputError("For a Dask data frame, use an estimator. Or give fit its files, with scheduler=ADDRESS.")
    if hasattr(table, "iloc") and hasattr(table, "columns"):  # pandas, whose own conversion needs PyArrow
        names = tidy_names([str(name) for name in table.columns], origin)
        return pl.DataFrame([_from_pandas(table.iloc[:, i]).alias(name) for i, name in enumerate(names)])
    records = isinstance(table, list) and all(isinstance(row, dict) for row in table)
    arrow = hasattr(table, "__arrow_c_stream__") and not hasattr(table, "dtype")  # a single column has a dtype
    if not (records or arrow or isinstance(table, dict)):
        raise InputError(
            f"Expected a file's path, or a pandas, Polars or Arrow table, not {type(table).__name__}. "
            "For arrays, use an estimator such as downslope.LinearRegression."
        )
    try:
        return pl.DataFrame(table, strict=False, infer_schema_length=None)
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise InputError(f"The table can't be read: {str(error).splitlines()[0]}") from None


def _from_pandas(column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufMm":
        values = column.to_numpy()
        if values.dtype.kind in "Mm":
            values = values.astype(f"{values.dtype.kind}8[us]")
        return pl.Series(values, nan_to_null=True)
    if column.dtype.kind in "iuf":
        return pl.Series(column.to_numpy(dtype=float, na_value=np.nan), nan_to_null=True)
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return pl.Series([None if missing else str(cell) for cell, missing in cells], dtype=pl.String)


def read_json_lines(blocks: Iterator[bytes], origin: Origin) -> Iterator[Piece]:
    """Any line may bring a new key, so the whole file is read before its columns are known."""
    frames, lines, number = [], [], 0
    for block in blocks:
        rows = []
        for line in block.split(b"\n")[:-1]:
            number += 1
            if line.strip():
                rows.append(_json_row(line, origin, number))
                lines.append(number)
        keys = dict.fromkeys(key for row in rows for key in row)
        check_width(len(keys), origin)
        frames.append(pl.DataFrame([pl.Series(key, [row.get(key) for row in rows], pl.String) for key in keys]))
    for piece in read_frame(pl.concat(frames, how="diagonal"), origin):
        piece.lines, lines = np.array(lines[: piece.frame.height], dtype=int), lines[piece.frame.height :]
        yield piece


def _json_row(line: bytes, origin: Origin, number: int) -> dict[str, str | None]:
    try:
        row = json.loads(line, parse_float=str, parse_int=str, parse_constant=str)
        if isinstance(row, dict):
            return {key: cell if isinstance(cell, str | None) else json.dumps(cell) for key, cell in row.items()}
    except (ValueError, RecursionError):
        pass
    hint = " This is a JSON array: save the table as JSON Lines or as CSV." * line.lstrip().startswith(b"[")
    raise InputError(
        f"JSON Lines has one object on each line, but {origin.place(number)} is not a whole JSON object.{hint}"
    )
