"""A column of text as a category, or the reason why it isn't one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

import polars as pl

from downslope.dialect import named
from downslope.errors import InputError
from downslope.tables.files.limits import MAX_LEVELS
from downslope.tables.reading.cells.words import NO_LEVEL, TRUTH, WORD, as_whole, in_order, is_missing, level_key, tidy
from downslope.tables.reading.columns import EMPTY, FREE_TEXT, IDENTIFIER, Column
from downslope.tables.reading.notes import ColumnNotes
from downslope.text import quoted

APART = "Kept these codes apart, though only letter case or spaces differ: {}."
MOST_LEVELS_PER_CELL = 0.6  # of a category; an identifier has more
MOST_PHRASES_PER_CELL = 0.2  # and so has free text
FEW_LEVELS = 20
FEW_PHRASES = 50
PHRASE_WORDS = 5


def add_tallies(tallies: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """A tally has each `spelling`, and its `count`."""
    tally = None
    for counts in tallies:
        tally = counts if tally is None else pl.concat([tally, counts]).group_by("spelling").sum()
        all_differ = tally.height == tally["count"].sum()
        if tally.height > MAX_LEVELS * (1 if all_differ else 3):  # too many, however they merge
            break
    return pl.DataFrame(schema={"spelling": pl.String, "count": pl.Int64}) if tally is None else tally


def as_declared(name: str, levels: list[str], exact: bool = False) -> Column:
    """These levels, in this order, none of them merged."""
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{name} has more than {MAX_LEVELS:,} different values, which is the limit for a category. Leave it out "
            f"with {named('ignore')}."
        )
    return Column(name, "category" if len(levels) else EMPTY, levels=levels, exact=exact)


def as_category(
    name: str, tally: pl.DataFrame, na: list[str], notes: ColumnNotes, *, asked: bool, is_target: bool
) -> Column:
    """A column that was `asked` for as a category is one, however many levels it has."""
    counts = _counts(tally, na, asked)
    spellings = sorted(sorted(counts), key=counts.__getitem__, reverse=True)
    keys = list(map(level_key, spellings))
    if not asked and _is_boolean(set(keys)):
        return Column(name, "boolean")
    shortest_word = _shortest_word(spellings, keys)
    levels = spellings
    if len(set(keys)) < len(keys):
        merged = _groups(spellings, shortest_word)
        levels = [group[0] for group in merged]
        note = f"Took several spellings as one level: {{}}. {named('exact_levels')} keeps them apart."
        _note_groups(notes, note, name, merged)
        _note_groups(notes, APART, name, _groups(levels, 1))
    if not asked and not is_target and (reason := _why_no_category(levels, counts.total())):
        return Column(name, reason)
    column = as_declared(name, in_order(list(map(as_whole, levels))))
    return replace(column, shortest_word=shortest_word)


def _is_boolean(keys: set[str]) -> bool:
    """Only yes and no are a category, and F, N and T are three codes."""
    mixes_spellings = len(keys) > 2 and not keys <= set("tfyn")
    return keys <= TRUTH.keys() and (bool(keys & {"true", "false"}) or mixes_spellings)


def _why_no_category(levels: list[str], n_cells: int) -> str | None:
    n_levels = len(levels)
    are_phrases = sum(level.count(" ") + 1 >= PHRASE_WORDS for level in levels) > n_levels / 2
    if n_levels > MOST_LEVELS_PER_CELL * n_cells and (n_levels > FEW_LEVELS or n_levels == n_cells > 1):
        return FREE_TEXT if are_phrases else IDENTIFIER
    if are_phrases and n_levels > max(FEW_PHRASES, MOST_PHRASES_PER_CELL * n_cells):
        return FREE_TEXT
    return None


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


def _shortest_word(spellings: list[str], keys: list[str]) -> int:
    """Low is a word beside Medium and High, but Aaa is a code beside Baa. So is AaBb beside AABb, at any length."""
    odd = list(compress(keys, _oddly_capitalised(spellings)))
    long_odd = [key for key in odd if len(key) >= WORD]
    if len(set(long_odd)) < len(long_odd):
        return 0
    distinct = set(keys)
    are_mostly_words = 2 * sum(len(key) >= WORD for key in distinct) >= len(distinct)
    return WORD - 1 if are_mostly_words and long_odd == odd else WORD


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


def _note_groups(notes: ColumnNotes, template: str, name: str, groups: list[list[str]]) -> None:
    if groups := [group for group in groups if len(group) > 1]:
        shown = "; ".join(", ".join(map(quoted, group[:5])) for group in groups[:3])
        if len(groups) > 3:
            shown += f"; and {len(groups) - 3:,} more"
        notes.add(template, name, f"{name} ({shown})")
