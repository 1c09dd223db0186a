"""Words in cells: the spellings of "missing" and of yes and no, and the levels of a category."""

import polars as pl

MISSING = frozenset(
    [
        *["", "?", "-", "--", "---", "–", "—", ".", "..", "...", "na", "n/a", "n.a.", "n.a", "nan", "-nan"],  # noqa: RUF001
        *["nat", "<na>", "null", "(null)", "<null>", "[null]", "\\n", "missing", "(missing)", "(blank)"],
        *["#n/a", "#na", "#n/a n/a", "#nv", "#n/d", "#n/b", "#name?", "#nom?", "#¿nombre?", "#getting_data"],
    ]
)
# These say "no value" among numbers, but can be real levels of a category.
NO_NUMBER = MISSING | {
    *["none", "(none)", "nil", "unknown", "undefined", "blank", "(empty)", "??", "k.a.", "n.d.", "n/d"],
    *["not available", "not applicable", "not recorded", "no data"],
}
SPREADSHEET_ERROR = r"^(?:###+|#¡?\pL[\pL/0]+!|err:5\d\d)$"  # such as #DIV/0! and #VALUE!, in any language
TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1"], 1.0) | dict.fromkeys(["false", "f", "no", "n", "0"], 0.0)


def tidy(cells: pl.Series) -> pl.Series:
    """Without control characters, and with single plain spaces between words only."""
    return cells.str.replace_all(r"[\s\p{Cc}\u200b]+", " ").str.strip_chars().str.normalize("NFC")


def is_missing(cells: pl.Series, words: frozenset[str], na: list[str]) -> pl.Series:
    plain = cells.str.strip_chars().str.to_lowercase()
    return (plain.is_in([*words, *map(str.lower, na)]) | plain.str.contains(SPREADSHEET_ERROR)).fill_null(True)


def level_keys(cells: pl.Series) -> pl.Series:
    """What spellings of one level share: 'New York ' and 'new york', or '2' and '2.0'."""
    keys = cells.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\s\p{Cc}\u200b]+", "")
    return keys.str.replace(r"^(-?\d+)[.,]00?$|(\pL)\.$", "${1}${2}")
