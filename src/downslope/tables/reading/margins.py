"""What stands round a table in a text file: a long preamble, names of rows, and footnotes."""

import re
from collections.abc import Iterator
from statistics import median

from downslope.tables.reading.layout import Row, usual_length
from downslope.tables.reading.names import name_key
from downslope.tables.reading.separators import SPACED

LONG = 10  # lines; a shorter preamble is left to the layout
MOST_LINES = 2000
FOOTNOTE = re.compile(rb"\n(?i:sources?|notes?|quelle|fuente|fonte) ?:")


def preamble_length(block: bytes, wanted: list[str]) -> int:
    """How many lines surely stand above the header: a run of comments, or narrow lines above the names asked for."""
    lines = block.split(b"\n", MOST_LINES)[:-1]
    n_comments = next((i for i, line in enumerate(lines) if not line.startswith(b"# ") and line.strip(b"#")), 0)
    if n_comments > LONG:
        return n_comments - 1  # the last may be the header
    keys, widths = set(map(name_key, wanted)), list[int]()
    for line in lines if keys else []:
        cells = re.split(r"[\t;|,]", line.decode().replace('"', ""))
        if len(widths) > LONG and len(cells) <= median(widths[-LONG:]) and min(widths[-LONG:]) > 2:
            break  # these are rows of a table already
        if keys.intersection(map(name_key, cells)):
            return len(widths) if len(widths) > LONG and len(cells) > median(widths) else 0
        widths.append(len(cells))
    return 0


def header_over_row_names(rows: list[Row], lines: list[str], separator: str) -> int | None:
    """The position of a header that is one cell short because, as R writes it, each row starts with its own name.

    `lines` has each row's first line. A value that holds the separator adds a cell too, so commas and spaces need more
    evidence: names in quotes, or a blank above them.
    """
    length = usual_length(rows)
    used = [i for i, row in enumerate(rows) if any(row)]
    body = [i for i in used if len(rows[i]) == length]
    above = [i for i in used if i < body[0]] if body else []
    if not above or not len(rows[above[-1]]) == length - 1 > 1:
        return None
    names = {rows[i][0] for i in body}
    if len(names) < len(body) or not any(rows[i][-1] for i in body):
        return None
    quoted = all(lines[i].startswith('"') for i in body)
    indented = lines[above[-1]].startswith(" " * max(map(len, names)))
    return above[-1] if quoted or (indented if separator in SPACED else separator != ",") else None


def without_footnotes(blocks: Iterator[bytes]) -> Iterator[tuple[bytes, int]]:
    """Each block, and how many lines were cut from the file's end: "Source: Census, 2024" would look like a row."""
    block = next(blocks)
    for following in blocks:
        if len(following) < 1000 and following.count(b"\n") == 1:  # a last line that had no newline comes alone
            block += following
        else:
            yield block, 0
            block = following
    found = FOOTNOTE.search(block, max(len(block) - 10_000, 0))
    table, foot = (block[: found.start() + 1], block[found.start() + 1 :]) if found else (block, b"")
    notes = [line for line in foot.split(b"\n") if line.strip(b"\t;|, ")]
    if notes and all(FOOTNOTE.match(b"\n" + line) for line in notes) and table.count(b'"') % 2 == 0:
        yield table, len(notes)
    else:  # no footnotes, rows that start like one, or lines within a cell
        yield block, 0
