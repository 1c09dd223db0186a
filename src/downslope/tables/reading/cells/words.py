"""Words in cells: the spellings of "missing" and of yes and no, and the levels of a category.

These rules see each different spelling once, not each cell. In Python they cost a small table next to nothing.
"""

import re
import unicodedata
from collections.abc import Container, Iterable

import numpy as np
import polars as pl

from downslope.arrays import Array

# In these spellings only: Na is sodium, and Missing may be a class.
NO_LEVEL = frozenset(
    [
        *["", "?", "-", "--", "---", "–", "—", ".", "..", "...", ":", "NA", "na", "NaN", "nan", "NAN", "-nan"],  # noqa: RUF001
        *["NaT", "NULL", "null", "N/A", "n/a", "N/a", "N.A.", "n.a.", "N.A", "n.a", "<NA>", "<na>", "\\N"],
        *["(null)", "<null>", "[null]", "(NULL)", "<NULL>", "[NULL]", "(missing)", "(Missing)", "(blank)"],
        *["#N/A", "#n/a", "#NA", "#N/A N/A", "#NV", "#N/D", "#N/B", "#NAME?", "#NOM?", "#¿NOMBRE?", "#GETTING_DATA"],
    ]
)
MISSING = frozenset([*map(str.lower, NO_LEVEL), "nat", "missing"])  # in any letter case, unless a model has the level
NO_NUMBER = MISSING | {
    *["none", "(none)", "nil", "unknown", "undefined", "blank", "(empty)", "??", "k.a.", "n.d.", "n/d"],
    *["not available", "not applicable", "not recorded", "no data"],
}
LETTER = r"[^\W\d_]"
# Such as #DIV/0! and #VALUE!, in any language.
SPREADSHEET_ERROR = re.compile(rf"###+|#¡?{LETTER}(?:{LETTER}|[/0])+!|err:5\d\d", re.IGNORECASE)
TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1"], 1.0) | dict.fromkeys(["false", "f", "no", "n", "0"], 0.0)
WORD = 4  # characters; a shorter label is a code, whose letter case counts
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u200b]")
_WHOLE = re.compile(r"-?\d+(?=[.,]00?\Z)")
_ABBREVIATED = re.compile(rf"{LETTER}\.")
_STARTS_AS_NUMBER = re.compile(r"[-+]?(?:[.0-9]|inf|nan)", re.IGNORECASE)
FEW_CELLS = 300  # Python has searched so many before Polars has planned its query


def tidy(cell: str) -> str:
    """Without control characters, and with single plain spaces between words only."""
    if not cell.isprintable():
        cell = _CONTROL.sub(" ", cell)
    return unicodedata.normalize("NFC", " ".join(cell.split()))


def containing(cells: pl.Series, pattern: str) -> Array:
    if len(cells) > FEW_CELLS:
        return cells.str.contains(pattern).fill_null(False).to_numpy(writable=True)
    search = re.compile(pattern).search
    return np.array([cell is not None and search(cell) is not None for cell in cells.to_list()], bool)


def is_missing(spellings: list[str], words: frozenset[str], na: list[str], any_case: bool = True) -> Array:
    """Whether each is one of `words`, or of the user's `na`. With any `words`, a spreadsheet's errors count too."""
    stripped = list(map(str.strip, spellings))
    missing = _is_among(map(str.lower, stripped) if any_case else stripped, words)
    if words:
        missing |= np.fromiter(map(bool, map(SPREADSHEET_ERROR.fullmatch, stripped)), bool)
    if na:
        missing |= _is_among(map(str.lower, stripped), set(map(str.lower, na)))
    return missing


def _is_among(spellings: Iterable[str], words: Container[str]) -> Array:
    return np.fromiter(map(words.__contains__, spellings), bool)


def as_whole(code: str) -> str:
    """2.0 is 2."""
    return whole[0] if code.endswith("0") and (whole := _WHOLE.match(code)) else code


def level_key(cell: str, shortest_word: int = 1) -> str:
    """What spellings of one level share: 'New York ' and 'new york', or '2' and '2.0'. 0 means that none is a word."""
    code = tidy(cell)
    code = code[:-1] if code.endswith(".") and _ABBREVIATED.match(code[-2:]) else as_whole(code)
    word = unicodedata.normalize("NFKC", code).lower().replace(" ", "")
    return word if shortest_word and (len(code) >= shortest_word or word in ("yes", "no")) else code


def in_order(levels: list[str]) -> list[str]:
    """Sorted, whatever their letter case; by value if all are numbers, so that 2 comes before 10."""
    levels = sorted(levels)
    if not all(map(_STARTS_AS_NUMBER.match, levels)):
        return sorted(levels, key=str.lower)
    values = pl.Series(levels, dtype=pl.String).cast(pl.Float64, strict=False)
    if values.has_nulls():
        return sorted(levels, key=str.lower)
    return [levels[place] for place in np.argsort(values.to_numpy(), kind="stable").tolist()]
