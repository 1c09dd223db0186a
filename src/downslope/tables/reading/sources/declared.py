"""Columns of Polars, Arrow and pandas, in the few types of `cells.dtypes`. A declared type is kept."""

import datetime
import json
import re
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.tables.reading.cells.dtypes import (
    Cells,
    DictionaryArray,
    as_codes,
    as_series,
    as_text,
    code_type,
    gather,
    kind_of,
    recoded,
    signed_codes,
)
from downslope.tables.reading.cells.words import in_order

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

# Polars has a name only for a zone that is whole hours from UTC.
UNNAMED_ZONE = r"[-+][01][0-9]:(?!00)[0-5][0-9]"


def from_polars(cells: pl.Series) -> Cells:
    dtype = cells.dtype
    if isinstance(dtype, pl.BaseExtension):
        cells = cells.ext.storage()
        if dtype.ext_name() == "pandas.period":
            return _periods(cells, json.loads(dtype.ext_metadata() or "{}")["freq"])
    if isinstance(dtype, pl.Enum):
        return as_codes(cells)
    if dtype == pl.Categorical:
        return _category(*as_codes(cells)[:2], ordered=False)
    return cells.cast(pl.String) if dtype == pl.Null else cells


def as_declared_category(cells: pl.Series, order: pl.Series | None) -> Cells:
    """For a column that Polars reads as plain, though its file declares it a category, perhaps in an `order`."""
    if isinstance(cells.dtype, pl.BaseExtension):
        if cells.dtype.ext_name() == "pandas.period":
            return from_polars(cells)
        cells = cells.ext.storage()
    if order is not None:
        ordered = cells.cast(pl.Enum(order), strict=False)
        if ordered.null_count() == cells.null_count():
            return as_codes(ordered)
    if kind_of(cells) == "nested":
        return cells
    spellings, codes, _ = as_codes(cells)
    return _category(spellings.cast(cells.dtype) if cells.dtype.is_float() else spellings, codes, ordered=False)


def from_arrow(column: "pa.Array | pa.ChunkedArray") -> Cells:
    import pyarrow as pa

    if not pa.types.is_dictionary(column.type):
        return from_polars(_arrow_series(column))
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    codes = signed_codes(pl.Series(column.indices), len(column.dictionary))
    return _category(as_series(from_arrow(column.dictionary)), codes, column.type.ordered)


def _arrow_series(column: "pa.Array | pa.ChunkedArray") -> pl.Series:
    """A type that Polars lacks becomes the nearest that it has. Any other is a column of objects, which is left out."""
    import pyarrow as pa
    import pyarrow.compute as pc

    arrow_type = column.type
    if pa.types.is_run_end_encoded(arrow_type):
        return _arrow_series(pc.run_end_decode(column))
    if pa.types.is_decimal256(arrow_type):
        return pl.Series(column.cast(pa.float64()))
    if pa.types.is_timestamp(arrow_type) and re.fullmatch(UNNAMED_ZONE, arrow_type.tz or ""):
        return pl.Series(column.cast(pa.string()))  # text keeps both the instant and the local time
    if not _holds_decimal256(arrow_type):  # at which Polars would panic
        try:
            return pl.Series(column)
        except pl.exceptions.PolarsError:
            if pa.types.is_timestamp(arrow_type):  # in a zone that Polars doesn't know
                return pl.Series(column.cast(pa.timestamp(arrow_type.unit, "UTC")))
    return pl.Series(column.to_pylist(), dtype=pl.Object)


def _holds_decimal256(arrow_type: "pa.DataType") -> bool:
    import pyarrow as pa

    inner = (arrow_type.field(i).type for i in range(arrow_type.num_fields))
    return pa.types.is_decimal256(arrow_type) or any(map(_holds_decimal256, inner))


def from_pandas(column: "pd.Series") -> Cells:
    """pandas' own conversion needs PyArrow."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return without_long_doubles(column.values)
    if isinstance(dtype, np.dtype) and dtype.kind == "b":
        return pl.Series(column.values)
    if dtype.name == "category":
        return _from_categorical(column.array)
    if getattr(dtype, "storage", None) == "pyarrow":
        return from_arrow(column.array.__arrow_array__())
    if dtype.name.startswith("period"):
        return from_pandas(column.dt.start_time)
    zone = getattr(dtype, "tz", None)
    if dtype.kind in "Mm" and (zone in (None, datetime.UTC) or hasattr(zone, "key")):  # any other is read as text
        in_utc = column.dt.tz_convert(None) if zone else column
        times = pl.Series(in_utc.to_numpy().astype(f"{dtype.kind}8[us]"))
        return times.dt.convert_time_zone(zone.key) if zone and hasattr(zone, "key") else times
    if dtype.kind in "iuf":  # with a mask for missing values
        values = column.to_numpy(dtype=getattr(dtype, "numpy_dtype", float), na_value=0)
        return pl.Series(values).set(pl.Series(column.isna().to_numpy()), None)
    try:
        codes, values = column.factorize()
    except TypeError:  # lists, or other objects that can't be compared
        return pl.Series(column.tolist(), dtype=pl.Object)
    return gather(_from_objects(values.tolist()), codes)


def without_long_doubles(values: Array) -> Array:
    """Polars takes a long double for an object."""
    return values.astype(float) if values.dtype.type is np.longdouble else values


def _from_categorical(column: "pd.Categorical") -> DictionaryArray:
    categories = column.categories
    if categories.inferred_type == "string":
        return _category_of_texts(categories.tolist(), column.codes, column.ordered)
    ordered = column.ordered or categories.dtype.name.startswith("interval")
    return _category(as_series(from_pandas(categories.to_series())), column.codes, ordered)


def _from_objects(values: list[object]) -> pl.Series:
    types = set(map(type, values))
    if len(types) == 1 and types <= {bool, datetime.date, datetime.time, datetime.timedelta}:
        return pl.Series(values)
    return pl.Series(list(map(str, values)), dtype=pl.String)


def _periods(ordinals: pl.Series, frequency: str) -> pl.Series:
    """Each as the date on which it starts. Only pandas knows how it counts them."""
    if find_spec("pandas") is None:
        return ordinals.to_frame().to_struct(ordinals.name)
    from pandas import PeriodIndex

    periods = PeriodIndex.from_ordinals(ordinals.fill_null(np.iinfo(np.int64).min).to_numpy(), freq=frequency)
    return as_series(from_pandas(periods.to_series()))


def _category(labels: pl.Series, codes: Array, ordered: bool) -> DictionaryArray:
    if labels.dtype.is_float():
        labels = labels.cast(pl.String).str.strip_suffix(".0")
    return _category_of_texts(as_text(labels).to_list(), codes, ordered)


def _category_of_texts(given: list[str], codes: Array, ordered: bool) -> DictionaryArray:
    """With its labels distinct, and sorted unless they have an order of their own."""
    levels = [label for label in dict.fromkeys(given) if label is not None]
    if not ordered:
        levels = in_order(levels)
    if levels != given:
        position_of = {label: position for position, label in enumerate(levels)}
        positions = np.array([position_of.get(label, -1) for label in given])
        codes = recoded(codes, positions, code_type(len(levels)))
    return DictionaryArray(
        pl.Series(levels, dtype=pl.String), codes.astype(code_type(len(levels)), copy=False), ordered
    )
