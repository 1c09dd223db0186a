"""Rows of totals, subtotals and footnotes, which must never be fitted as data.

A word alone is weak evidence: Total is also an oil company, and "average" a rating. So the numbers are checked too.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.rows.disk import Shelf
from downslope.tables.reading.parts import DATA, NOTE, TOTALS, Part
from downslope.tables.reading.pieces import SKIPPED_NOTE
from downslope.tables.wording import listing

TOTAL = (
    r"(?:grand |sub-? ?)?totals?|sum|(?:gesamt|zwischen)?summe|(?:ins)?gesamt|total[ei]|totaal|total g\w+"
    r"|итого|合计|合計"
)
_SUMMARY = r"averages?|avg|mean|median|overall|all|min(?:imum)?|max(?:imum)?|count|std\.? ?dev\.?"
MENTIONS, SAYS = 1, 2  # "North total" mentions one; "Total:" says it
FOOT = 8  # rows
# The chance that a row with no label is data that adds up by accident. Between these two, the user is asked.
NO_ACCIDENT, ACCIDENT = 5e-5, 3e-3
BLANK, MISFIT = 0.01, 30  # what it is multiplied by for an empty cell, and for a number that is no sum or mean


def sounds_like_total(texts: list[pl.Series]) -> Array | None:
    labels = None
    for cells in texts:
        mentions = cells.str.contains(rf"(?i)^\W*(?:{TOTAL})(?:\W|$)|\W(?:{TOTAL})\W*$").fill_null(False)
        if mentions.any():
            says = cells.str.contains(rf"(?i)^\W*(?:{TOTAL})\W*$").fill_null(False)
            label = (mentions.cast(pl.Int8) + says.cast(pl.Int8)).to_numpy()
            labels = label if labels is None else np.maximum(labels, label)
    return labels


def foot_words(texts: list[pl.Series], n_rows: int) -> list[bool]:
    """For the last rows of a piece, whether a cell is a word such as "Average" that isn't also a value above it."""
    if not texts:
        return [False] * min(n_rows, FOOT)
    is_word = pl.all().str.contains(rf"(?i)^\W*(?:{_SUMMARY})\W*$") & pl.all().is_unique()
    last = pl.DataFrame([cells.tail(200) for cells in texts])
    return last.select(pl.any_horizontal(is_word)).to_series().tail(FOOT).to_list()


def _close(cells: Array, sums: Array | float, tolerance: float = 1e-3) -> Array:
    """Allows for cells rounded for display. Zeros and ones agree by chance too often to count."""
    return (np.abs(cells - sums) <= tolerance * np.abs(sums)) & (np.abs(cells) != 1) & (cells != 0)


class Totals:
    """Sets the roles of one file's rows."""

    def __init__(self, parts: list[Part], numeric: list[str], summary_words: list[bool], reluctant: bool) -> None:
        self.parts, self.numeric, self.summary_words, self.reluctant = parts, numeric, summary_words, reluctant
        self.found: dict[int, list[tuple[Array, int]]] = {}  # by part: positions, and their role

    @np.errstate(all="ignore")
    def set_roles(self, shelf: Shelf) -> None:
        if not self.parts:
            return
        for number, part in enumerate(self.parts):
            # A label or a footnote in a column of numbers or dates can be nothing else.
            strays = np.concatenate([np.arange(0), *(positions.load() for positions in part.unreadable.values())])
            if part.lone is not None:
                self._mark(number, np.intersect1d(part.lone, strays), NOTE)
        n_labelled_data = self._labelled()
        self._foot(label_is_a_level=n_labelled_data > 0 or self.reluctant)
        for number, marks in sorted(self.found.items()):
            part, roles = self.parts[number], np.zeros(self.parts[number].n_rows, np.int8)
            for positions, role in marks:
                roles[positions] = role
            part.roles = shelf.put(roles)
            part.origin.noticed("Skipped {}: totals, not data.", part.lines()[roles == TOTALS])
            part.origin.noticed(SKIPPED_NOTE, part.lines()[roles == NOTE])

    def _mark(self, number: int, positions: Array, role: int) -> None:
        if len(positions):
            self.found.setdefault(number, []).append((positions, role))

    def _matrix(self, part: Part) -> Array:
        return np.array([part.column(name) for name in self.numeric]).reshape(-1, part.n_rows).T

    def _labelled(self) -> int:
        """Mark labelled rows if, as a group, they add up. Returns how many say "Total" above the foot and are data."""
        if all(part.labels is None for part in self.parts):
            return 0
        whole = np.zeros(len(self.numeric))
        for part in self.parts:
            whole += np.nansum(self._matrix(part)[slice(None) if part.labels is None else part.labels.load() == 0], 0)
        running, previous = np.zeros_like(whole), np.zeros_like(whole)
        candidates = []
        for number, part in enumerate(self.parts):
            matrix, labels = self._matrix(part), np.zeros(part.n_rows) if part.labels is None else part.labels.load()
            sums = running + np.nancumsum(np.where(labels[:, None] > 0, 0, matrix), axis=0)
            running, rows = sums[-1], np.flatnonzero(labels)
            if len(rows):
                cells, since_last = matrix[rows], np.diff(sums[rows], axis=0, prepend=previous[None])
                previous = sums[rows[-1]]
                agree = (_close(cells, since_last) | _close(cells, sums[rows]) | _close(cells, whole)).sum(axis=1)
                says = labels[rows] == SAYS
                adds_up = (agree > 0) & (says | (3 * agree >= np.isfinite(cells).sum(axis=1)))
                candidates.append((number, rows, says, adds_up))
        every_says, every_adds_up = (np.concatenate([found[i] for found in candidates]) for i in (2, 3))
        if 2 * every_adds_up.sum() >= max(len(every_adds_up), 1):
            for number, rows, says, adds_up in candidates:
                self._mark(number, rows[says | adds_up], TOTALS)
            return 0
        last, n_rows = len(self.parts) - 1, self.parts[-1].n_rows
        above = [(n, rows[says & ((n < last) | (rows < n_rows - 1))]) for n, rows, says, _ in candidates]
        if every_says.sum() > 1:
            for number, rows in above:
                sentence = "Kept {} as data: the word 'total' is there, but the numbers don't add up."
                self.parts[number].origin.noticed(sentence, self.parts[number].lines()[rows])
        return sum(len(rows) for _, rows in above) if every_says.sum() > 1 else 0

    def _last_rows(self) -> Iterator[tuple[int, int]]:
        for number in reversed(range(len(self.parts))):
            yield from ((number, row) for row in reversed(range(self.parts[number].n_rows)))

    def _foot(self, label_is_a_level: bool) -> None:
        """Peel footnotes and totals off the end, as far as the first row of data."""
        n_rows = sum(part.n_rows for part in self.parts)
        if_summary: list[tuple[int, int]] = []
        for depth, (number, row) in enumerate(islice(self._last_rows(), FOOT)):
            part, role = self.parts[number], DATA
            label = 0 if part.labels is None else part.labels.load()[row]
            stray = any(row in positions.load() for positions in part.unreadable.values())
            summary = bool(self.summary_words[-1 - depth])
            says_so = (label == SAYS and not label_is_a_level) or (stray and (label or summary))
            if part.lone is not None and row in part.lone and not label and (stray or self._is_sentence(part, row)):
                role = NOTE
            elif says_so or self._sums_up((number, row), n_rows - depth - 1, bool(label), summary):
                role = TOTALS
            elif summary:
                if_summary.append((number, row))  # "Median" under "Total"
                continue
            elif not any(row in rows for rows, _ in self.found.get(number, [])):
                return
            if role == TOTALS:
                for other_number, other_row in if_summary:
                    self._mark(other_number, np.array([other_row]), TOTALS)
            if role != DATA:
                self._mark(number, np.array([row]), role)

    def _is_sentence(self, part: Part, row: int) -> bool:
        """Unlike a name whose row is otherwise empty, which `predict` must keep."""
        text = part.last_starts[row - part.n_rows].strip()
        return any(mark in text for mark in ":*`(") or text.count(" ") > 2 * self.reluctant

    def _sums_up(self, place: tuple[int, int], n_above: int, labelled: bool, summary: bool) -> bool:
        """Whether this row of this part holds the sums, or the means, of the rows above it, and not by chance."""
        cells = np.array([self.parts[place[0]].column(name)[place[1]] for name in self.numeric])
        filled = np.isfinite(cells)
        if n_above < 2 or not filled.any() or (self.reluctant and not labelled):
            return False
        if not labelled and not summary and n_above > 100:  # to spare a pass: among many rows, a sum stands out
            extremes = [[(p.values[name].low, p.values[name].high) for name in self.numeric] for p in self.parts]
            if not (np.abs(cells) >= np.fmax.reduce(np.abs(np.array(extremes)), axis=(0, 2))).any():
                return False
        sums, counts, largest = np.zeros((3, len(cells)))
        remaining = n_above
        for number, part in enumerate(self.parts):
            matrix = self._matrix(part)
            for rows, _ in self.found.get(number, []):
                matrix[rows] = np.nan
            matrix, remaining = matrix[: max(remaining, 0)], remaining - part.n_rows
            sums, counts = sums + np.nansum(matrix, axis=0), counts + np.isfinite(matrix).sum(axis=0)
            largest = np.fmax(largest, np.fmax.reduce(np.abs(matrix), axis=0, initial=0))
        adds_up, means = _close(cells, sums), sums / np.maximum(counts, 1)
        fits = adds_up | _close(cells, means, 5e-3)
        if summary and fits[filled].all() and (filled.sum() > 1 or n_above > 20):
            return True
        heights = np.abs(cells) / largest
        telling = fits & ~_close(heights, 2.0, 0.01)  # each of 1, 1, 2, 4, 8 is the sum of those before it
        if not (telling & (heights > 1)).any():
            return False
        if labelled:
            return True
        n_misfits = (filled & ~fits & (cells != sums)).sum() + (n_above < 4)  # so short a table is no random sample
        chance = BLANK ** min(self._n_blanks(*place), 2) * MISFIT ** min(n_misfits, 2)
        # Columns in proportion to each other count once.
        for column in np.flatnonzero(telling)[np.unique(heights[telling].round(9), return_index=True)[1]]:
            values = np.concatenate([part.column(self.numeric[column]) for part in self.parts[:2]])[:n_above]
            chance *= _chance_of_hit(cells[column], np.where(adds_up, sums, means)[column], largest[column], values)
        if NO_ACCIDENT <= chance < ACCIDENT:
            part, names = self.parts[place[0]], listing(self.numeric[column] for column in np.flatnonzero(adds_up))
            raise InputError(
                f"In {names}, {part.origin.place(part.lines()[place[1]])} holds the sum of the rows above it, and "
                "nothing shows whether that is by chance. If it is a row of totals, delete it or write Total in its "
                "first cell. If it is data, move it to the top."
            )
        return chance < NO_ACCIDENT

    def _n_blanks(self, number: int, row: int) -> int:
        """Of the columns that have no other gap."""
        part = self.parts[number]
        return sum(values.n_missing == 1 and np.isnan(part.column(name)[row]) for name, values in part.values.items())


def _chance_of_hit(cell: float, total: float, largest: float, values: Array) -> float:
    """Roughly how likely a value of data is to land this near the total, even in a column with a heavy tail.

    Of n values, the next exceeds k times the largest with a chance of 1 / (n k²). The coarser their grid, the likelier
    is a hit.
    """
    values = values[np.isfinite(values) & (values != 0)]
    if len(np.unique(values)) < 2:
        return 1.0
    unit = 10.0 ** (np.ceil(np.log10(largest)) - 12)
    grid = unit * np.gcd.reduce(np.round(values / unit).astype(np.int64))
    window, height = max(grid, 2 * abs(cell - total)) / largest, abs(cell) / largest
    return min(1.0, window * (2 / len(values) / height**3 if height > 1 else 1))
