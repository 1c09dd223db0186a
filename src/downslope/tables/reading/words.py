"""Words in cells: the spellings of "missing" and of yes and no, and the levels of a category."""

import polars as pl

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
SPREADSHEET_ERROR = r"^(?i:###+|#¡?\pL[\pL/0]+!|err:5\d\d)$"  # such as #DIV/0! and #VALUE!, in any language
TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1"], 1.0) | dict.fromkeys(["false", "f", "no", "n", "0"], 0.0)
WORD = 4  # characters; a shorter label is a code, whose letter case counts


def tidy(cells: pl.Series) -> pl.Series:
    """Without control characters, and with single plain spaces between words only."""
    return cells.str.replace_all(r"[\s\p{Cc}\u200b]+", " ").str.strip_chars().str.normalize("NFC")


def is_missing(cells: pl.Series, words: frozenset[str], na: list[str], any_case: bool = True) -> pl.Series:
    plain = pl.first().str.strip_chars()
    listed = (plain.str.to_lowercase() if any_case else plain).is_in([*words])
    missing = listed | plain.str.contains(SPREADSHEET_ERROR) if words else listed
    missing |= plain.str.to_lowercase().is_in([value.lower() for value in na]) if na else False
    return cells.to_frame().select(missing.fill_null(True)).to_series()


def level_keys(cells: pl.Series, shortest_word: int = 1) -> pl.Series:
    """What spellings of one level share: 'New York ' and 'new york', or '2' and '2.0'. 0 means that none is a word."""
    code = pl.first().str.replace(r"^(-?\d+)[.,]00?$|(\pL)\.$", "${1}${2}")
    word = code.str.normalize("NFKC").str.to_lowercase().str.replace_all(" ", "", literal=True)
    is_word = (code.str.len_chars() >= shortest_word) | word.is_in(["yes", "no"]) if shortest_word else False
    return tidy(cells).to_frame().select(pl.when(is_word).then(word).otherwise(code)).to_series()
