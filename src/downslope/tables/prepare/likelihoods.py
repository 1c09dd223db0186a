"""What the losses with parameters ask of a table: events that are true or false, and classes with an order."""

import re

from downslope.dialect import named
from downslope.errors import InputError
from downslope.tables.design.selection import Selection
from downslope.tables.reading.cells.words import TRUTH, level_key
from downslope.tables.reading.columns import Column
from downslope.tables.reading.table import Table
from downslope.text import listing


def check_events(selection: Selection, column: Column) -> None:
    if [TRUTH.get(level_key(level)) for level in column.levels] == [False, True]:  # their codes are 0 and 1
        return
    if column.kind not in ("number", "boolean"):
        raise InputError(f"{named('event')} needs true and false, yes and no, or 1 and 0, and {column.name} has none.")
    selection.refuse(
        column.name,
        lambda values: (values < 0) | (values > 1) | (values % 1 > 0),
        "an event is 1 or true if it happened, and 0 or false if it hadn't yet",
    )


def has_own_order(table: Table, name: str) -> bool:
    """Whether its source declares it an ordered category."""
    profile = table.profiles[name]
    return profile.is_ordered and len(profile.declared_levels) == 1


def check_order(table: Table, target: Column) -> None:
    """Other text is in the order of the alphabet, which would put high before low."""
    if target.kind != "category" or len(target.levels) == 2 or has_own_order(table, target.name):
        return
    starts = [re.match(r"[-+]?\d+(\.\d+)?", level) for level in target.levels]
    numbers = [float(start[0]) for start in starts if start]
    if len(numbers) == len(starts) and numbers == sorted(set(numbers)):
        return
    raise InputError(
        f"{named('loss', 'ordinal')} needs the order of the classes, and {target.name} has none: "
        f"{listing(target.levels)}. Number them, as in 1 low and 2 high, or make it an ordered category in pandas, an "
        "Enum in Polars, or either in a Parquet file."
    )


def order_notes(table: Table, target: Column) -> list[str]:
    """For classes that were fitted as if they had no order."""
    if len(target.levels) < 3 or not has_own_order(table, target.name):
        return []
    return [
        f"{target.name} is an ordered category, and this fit ignores its order. {named('loss', 'ordinal')} uses it, "
        "with one coefficient for each column."
    ]
