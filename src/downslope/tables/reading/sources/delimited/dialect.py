"""Lines of text as cells: which separator a file uses, and its records."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import polars as pl

from downslope.errors import InputError
from downslope.tables.files.limits import MAX_CELL
from downslope.tables.reading.layout.rows import Row, is_value, usual_length, without_padding
from downslope.tables.reading.names import check_width, name_key
from downslope.tables.reading.origin import Origin

# The pattern of one cell, where runs of spaces separate them. The second lets a cell hold single spaces.
_SPACED_CELL = {"spaces": r'(?:"[^"\n]*"|[^ \t\n])+', "wide spaces": r"[^ \t\n]+(?: [^ \t\n]+)*"}
SEPARATORS = ["\t", ";", "|", ",", *_SPACED_CELL]  # of two that fit equally well, the first is less likely by chance
ONE_COLUMN = "\x1f"
SAMPLE_CELLS = 2000
# What a wrong separator leaves in a cell:
_SEVERAL_VALUES = re.compile(r",$|\d\s+\d+[.,]|\d\s+\d{4}-|\t|,.*,.*\..*,")
_DECIMALS_AND_MORE = re.compile(r"\d+[;|\t]")  # 1,5;a cut at its comma


class Record(NamedTuple):
    """A row, which takes several lines if a cell in quotes does."""

    cells: Row
    first_line: int
    last_line: int


@dataclass(frozen=True)
class Dialect:
    separator: str  # one of SEPARATORS, or ONE_COLUMN

    @property
    def is_spaced(self) -> bool:
        return self.separator in _SPACED_CELL

    @property
    def delimiter(self) -> str:
        """The character between cells, once the text is `delimited`."""
        return "\t" if self.is_spaced else self.separator

    @property
    def escaped(self) -> str:
        """The delimiter within a pattern."""
        return f"\\x{ord(self.delimiter):02x}"

    def delimited(self, block: bytes) -> bytes:
        """With a tab for each run of spaces, if those are the separator."""
        if not self.is_spaced:
            return block
        cell = _SPACED_CELL[self.separator]
        text = pl.Series([block.decode()]).str.replace_all(rf"[ \t]*({cell})[ \t]*", "${1}\t").item()
        return text.replace("\t\n", "\n").encode()

    def records(self, text: str, line: int, origin: Origin, blanks: bool = True) -> Iterator[Record]:
        """Reads one blank line past the text. If a quote is still open, the last record takes that line in."""
        lines = chain(io.StringIO(text, newline="\n"), ["\n"])
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        first_line = line
        try:
            for cells in reader:
                if cells or blanks:
                    yield Record(cells, first_line, line + reader.line_num - 1)
                first_line = line + reader.line_num
        except csv.Error:
            raise InputError(
                f"A cell on {origin.place(first_line)} is longer than the limit of {MAX_CELL:,} characters, "
                f"or opens a quote that is never closed. {origin.option('skip_lines', [first_line])} leaves it out."
            ) from None

    def first_row(self, text: bytes, line: int, origin: Origin) -> Row:
        record = next(self.records(self.delimited(text + b"\n").decode(), line, origin))
        return stripped(record.cells)


def stripped(cells: Row) -> Row:
    return [cell.strip() for cell in cells]


def find_dialect(text: str, origin: Origin, wanted: list[str]) -> Dialect:
    """With the separator that gives rows of one length, cells that look like values, and the names asked for."""
    keys = set(map(name_key, wanted))
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    for line in lines[:3]:
        unquoted = re.sub(r'"[^"]*"', "", line)
        check_width(max(map(unquoted.count, "\t;|,")) + 1, origin)
    best = Dialect(ONE_COLUMN)
    if _is_one_column_of_values(lines):
        return best
    best_score = 0.0
    problem = None
    for dialect in map(Dialect, SEPARATORS):
        try:
            records = list(dialect.records(dialect.delimited(text.encode()).decode(), 1, origin))
        except InputError as error:
            problem = error
            continue
        score = _score(dialect, [stripped(record.cells) for record in records], keys)
        if score > best_score + 1e-9:
            best, best_score = dialect, score
        if dialect.separator == "," and best_score > 1.2 + bool(keys) / 4:  # spaces can't do better
            break
    if problem and best.separator == ONE_COLUMN:
        raise problem
    return best


def _is_one_column_of_values(lines: list[str]) -> bool:
    """Under one name. Its commas are decimal ones."""
    if not lines or re.search(r"[\t;|,]|\d$", lines[0]):
        return False
    return all(is_value(line) and not re.search(r"\s|,.*,", line) for line in lines[1:])


def _score(dialect: Dialect, rows: list[Row], keys: set[str]) -> float:
    """Up to 1 for rows of one length, and a quarter each for cells that are values and for the names asked for."""
    rows = [row for row in without_padding(rows) if any(row)]
    length = usual_length(rows)
    if length < 2:
        return 0
    regular = [row for row in rows if len(row) == length]
    cells = list(islice((cell for row in reversed(regular) for cell in row if cell), SAMPLE_CELLS))
    n_values = sum(is_value(cell) and not _SEVERAL_VALUES.search(cell) for cell in cells)
    n_severed = sum(bool(_DECIMALS_AND_MORE.match(cell)) for cell in cells) if dialect.separator == "," else 0
    headers = regular[:3] + [row for row in rows[:1] if len(row) == length - 1]  # R leaves a name out
    has_names = any(keys.intersection(map(name_key, row)) for row in headers)
    score = len(regular) / len(rows) + (n_values - n_severed) / len(cells) / 4 + has_names / 4
    if dialect.is_spaced:  # any text has spaces
        score -= 0.05 if n_values else 0.3
    return score
