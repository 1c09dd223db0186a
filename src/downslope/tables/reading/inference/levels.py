"""A column of text as a category, or the reason why it isn't one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import compress

import polars as pl

from downslope.errors import InputError
from downslope.tables.files.limits import MAX_LEVELS
from downslope.tables.reading.cells.words import NO_LEVEL, TRUTH, WORD, as_whole, in_order, is_missing, level_key, tidy
from downslope.tables.reading.columns import EMPTY, FREE_TEXT, IDENTIFIER, Column
from downslope.tables.reading.notes import ColumnNotes
from downslope.text import quoted

MERGED = "Took several spellings as one level: {}. --exact-levels keeps them apart."
APART = "Kept these codes apart, though only letter case or spaces differ: {}."


def add_tallies(tallies: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """A tally has each `spelling`, and its `count`."""
    tally = None
    for counts in tallies:
        tally = counts if tally is None else pl.concat([tally, counts]).group_by("spelling").sum()
        if tally.height > MAX_LEVELS * (1 if tally.height == tally["count"].sum() else 3):  # the end is known
            break
    return pl.DataFrame(schema={"spelling": pl.String, "count": pl.Int64}) if tally is None else tally


def as_declared(name: str, levels: list[str], exact: bool = False) -> Column:
    """These levels, in this order, none of them merged."""
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{name} has more than {MAX_LEVELS:,} different values, which is the limit for a category. "
            "Leave it out with --ignore."
        )
    return Column(name, "category" if len(levels) else EMPTY, levels=levels, exact=exact)


def as_category(name: str, tally: pl.DataFrame, na: list[str], asked: bool, target: bool, notes: ColumnNotes) -> Column:
    """A column that was `asked` for as a category is one, however many levels it has."""
    counts = _counts(tally, na, asked)
    spellings = sorted(sorted(counts), key=counts.__getitem__, reverse=True)
    folded, n_cells = list(map(level_key, spellings)), counts.total()
    keys = set(folded)
    mixed = len(keys) > 2 and not keys <= set("tfyn")  # F, N and T are three codes
    if not asked and keys <= TRUTH.keys() and (keys & {"true", "false"} or mixed):
        return Column(name, "boolean")

    shortest_word, levels = _shortest_word(spellings, folded), spellings
    if len(keys) < len(folded):
        merged = _groups(spellings, shortest_word)
        levels = [group[0] for group in merged]
        _note_groups(notes, MERGED, name, merged)
        _note_groups(notes, APART, name, _groups(levels, 1))
    if not asked and not target and len(levels):
        wordy = sum(level.count(" ") >= 4 for level in levels) > len(levels) / 2
        if len(levels) > 0.6 * n_cells and (len(levels) > 20 or len(levels) == n_cells > 1):
            return Column(name, FREE_TEXT if wordy else IDENTIFIER)
        if wordy and len(levels) > max(50, 0.2 * n_cells):
            return Column(name, FREE_TEXT)
    column = as_declared(name, in_order(list(map(as_whole, levels))))
    column.shortest_word = shortest_word
    return column


def _counts(tally: pl.DataFrame, na: list[str], asked: bool) -> Counter[str]:
    """Of each tidied spelling that doesn't mean missing."""
    if (step := 2 * tally.height // (3 * MAX_LEVELS)) > 1:  # far past the limit, a sample shows which kind of text
        tally = tally.gather_every(step)
    counts: Counter[str] = Counter()
    for spelling, n in zip(map(tidy, tally["spelling"].to_list()), tally["count"].to_list(), strict=True):
        counts[spelling] = counts.get(spelling, 0) + n
    missing = NO_LEVEL - {"-", "--"} if "+" in counts else NO_LEVEL  # beside a plus, a minus is a level
    if asked and "NA" in counts and tally.height > 2 and all(re.fullmatch("|[A-Z]{2,5}", code) for code in counts):
        missing -= {"NA"}  # North America, or Namibia
    spellings = list(counts)
    for spelling in compress(spellings, is_missing(spellings, missing, na, any_case=False)):
        del counts[spelling]
    return counts


def _shortest_word(spellings: list[str], folded: list[str]) -> int:
    """Low is a word beside Medium and High, but Aaa is a code beside Baa. So is AaBb beside AABb, at any length."""
    odd = list(compress(folded, _oddly_capitalised(spellings)))
    long_odd, keys = [key for key in odd if len(key) >= WORD], set(folded)
    if len(set(long_odd)) < len(long_odd):
        return 0
    return WORD - 1 if 2 * sum(len(key) >= WORD for key in keys) >= len(keys) and long_odd == odd else WORD


def _oddly_capitalised(spellings: list[str]) -> list[bool]:
    """Not as words are."""
    if all(cell.istitle() or cell.islower() or cell.isupper() for cell in spellings):
        return []
    return pl.Series(spellings).str.contains(r"\p{Ll}\p{Lu}|\p{Lu}{2}\p{Ll}").to_list()


def _groups(spellings: list[str], shortest_word: int) -> list[list[str]]:
    groups = defaultdict(list)
    for spelling in spellings:
        groups[level_key(spelling, shortest_word)].append(spelling)
    return list(groups.values())


def _note_groups(notes: ColumnNotes, sentence: str, name: str, groups: list[list[str]]) -> None:
    if groups := [group for group in groups if len(group) > 1]:
        shown = "; ".join(", ".join(map(quoted, group[:5])) for group in groups[:3])
        notes.add(sentence, name, f"{name} ({shown}{f'; and {len(groups) - 3:,} more' * (len(groups) > 3)})")
