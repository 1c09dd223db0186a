"""The rows of one file, counted from 0 across its parts, and which of them are summaries."""

from collections.abc import Callable, Iterable
from itertools import accumulate

import numpy as np

from downslope.arrays import Array
from downslope.dialect import named
from downslope.tables.reading.columns import Column
from downslope.tables.reading.parts import Part

MOST_COLUMNS = 24  # whose numbers are checked


class FileRows:
    def __init__(self, parts: list[Part], columns: dict[str, Column], predicting: bool) -> None:
        self.parts = parts
        self.predicting = predicting
        self.origin = parts[0].origin
        self.numeric = [name for name, column in columns.items() if column.kind == "number"][:MOST_COLUMNS]
        self.starts = list(accumulate((part.n_rows for part in parts), initial=0))  # and last the end
        self.n_rows = self.starts[-1]
        self.is_summary = np.zeros(self.n_rows, bool)

    def joined(self, of_part: Callable[[Part], Array], start: int = 0, stop: int | None = None) -> Array:
        stop = self.n_rows if stop is None else stop
        slices = [
            of_part(part)[max(start - first, 0) : stop - first]
            for part, first in zip(self.parts, self.starts, strict=False)
            if first < stop and start < first + part.n_rows
        ]
        return slices[0] if len(slices) == 1 else np.concatenate(slices)

    def values(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        return self.joined(lambda part: part.column(name), start, stop)

    def matrix(self, names: list[str]) -> Array:
        """With a column for each name. It isn't copied if it is stored so."""
        stored = self.parts[0].as_block(names) if len(self.parts) == 1 else None
        return stored.load().X if stored else np.array([self.values(name) for name in names]).T

    def numbers_in(self, row: int) -> Array:
        return np.array([self.values(name, row, row + 1)[0] for name in self.numeric])

    def highest(self) -> Array:
        """Of each numeric column."""
        return np.array([np.fmax.reduce([part.values[name].high for part in self.parts]) for name in self.numeric])

    def lines(self, rows: Array) -> Array:
        by_part = zip(self.parts, np.split(rows, np.searchsorted(rows, self.starts[1:-1])), self.starts, strict=False)
        return np.concatenate([part.lines()[own - first] for part, own, first in by_part])

    def undecided(self, rows: Array) -> Array:
        """Without those that are summaries already, or that the user keeps."""
        return rows[~self.is_summary[rows] & ~self.origin.keep.among(self.lines(rows))]

    def skip(self, rows: Array, what: str, texts: Iterable[str] = ()) -> None:
        rows = self.undecided(rows)
        self.is_summary[rows] = True
        self.origin.note_rows(
            f"Skipped {{}}: {what}, not data. {named('keep_lines')} keeps a row.", self.lines(rows), texts
        )

    def ask(self, rows: Array, template: str) -> None:
        rows = self.undecided(rows)
        if len(rows) and not self.predicting:
            raise self.origin.skip_or_keep_error(template, self.lines(rows).tolist())
