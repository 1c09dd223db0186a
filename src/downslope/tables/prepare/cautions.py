"""Numbers that may not mean what they seem to."""

import re

import numpy as np

from downslope.dialect import named
from downslope.tables.design.selection import Selection
from downslope.tables.reading.cells.dates import sounds_like_date
from downslope.tables.reading.notes import ColumnNotes
from downslope.tables.reading.table import Table
from downslope.text import count

NINES = [10.0**digits - 1 for digits in range(2, 10)]
MISSING_CODES = {-1.0, -9.0, -200.0, -1000.0, -32768.0, 32767.0, 65535.0, 99.9, 999.9, 9999.9, 99.99, -99.9, -999.9}
MISSING_CODES |= {*NINES, *(-nines for nines in NINES), -99.99, -999.99, -999.25, -888.0, -8888.0, 8888.0}
_NAMES_AN_IDENTIFIER = re.compile(
    r"(?i:^(no\.?|nr\.?|#|idx|index|row|rownames|unnamed: \d+"
    r"|(row|serial|sr|s|sl|case|record)[ ._]*(no\.?|number|num))$"
    r"|(^|[\W_])(id|uuid|key)$|^id[\W_])|[a-z]I[dD]$"
)
_NAMES_A_CODE = re.compile(r"(?i)(?<![a-z])(zip|plz|fips|postal|postcode|zipcode|code)(?![a-z])")


def sounds_like_identifier(name: str) -> bool:
    return bool(_NAMES_AN_IDENTIFIER.search(name))


def numbers_the_rows(name: str, selection: Selection) -> bool:
    """Whole numbers, no two alike. The first hundred thousand are enough to tell."""
    values = selection.first_values(name, 100_000)
    return bool((values == values.round()).all()) and len(np.unique(values)) > 0.95 * len(values) > 1


def is_saved_index(name: str, table: Table, selection: Selection) -> bool:
    """As pandas records, or as it writes one in text: first, with no name, counting up and perhaps starting again."""
    origin = table.origins[0]
    if name in origin.index_columns:
        return True
    has_no_name = name in origin.unnamed or name == "Unnamed: 0"
    if name != table.names.all[0] or not has_no_name or table.columns[name].kind != "number":
        return False
    values = selection.first_values(name, 100_000)
    counts_up = 2 * np.count_nonzero(np.diff(values) > 0) > len(values)
    return bool(counts_up and (values == values.round()).all() and 0 <= values.min() < len(np.unique(values)))


def add_cautions(name: str, selection: Selection, notes: ColumnNotes) -> None:
    low, high = selection.extent(name)
    for code in sorted({low, high} & MISSING_CODES):
        # A code stands well clear of the real values, or is the only negative one.
        n_coded, least, most = selection.apart_from(name, code)
        gap = least - code if code < least else code - most
        apart = most > least and gap > (most - least) * (0.5 if n_coded > 1 or abs(code) > 100 else 3) and gap > 1
        if apart or (code <= -99 and 0 <= least < np.inf):
            sentence = f"{{}}, far from the other values. If that is a code for missing, add {named('na', code)}."
            notes.add(sentence, name, f"{name} is {code:.10g} in {count(n_coded, 'row')}")
    if 20_000 < low < high < 60_000 and sounds_like_date(name) and "day" not in name.lower():
        notes.add("Read as numbers: {}. If they are a spreadsheet's dates, they count days since 1899-12-30.", name)
    if _NAMES_A_CODE.search(name):
        note_possible_code(notes, name)


def note_possible_code(notes: ColumnNotes, name: str) -> None:
    notes.add(f"Fitted as a quantity: {{}}. If it is a code, use {named('categorical')} or {named('ignore')}.", name)
