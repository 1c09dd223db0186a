"""Sources whose columns already have names and types: data frames, Parquet and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from downslope.arrays import is_dask
from downslope.errors import InputError
from downslope.tables.reading import chunks
from downslope.tables.reading.cells.dtypes import Category, from_arrow, from_pandas, from_polars
from downslope.tables.reading.chunks import Chunk
from downslope.tables.reading.names import check_width, tidy_names
from downslope.tables.reading.origin import Origin

Cells = pl.Series | Category


def _chunk(names: list[str], columns: Iterable[Cells], origin: Origin, done: int = 0) -> Chunk:
    """`done` rows come before it."""
    named = dict(zip(names, columns, strict=True))
    levels = {name: cells.levels for name, cells in named.items() if isinstance(cells, Category)}
    frame = pl.DataFrame([_as_series(cells).alias(name) for name, cells in named.items()])
    return Chunk(frame, np.arange(done + 1, done + 1 + frame.height), origin, levels)


def _as_series(cells: Any) -> Any:
    return pl.Series(cells.codes) if isinstance(cells, Category) else cells


def read_frame(frame: pl.DataFrame | pl.LazyFrame, origin: Origin, levels: dict | None = None) -> Iterator[Chunk]:
    """A frame in memory is one chunk. `levels` has the categories that a file declares, as `from_polars` takes them."""
    schema = frame.collect_schema()
    if not schema:
        raise InputError(f"{origin.name} is empty.")
    names, done = tidy_names(schema.names(), origin), 0

    def chunk(part: pl.DataFrame) -> Chunk:
        return _chunk(
            names, (from_polars(cells, (levels or {}).get(cells.name, False)) for cells in part), origin, done
        )

    yield chunk(frame if isinstance(frame, pl.DataFrame) else pl.DataFrame(schema=schema))
    if isinstance(frame, pl.LazyFrame):
        for part in frame.collect_batches(chunk_size=max(chunks.CHUNK_CELLS // len(names), 1)):
            yield chunk(part)
            done += part.height


def read_parquet(file: Path | IO[bytes], origin: Origin) -> Iterator[tuple[Chunk, float]]:
    """Each chunk, and the share of the rows that has been read."""
    columns = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}")).get("columns", [])
    categories = [column for column in columns if column["pandas_type"] == "categorical"]
    levels: dict[str, Any] = {column["field_name"]: True for column in categories}
    scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    ordered = [column["field_name"] for column in categories if column["metadata"]["ordered"]]
    n_rows = scan.select(pl.len()).collect().item()
    if ordered and n_rows and find_spec("pyarrow"):  # Polars loses the order
        from pyarrow.parquet import ParquetFile

        first = ParquetFile(file).read_row_group(0, columns=ordered)
        declared = {name: from_arrow(first[name]) for name in first.column_names}
        levels |= {name: cells.levels for name, cells in declared.items() if isinstance(cells, Category)}
    for chunk in read_frame(scan.drop(pl.selectors.matches(r"^__index_level_\d+__$")), origin, levels):
        yield chunk, chunk.lines[-1] / n_rows if len(chunk.lines) else 0


def read_object(table: Any, origin: Origin) -> Iterator[Chunk]:
    """Any table that isn't a file."""
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return read_frame(table, origin)
    if not (given := _columns_of(table)):
        raise InputError(f"{origin.name} is empty.")
    columns = (cells if isinstance(cells, Category) else from_polars(cells) for _, cells in given)
    return iter([_chunk(tidy_names([str(name) for name, _ in given], origin), columns, origin)])


def _columns_of(table: Any) -> list[tuple[Any, Cells]]:
    if is_dask(table):
        raise InputError("For a Dask data frame, use an estimator. Or give fit its files, with scheduler=ADDRESS.")
    records = isinstance(table, list) and all(isinstance(row, dict) for row in table)
    arrow = hasattr(table, "__arrow_c_stream__") and not hasattr(table, "dtype")  # a single column has a dtype
    try:
        if hasattr(table, "iloc") and hasattr(table, "columns"):
            return [(name, from_pandas(column)) for name, column in table.items()]
        if arrow and hasattr(table, "column_names"):
            return list(zip(table.column_names, map(from_arrow, table.columns), strict=True))
        if isinstance(table, dict):
            given = {str(name): _from_any(cells) for name, cells in table.items()}
            frame = pl.DataFrame({name: _as_series(cells) for name, cells in given.items()}, strict=False)
            return [(name, cells if isinstance(cells, Category) else frame[name]) for name, cells in given.items()]
        if records or arrow:
            return [(cells.name, cells) for cells in pl.DataFrame(table, strict=False, infer_schema_length=None)]
        raise InputError(
            f"Expected a file's path, or a pandas, Polars or Arrow table, not {type(table).__name__}. "
            "For arrays, use an estimator such as downslope.LinearRegression."
        )
    except InputError:
        raise
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise InputError(f"The table can't be read: {str(error).splitlines()[0]}") from None


def _from_any(cells: Any) -> Any:
    """A column in a dict."""
    if isinstance(cells, np.ma.MaskedArray):
        return pl.Series(cells.data).set(pl.Series(np.ma.getmaskarray(cells)), None)
    if type(cells).__module__.startswith("pandas"):
        from pandas import Series

        return from_pandas(Series(cells))
    return cells


def read_json_lines(blocks: Iterator[bytes], origin: Origin) -> Iterator[Chunk]:
    """Any line may bring a new key, so the whole file is read before its columns are known."""
    frames, lines, number = [], [], 0
    for block in blocks:
        rows = []
        for line in block.split(b"\n")[:-1]:
            number += 1
            if line.strip() and number not in origin.skip:
                rows.append(_json_row(line, origin, number))
                lines.append(number)
        keys = dict.fromkeys(key for row in rows for key in row)
        check_width(len(keys), origin)
        frames.append(pl.DataFrame([pl.Series(key, [row.get(key) for row in rows], pl.String) for key in keys]))
    yield Chunk(next(read_frame(pl.concat(frames, how="diagonal"), origin)).frame, np.array(lines, int), origin)


def _json_row(line: bytes, origin: Origin, number: int) -> dict[str, str | None]:
    try:
        row = json.loads(line, parse_float=str, parse_int=str, parse_constant=str)
        if isinstance(row, dict):
            return {key: cell if isinstance(cell, str | None) else json.dumps(cell) for key, cell in row.items()}
    except (ValueError, RecursionError):
        pass
    hint = " This is a JSON array: save the table as JSON Lines or as CSV." * line.lstrip().startswith(b"[")
    raise InputError(
        f"JSON Lines has an object on each line, but in {origin.title}, line {number} is not a whole JSON object.{hint}"
    )
