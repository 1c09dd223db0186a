"""Where the table is on its page: the header among titles and units, and the rows that aren't data."""

import re
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import numpy as np
import polars as pl

from downslope.errors import InputError
from downslope.tables.reading.cells.words import NO_NUMBER
from downslope.tables.reading.chunks import Chunk
from downslope.tables.reading.names import name_key, tidy_names
from downslope.tables.reading.origin import NOT_DATA, Origin

HEAD = 200  # rows that are looked at
VALUE = re.compile(  # a number or a date, roughly
    r"[-+−(]?(?:[A-Z]{0,2}[$€£¥₹])? ?-?[.,]?\d[\d.,:/'’\s+-]*(?:[eET][-+\d:.]+Z?)?\s?(?:[%$€£¥)]|[AP]M)?"  # noqa: RUF001
    r"|\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4}"
)
UNIT = re.compile(
    r"[(\[].*[)\]]|[dmy]{2,4}[-./][dmy]{2}[-./][dmy]{2,4}|.{0,8}[/%°$€£²³µ^].{0,8}|sq.*|[kmcn]?(?:[mgsl]|[VAWJNKC]|Wh|Pa|Hz)[23]?|EUR|USD|GBP|CHF"
    r"|(?:unit|year|yr|month|day|hour|hr|min|sec|count|lb|dollar|euro|percent|point|thousand|million)s?|h|ft|feet|in|mph|hp|ppm|pcs"
)
THOUSANDS = re.compile(r"[$€£] ?1?[,.']?000s?|1?[,.']?000 ?[$€£]|'?000s?")  # a unit that looks like a value
ABOVE = "Skipped {}, above the table."
FOOT = 60  # rows at the end that may be notes
FOOTNOTE = re.compile(r"(?i)(?:sources?|notes?|quelle|fuente|fonte) ?:")

Row = list[str]


@dataclass
class Layout:
    names: list[str]
    headings: list[Row]  # the header and the rows of units: they are skipped wherever they come again
    start: int  # the first row of data, among the rows looked at
    page: "Page"


def is_value(cell: str) -> bool:
    return len(cell) < 60 and VALUE.fullmatch(cell) is not None


def words_of(row: Row) -> str:
    return " ".join(filter(None, row))


def usual_length(rows: list[Row]) -> int:
    lengths = [len(row) for row in rows if any(row)]
    later = lengths[len(lengths) // 2 :]  # titles are at the top
    return max(dict.fromkeys(lengths), key=lambda n: lengths.count(n) + later.count(n), default=0)


class Page:
    """The first rows of a file, and what its data looks like."""

    def __init__(self, rows: list[Row], na: list[str]) -> None:
        self.rows = rows
        self.filled = [sum(map(bool, row)) for row in rows]
        self.used = [i for i, n in enumerate(self.filled) if n]
        end = next((i for i in reversed(self.used) if any(map(is_value, rows[i]))), 0)
        body = [i for i in self.used if i <= end] if end > self.used[0] else self.used  # without the footnotes
        body = body[len(body) // 2 :]
        self.usual_filled = median(self.filled[i] for i in body)
        self.wide = [i for i in self.used if self.filled[i] > self.usual_filled / 2]
        self.missing = NO_NUMBER | {value.lower() for value in na}
        balance = [0] * max(map(len, rows))
        for i in body[:25]:
            for column, cell in enumerate(rows[i]):
                balance[column] += 0 if cell.lower() in self.missing else 1 if is_value(cell) else -1
        self.value_columns = [column for column, lead in enumerate(balance) if lead > 0]
        self.word_columns = [column for column, lead in enumerate(balance) if lead < 0]

    def split(self, which: int | Row) -> tuple[Row, Row]:
        """The values and the words that a row has in the columns of values."""
        row = self.rows[which] if isinstance(which, int) else which
        cells = [row[c] for c in self.value_columns if c < len(row) and row[c].lower() not in self.missing]
        return [cell for cell in cells if is_value(cell)], [cell for cell in cells if not is_value(cell)]

    def is_data(self, row: Row) -> bool:
        values, words = self.split(row)
        return len(values) > len(words) if self.value_columns else sum(map(bool, row)) > 1

    def foot(self, rows: list[Row], lines: list[int], origin: Origin) -> int:
        """Where the notes begin among a table's last rows: at a footnote, or at a blank row with a legend below."""

        def is_footnote(row: Row) -> bool:  # unlike a name whose row is otherwise empty, which `predict` must keep
            first, lone = next(filter(None, row), ""), sum(map(bool, row)) == 1 < self.usual_filled
            sentence = lone and (first.count(" ") > 2 or re.search("[:*(`]", first))
            marked = first == ":" or (len(row) < length and re.match("[*(]", first))
            return not is_value(first) and bool(FOOTNOTE.match(first) or marked or sentence)

        start, noted, length = len(rows), False, usual_length(self.rows)
        for i in reversed(range(len(rows))):
            row, named = rows[i], bool(rows[i] and FOOTNOTE.match(rows[i][0]))
            if lines[i] in origin.keep or (self.is_data(row) and not named):
                break
            noted |= is_footnote(row) or bool(self.split(row)[1]) or 1 < len(row) < length
            start = i if noted and (is_footnote(row) or not any(row)) else start
        if any(row and FOOTNOTE.match(row[0]) and self.is_data(row) for row in rows[:start]):
            return len(rows)  # rows of data start that way too
        notes = [i for i in range(start, len(rows)) if any(rows[i])]
        origin.noticed(NOT_DATA, [lines[i] for i in notes], [words_of(rows[i]) for i in notes])
        return start

    def is_units(self, i: int) -> bool:
        values, words = self.split(i)
        if not words or not all(map(THOUSANDS.fullmatch, values)):
            return False
        cells = [cell for cell in self.rows[i] if cell not in values and cell.lower() not in self.missing]
        return (len(words) > 1 and not values) or all(map(UNIT.fullmatch, cells))

    def is_years(self, i: int) -> bool:
        """Headings such as 2019, 2020, 2021, or the 0, 1, 2 of a data frame without names."""
        values = self.split(i)[0]
        if len(values) < 2 or not all(value.isdecimal() for value in values):
            return False
        numbers = [int(value) for value in values]
        below = [value for j in self.used if i < j < i + 10 for value in self.split(j)[0]]
        if numbers == list(range(len(numbers))):
            return sum("." in value for value in below) > len(below) / 2
        ordered = len({np.sign(b - a) for a, b in pairwise(numbers)}) == 1 and numbers[0] != numbers[1]
        years = re.compile(r"(1[89]|20)\d\d|2100")
        return ordered and all(map(years.fullmatch, values)) and not all(map(years.fullmatch, below))

    def header(self, wanted: list[str]) -> int | None:
        named = self._row_naming(wanted)
        if named is not None or not self.value_columns:
            return self.wide[0] if named is None else named
        top: list[int] = []
        for i in self.wide:
            values, words = self.split(i)
            if self.is_years(i):
                return i
            if self._is_export_detail(i):
                continue
            if not words or (top and values and self.filled[i] <= self.filled[top[-1]]):
                break  # data, perhaps with a stray word in it
            top.append(i)
        # Group names above the header have gaps or repeats; units come after it.
        return max(top, key=lambda i: (len(set(self.rows[i]) - {""}), not self._is_aside(i, top)), default=None)

    def _row_naming(self, wanted: list[str]) -> int | None:
        """The row that holds the names asked for; of a few, the one most like a header."""
        keys, length = {name_key(name) for name in wanted}, usual_length(self.rows)
        hits = {i: len(keys.intersection(map(name_key, self.rows[i]))) for i in self.used}
        named = [i for i in self.used if hits[i] and (i in self.wide or len(self.rows[i]) == length)]
        if not named or len(named) > len(self.used) / 4 + 2:  # so common a word is a value
            return None
        named = [i for i in named if self.rows.index(self.rows[i]) == i]
        worded = [i for i in named if len(self.split(i)[1]) >= len(self.split(i)[0]) or self.is_years(i)]

        def likeness(i: int) -> tuple[int, ...]:
            data_below = sum(bool(self.split(j)[0]) for j in range(i + 1, i + 4) if j in self.used)
            return hits[i], i in self.wide, len(self.split(i)[1]), data_below

        # A first row of numbers is a header if they run in order, as doses do; --target 1 may just mean column 1.
        values, words = self.split(self.wide[0])
        in_order = words or all((len(a), a) < (len(b), b) for a, b in pairwise(values))
        return max(worded or [i for i in named if i == self.wide[0] and in_order], key=likeness, default=None)

    def _is_aside(self, i: int, top: list[int]) -> bool:
        return i + 1 not in self.used or (i - 1 in top and self.is_units(i))

    def _is_export_detail(self, i: int) -> bool:
        """Such as "Exported, 2024-05-01", with a blank row and a header to come."""
        after = next((j for j in self.used if i < j < 20 and j - 1 not in self.used), None)
        if after is None or self.filled[i] > 2 or self.rows.index(self.rows[after]) < after:
            return False
        return after in self.wide and self.is_units(after)


def find_layout(
    rows: list[Row], lines: list[int], origin: Origin, header_row: int | None, wanted: list[str], na: list[str]
) -> Layout:
    if header_row and not any(any(row) for row, line in zip(rows, lines, strict=True) if line == header_row):
        raise InputError(f"--header-row is {header_row}, but in {origin.title} that line is empty or skipped.")
    if not any(map(any, rows)):
        raise InputError(f"{origin.name} is empty.")
    page = Page(rows, na)
    header = page.header(wanted) if header_row is None else lines.index(header_row) if header_row else None
    if header is None:
        start = next(
            i for i in page.used if header_row == 0 or i in page.wide or page.split(i)[0] or lines[i] in origin.keep
        )
        origin.noticed(ABOVE, [lines[i] for i in page.used if i < start])
        if header_row is None:
            origin.notes.append("There is no header, so the columns are column_1, column_2 and so on.")
        return Layout(tidy_names([""] * usual_length(rows), origin), [], start, page)

    above = [i for i in page.used if i < header]
    origin.noticed(ABOVE, [lines[i] for i in above])
    origin.tables.append((words_of(rows[above[-1]]), lines[above[-1]]) if above else ("", lines[header]))
    names = rows[header]
    if names[0] == "#" and len(names) == usual_length(rows[header + 1 :]) + 1:
        names = names[1:]  # a header written as a comment
    layout = Layout(tidy_names(names, origin), [names], header + 1, page)
    for i in [i for i in page.used if i > header][:2]:
        if not page.is_units(i) or rows[i] == names or i == page.used[-1] or lines[i] in origin.keep:
            break
        origin.noticed("Skipped {}: units, not data.", [lines[i]], [words_of(rows[i])])
        layout.headings.append(rows[i])
        layout.start = i + 1
    return layout


def drop_non_data(chunk: Chunk, layout: Layout) -> Chunk:
    """Remove blank rows, titles and repeated headings. Only the first two columns are searched in full."""
    frame, origin, headings = chunk.frame, chunk.origin, layout.headings
    first, second = frame.to_series(0), frame.to_series(min(1, frame.width - 1))
    suspects = (second.str.strip_chars() == "").fill_null(True) if second.dtype == pl.String else second.is_null()
    suspects &= frame.width > 1  # in a single column, a blank line is a missing value
    if first.dtype == pl.String and headings:
        starts = [form(row[0]) for row in headings for form in (str, str.lower, str.upper, str.title)]
        suspects |= first.fill_null("").str.strip_chars().is_in(starts)
    if not len(positions := np.flatnonzero(suspects.to_numpy() & ~origin.keep.among(chunk.lines))):
        return chunk

    cells = frame[positions].select(pl.all().cast(pl.String).fill_null("").str.strip_chars())
    filled, texts = cells.select(pl.sum_horizontal(pl.all() != "")).to_series().to_numpy(), cells.to_series(0)
    repeats = np.zeros((len(headings) + 1, len(positions)), dtype=bool)
    for repeated, row in zip(repeats, headings, strict=False):
        same = [pl.nth(i).str.to_lowercase() == cell.lower() for i, cell in enumerate(row[: frame.width])]
        repeated |= cells.select(pl.all_horizontal(same)).to_series().to_numpy()
    lone = (filled == 1) & texts.str.contains(r"\pL").to_numpy() & (frame.width > 1)
    dropped = repeats.any(axis=0) | (filled == 0)
    for header in map(int, np.flatnonzero(repeats[0])):  # another table begins, with its title if it has one
        top = title = header
        while top and positions[top - 1] == positions[top] - 1 and (lone[top - 1] or not filled[top - 1]):
            top -= 1
            title = top if lone[top] else title
        dropped[title:header] = True
        origin.tables.append((texts[title] if title < header else "", int(chunk.lines[positions[title]])))
    if 0 in layout.page.value_columns:  # a text alone in a column of values can be nothing else
        titles = [int(i) for i in np.flatnonzero(lone & ~dropped) if layout.page.split([texts[int(i)]])[1]]
        titles = [i for i in titles if not texts[i][0].isdigit()]
        origin.noticed(NOT_DATA, chunk.lines[positions[titles]], texts.gather(titles) if titles else [])
        dropped[titles] = True
    keep = np.ones(frame.height, dtype=bool)
    keep[positions[dropped]] = False
    return chunk.filter(keep)
