"""Rows with a label such as Total: a summary, or an ordinary level?"""

from collections import ChainMap

import numpy as np

from downslope.arrays import Array
from downslope.dialect import named
from downslope.tables.reading.cells.labels import TOTAL, word_of
from downslope.tables.reading.parts import Part
from downslope.tables.reading.summaries.file_rows import FileRows
from downslope.tables.reading.summaries.sums import shows
from downslope.text import quoted

MOST_ROWS = 20  # of one label, whose numbers are checked


def skip_labelled(file: FileRows, name: str, among_values: bool) -> None:
    """By the labels in one column, whose other cells may be numbers or dates."""

    def labels_of(part: Part) -> Array:
        return part.labels[name].labels.load() if name in part.labels else np.zeros(part.n_rows, np.int8)

    labels = file.joined(labels_of)
    if np.count_nonzero(labels == 0) >= 2:
        examples = dict(ChainMap(*(part.labels[name].examples for part in file.parts if name in part.labels)))
        _LabelledRows(file, name, labels, examples, among_values).skip_summaries()


class _LabelledRows:
    def __init__(self, file: FileRows, name: str, labels: Array, examples: dict[int, str], among_values: bool) -> None:
        self.file = file
        self.name = name
        self.labels = labels
        self.examples = examples
        self.among_values = among_values
        self.rows = np.flatnonzero(labels)
        self.runs = np.cumsum(np.diff(self.rows, prepend=-2) > 1)  # neighbouring rows share a number, from 1
        at_top = (self.runs == 1) & (self.rows[0] == 0)
        at_foot = (self.runs == self.runs[-1]) & (self.rows[-1] == file.n_rows - 1)
        self.rows_at_an_end = self.rows[at_top | at_foot]

    def skip_summaries(self) -> None:
        file, own_labels = self.file, self.labels[self.rows]
        proven = [label for label in sorted(self.examples) if self._is_summary(label)]
        is_summary = np.isin(own_labels, proven)
        for label in sorted(self.examples):
            if label in proven or label < 0:
                continue
            has_label = own_labels == label
            if np.isin(self.runs[has_label], self.runs[is_summary]).all():  # SD and N, below Mean
                is_summary |= has_label
            else:
                self._doubt(label)
        texts = [self.examples[label] for label in dict.fromkeys(own_labels[is_summary][:99])]
        file.skip(self.rows[is_summary], "totals or other summaries", texts)
        self._ask_about_rows_below(proven)

    def _rows_with(self, label: int) -> Array:
        return self.rows[self.labels[self.rows] == label]

    def _is_alone_at_an_end(self, label: int) -> bool:
        rows = self._rows_with(label)
        return len(rows) == 1 and rows[0] in self.rows_at_an_end

    def _doubt(self, label: int) -> None:
        file, rows, word, example = self.file, self._rows_with(label), word_of(label), self.examples[label]
        if self._is_alone_at_an_end(label) and word.counts_in_phrases:
            file.ask(rows, f"Only {{}} has {self.name} {quoted(example)}: it may sum up the other rows.")
        elif not word.has_other_meanings and not file.predicting:
            note = f"Kept {{}} as data: the numbers don't sum up other rows. {named('skip_lines')} leaves a row out."
            file.origin.note_rows(note, file.lines(file.undecided(rows)), [example])

    def _ask_about_rows_below(self, proven: list[int]) -> None:
        """A few rows below the summary of a whole table, such as 25% and CV below Mean."""
        file = self.file
        single = [label for label in proven if label > 0 and len(self._rows_with(label)) == 1]
        inner_rows = [self._rows_with(label)[0] for label in single if not self._is_alone_at_an_end(label)]
        if not inner_rows:
            return
        first = min(inner_rows)
        if file.n_rows - first < min(MOST_ROWS, 3 * first):
            below = np.arange(first, file.n_rows)
            below = below[[np.isfinite(file.numbers_in(row)).any() for row in below]]
            file.ask(below, "Rows from {} stand below a summary of the table, and may be summaries too.")

    def _is_summary(self, label: int) -> bool:
        word, is_alone = word_of(label), self._is_alone_at_an_end(label)
        if self.among_values and (not word.has_other_meanings or (is_alone and word.counts_in_phrases)):
            return True
        if is_alone and not word.has_other_meanings and label > 0:
            numbers = self.file.numbers_in(self._rows_with(label)[0])
            if word is not TOTAL or np.isnan(numbers).any() or (numbers >= self.file.highest()).all():
                return True  # but an ordinary row called Total may be the oil company
        return (is_alone or word.counts_in_phrases) and self._numbers_agree(label)

    def _numbers_agree(self, label: int) -> bool:
        """Whether most of the rows hold what their label says: of the rows up to the next such label, or of all."""
        rows, n_rows = self._rows_with(label), self.file.n_rows
        checked = rows[:MOST_ROWS]
        bounds = [-1, *rows[: MOST_ROWS + 1], n_rows]
        n_disagreeing = 0
        for previous, row, following in zip(bounds, checked, bounds[2:], strict=False):
            groups = [slice(previous + 1, row), slice(row + 1, following)]
            if len(rows) <= 2:
                groups.append(slice(0, n_rows))
            n_disagreeing += not any(self._holds_statistic(row, group, is_only=len(rows) == 1) for group in groups)
            if 2 * n_disagreeing >= len(checked):
                return False
        return True

    def _holds_statistic(self, row: int, group: slice, is_only: bool) -> bool:
        """A rate or a year has no sum, so a third of the row's numbers will do, if they are not too few."""
        file, label = self.file, int(self.labels[row])
        is_member = ~file.is_summary[group] & (self.labels[group] == 0)
        if is_member.sum() < 2:
            return False
        statistics = word_of(label).statistics
        least = 10 if label < 0 and is_only else 0  # "Love of All" may be the third film, after 1 and 2
        n_hits = np.zeros(len(statistics), int)
        numbers = file.numbers_in(row)
        for name, number in zip(file.numeric, numbers, strict=True):
            values = file.values(name, group.start, group.stop)[is_member]
            values = values[np.isfinite(values)]
            if np.count_nonzero(values) > 1 and (abs(number) >= least or number % 1):
                for i, statistic in enumerate(statistics):
                    is_evidence = statistic in (np.sum, len) or np.ptp(values) > 0  # a constant is its own mean
                    n_hits[i] += is_evidence and shows(number, statistic(values))
        return bool(((n_hits >= self._columns_needed(label)) & (3 * n_hits >= np.isfinite(numbers).sum())).any())

    def _columns_needed(self, label: int) -> list[int]:
        """For each of the label's statistics: one if the label is clear about it, and else two."""
        word = word_of(label)
        is_sum = np.sum in word.statistics
        is_clear = self.among_values or (not word.has_other_meanings and (label > 0 or is_sum))
        return [1 if is_clear and not (is_sum and statistic is np.mean) else 2 for statistic in word.statistics]
