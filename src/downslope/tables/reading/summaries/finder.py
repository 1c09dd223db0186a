"""The search for summary rows, one file at a time."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from downslope.arrays import is_all
from downslope.rows.disk import Shelf
from downslope.tables.reading.columns import Column
from downslope.tables.reading.parts import Part
from downslope.tables.reading.summaries.file_rows import FileRows
from downslope.tables.reading.summaries.labelled import skip_labelled
from downslope.tables.reading.summaries.sums import is_close, sums_in
from downslope.text import listing

MANY_ROWS = 100_000  # rows; among more, only the first and the last are tried as sums without a label


def with_summaries_marked(parts: list[Part], columns: dict[str, Column], predicting: bool, shelf: Shelf) -> list[Part]:
    marked = []
    for _, group in groupby(parts, lambda part: id(part.origin)):
        file = FileRows(list(group), columns, predicting)
        if not file.origin.is_partition:
            _search(file, columns)
        if not np.count_nonzero(file.is_summary):
            marked += file.parts
            continue
        for part, first in zip(file.parts, file.starts, strict=False):
            is_summary = file.is_summary[first : first + part.n_rows]
            marked.append(replace(part, summaries=shelf.put(is_summary)) if is_summary.any() else part)
    return marked


@np.errstate(all="ignore")
def _search(file: FileRows, columns: dict[str, Column]) -> None:
    for name in reversed(dict.fromkeys(name for part in file.parts for name in part.labels)):  # inner groups first
        skip_labelled(file, name, among_values=name in columns and columns[name].kind in ("number", "date"))
    if file.numeric and not file.predicting:
        _skip_unlabelled(file)


def _skip_unlabelled(file: FileRows) -> None:
    names = file.numeric
    if file.n_rows > MANY_ROWS:
        names = [name for name in names if _has_end_that_adds_up(file, name)][:2]
    if not names:
        return
    matrix = file.matrix(names)
    is_data = ~file.is_summary
    for found in sums_in(matrix if is_all(is_data) else matrix[is_data]):
        rows = np.flatnonzero(is_data)[found.rows]
        if found.is_certain:
            file.skip(rows, "sums of other rows")
        else:
            where = listing(names[column] for column in found.columns)
            file.ask(rows, f"In {where}, {{}} holds the sum of other rows, perhaps by chance.")


def _has_end_that_adds_up(file: FileRows, name: str) -> bool:
    """Whether the first or the last row may be a sum, found without holding the whole column."""
    ends = np.array([file.parts[0].column(name)[0], file.parts[-1].column(name)[-1]])
    ends[file.is_summary[[0, -1]]] = np.nan
    extremes = [(part.values[name].low, part.values[name].high) for part in file.parts]
    if not np.fmax.reduce(abs(ends)) >= np.fmax.reduce(np.abs(extremes), None):
        return False
    total = sum(np.nansum(part.column(name)) for part in file.parts)
    return bool(is_close(ends, total - ends).any())
