"""What the first lines of a text file show: its separator, its header, and where its rows begin."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from downslope.dialect import named
from downslope.errors import InputError
from downslope.options.reading import Reading
from downslope.tables.reading.layout.header import ABOVE_THE_TABLE, Layout, find_layout
from downslope.tables.reading.layout.rows import HEAD_ROWS, Row, is_value, usual_length, without_padding
from downslope.tables.reading.names import check_width, name_key
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.sources.delimited.dialect import Dialect, Record, find_dialect, stripped
from downslope.tables.reading.sources.delimited.dittos import without_dittos

LONG_PREAMBLE = 10  # lines; a shorter one is left to the layout
LONGEST_PREAMBLE = 2000


@dataclass(frozen=True)
class Head:
    dialect: Dialect
    layout: Layout
    first_line: int  # of data
    n_fields: int  # in a row, which may end in separators that the header lacks
    n_named: int  # columns, up to the last that has a name
    has_comments: bool  # or else most rows start with a #, as in #1 and #2

    @property
    def names(self) -> list[str]:
        return self.layout.names


def read_head(block: bytes, origin: Origin, reading: Reading, wanted: list[str]) -> Head:
    n_skipped = reading.header_row - 1 if reading.header_row else _preamble_length(block, wanted)
    found = re.match(rb"(?:\n*+[^\n]+\n){0,%d}" % (n_skipped + HEAD_ROWS), block)
    texts = found[0].decode().split("\n")[:-1] if found else []
    origin.note_rows(ABOVE_THE_TABLE, [line for line, text in enumerate(texts[:n_skipped], 1) if text.strip("\t;|, ")])
    dialect = find_dialect("\n".join(texts[n_skipped:]) + "\n", origin, wanted)
    origin.separator = dialect.separator

    records = list(_with_gaps(_whole_records(texts, n_skipped, dialect, origin)))
    lines = [record.first_line for record in records]
    rows = without_padding([stripped(record.cells) for record in records])
    comments = _set_comments_aside(rows, lines, origin) if dialect.is_spaced else {}
    short_header = _short_header(rows, lines, reading, wanted)
    if short_header is not None:
        if reading.row_names is None:
            _check_row_names(rows, short_header, lines, texts, dialect, origin)
        rows[short_header] = [*rows[short_header], ""] if reading.row_names is False else ["", *rows[short_header]]

    header_row = None if reading.header_row in comments else reading.header_row
    layout = find_layout(rows, lines, origin, header_row, wanted, reading.missing_marks)
    _refuse_comment_as_header(comments, layout, origin, reading, wanted)
    origin.note_rows(ABOVE_THE_TABLE, list(comments))
    if short_header is not None and reading.row_names is None and layout.headings[:1] == [rows[short_header]]:
        origin.notes.append("The header is one cell short, so each row's first cell is taken as its name, column_1.")

    n_fields = max(len(layout.names), usual_length(rows))
    check_width(n_fields, origin)
    unnamed = set(origin.unnamed)
    starts_with_hash = [row[0].startswith("#") for row in rows[layout.start :] if layout.page.is_data(row)]
    return Head(
        dialect,
        layout,
        first_line=records[layout.start - 1].last_line + 1 if layout.start else lines[0],
        n_fields=n_fields,
        n_named=max((i for i, name in enumerate(layout.names, 1) if name not in unnamed), default=0),
        has_comments=2 * sum(starts_with_hash) <= len(starts_with_hash),
    )


def _preamble_length(block: bytes, wanted: list[str]) -> int:
    """How many lines surely stand above the header: a run of comments, or narrow lines above the names asked for."""
    texts = block.split(b"\n", LONGEST_PREAMBLE)[:-1]
    n_comments = next((i for i, text in enumerate(texts) if not text.startswith(b"# ") and text.strip(b"#")), 0)
    if n_comments > LONG_PREAMBLE:
        return n_comments - 1  # the last may be the header
    if not wanted:
        return 0
    keys = set(map(name_key, wanted))
    widths: list[int] = []
    for text in texts:
        cells = re.split(r"[\t;|,]", text.decode().replace('"', ""))
        is_long = len(widths) > LONG_PREAMBLE
        if is_long and len(cells) <= median(widths[-LONG_PREAMBLE:]) and min(widths[-LONG_PREAMBLE:]) > 2:
            break  # these are rows of a table already
        if keys.intersection(map(name_key, cells)):
            return len(widths) if is_long and len(cells) > median(widths) else 0
        widths.append(len(cells))
    return 0


def _whole_records(texts: list[str], n_skipped: int, dialect: Dialect, origin: Origin) -> list[Record]:
    """Without blank and skipped ones, and a last one whose quotes run on past the head."""
    block = dialect.delimited(("\n".join(texts[n_skipped:]) + "\n").encode())
    block, _ = without_dittos(block, b"", dialect)
    records = list(dialect.records(block.decode(), n_skipped + 1, origin, blanks=False))
    unclosed = records.pop() if records and records[-1].last_line > len(texts) else None
    records = [record for record in records if record.first_line not in origin.skip]
    if unclosed and not any(any(record.cells) for record in records):
        raise origin.unclosed_quote_error(unclosed.first_line)
    return records


def _with_gaps(records: list[Record]) -> Iterator[Record]:
    """With one empty record for each run of blank lines."""
    next_line = records[0].first_line if records else 0
    for record in records:
        if record.first_line > next_line:
            yield Record([], next_line, record.first_line - 1)
        yield record
        next_line = record.last_line + 1


def _set_comments_aside(rows: list[Row], lines: list[int], origin: Origin) -> dict[int, Row]:
    """Where spaces separate cells, a comment looks like any row. Each is emptied, and its words returned by its line.

    One may be the header, if it has a word for each column and stands right above the rows. The mark is never a name.
    """
    marked = [i for i, row in enumerate(rows) if row and row[0].startswith("#") and lines[i] not in origin.keep]
    unmarked = [i for i, row in enumerate(rows) if any(row) and i not in marked]
    above = [i for i in marked if unmarked and i < unmarked[0]]
    comments = {i: [word for word in (rows[i][0].lstrip("#"), *rows[i][1:]) if word] for i in above}
    for i in above:
        rows[i] = []
    worded = [i for i in above if re.search(r"\w", "".join(comments[i]))]
    if worded and len(comments[worded[-1]]) == usual_length(rows) and re.search(r"\d", "".join(rows[unmarked[0]])):
        rows[worded[-1]] = comments.pop(worded[-1])
    return {lines[i]: words for i, words in comments.items()}


def _refuse_comment_as_header(
    comments: dict[int, Row], layout: Layout, origin: Origin, reading: Reading, wanted: list[str]
) -> None:
    keys = set(map(name_key, wanted))
    naming = [line for line, words in comments.items() if keys.intersection(map(name_key, words))]
    if reading.header_row in comments or (naming and reading.header_row is None and not layout.headings):
        line = reading.header_row or naming[-1]
        raise InputError(
            f"The comment on {origin.place(line)} has {len(comments[line]):,} words for {len(layout.names):,} "
            f"columns, so it can't name them. Give {named('header_row', 0)}, and call the columns column_1, column_2, "
            "..."
        )


def _full_rows(rows: list[Row]) -> list[int]:
    length = usual_length(rows)
    return [i for i, row in enumerate(rows) if any(row) and len(row) == length]


def _short_header(rows: list[Row], lines: list[int], reading: Reading, wanted: list[str]) -> int | None:
    """The header, if it is one cell short. That is how R writes a table whose rows each start with their own name."""
    body = _full_rows(rows)
    above = [i for i in range(body[0]) if any(rows[i])] if body else []
    if not above or not any(rows[i][-1] for i in body):
        return None
    header, first, last = rows[above[-1]], rows[body[0]], rows[body[-1]]
    if len(header) < 2 or len(header) != len(first) - 1:
        return None
    if reading.header_row is not None:
        return above[-1] if reading.header_row == lines[above[-1]] else None
    keys = set(map(name_key, wanted))
    first_has_names = len(keys.intersection(map(name_key, first))) > len(keys.intersection(map(name_key, header)))
    first_lacks_values = any(map(is_value, last)) and not any(map(is_value, first))
    is_title = first_has_names or first_lacks_values
    return None if is_title else above[-1]


def _check_row_names(
    rows: list[Row], header: int, lines: list[int], texts: list[str], dialect: Dialect, origin: Origin
) -> None:
    """A value that holds the separator adds a cell too, and so does a last column with no name.

    So rows' names take more evidence: they all differ, and stand in quotes or below a blank.
    """
    body = _full_rows(rows)
    names = {rows[i][0] for i in body}
    are_quoted = all(texts[lines[i] - 1].startswith('"') for i in body)
    is_indented = dialect.is_spaced and texts[lines[header] - 1].startswith(" " * max(map(len, names)))
    if len(names) < len(body) or not (are_quoted or is_indented):
        n_names = len(rows[header])
        raise InputError(
            f"There are {n_names + 1:,} cells on {origin.place(lines[body[0]])}, but the header names {n_names:,}. "
            f"Give {named('row_names', True)} if the first column has no name, or "
            f"{named('row_names', False)} if the last "
            "has none. A value that holds the separator needs quotes round it."
        )
