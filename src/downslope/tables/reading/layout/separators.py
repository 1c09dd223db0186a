"""Lines of text as cells: which separator a file uses, and its records."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import polars as pl

from downslope.errors import InputError
from downslope.tables.files.limits import MAX_CELL
from downslope.tables.reading.layout.page import Row, is_value, usual_length
from downslope.tables.reading.names import check_width, name_key
from downslope.tables.reading.origin import Origin

# Runs of spaces are turned into tabs first. Each pattern is one cell: the second lets it hold single spaces.
SPACED = {"spaces": r'(?:"[^"\n]*"|[^ \t\n])+', "wide spaces": r"[^ \t\n]+(?: [^ \t\n]+)*"}
SEPARATORS = ["\t", ";", "|", ",", *SPACED]  # of two that fit equally well, the first is the less likely by chance
ONE_COLUMN = "\x1f"
# What a wrong separator leaves in a cell:
SEVERAL_VALUES = re.compile(r",$|\d\s+\d+[.,]|\d\s+\d{4}-|\t|,.*,.*\..*,")
DECIMALS_AND_MORE = re.compile(r"\d+[;|\t]")  # 1,5;a cut at its comma


class Record(NamedTuple):
    cells: Row
    first_line: int
    last_line: int


def read_records(text: str, separator: str, line: int, origin: Origin, blanks: bool = True) -> Iterator[Record]:
    """Reads one blank line past the text. If a quote is still open, the last record takes that line in."""
    reader = csv.reader(chain(io.StringIO(text, newline="\n"), ["\n"]), delimiter=separator, skipinitialspace=True)
    read = 0
    try:
        for cells in reader:
            if cells or blanks:
                yield Record(cells, line + read, line + reader.line_num - 1)
            read = reader.line_num
    except csv.Error:
        raise InputError(
            f"A cell on {origin.place(line + read)} is longer than the limit of {MAX_CELL:,} characters, "
            f"or opens a quote that is never closed. {origin.option('--skip-lines', [line + read])} leaves it out."
        ) from None


def spaces_to_tabs(text: str, separator: str) -> str:
    cells = pl.Series([text]).str.replace_all(rf"[ \t]*({SPACED[separator]})[ \t]*", "${1}\t")
    return cells.item().replace("\t\n", "\n")


def find_separator(text: str, origin: Origin, wanted: list[str]) -> str:
    """The one that gives rows of one length, cells that look like values, and the names asked for."""
    keys = set(map(name_key, wanted))
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    for line in lines[:3]:
        unquoted = re.sub(r'"[^"]*"', "", line)
        check_width(max(map(unquoted.count, "\t;|,")) + 1, origin)
    under_one_name = lines and not re.search(r"[\t;|,]|\d$", lines[0])
    if under_one_name and all(is_value(line) and not re.search(r"\s|,.*,", line) for line in lines[1:]):
        return ONE_COLUMN  # whose commas are decimal ones
    best, best_score, problem = ONE_COLUMN, 0.0, None
    for separator in SEPARATORS:
        split = (spaces_to_tabs(text, separator), "\t") if separator in SPACED else (text, separator)
        try:
            rows = [[cell.strip() for cell in record.cells] for record in read_records(*split, 1, origin)]
        except InputError as error:
            problem = error
            continue
        rows, length = [row for row in rows if any(row)], usual_length(rows)
        if length < 2:
            continue
        regular = [row for row in rows if len(row) == length]
        cells = list(islice((cell for row in reversed(regular) for cell in row if cell), 2000))
        values = sum(is_value(cell) and not SEVERAL_VALUES.search(cell) for cell in cells)
        severed = sum(bool(DECIMALS_AND_MORE.match(cell)) for cell in cells) if separator == "," else 0
        headers = regular[:3] + [row for row in rows[:1] if len(row) == length - 1]  # R leaves a name out
        named = any(keys.intersection(map(name_key, row)) for row in headers)
        score = len(regular) / len(rows) + (values - severed) / len(cells) / 4 + named / 4
        if separator in SPACED:
            score -= 0.05 if values else 0.3
        if score > best_score + 1e-9:
            best, best_score = separator, score
        if separator == "," and best_score > 1.2 + bool(keys) / 4:
            break
    if problem and best == ONE_COLUMN:
        raise problem
    return best
