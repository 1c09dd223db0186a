"""The header, among titles, export details, group names and units."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from downslope.dialect import named
from downslope.errors import InputError
from downslope.tables.reading.layout.page import Page
from downslope.tables.reading.layout.rows import Row, text_of, usual_length
from downslope.tables.reading.names import name_key, tidy_names
from downslope.tables.reading.origin import Origin, TableStart

ABOVE_THE_TABLE = "Skipped {}, above the table."
MOST_UNIT_ROWS = 2
_UNIT = re.compile(
    r"[(\[].*[)\]]|[dmy]{2,4}[-./][dmy]{2}[-./][dmy]{2,4}|.{0,8}[/%°$€£²³µ^].{0,8}|sq.*"
    r"|[kmcn]?(?:[mgsl]|[VAWJNKC]|Wh|Pa|Hz)[23]?|EUR|USD|GBP|CHF"
    r"|(?:unit|year|yr|month|day|hour|hr|min|sec|count|lb|dollar|euro|percent|point|thousand|million)s?"
    r"|h|ft|feet|in|mph|hp|ppm|pcs"
)
_THOUSANDS = re.compile(r"[$€£] ?1?[,.']?000s?|1?[,.']?000 ?[$€£]|'?000s?")  # a unit that looks like a value
_YEAR = re.compile(r"(1[89]|20)\d\d|2100")


@dataclass
class Layout:
    names: list[str]
    headings: list[Row]  # the header and the rows of units: they are skipped wherever they come again
    start: int  # the first row of data, among the page's rows
    page: Page


def find_layout(
    rows: list[Row], lines: list[int], origin: Origin, header_row: int | None, wanted: list[str], na: list[str]
) -> Layout:
    """`header_row` is the header's line if the user gives it, or 0 for none. `wanted` are names that it should hold."""
    if header_row and not (header_row in lines and any(rows[lines.index(header_row)])):
        raise InputError(f"{named('header_row')} is {header_row}, but in {origin.title} that line is empty or skipped.")
    if not any(map(any, rows)):
        raise InputError(f"{origin.name} is empty.")
    page = Page(rows, na)
    if header_row == 0:
        return _without_header(page, page.used[0], origin)
    header = lines.index(header_row) if header_row else _find_header(page, wanted)
    if header is not None:
        return _with_header(page, header, lines, origin)
    start = next(i for i in page.used if i in page.wide or page.values(i) or lines[i] in origin.keep)
    origin.note_rows(ABOVE_THE_TABLE, [lines[i] for i in page.used if i < start])
    origin.notes.append("There is no header, so the columns are column_1, column_2 and so on.")
    return _without_header(page, start, origin)


def _without_header(page: Page, start: int, origin: Origin) -> Layout:
    return Layout(tidy_names([""] * usual_length(page.rows), origin), [], start, page)


def _with_header(page: Page, header: int, lines: list[int], origin: Origin) -> Layout:
    rows = page.rows
    above = [i for i in page.used if i < header]
    below = [i for i in page.used if i > header]
    origin.note_rows(ABOVE_THE_TABLE, [lines[i] for i in above])
    if above:
        origin.table_starts.append(TableStart(text_of(rows[above[-1]]), lines[above[-1]]))
    else:
        origin.table_starts.append(TableStart("", lines[header]))
    names = rows[header]
    if names[0] == "#" and len(names) == usual_length(rows[header + 1 :]) + 1:
        names = names[1:]  # a header written as a comment
    layout = Layout(tidy_names(names, origin), [names], header + 1, page)
    for i in below[:MOST_UNIT_ROWS]:
        if not _is_units(page, i) or rows[i] == names or i == below[-1] or lines[i] in origin.keep:
            break
        origin.note_rows("Skipped {}: units, not data.", [lines[i]], [text_of(rows[i])])
        layout.headings.append(rows[i])
        layout.start = i + 1
    return layout


def _find_header(page: Page, wanted: list[str]) -> int | None:
    if (naming := _row_naming(page, wanted)) is not None:
        return naming
    if not page.value_columns:
        return page.wide[0]
    candidates: list[int] = []
    for i in page.wide:
        if _is_years(page, i):
            return i
        if _is_export_detail(page, i):
            continue
        is_data_with_a_stray_word = candidates and page.values(i) and page.n_filled[i] <= page.n_filled[candidates[-1]]
        if not page.words(i) or is_data_with_a_stray_word:
            break
        candidates.append(i)

    def likeness(i: int) -> tuple[int, bool]:
        """Group names have gaps or repeats. A title has a blank row below it, and units a header above."""
        is_aside = i + 1 not in page.used or (i - 1 in candidates and _is_units(page, i))
        return len(set(page.rows[i]) - {""}), not is_aside

    return max(candidates, key=likeness, default=None)


def _row_naming(page: Page, wanted: list[str]) -> int | None:
    """The row that holds the names asked for; of a few, the one most like a header."""
    keys = set(map(name_key, wanted))
    length = usual_length(page.rows)
    n_names = {i: len(keys.intersection(map(name_key, page.rows[i]))) for i in page.used}
    naming = [i for i in page.used if n_names[i] and (i in page.wide or len(page.rows[i]) == length)]
    if not naming or len(naming) > len(page.used) / 4 + 2:  # so common a word is a value
        return None
    naming = [i for i in naming if not page.is_repeat(i)]

    def likeness(i: int) -> tuple[int, ...]:
        n_data_below = sum(bool(page.values(j)) for j in range(i + 1, i + 4) if j in page.used)
        return n_names[i], i in page.wide, len(page.words(i)), n_data_below

    if worded := [i for i in naming if len(page.words(i)) >= len(page.values(i)) or _is_years(page, i)]:
        return max(worded, key=likeness)
    # A first row of numbers is a header if they run in order, as doses do; --target 1 may just mean column 1.
    first = page.wide[0]
    is_rising = all((len(a), a) < (len(b), b) for a, b in pairwise(page.values(first)))
    return first if first in naming and (page.words(first) or is_rising) else None


def _is_units(page: Page, i: int) -> bool:
    values, words = page.split(page.rows[i])
    if not words or not all(map(_THOUSANDS.fullmatch, values)):
        return False
    cells = [cell for cell in page.rows[i] if cell not in values and cell.lower() not in page.missing]
    return (len(words) > 1 and not values) or all(map(_UNIT.fullmatch, cells))


def _is_years(page: Page, i: int) -> bool:
    """Headings such as 2019, 2020, 2021, or the 0, 1, 2 of a data frame without names."""
    values = page.values(i)
    if len(values) < 2 or not all(value.isdecimal() for value in values):
        return False
    numbers = [int(value) for value in values]
    below = [value for j in page.used if i < j < i + 10 for value in page.values(j)]
    if numbers == list(range(len(numbers))):
        return sum("." in value for value in below) > len(below) / 2
    is_monotonic = len({np.sign(b - a) for a, b in pairwise(numbers)}) == 1 and numbers[0] != numbers[1]
    return is_monotonic and all(map(_YEAR.fullmatch, values)) and not all(map(_YEAR.fullmatch, below))


def _is_export_detail(page: Page, i: int) -> bool:
    """Such as "Exported, 2024-05-01", with a blank row and a header to come."""
    after_blank = next((j for j in page.used if i < j < 20 and j - 1 not in page.used), None)
    if after_blank is None or page.n_filled[i] > 2 or page.is_repeat(after_blank):
        return False
    return after_blank in page.wide and _is_units(page, after_blank)
