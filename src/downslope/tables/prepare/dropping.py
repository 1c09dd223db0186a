"""Dropping the rows that a fit can't use: those with a gap, and those of no weight."""

from functools import partial

from downslope.dialect import named
from downslope.errors import InputError
from downslope.tables.design.selection import Selection, is_zero
from downslope.tables.prepare.uses import Uses
from downslope.tables.reading.origin import missing_as
from downslope.tables.reading.table import Table
from downslope.text import count, listing


def drop_rows(table: Table, selection: Selection, uses: Uses, unfilled: list[str]) -> list[str]:
    """Returns the notes. `unfilled` are the features whose gaps cost a row."""
    notes = _drop_incomplete(table, selection, uses.needed, unfilled)
    if n_weightless := sum(selection.move(partial(is_zero, name)) for name in uses.weighing):
        notes.append(f"Dropped {count(n_weightless, 'row')} of weight 0.")
    if not selection.count():
        raise InputError(f"No rows are left to fit. {notes[-1]}")
    return notes


def _drop_incomplete(table: Table, selection: Selection, needed: list[str], unfilled: list[str]) -> list[str]:
    gaps = selection.count_missing(list(dict.fromkeys(needed + unfilled)))
    if not gaps:
        return []
    columns = listing((f"{name} ({n:,})" for name, n in gaps.most_common()), most=30)
    taken = _taken_as_missing(table, list(gaps))
    n_dropped = selection.drop_missing(needed)
    n_usable = selection.count()
    n_incomplete = selection.drop_missing(unfilled)
    if 2 * n_incomplete > n_usable:
        raise InputError(
            f"Dropping the rows with a missing value would lose {n_incomplete:,} of {n_usable:,}. Values are "
            f"missing in {columns}. Fill them with {named('missing', 'fill')}, or leave columns out with "
            f"{named('ignore')}.{taken}"
        )
    return [f"Dropped {count(n_dropped + n_incomplete, 'row')} with a missing value, in {columns}.{taken}"]


def _taken_as_missing(table: Table, names: list[str]) -> str:
    """Sentences to append, if any of these columns' gaps were spelled out."""
    spelled = {name: spellings for name in names if (spellings := missing_as(table.origins, name))}
    if not spelled:
        return ""
    said = f" Taken as missing: {listing((name + spellings for name, spellings in spelled.items()), 30)}."
    if any(table.columns[name].kind == "category" for name in spelled):
        said += f" In a category, {named('exact_levels')} makes that a level."
    return said
