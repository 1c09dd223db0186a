"""Numbers that may not mean what they seem to."""

import re

import numpy as np

from downslope.tables.reading.dates import sounds_like_date
from downslope.tables.selection import Selection
from downslope.tables.wording import count

NINES = [10.0**digits - 1 for digits in range(2, 10)]
MISSING_CODES = {-1.0, -9.0, -200.0, -1000.0, -32768.0, 32767.0, 65535.0, 99.9, 999.9, 9999.9, 99.99, -99.9, -999.9}
MISSING_CODES |= {*NINES, *(-nines for nines in NINES), -99.99, -999.99, -999.25, -888.0, -8888.0, 8888.0}


def sounds_like_identifier(name: str) -> bool:
    whole = (
        r"no\.?|nr\.?|#|idx|index|row|rownames|unnamed: \d+|(row|serial|sr|s|sl|case|record)[ ._]*(no\.?|number|num)"
    )
    return bool(
        re.fullmatch(whole, name, re.I) or re.search(r"(?i:(^|[\W_])(id|uuid|key)$|^id[\W_])|[a-z]I[dD]$", name)
    )


def numbers_the_rows(name: str, selection: Selection) -> bool:
    """Whole numbers, no two alike. The first hundred thousand are enough to tell."""
    values = selection.first_values(name, 100_000)
    return bool((values == values.round()).all()) and len(np.unique(values)) > 0.95 * len(values) > 1


def cautions(name: str, selection: Selection) -> list[str]:
    low, high = selection.extent(name)
    notes = [note for code in sorted({low, high} & MISSING_CODES) if (note := _missing_code(name, code, selection))]
    if sounds_like_date(name) and "day" not in name.lower() and 20_000 < low < high < 60_000:
        notes.append(f"{name} is read as numbers. If they are a spreadsheet's dates, they count days since 1899-12-30.")
    if re.search(r"(?i)(?<![a-z])(zip|plz|fips|postal|postcode|zipcode|code)(?![a-z])", name):
        notes.append(f"{name} is read as a quantity. If it is a code, use --categorical or --ignore.")
    return notes


def _missing_code(name: str, code: float, selection: Selection) -> str | None:
    """A code stands well clear of the real values, or is the only negative one."""
    n_coded, low, high = selection.apart_from(name, code)
    gap = low - code if code < low else code - high
    apart = high > low and gap > (high - low) * (0.5 if n_coded > 1 or abs(code) > 100 else 3) and gap > 1
    if not (apart or (code <= -99 and 0 <= low < np.inf)):
        return None
    return (
        f"{name} is {code:.10g} in {count(n_coded, 'row')}, far from its other values ({low:.6g} to {high:.6g}). "
        f"If that is a code for missing, add --na={code:.10g}."
    )
