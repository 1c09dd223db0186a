"""Cells whose type their source declares: numbers, dates, times, durations, booleans and categories."""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from downslope.arrays import Array

DAY = 86_400e6  # microseconds
DeclaredKind = Literal["number", "date", "duration", "boolean", "category", "nested", "text"]


class DictionaryArray(NamedTuple):
    """A column as codes. Polars' Enum would copy all its levels whenever its type is asked for."""

    levels: pl.Series  # of text, all different
    codes: Array  # each cell's position among them, or -1 for an empty one
    is_ordered: bool = False  # whether its source says that the levels' order means something


Cells = pl.Series | DictionaryArray | np.ndarray  # an array holds numbers, with NaN for none


def kind_of(cells: Cells) -> DeclaredKind:
    if isinstance(cells, DictionaryArray):
        return "category"
    if isinstance(cells, np.ndarray):
        return "number"
    dtype = cells.dtype
    if dtype.is_numeric():
        return "number"
    if dtype.is_temporal():
        return "date" if dtype in (pl.Date, pl.Datetime) else "duration"
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        return "nested"
    return "boolean" if dtype == pl.Boolean else "text"


def is_empty(cells: Cells) -> bool:
    if isinstance(cells, DictionaryArray):
        return bool(cells.codes.max() < 0)
    return isinstance(cells, pl.Series) and cells.null_count() == len(cells)


def filtered(columns: dict[str, Cells], keep: Array) -> dict[str, Cells]:
    of_polars = pl.DataFrame({name: cells for name, cells in columns.items() if isinstance(cells, pl.Series)})
    kept: dict[str, Cells] = dict(of_polars.filter(keep).to_dict()) if of_polars.width else {}
    for name, cells in columns.items():
        if isinstance(cells, DictionaryArray):
            kept[name] = cells._replace(codes=cells.codes[keep])
        elif isinstance(cells, np.ndarray):
            kept[name] = cells[keep]
    return {name: kept[name] for name in columns}


def as_series(cells: Cells) -> pl.Series:
    """A category as its labels."""
    if isinstance(cells, DictionaryArray):
        return gather(cells.levels, cells.codes)
    return pl.Series(cells) if isinstance(cells, np.ndarray) else cells


def as_numbers(cells: pl.Series) -> pl.Series:
    """Dates, times and durations count days. Text that is no plain number becomes null."""
    if cells.dtype == pl.Datetime:
        return cells.dt.epoch("us") / DAY
    if cells.dtype == pl.Time:
        return cells.to_physical() / 1000 / DAY
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / DAY
    return cells.cast(pl.Float64, strict=False)


def as_text(cells: Cells) -> pl.Series:
    cells = as_series(cells)
    if kind_of(cells) == "nested":
        return pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
    if cells.dtype == pl.Duration:
        cells = as_numbers(cells)
    return _nan_as_null(cells).cast(pl.String)


def as_codes(cells: Cells) -> DictionaryArray:
    """With the different spellings of the cells as its levels."""
    if isinstance(cells, DictionaryArray):
        return cells
    cells = as_series(cells)
    dtype = cells.dtype
    if dtype == pl.Boolean:
        return DictionaryArray(pl.Series(["false", "true"]), signed_codes(cells.cast(pl.Int8), 2))
    if isinstance(dtype, pl.Enum):
        return DictionaryArray(dtype.categories, signed_codes(cells.to_physical(), len(dtype.categories)), True)
    if dtype == pl.String:
        own = pl.Categories.random()  # so that the codes count from 0, whatever else this process has coded
        coded = cells.cast(pl.Categorical(own))
        spellings = own.to_series()
        return DictionaryArray(spellings, signed_codes(coded.to_physical(), len(spellings)))
    values = _nan_as_null(cells).unique(maintain_order=True).drop_nulls()
    if dtype == pl.Categorical and len(values):  # its codes are shared with other columns
        shared = values.to_physical().to_numpy()
        positions = np.full(int(shared.max()) + 2, -1, code_type(len(values)))
        positions[shared] = np.arange(len(values))
        return DictionaryArray(as_text(values), positions.take(signed_codes(cells.to_physical(), len(positions))))
    codes = cells.replace_strict(values, pl.Series(np.arange(len(values))), default=None, return_dtype=pl.Int32)
    return DictionaryArray(as_text(values), signed_codes(codes, len(values)))


def _nan_as_null(cells: pl.Series) -> pl.Series:
    return cells.fill_nan(None) if cells.dtype.is_float() else cells


def code_type(n_levels: int) -> np.dtype:
    return np.min_scalar_type(-n_levels - 1)


def signed_codes(codes: pl.Series, n_levels: int) -> Array:
    """With -1 for null."""
    if codes.has_nulls():
        codes = codes.cast(pl.Int32).fill_null(-1)
    return codes.to_numpy().astype(code_type(n_levels), copy=False)


def recoded(codes: Array, positions: Array, dtype: np.dtype) -> Array:
    """Code c becomes `positions[c]`, and -1 stays. Where that changes nothing, nothing is copied."""
    if (positions == np.arange(len(positions))).all():
        return codes.astype(dtype, copy=False)
    return np.append(positions, -1).astype(dtype).take(codes)


def gather(values: pl.Series, codes: Array) -> pl.Series:
    """The value of each code, and null for -1."""
    positions = pl.Series(codes)
    if len(codes) and codes.min() < 0:
        positions = positions.set(positions < 0, None)
    return values.gather(positions)
