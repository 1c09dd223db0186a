"""Labels such as Total."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.tables.reading.cells.words import FEW_CELLS, containing


class Word(NamedTuple):
    pattern: str
    statistics: list[Callable[[Array], Any]]
    plain: bool = True  # unlike SD, which is also South Dakota


WORDS = [
    Word(r"totals?|sum|summe|(?:ins)?gesamt|total[ei]|totaal|итого|合计|合計", [np.sum, np.mean]),
    Word(r"sub-? ?totals?|zwischensumme|sous-total", [np.sum, np.mean]),
    Word(r"grand total|gesamt(?:summe|ergebnis)|total g[eé]n[eé]ral", [np.sum, np.mean]),
    Word(r"means?|mittelwert|moyenne", [np.mean]),
    Word(r"medians?", [np.median]),
    Word(r"averages?|avg", [np.mean], False),
    Word(r"all|overall", [np.sum, np.mean], False),
    Word(r"st(?:an)?d(?:ard)?\.? ?dev(?:iation)?", [np.std, lambda values: np.std(values, ddof=1)]),
    Word(r"s\.?d|std", [np.std, lambda values: np.std(values, ddof=1)], False),
    Word(r"n|count", [len], False),
    Word(r"min(?:imum)?", [np.min], False),
    Word(r"max(?:imum)?", [np.max], False),
    *(
        Word(pattern, [], False)
        for pattern in (r"s\.?e\.?m?|st(?:an)?d(?:ard)?\.? ?err(?:or)?", "var(?:iance)?", "range")
    ),
]
MENTIONED = 7  # so many of the words also count at either end of a longer label, as in "North total"
TOTAL = 1  # the number of that word
_SAYS = [rf"(?i)^\W*(?:{word.pattern})\W*$" for word in WORDS]
_MENTIONS = [rf"(?i)^\W*(?:{word.pattern})\W|\W(?:{word.pattern})\W*$" for word in WORDS[:MENTIONED]]
_ANY, _MENTIONED = ("|".join(word.pattern for word in words) for words in (WORDS, WORDS[:MENTIONED]))
ANY_LABEL = rf"(?i)^\W*(?:(?:{_ANY})\W*$|(?:{_MENTIONED})\W)|\W(?:{_MENTIONED})\W*$"


def labels_in(cells: pl.Series) -> Array | None:
    """For each cell: the number of the word that it says, from 1; minus that of the word that it mentions; or 0."""
    if len(cells) > FEW_CELLS and cells[:FEW_CELLS].cast(pl.Float64, strict=False).count():
        cells = cells.set(cells.cast(pl.Float64, strict=False).is_not_null(), None)  # far quicker than the pattern
    if not (labelled := containing(cells, ANY_LABEL)).any():
        return None
    found = pl.Series(labelled)
    patterns = [*enumerate(_SAYS, 1), *((-number, pattern) for number, pattern in enumerate(_MENTIONS, 1))]
    spellings, labels = cells.filter(found).unique(), np.zeros(len(cells), np.int8)
    numbers = [next((number for number, each in patterns if re.search(each, text)), 0) for text in spellings]
    labels[labelled] = cells.filter(found).replace_strict(spellings, numbers).to_numpy()
    return labels
