"""Rows that summarise others, such as totals and means, and so must never be fitted as data.

It takes positive evidence: a label that isn't an ordinary level of its column, or sums that chance can't give.
"""

from collections import ChainMap
from collections.abc import Callable, Iterator

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.rows.disk import Shelf
from downslope.tables.reading.cells.labels import MENTIONED, TOTAL, WORDS, Word
from downslope.tables.reading.columns import Column
from downslope.tables.reading.parts import Part
from downslope.tables.reading.summaries import sums
from downslope.text import listing, quoted

MOST_COLUMNS, MOST_LABELS = 24, 20  # whose numbers are checked
MANY = 100_000  # rows; among more, only the first and the last are tried as sums without a label


class Summaries:
    """Finds them among the rows of one file, which are counted from 0 across its parts."""

    def __init__(self, parts: list[Part], columns: dict[str, Column], predicting: bool) -> None:
        self.parts, self.columns, self.predicting, self.origin = parts, columns, predicting, parts[0].origin
        self.numeric = [name for name, column in columns.items() if column.kind == "number"][:MOST_COLUMNS]
        self.starts = np.cumsum([0, *(part.n_rows for part in parts)])
        self.found = np.zeros(self.starts[-1], bool)

    @np.errstate(all="ignore")
    def mark(self, shelf: Shelf) -> None:
        for name in reversed(dict.fromkeys(name for part in self.parts for name in part.labels)):  # inner groups first
            self._labelled(name)
        if self.numeric and not self.predicting:
            self._unlabelled()
        for part, start in zip(self.parts, self.starts, strict=False):
            found = self.found[start : start + part.n_rows]
            part.summaries = shelf.put(found) if found.any() else None

    def _joined(self, of_part: Callable[[Part], Array], start: int = 0, stop: int | None = None) -> Array:
        stop = len(self.found) if stop is None else stop
        spans = [(part, first) for part, first in zip(self.parts, self.starts, strict=False)]
        spans = [(part, first) for part, first in spans if first < stop and start < first + part.n_rows]
        return np.concatenate([of_part(part)[max(start - first, 0) : stop - first] for part, first in spans])

    def _values(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        return self._joined(lambda part: part.column(name), start, stop)

    def _lines(self, rows: Array) -> Array:
        within = np.split(rows, np.searchsorted(rows, self.starts[1:-1]))
        return np.concatenate([p.lines()[r - s] for p, r, s in zip(self.parts, within, self.starts, strict=False)])

    def _open(self, rows: Array) -> Array:
        """Those of the rows that are still undecided."""
        return rows[~self.found[rows] & ~self.origin.keep.among(self._lines(rows))]

    def _skip(self, rows: Array, sentence: str, texts: list[str]) -> None:
        rows = self._open(rows)
        self.found[rows] = True
        self.origin.noticed(f"Skipped {{}}: {sentence}, not data. --keep-lines keeps a row.", self._lines(rows), texts)

    def _ask(self, rows: Array, finding: str) -> None:
        if len(rows := self._open(rows)) and not self.predicting:
            raise InputError(self.origin.ask(finding, self._lines(rows).tolist()))

    def _labelled(self, name: str) -> None:
        labels = self._joined(lambda p: p.labels[name][0].load() if name in p.labels else np.zeros(p.n_rows, np.int8))
        rows = np.flatnonzero(labels)
        if len(labels) - len(rows) < 2:
            return
        texts = dict(ChainMap(*(part.labels[name][1] for part in self.parts if name in part.labels)))
        numbers, runs = labels[rows], np.cumsum(np.diff(rows, prepend=-2) > 1)
        at_an_end = ((runs == 1) & (rows[0] == 0)) | ((runs == runs[-1]) & (rows[-1] == len(labels) - 1))
        among_values = name in self.columns and self.columns[name].kind in ("number", "date")
        chosen, others, once = np.zeros(len(rows), bool), {}, []
        for number in sorted(texts):
            own = numbers == number
            alone = own.sum() == 1 and at_an_end[own].all()
            if self._is_summary(rows[own], number, labels, alone, among_values):
                chosen |= own
                once += [rows[own][0]] * int(number > 0 and own.sum() == 1 and not alone)
            elif number > 0:
                others[number] = own, alone
        for number, (own, alone) in others.items():
            if np.isin(runs[own], runs[chosen]).all():  # SD and N, below Mean
                chosen |= own
            elif alone and number <= MENTIONED:
                self._ask(rows[own], f"Only {{}} has {name} {quoted(texts[number])}: it may sum up the other rows.")
            elif WORDS[number - 1].plain and not self.predicting:
                sentence = "Kept {} as data: the numbers don't sum up other rows. --skip-lines leaves a row out."
                self.origin.noticed(sentence, self._lines(self._open(rows[own])), [texts[number]])
        self._skip(rows[chosen], "totals or other summaries", [texts[n] for n in dict.fromkeys(numbers[chosen][:99])])
        if once and len(labels) - min(once) < min(MOST_LABELS, 3 * min(once)):  # such as 25% and CV, below Mean
            below = np.arange(min(once), len(labels))
            below = below[[np.isfinite(self._cells(row)).any() for row in below]]
            self._ask(below, "Rows from {} stand below a summary of the table, and may be summaries too.")

    def _cells(self, row: int) -> Array:
        return np.array([self._values(name, row, row + 1)[0] for name in self.numeric])

    def _is_summary(self, rows: Array, number: int, labels: Array, alone: bool, among_values: bool) -> bool:
        """Of the rows that have one label. It is `alone` if it occurs once, at the top or the foot."""
        word = WORDS[abs(number) - 1]
        if among_values and (word.plain or (alone and abs(number) <= MENTIONED)):
            return True
        if alone and word.plain and number > 0:
            highest = [np.fmax.reduce([part.values[name].high for part in self.parts]) for name in self.numeric]
            cells = self._cells(rows[0])
            if number != TOTAL or np.isnan(cells).any() or (cells >= highest).all():
                return True  # but an ordinary row called Total may be the oil company
        if not alone and abs(number) > MENTIONED:
            return False
        # Most of the rows must hold what their label says: of the rows up to the next such label, or of all.
        fewest = 1 if among_values or (word.plain and (number > 0 or word.statistics[0] is np.sum)) else 2
        least = 10 if number < 0 and len(rows) == 1 else 0  # "Love of All" may be the third film, after 1 and 2
        bounds, n_agreeing = [-1, *rows[: MOST_LABELS + 1], len(labels)], 0
        for before, row, after in zip(bounds, rows[:MOST_LABELS], bounds[2:], strict=False):
            spans = [(before + 1, row), (row + 1, after), *[(0, len(labels))] * (len(rows) <= 2)]
            groups = [(start, ~self.found[start:stop] & (labels[start:stop] == 0)) for start, stop in spans]
            n_agreeing += any(self._holds(row, word, fewest, least, *group) for group in groups if group[1].sum() > 1)
        return 2 * n_agreeing > len(rows[:MOST_LABELS])

    def _holds(self, row: int, word: Word, fewest: int, least: int, start: int, group: Array) -> bool:
        """A rate or a year has no sum, so a third of the row's numbers will do, if they are not too few."""
        hits, cells = np.zeros(len(word.statistics), int), self._cells(row)
        for name, cell in zip(self.numeric, cells, strict=True):
            values = self._values(name, start, start + len(group))[group]
            if np.count_nonzero(values := values[np.isfinite(values)]) > 1 and (abs(cell) >= least or cell % 1):
                tells = [each in (np.sum, len) or np.ptp(values) > 0 for each in word.statistics]
                hits += np.array(tells, bool) & np.array([sums.shows(cell, f(values)) for f in word.statistics], bool)
        needed = [2 if np.sum in word.statistics and each is np.mean else fewest for each in word.statistics]
        return bool(((hits >= needed) & (3 * hits >= np.isfinite(cells).sum())).any())

    def _unlabelled(self) -> None:
        if len(self.found) > MANY and not any(self._ends_that_add_up()):
            return
        rows = np.flatnonzero(~self.found)
        names = self.numeric if len(self.found) <= MANY else list(self._ends_that_add_up())[:2]
        matrix = np.array([self._values(name)[rows] for name in names]).T
        for finding in sums.sums_in(matrix):
            if finding.certain:
                self._skip(rows[finding.rows], "sums of other rows", [])
            else:
                columns = listing(names[column] for column in finding.columns)
                self._ask(rows[finding.rows], f"In {columns}, {{}} holds the sum of other rows, perhaps by chance.")

    def _ends_that_add_up(self) -> Iterator[str]:
        """The columns in which the first or the last row may be a sum, found without holding a whole one."""
        for name in self.numeric:
            ends = np.array([self.parts[0].column(name)[0], self.parts[-1].column(name)[-1]])
            ends[self.found[[0, -1]]] = np.nan
            if np.fmax.reduce(abs(ends)) >= np.fmax.reduce(np.abs([p.values[name][-2:] for p in self.parts]), None):
                total = sum(np.nansum(part.column(name)) for part in self.parts)
                yield from [name] * bool(sums.close(ends, total - ends).any())
