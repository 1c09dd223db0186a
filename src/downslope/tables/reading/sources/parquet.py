"""Parquet. Polars reads it, and PyArrow the rare file with a type that Polars lacks."""

import base64
import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import IO

import polars as pl
from polars.datatypes import unpack_dtypes
from polars.exceptions import PanicException

from downslope.errors import InputError
from downslope.tables.reading.cells.dtypes import Cells, DictionaryArray
from downslope.tables.reading.chunks import Chunk
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.sources.declared import UNNAMED_ZONE, as_declared_category, from_arrow, from_polars
from downslope.tables.reading.sources.frames import NamedColumns, arrow_columns, batches_of, chunks_of, rows_per_chunk
from downslope.tables.reading.sources.pandas_metadata import PandasMetadata, read_pandas_metadata, without_unnamed_index

File = Path | IO[bytes]
MOST_DECIMAL_DIGITS = 38  # that Polars holds
_ZONE_IN_SCHEMA = re.compile(rf"\x06\x00{{3}}{UNNAMED_ZONE}\x00".encode())  # Arrow stores a text after its length


def read_parquet(file: File, origin: Origin, wanted: list[str]) -> Iterator[tuple[Chunk, float]]:
    """Each chunk, and the fraction of the rows that has been read."""
    metadata = pl.read_parquet_metadata(file)
    pandas = read_pandas_metadata(metadata.get("pandas"))
    scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    if _suits_polars(scan, metadata):
        n_rows, batches = _by_polars(scan, file, pandas, wanted)
    elif find_spec("pyarrow"):
        n_rows, batches = _by_pyarrow(file, pandas, wanted)
    else:
        raise InputError(
            f"{origin.name} has a column whose type only PyArrow reads, such as a time with the offset +05:30, or a "
            f"decimal of over {MOST_DECIMAL_DIGITS} digits. Install pyarrow."
        )
    for chunk in chunks_of(batches, origin, pandas.index_columns):
        yield chunk, chunk.lines[-1] / n_rows if len(chunk.lines) else 0


def _suits_polars(scan: pl.LazyFrame, metadata: dict[str, str]) -> bool:
    # A panic prints to the terminal even if it is caught, so its usual cause is looked for first.
    if _ZONE_IN_SCHEMA.search(base64.b64decode(metadata.get("ARROW:schema", ""))):
        return False
    try:
        dtypes = unpack_dtypes(*scan.collect_schema().dtypes())
    except PanicException:
        return False
    return all(dtype.precision <= MOST_DECIMAL_DIGITS for dtype in dtypes if isinstance(dtype, pl.Decimal))


def _by_polars(
    scan: pl.LazyFrame, file: File, pandas: PandasMetadata, wanted: list[str]
) -> tuple[int, Iterator[NamedColumns]]:
    n_rows = scan.select(pl.len()).collect().item()
    orders = _orders_of_categories(file, pandas.ordered_categories) if n_rows else {}

    def converted(cells: pl.Series) -> Cells:
        if cells.name in pandas.categories:
            return as_declared_category(cells, orders.get(cells.name))
        return from_polars(cells)

    scan = scan.select(pl.selectors.by_name(without_unnamed_index(scan.collect_schema().names(), wanted)))
    return n_rows, ([(cells.name, converted(cells)) for cells in frame] for frame in batches_of(scan))


def _orders_of_categories(file: File, names: list[str]) -> dict[str, pl.Series]:
    """Polars loses them."""
    if not names or not find_spec("pyarrow"):
        return {}
    from pyarrow.parquet import ParquetFile

    columns = arrow_columns(ParquetFile(file).read_row_group(0, columns=names))
    return {name: cells.levels for name, cells in columns if isinstance(cells, DictionaryArray)}


def _by_pyarrow(file: File, pandas: PandasMetadata, wanted: list[str]) -> tuple[int, Iterator[NamedColumns]]:
    from pyarrow import nulls
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file)
    names = without_unnamed_index(parquet.schema_arrow.names, wanted)

    def converted(name: str, cells: Cells) -> Cells:
        if name in pandas.categories and isinstance(cells, pl.Series):  # Parquet stores labels that are numbers plain
            return as_declared_category(cells, None)
        return cells

    def batches() -> Iterator[NamedColumns]:
        yield [(name, from_arrow(nulls(0))) for name in names]
        for batch in parquet.iter_batches(rows_per_chunk(len(names)), columns=names):
            yield [(name, converted(name, cells)) for name, cells in arrow_columns(batch)]

    return parquet.metadata.num_rows, batches()
