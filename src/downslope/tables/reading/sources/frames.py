"""Tables in memory, whose columns already have names and types."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, cast

import numpy as np
import polars as pl

from downslope.arrays import is_dask
from downslope.errors import InputError
from downslope.tables.reading import chunks
from downslope.tables.reading.cells.dtypes import Cells, DictionaryArray
from downslope.tables.reading.chunks import Chunk
from downslope.tables.reading.names import tidy_names
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.sources.declared import from_arrow, from_pandas, from_polars, without_long_doubles
from downslope.tables.reading.sources.pandas_metadata import read_pandas_metadata, without_unnamed_index

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

NamedColumns = list[tuple[str, Cells]]  # two columns may share a name


def read_object(table: object, origin: Origin, wanted: list[str]) -> Iterator[Chunk]:
    """Any table that isn't a file. All but a lazy one are a single chunk."""
    if isinstance(table, pl.LazyFrame):
        table = table.select(pl.selectors.by_name(without_unnamed_index(table.collect_schema().names(), wanted)))
        batches = ([(cells.name, from_polars(cells)) for cells in frame] for frame in batches_of(table))
        return chunks_of(batches, origin)
    columns = _columns_of(table)
    kept = set(without_unnamed_index([name for name, _ in columns], wanted))
    columns = [(name, cells) for name, cells in columns if name in kept]
    return chunks_of([columns], origin, _index_of(table))


def batches_of(frame: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """The first has no rows, so that even an empty table shows its columns."""
    schema = frame.collect_schema()
    yield pl.DataFrame(schema=schema)
    yield from frame.collect_batches(chunk_size=rows_per_chunk(len(schema)))


def rows_per_chunk(n_columns: int) -> int:
    return max(chunks.CHUNK_CELLS // n_columns, 1)


def chunks_of(batches: Iterable[NamedColumns], origin: Origin, index: Iterable[str] = ()) -> Iterator[Chunk]:
    """`index` names the columns that hold pandas' index."""
    names: list[str] = []
    n_rows = 0
    for batch in batches:
        if not batch:
            raise InputError(f"{origin.name} is empty.")
        if not names:
            given = [name for name, _ in batch]
            names = tidy_names(given, origin)
            origin.index_columns = [names[given.index(name)] for name in index if name in given]
        columns = {name: cells for name, (_, cells) in zip(names, batch, strict=True)}
        first = batch[0][1]
        height = len(first.codes if isinstance(first, DictionaryArray) else first)
        yield Chunk(columns, np.arange(n_rows + 1, n_rows + 1 + height), origin)
        n_rows += height


def _is_arrow(table: object) -> bool:
    return hasattr(table, "__arrow_c_stream__") and hasattr(table, "column_names")


def _index_of(table: object) -> list[str]:
    if hasattr(table, "iloc") or not _is_arrow(table):
        return []
    metadata = cast("pa.Table", table).schema.metadata or {}
    return read_pandas_metadata(metadata.get(b"pandas")).index_columns


def _columns_of(table: object) -> NamedColumns:
    if is_dask(table):
        raise InputError("For a Dask data frame, use an estimator. Or give fit its files, with scheduler=ADDRESS.")
    try:
        if hasattr(table, "iloc") and hasattr(table, "columns"):
            return [(str(name), from_pandas(column)) for name, column in cast("pd.DataFrame", table).items()]
        if _is_arrow(table):
            return arrow_columns(table)
        if isinstance(table, dict):
            return _dict_columns({str(name): cells for name, cells in table.items()})
        return [(cells.name, from_polars(cells)) for cells in _as_polars(table)]
    except InputError:
        raise
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise InputError(f"The table can't be read: {str(error).splitlines()[0]}") from None


def arrow_columns(table: "pa.Table | pa.RecordBatch") -> NamedColumns:
    return list(zip(table.column_names, map(from_arrow, table.columns), strict=True))


def _as_polars(table: object) -> pl.DataFrame:
    if isinstance(table, pl.DataFrame):
        return table
    is_records = isinstance(table, list) and all(isinstance(row, dict) for row in table)
    is_arrow_stream = hasattr(table, "__arrow_c_stream__") and not hasattr(table, "dtype")  # one column has a dtype
    if not is_records and not is_arrow_stream:
        raise InputError(
            f"Expected a file's path, or a pandas, Polars or Arrow table, not {type(table).__name__}. "
            "For arrays, use an estimator such as downslope.LinearRegression."
        )
    return pl.DataFrame(table, strict=False, infer_schema_length=None)  # type: ignore[arg-type]


def _dict_columns(table: dict[str, object]) -> NamedColumns:
    given = {name: _from_any_library(cells) for name, cells in table.items()}
    categories = {name: cells for name, cells in given.items() if isinstance(cells, DictionaryArray)}
    frame = pl.DataFrame(given | {name: cells.codes for name, cells in categories.items()}, strict=False)
    return [(name, categories.get(name) or from_polars(frame[name])) for name in given]


def _from_any_library(cells: object) -> object:
    """A column in a dict, as something that Polars takes."""
    library = type(cells).__module__.partition(".")[0]
    if isinstance(cells, np.ma.MaskedArray):
        return pl.Series(without_long_doubles(cells.data)).set(pl.Series(np.ma.getmaskarray(cells)), None)
    if isinstance(cells, np.ndarray):
        return without_long_doubles(cells)
    if library == "pandas":
        from pandas import Series

        return from_pandas(Series(cells))
    if library == "pyarrow" and hasattr(cells, "null_count"):
        return from_arrow(cells)
    return cells
