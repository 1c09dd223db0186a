"""Labels such as Total and Mean, which may mark a row as a summary of others.

A cell's label is a small number: that of the word that it says, counted from 1; minus that of the word that it only
mentions, as "North total" does; or 0.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.tables.reading.cells.words import FEW_CELLS, containing

Statistic = Callable[[Array], float]


class SummaryWord(NamedTuple):
    pattern: str
    statistics: list[Statistic]  # what a row with this label may hold
    has_other_meanings: bool = False  # SD is also South Dakota
    counts_in_phrases: bool = False  # at either end of a longer label


_SUMS: list[Statistic] = [np.sum, np.mean]  # a row of totals has a mean where a sum makes no sense
_DEVIATIONS: list[Statistic] = [np.std, lambda values: float(np.std(values, ddof=1))]
TOTAL = SummaryWord(r"totals?|sum|summe|(?:ins)?gesamt|total[ei]|totaal|итого|合计|合計", _SUMS, counts_in_phrases=True)
_WORDS = [
    TOTAL,
    SummaryWord(r"sub-? ?totals?|zwischensumme|sous-total", _SUMS, counts_in_phrases=True),
    SummaryWord(r"grand total|gesamt(?:summe|ergebnis)|total g[eé]n[eé]ral", _SUMS, counts_in_phrases=True),
    SummaryWord(r"means?|mittelwert|moyenne", [np.mean], counts_in_phrases=True),
    SummaryWord(r"medians?", [np.median], counts_in_phrases=True),
    SummaryWord(r"averages?|avg", [np.mean], has_other_meanings=True, counts_in_phrases=True),
    SummaryWord(r"all|overall", _SUMS, has_other_meanings=True, counts_in_phrases=True),
    SummaryWord(r"st(?:an)?d(?:ard)?\.? ?dev(?:iation)?", _DEVIATIONS),
    SummaryWord(r"s\.?d|std", _DEVIATIONS, has_other_meanings=True),
    SummaryWord(r"n|count", [len], has_other_meanings=True),
    SummaryWord(r"min(?:imum)?", [np.min], has_other_meanings=True),
    SummaryWord(r"max(?:imum)?", [np.max], has_other_meanings=True),
    SummaryWord(r"s\.?e\.?m?|st(?:an)?d(?:ard)?\.? ?err(?:or)?", [], has_other_meanings=True),
    SummaryWord(r"var(?:iance)?", [], has_other_meanings=True),
    SummaryWord(r"range", [], has_other_meanings=True),
]


def _saying(pattern: str) -> str:
    return rf"^\W*(?:{pattern})\W*$"


def _mentioning(pattern: str) -> str:
    return rf"^\W*(?:{pattern})\W|\W(?:{pattern})\W*$"


_PATTERNS = {number: _saying(word.pattern) for number, word in enumerate(_WORDS, 1)}
_PATTERNS |= {-number: _mentioning(word.pattern) for number, word in enumerate(_WORDS, 1) if word.counts_in_phrases}
_ANY_WORD = "|".join(word.pattern for word in _WORDS)
_ANY_IN_PHRASES = "|".join(word.pattern for word in _WORDS if word.counts_in_phrases)
ANY_LABEL = f"(?i){_saying(_ANY_WORD)}|{_mentioning(_ANY_IN_PHRASES)}"


def word_of(label: int) -> SummaryWord:
    return _WORDS[abs(label) - 1]


def labels_in(cells: pl.Series) -> Array | None:
    """Each cell's label. None if no cell has one."""
    if len(cells) > FEW_CELLS and cells[:FEW_CELLS].cast(pl.Float64, strict=False).count():
        cells = cells.set(cells.cast(pl.Float64, strict=False).is_not_null(), None)  # far quicker than the pattern
    is_labelled = containing(cells, ANY_LABEL)
    if not is_labelled.any():
        return None
    labelled = cells.filter(is_labelled).to_list()
    label_of = {spelling: _label_of(spelling) for spelling in set(labelled)}
    labels = np.zeros(len(cells), np.int8)
    labels[is_labelled] = list(map(label_of.__getitem__, labelled))
    return labels


def _label_of(cell: str) -> int:
    return next((label for label, pattern in _PATTERNS.items() if re.search(pattern, cell, re.IGNORECASE)), 0)
