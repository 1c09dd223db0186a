"""A column of text as a category, or the reason why it isn't one."""

from collections.abc import Iterable

import polars as pl

from downslope.errors import InputError
from downslope.tables.limits import MAX_LEVELS
from downslope.tables.notes import ColumnNotes
from downslope.tables.reading.columns import Column
from downslope.tables.reading.words import NO_LEVEL, TRUTH, WORD, is_missing, level_keys, tidy
from downslope.tables.wording import quoted

IDENTIFIER, FREE_TEXT, EMPTY = "an identifier", "free text", "empty"
MERGED = "Took several spellings as one level: {}. --exact-levels keeps them apart."
APART = "Kept these codes apart, though only letter case or spaces differ: {}."


def add_tallies(tallies: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """A tally has each `spelling`, and its `count`."""
    tally = pl.DataFrame(schema={"spelling": pl.String, "count": pl.Int64})
    for counts in tallies:
        tally = pl.concat([tally, counts]).group_by("spelling").sum() if tally.height else counts
        if tally.height > MAX_LEVELS * (1 if tally.height == tally["count"].sum() else 3):  # the end is known
            break
    return tally


def as_declared(name: str, levels: pl.Series, exact: bool = False) -> Column:
    """These levels, in this order, none of them merged."""
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{name} has more than {MAX_LEVELS:,} different values, which is the limit for a category. "
            "Leave it out with --ignore."
        )
    return Column(name, "category" if len(levels) else EMPTY, levels=levels.to_list(), exact=exact)


def as_category(name: str, tally: pl.DataFrame, na: list[str], asked: bool, target: bool, notes: ColumnNotes) -> Column:
    """A column that was `asked` for as a category is one, however many levels it has."""
    spellings = tidy(tally["spelling"])
    missing = NO_LEVEL - {"-", "--"} if "+" in spellings else NO_LEVEL  # beside a plus, a minus is a level
    if asked and "NA" in spellings and spellings.str.contains("^(?:[A-Z]{2,5})?$").all() and len(spellings) > 2:
        missing -= {"NA"}  # North America, or Namibia
    tally = tally.with_columns(spellings).filter(~is_missing(spellings, missing, na, any_case=False))
    tally = tally.group_by("spelling").sum().sort("count", "spelling", descending=[True, False])
    spellings, folded = tally["spelling"], level_keys(tally["spelling"])
    n_cells, keys = int(tally["count"].sum()), set(folded.unique().head(len(TRUTH) + 1))
    mixed = len(keys) > 2 and not keys <= set("tfyn")  # F, N and T are three codes
    if not asked and keys <= TRUTH.keys() and (keys & {"true", "false"} or mixed):
        return Column(name, "boolean")

    shortest_word, levels = _shortest_word(spellings, folded), spellings
    if not folded.is_unique().all():
        merged = level_keys(spellings, shortest_word)
        levels = spellings.filter(merged.is_first_distinct())
        _note_groups(notes, MERGED, name, spellings, merged)
        _note_groups(notes, APART, name, levels, level_keys(levels))
    if not asked and not target and len(levels):
        wordy = (levels.str.count_matches(" ") >= 4).sum() > len(levels) / 2
        if len(levels) > 0.6 * n_cells and (len(levels) > 20 or len(levels) == n_cells > 1):
            return Column(name, FREE_TEXT if wordy else IDENTIFIER)
        if wordy and len(levels) > max(50, 0.2 * n_cells):
            return Column(name, FREE_TEXT)
    column = as_declared(name, in_order(levels.str.replace(r"^(-?\d+)[.,]00?$", "${1}")))
    column.shortest_word = shortest_word
    return column


def _shortest_word(spellings: pl.Series, folded: pl.Series) -> int:
    """Low is a word beside Medium and High, but Aaa is a code beside Baa. So is AaBb beside AABb, at any length."""
    odd = folded.filter(spellings.str.contains(r"\p{Ll}\p{Lu}|\p{Lu}{2}\p{Ll}"))  # not as words are capitalised
    if odd.filter(odd.str.len_chars() >= WORD).is_duplicated().any():
        return 0
    long = folded.unique().str.len_chars() >= WORD
    return WORD - 1 if 2 * long.sum() >= len(long) and (odd.str.len_chars() >= WORD).all() else WORD


def _note_groups(notes: ColumnNotes, sentence: str, name: str, spellings: pl.Series, keys: pl.Series) -> None:
    groups = spellings.to_frame().group_by(key=keys, maintain_order=True).agg("spelling")["spelling"]
    if len(groups := groups.filter(groups.list.len() > 1)):
        shown = "; ".join(", ".join(map(quoted, group[:5])) for group in groups[:3])
        notes.add(sentence, name, f"{name} ({shown}{f'; and {len(groups) - 3:,} more' * (len(groups) > 3)})")


def in_order(levels: pl.Series) -> pl.Series:
    """Sorted, whatever their letter case; by value if all are numbers, so that 2 comes before 10."""
    values = levels.cast(pl.Float64, strict=False)
    order = levels.str.to_lowercase() if values.has_nulls() else values
    return pl.DataFrame({"order": order, "level": levels}).sort("order", "level")["level"]
