"""Footnotes and legends below a table."""

import re

from downslope.tables.reading.layout.page import Page
from downslope.tables.reading.layout.rows import Row, is_value, n_filled, text_of, usual_length
from downslope.tables.reading.origin import Origin

TAIL_ROWS = 60  # at the end, that may be notes
TITLE_OR_NOTE = "Skipped {}: a title or a note, not data."
_CAPTION = re.compile(r"(?i)(?:sources?|notes?|quelle|fuente|fonte) ?:")


def find_footnotes(rows: list[Row], lines: list[int], page: Page, origin: Origin) -> int:
    """Where the notes begin among a table's last rows: at a footnote, or at a blank row with a legend below."""
    length = usual_length(page.rows)
    start = len(rows)
    has_seen_note = False
    for i in reversed(range(len(rows))):
        row = rows[i]
        if lines[i] in origin.keep or (page.is_data(row) and not _has_caption(row)):
            break
        is_footnote = _is_footnote(row, page, length)
        has_seen_note |= is_footnote or bool(page.split(row).words) or 1 < len(row) < length
        if has_seen_note and (is_footnote or not any(row)):
            start = i
    if any(_has_caption(row) and page.is_data(row) for row in rows[:start]):
        return len(rows)  # rows of data start that way too
    notes = [i for i in range(start, len(rows)) if any(rows[i])]
    origin.note_rows(TITLE_OR_NOTE, [lines[i] for i in notes], [text_of(rows[i]) for i in notes])
    return start


def _has_caption(row: Row) -> bool:
    return bool(row and _CAPTION.match(row[0]))


def _is_footnote(row: Row, page: Page, length: int) -> bool:
    """Unlike a name whose row is otherwise empty, which `predict` must keep."""
    first = next(filter(None, row), "")
    stands_alone = n_filled(row) == 1 < page.usual_filled
    is_sentence = stands_alone and (first.count(" ") > 2 or re.search("[:*(`]", first))
    is_marked = first == ":" or (len(row) < length and re.match("[*(]", first))
    return not is_value(first) and bool(_CAPTION.match(first) or is_marked or is_sentence)
