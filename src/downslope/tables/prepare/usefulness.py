"""Why a column is of no use as a feature, if it isn't."""

import math

from downslope.tables.design.selection import Selection
from downslope.tables.options import Options
from downslope.tables.prepare.cautions import (
    is_saved_index,
    note_possible_code,
    numbers_the_rows,
    sounds_like_identifier,
)
from downslope.tables.prepare.uses import Uses
from downslope.tables.reading.columns import EMPTY, IDENTIFIER, KINDS, SAVED_INDEX
from downslope.tables.reading.table import Table

LeftOut = dict[str, list[str]]  # the columns, by the reason


def why_useless(name: str, table: Table, selection: Selection, uses: Uses, options: Options) -> str | None:
    kind = table.columns[name].kind
    if kind not in KINDS:
        return kind
    if uses.formula and name in uses.formula.multiplied:
        return None
    low, high = selection.extent(name)
    reason = None
    if math.isnan(low):
        reason = EMPTY
    elif low == high:
        gap_is_a_value = (kind == "category" or options.kind.keeps_gaps) and options.fills
        if not (gap_is_a_value and selection.count_missing([name])):
            reason = "constant"
    if name in uses.asked_for:
        return reason

    unnamed = name in table.origins[0].unnamed
    if reason is None and kind == "number" and (unnamed or sounds_like_identifier(name)):
        if numbers_the_rows(name, selection):
            reason = IDENTIFIER
        elif not unnamed:
            note_possible_code(table.column_notes, name)
    if reason is None and is_saved_index(name, table, selection):
        reason = SAVED_INDEX
    if unnamed and 2 * selection.count_missing([name])[name] > selection.count():
        reason = EMPTY if math.isnan(low) else "unnamed and mostly empty"
    return reason
