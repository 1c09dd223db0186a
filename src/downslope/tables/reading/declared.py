"""Columns whose type their source declares. They keep it, and are never read from text.

What leaves here is a number, a date, a time, a duration, a boolean, text, or an Enum with its levels in order.
"""

import datetime
import json
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.tables.reading.levels import in_order

DAY = 86_400e6  # microseconds


def kind_of(dtype: pl.DataType) -> str | None:
    """None for text, which is still to be interpreted."""
    if dtype.is_numeric():
        return "number"
    if dtype.is_temporal():
        return "date" if dtype in (pl.Date, pl.Datetime) else "duration"
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        return "nested"
    return "boolean" if dtype == pl.Boolean else "category" if dtype == pl.Enum else None


def as_numbers(cells: pl.Series) -> pl.Series:
    """Dates, times and durations count days. Text that is no plain number becomes null."""
    if cells.dtype == pl.Datetime:
        return cells.dt.epoch("us") / DAY
    if cells.dtype in (pl.Time, pl.Duration):
        return (cells.to_physical() / 1000 if cells.dtype == pl.Time else cells.dt.total_microseconds()) / DAY
    return cells.cast(pl.Float64, strict=False)


def as_text(cells: pl.Series) -> pl.Series:
    if kind_of(cells.dtype) == "nested":
        return pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
    cells = as_numbers(cells) if cells.dtype == pl.Duration else cells
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)


def as_codes(cells: pl.Series) -> tuple[pl.Series, Array]:
    """The different spellings of the cells, and each cell's position among them: -1 for an empty one."""
    if isinstance(cells.dtype, pl.Enum):
        spellings, codes = cells.dtype.categories, cells.to_physical()
    else:
        values = (cells.fill_nan(None) if cells.dtype.is_float() else cells).unique(maintain_order=True).drop_nulls()
        positions = pl.int_range(len(values), dtype=pl.Int32, eager=True)
        spellings = as_text(values)
        codes = cells.replace_strict(values, positions, default=None, return_dtype=pl.Int32)
    return spellings.alias("spelling"), codes.cast(pl.Int32).fill_null(-1).to_numpy().astype(code_type(len(spellings)))


def code_type(n_levels: int) -> np.dtype:
    return np.min_scalar_type(-n_levels - 1)


def _category(labels: pl.Series, codes: Array, ordered: bool) -> pl.Series:
    if labels.dtype.is_float():
        labels = labels.cast(pl.String).str.strip_suffix(".0")
    labels = as_text(labels)
    levels = labels.unique(maintain_order=True).drop_nulls()
    return _gathered(labels.cast(pl.Enum(levels if ordered else in_order(levels))), codes)


def _gathered(values: pl.Series, codes: Array) -> pl.Series:
    positions = pl.Series(codes)
    return values.gather(positions.set(positions < 0, None) if len(codes) and codes.min() < 0 else positions)


def from_polars(cells: pl.Series, levels: pl.Series | bool = False) -> pl.Series:
    """`levels` says that a file declares the column a category: True, or the levels in their order."""
    dtype = cells.dtype
    if isinstance(dtype, pl.BaseExtension):
        cells = cells.ext.storage()
        if dtype.ext_name() == "pandas.period":
            return _periods(cells, json.loads(dtype.ext_metadata() or "{}")["freq"])
    if isinstance(levels, pl.Series):
        ordered = cells.cast(pl.Enum(levels), strict=False)
        if ordered.null_count() == cells.null_count():
            return ordered
    if dtype == pl.Categorical or (levels is not False and kind_of(cells.dtype) != "nested"):
        spellings, codes = as_codes(cells)
        return _category(spellings.cast(dtype) if dtype.is_float() else spellings, codes, False).alias(cells.name)
    return cells.cast(pl.String) if dtype == pl.Null else cells


def _periods(ordinals: pl.Series, frequency: str) -> pl.Series:
    """Each as the date on which it starts. Only pandas knows how it counts them."""
    if find_spec("pandas") is None:
        return ordinals.to_frame().to_struct(ordinals.name)
    from pandas import PeriodIndex

    periods = PeriodIndex.from_ordinals(ordinals.fill_null(np.iinfo(np.int64).min).to_numpy(), freq=frequency)
    return from_pandas(periods.to_series()).alias(ordinals.name)


def from_arrow(column: Any) -> pl.Series:
    if not hasattr(column.type, "ordered"):  # which a dictionary has
        return pl.Series(column)
    column = column.combine_chunks() if hasattr(column, "chunks") else column
    codes = pl.Series(column.indices).cast(pl.Int64).fill_null(-1).to_numpy()
    return _category(from_polars(pl.Series(column.dictionary)), codes, column.type.ordered)


def from_pandas(column: Any) -> pl.Series:
    """pandas' own conversion needs PyArrow."""
    dtype = column.dtype
    if dtype.name == "category":
        labels = from_pandas(dtype.categories.to_series())
        return _category(
            labels, column.array.codes, dtype.ordered or dtype.categories.dtype.name.startswith("interval")
        )
    if getattr(dtype, "storage", None) == "pyarrow":
        return from_arrow(column.array.__arrow_array__())
    if dtype.name.startswith("period"):
        return from_pandas(column.dt.start_time)
    if dtype.kind in "Mm":
        naive = column.dt.tz_convert(None) if getattr(dtype, "tz", None) else column
        return pl.Series(naive.to_numpy().astype(f"{dtype.kind}8[us]"))
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return pl.Series(column.to_numpy())
    if dtype.kind in "iuf":  # with a mask for missing values
        values = column.to_numpy(dtype=getattr(dtype, "numpy_dtype", float), na_value=0)
        return pl.Series(values).set(pl.Series(column.isna().to_numpy()), None)
    try:
        codes, values = column.factorize()
    except TypeError:  # lists, or other objects that can't be compared
        return pl.Series(column.tolist(), dtype=pl.Object)
    return _gathered(_from_objects(values.tolist()), codes)


def _from_objects(values: Iterable[Any]) -> pl.Series:
    types = set(map(type, values))
    if len(types) == 1 and types <= {bool, datetime.date, datetime.time, datetime.timedelta}:
        return pl.Series(values)
    return pl.Series(list(map(str, values)), dtype=pl.String)
