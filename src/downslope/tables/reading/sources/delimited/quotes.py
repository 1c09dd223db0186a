"""A stray quote at the start of one cell, and another at the end of a later one, would swallow the rows between."""

import csv
import re

from downslope.tables.reading.layout.rows import Row
from downslope.tables.reading.sources.delimited.dialect import stripped
from downslope.tables.reading.sources.delimited.head import Head

FEWEST_LINES_OF_WORDS = 4  # prose has commas too, so fewer lines may have a row's number of them by chance


def swallowed_rows(texts: list[str], head: Head) -> dict[int, Row] | None:
    """Of a record's lines: the cells of each by its position, if each is a whole row. None for a true cell."""
    rows = {i: _cells_of_line(text, head) for i, text in enumerate(texts) if text.strip()}
    if len(head.names) < 2 or len(rows) < 2:
        return None
    if not all(len(head.names) <= len(row) <= head.n_fields for row in rows.values()):
        return None
    page = head.layout.page
    if not page.value_columns:
        return rows if head.dialect.delimiter != "," or len(rows) >= FEWEST_LINES_OF_WORDS else None
    splits = [page.split(stripped(row)) for row in rows.values()]
    n_with_values = sum(len(values) > len(words) for values, words in splits)
    return rows if n_with_values > 1 and 2 * n_with_values > len(rows) else None


def _cells_of_line(text: str, head: Head) -> Row:
    """Only quotes that open and close a cell on this line count as such."""
    mark = head.dialect.escaped
    found = re.findall(rf'{mark}(?: *"((?:[^"]|"")*)"(?={mark}|$)|([^{mark}]*))', head.dialect.delimiter + text)
    return [in_quotes.replace('""', '"') or bare for in_quotes, bare in found]


def closes_properly(texts: list[str], head: Head) -> bool:
    """Whether each quote of a record's lines closes at the end of a cell."""
    lines = [text + "\n" for text in texts]
    try:
        list(csv.reader(lines, delimiter=head.dialect.delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True
