"""A column of text as a category, or the reason why it isn't one."""

from collections.abc import Iterable

import polars as pl

from downslope.errors import InputError
from downslope.tables.limits import MAX_LEVELS
from downslope.tables.reading.columns import Column
from downslope.tables.reading.words import MISSING, TRUTH, is_missing, level_keys, tidy

IDENTIFIER, FREE_TEXT, EMPTY = "an identifier", "free text", "empty"


def tally_of(cells: pl.Series) -> pl.DataFrame:
    return cells.drop_nulls().alias("spelling").value_counts().cast({"count": pl.Int64})


def add_tallies(tallies: Iterable[pl.DataFrame]) -> pl.DataFrame:
    tally = pl.DataFrame(schema={"spelling": pl.String, "count": pl.Int64})
    for counts in tallies:
        tally = pl.concat([tally, counts]).group_by("spelling").sum()
        if tally.height > MAX_LEVELS * (1 if tally.height == tally["count"].sum() else 3):  # the end is known
            break
    return tally


def as_category(
    name: str, tally: pl.DataFrame, na: list[str], asked_for: bool, is_target: bool, notes: list[str]
) -> Column:
    """A column that was `asked_for` as a category is one, however many levels it has."""
    spellings = tidy(tally["spelling"])
    missing = MISSING - {"-", "--"} if "+" in spellings else MISSING  # beside a plus, a minus is a level
    if "NA" in spellings and spellings.str.contains("^(?:[A-Z]{2,5})?$").all() and len(spellings) > 2:
        if asked_for:  # North America, or Namibia
            missing -= {"na"}
        else:
            notes.append(f"In {name}, NA counts as missing. If it is a code like the others, use --categorical.")
    tally = tally.with_columns(spellings).filter(~is_missing(spellings, missing, na))
    tally = tally.group_by("spelling").sum().sort("count", "spelling", descending=[True, False])
    levels = tally.group_by(key=level_keys(tally["spelling"]), maintain_order=True).agg(
        pl.first("spelling"), pl.sum("count")
    )
    n_cells, keys = int(levels["count"].sum()), set(levels["key"].head(len(TRUTH) + 1))
    if not n_cells:
        return Column(name, EMPTY)
    mixed = len(keys) > 2 and not keys <= set("tfyn")  # F, N and T are three codes
    if not asked_for and keys <= TRUTH.keys() and (keys & {"true", "false"} or mixed):
        return Column(name, "boolean")
    if not asked_for and not is_target:
        wordy = (levels["spelling"].str.count_matches(" ") >= 4).sum() > levels.height / 2
        if levels.height > 0.6 * n_cells and (levels.height > 20 or levels.height == n_cells > 1):
            return Column(name, FREE_TEXT if wordy else IDENTIFIER)
        if wordy and levels.height > max(50, 0.2 * n_cells):
            return Column(name, FREE_TEXT)
    if levels.height > MAX_LEVELS:
        raise InputError(
            f"{name} has more than {MAX_LEVELS:,} different values, which is the limit for a category. "
            "Leave it out with --ignore."
        )
    return Column(name, "category", levels=_in_order(levels["spelling"]))


def _in_order(levels: pl.Series) -> list[str]:
    """Sorted, whatever their letter case; by value if all are numbers, so that 2 comes before 10."""
    levels = levels.str.replace(r"^(-?\d+)[.,]00?$", "${1}")
    values = levels.cast(pl.Float64, strict=False)
    order = levels.str.to_lowercase() if values.has_nulls() else values
    return pl.DataFrame({"order": order, "level": levels}).sort("order", "level")["level"].to_list()
