"""Predictions as CSV in which users' text stays text."""

from typing import IO

import polars as pl

from downslope.tables.wording import printable


def _inert(cells: pl.Series) -> pl.Series:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe in front keeps it text."""
    number = r"^\s*[-+][\d\s.,'\p{Sc}]*(?:[eE][-+]?\d+)?\s?%?$"
    runs = cells.str.contains(r"^(?:\s*[-+=@＝＋－＠]|[\t\r])") & ~cells.str.contains(number)  # noqa: RUF001
    return pl.select(pl.when(runs).then("'" + cells).otherwise(cells)).to_series() if runs.any() else cells


def write_csv(frame: pl.DataFrame, stream: IO[bytes], header: bool, on_screen: bool = False) -> None:
    safe = pl.DataFrame([_inert(cells).alias(cells.name) if cells.dtype == pl.String else cells for cells in frame])
    names = [pl.DataFrame([_inert(pl.Series(frame.columns)).to_list()], orient="row")] if header else []
    for rows in [*names, safe]:
        text = rows.write_csv(include_header=False)
        stream.write((printable(text) if on_screen else text).encode())
