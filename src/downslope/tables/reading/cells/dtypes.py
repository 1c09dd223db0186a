"""Columns whose type their source declares. They keep it, and are never read from text.

What leaves here is a number, a date, a time, a duration, a boolean, text, or a `Category`.
"""

import datetime
import json
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.tables.reading.cells.words import in_order

DAY = 86_400e6  # microseconds


class Category(NamedTuple):
    """A column as codes. Polars' Enum would copy all its levels whenever its type is asked for."""

    levels: pl.Series  # of text, all different
    codes: Array  # each cell's position among them, or -1 for an empty one


def kind_of(dtype: pl.DataType) -> str | None:
    """None for text, which is still to be interpreted."""
    if dtype.is_numeric():
        return "number"
    if dtype.is_temporal():
        return "date" if dtype in (pl.Date, pl.Datetime) else "duration"
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        return "nested"
    return "boolean" if dtype == pl.Boolean else None


def as_numbers(cells: pl.Series) -> pl.Series:
    """Dates, times and durations count days. Text that is no plain number becomes null."""
    if cells.dtype == pl.Datetime:
        return cells.dt.epoch("us") / DAY
    if cells.dtype in (pl.Time, pl.Duration):
        return (cells.to_physical() / 1000 if cells.dtype == pl.Time else cells.dt.total_microseconds()) / DAY
    return cells.cast(pl.Float64, strict=False)


def as_text(cells: pl.Series | Category) -> pl.Series:
    if isinstance(cells, Category):
        return _gathered(*cells)
    if kind_of(cells.dtype) == "nested":
        return pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
    cells = as_numbers(cells) if cells.dtype == pl.Duration else cells
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)


def as_codes(cells: pl.Series) -> Category:
    """With the different spellings of the cells as its levels."""
    if (dtype := cells.dtype) == pl.Boolean:
        return Category(pl.Series(["false", "true"]), _signed(cells.cast(pl.Int8), 2))
    if isinstance(dtype, pl.Enum):
        return Category(dtype.categories, _signed(cells.to_physical(), len(dtype.categories)))
    if dtype == pl.String:
        own = pl.Categories.random()  # so that the codes count from 0, whatever else this process has coded
        coded = cells.cast(pl.Categorical(own))
        spellings = own.to_series()
        return Category(spellings, _signed(coded.to_physical(), len(spellings)))
    values = (cells.fill_nan(None) if dtype.is_float() else cells).unique(maintain_order=True).drop_nulls()
    if dtype == pl.Categorical and len(values):  # its codes are shared with other columns
        shared = values.to_physical().to_numpy()
        positions = np.full(int(shared.max()) + 2, -1, code_type(len(values)))
        positions[shared] = np.arange(len(values))
        return Category(as_text(values), positions.take(_signed(cells.to_physical(), len(positions))))
    codes = cells.replace_strict(values, pl.Series(np.arange(len(values))), default=None, return_dtype=pl.Int32)
    return Category(as_text(values), _signed(codes, len(values)))


def _signed(codes: pl.Series, n_levels: int) -> Array:
    codes = codes.cast(pl.Int32).fill_null(-1) if codes.has_nulls() else codes
    return codes.to_numpy().astype(code_type(n_levels), copy=False)


def recoded(codes: Array, positions: Array, dtype: np.dtype) -> Array:
    """Code c becomes `positions[c]`, and -1 stays. Where that changes nothing, nothing is copied."""
    if np.array_equal(positions, np.arange(len(positions))):
        return codes.astype(dtype, copy=False)
    return np.append(positions, -1).astype(dtype).take(codes)


def code_type(n_levels: int) -> np.dtype:
    return np.min_scalar_type(-n_levels - 1)


def _category(labels: pl.Series, codes: Array, ordered: bool) -> Category:
    if labels.dtype.is_float():
        labels = labels.cast(pl.String).str.strip_suffix(".0")
    given = as_text(labels).to_list()
    places = dict.fromkeys(given, -1)
    levels = [label for label in places if label is not None]
    levels = levels if ordered else in_order(levels)
    places.update(zip(levels, range(len(levels)), strict=True))
    positions = np.fromiter(map(places.__getitem__, given), int, len(given))
    return Category(pl.Series(levels, dtype=pl.String), recoded(codes, positions, code_type(len(levels))))


def _plain(cells: pl.Series | Category) -> pl.Series:
    return as_text(cells) if isinstance(cells, Category) else cells


def _gathered(values: pl.Series, codes: Array) -> pl.Series:
    positions = pl.Series(codes)
    return values.gather(positions.set(positions < 0, None) if len(codes) and codes.min() < 0 else positions)


def from_polars(cells: pl.Series, levels: pl.Series | bool = False) -> pl.Series | Category:
    """`levels` says that a file declares the column a category: True, or the levels in their order."""
    dtype = cells.dtype
    if isinstance(dtype, pl.BaseExtension):
        cells = cells.ext.storage()
        if dtype.ext_name() == "pandas.period":
            return _periods(cells, json.loads(dtype.ext_metadata() or "{}")["freq"])
    if isinstance(levels, pl.Series):
        ordered = cells.cast(pl.Enum(levels), strict=False)
        if ordered.null_count() == cells.null_count():
            return as_codes(ordered)
    if isinstance(dtype, pl.Enum) and levels is False:
        return as_codes(cells)
    if dtype == pl.Categorical or (levels is not False and kind_of(cells.dtype) != "nested"):
        spellings, codes = as_codes(cells)
        return _category(spellings.cast(dtype) if dtype.is_float() else spellings, codes, False)
    return cells.cast(pl.String) if dtype == pl.Null else cells


def _periods(ordinals: pl.Series, frequency: str) -> pl.Series:
    """Each as the date on which it starts. Only pandas knows how it counts them."""
    if find_spec("pandas") is None:
        return ordinals.to_frame().to_struct(ordinals.name)
    from pandas import PeriodIndex

    periods = PeriodIndex.from_ordinals(ordinals.fill_null(np.iinfo(np.int64).min).to_numpy(), freq=frequency)
    return _plain(from_pandas(periods.to_series()))


def from_arrow(column: Any) -> pl.Series | Category:
    if not hasattr(column.type, "ordered"):  # which a dictionary has
        return pl.Series(column)
    column = column.combine_chunks() if hasattr(column, "chunks") else column
    codes = _signed(pl.Series(column.indices), len(column.dictionary))
    return _category(_plain(from_polars(pl.Series(column.dictionary))), codes, column.type.ordered)


def from_pandas(column: Any) -> pl.Series | Category:
    """pandas' own conversion needs PyArrow."""
    dtype = column.dtype
    if dtype.name == "category":
        labels = _plain(from_pandas(dtype.categories.to_series()))
        return _category(
            labels, column.array.codes, dtype.ordered or dtype.categories.dtype.name.startswith("interval")
        )
    if getattr(dtype, "storage", None) == "pyarrow":
        return from_arrow(column.array.__arrow_array__())
    if dtype.name.startswith("period"):
        return from_pandas(column.dt.start_time)
    zone = getattr(dtype, "tz", None)
    if dtype.kind in "Mm" and (zone in (None, datetime.UTC) or hasattr(zone, "key")):  # any other is read as text
        times = pl.Series((column.dt.tz_convert(None) if zone else column).to_numpy().astype(f"{dtype.kind}8[us]"))
        return times.dt.convert_time_zone(zone.key) if zone and hasattr(zone, "key") else times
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
