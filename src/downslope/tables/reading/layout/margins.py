"""What stands in a text file beside the table: a long preamble, comments, lines to skip, dittos and rows' names."""

import re
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

import polars as pl

from downslope.errors import InputError
from downslope.options.reading import Reading
from downslope.tables.reading.layout.page import Row, is_value, usual_length
from downslope.tables.reading.layout.separators import SPACED
from downslope.tables.reading.names import name_key
from downslope.tables.reading.origin import Origin

LONG = 10  # lines; a shorter preamble is left to the layout
MOST_LINES = 2000
DITTOS = (b'"', b'""""')  # as typed, and as a spreadsheet saves it


def with_skipped_lines_blank(blocks: Iterator[bytes], origin: Origin) -> Iterator[bytes]:
    """So that a line which can't be parsed can be skipped. A row of several lines stays, and is dropped once parsed."""
    start = 1
    for block in blocks:
        n_lines, unclosed = block.count(b"\n"), block.count(b'"') % 2
        if spans := [(a, b) for a, b in origin.skip.ranges if a < start + n_lines and b >= start]:
            lines = block.split(b"\n")
            for first, last in spans:
                span = slice(max(first - start, 0), last + 1 - start)
                lines[span] = [line if line.count(b'"') % 2 and not unclosed else b"" for line in lines[span]]
            block = b"\n".join(lines)
        start += n_lines
        yield block


def without_dittos(block: bytes, above: bytes, separator: str) -> tuple[bytes, list[int]]:
    """A quote alone in a cell repeats the cell above. Parsed as a quote, it would swallow the rows up to the next.

    `above` is the line before the block. Also returns the positions of the lines that had such marks.
    """
    if b'"' not in block:
        return block, []
    mark = f"\\x{ord(separator):02x}"
    alone = rf'{mark} *"(?:""")? *[\n{mark}]|(?m:^) *"(?:""")? *{mark}'
    only_closing = rf'\A(?:[^"]|"(?:[^"\n{mark} ]|""[^"]| +[^"\n{mark} ])(?:[^"]|"")*"|""[^"])*\z'
    text = pl.Series([block]).cast(pl.String)
    if not text.str.contains(alone).item() or text.str.contains(only_closing).item():
        return block, []
    cell = re.compile(rf'{mark}( *"(?! *{mark})(?:[^"]|"")*+" *(?={mark}|$)|[^{mark}]*)'.encode())
    lines, found, is_open = block.split(b"\n"), [], False
    upper, *rows = (cell.findall(separator.encode() + line) for line in [above, *lines])
    for i, (cells, below) in enumerate(pairwise(rows)):
        marks = [each.strip() in DITTOS for each in cells]
        # A cell of several lines may start with a quote alone too, but then no whole row follows.
        closes = any(each.count(b'"') % 2 for each in below if each.strip() not in DITTOS)
        whole_below = (len(below) == len(cells) and not closes) or not any(
            line.strip() for line in lines[i + 1 : i + 3]
        )
        if any(marks) and len(cells) == len(upper) and not is_open and (whole_below or not marks[-1]):
            cells = [over if ditto else each for each, over, ditto in zip(cells, upper, marks, strict=True)]
            lines[i], marks = separator.encode().join(cells), []
            found.append(i)
        is_open ^= lines[i].count(b'"') % 2 == 1 and (is_open or any(each.lstrip()[:1] == b'"' for each in cells))
        upper = cells if lines[i] and not any(marks) and not is_open else upper
    return b"\n".join(lines), found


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


def set_comments_aside(rows: list[Row], lines: list[int], origin: Origin) -> dict[int, Row]:
    """Where spaces separate cells, a comment looks like any row. Each is emptied, and its words returned by its line.

    One may be the header, if it has a word for each column and stands right above the rows. The mark is never a name.
    """
    marked = [i for i, row in enumerate(rows) if row and row[0].startswith("#") and lines[i] not in origin.keep]
    plain = [i for i, row in enumerate(rows) if any(row) and i not in marked]
    above = [i for i in marked if plain and i < plain[0]]
    comments = {i: [word for word in (rows[i][0].lstrip("#"), *rows[i][1:]) if word] for i in above}
    for i in above:
        rows[i] = []
    worded = [i for i in above if re.search(r"\w", "".join(comments[i]))]
    if worded and len(comments[worded[-1]]) == usual_length(rows) and re.search(r"\d", "".join(rows[plain[0]])):
        rows[worded[-1]] = comments.pop(worded[-1])
    return {lines[i]: words for i, words in comments.items()}


def complete_header(
    rows: list[Row], starts: list[int], texts: Row, origin: Origin, reading: Reading, keys: set[str]
) -> Row | None:
    """A header is one cell short if, as R writes it, each row starts with its own name. Returns it, with a blank added.

    `texts` has each row's first line. A value that holds the separator adds a cell too, and so does a last column with
    no name. So it takes more evidence: names in quotes, or a blank above them.
    """
    length = usual_length(rows)
    used = [i for i, row in enumerate(rows) if any(row)]
    body = [i for i in used if len(rows[i]) == length]
    above = [i for i in used if i < body[0]] if body else []
    if not above or not len(header := rows[above[-1]]) == length - 1 > 1 or not any(rows[i][-1] for i in body):
        return None
    if reading.header_row not in (None, starts[above[-1]]):
        return None
    first, last = rows[body[0]], rows[body[-1]]
    named = len(keys.intersection(map(name_key, first))) > len(keys.intersection(map(name_key, header)))
    if reading.header_row is None and (named or any(map(is_value, first)) < any(map(is_value, last))):
        return None  # a title above the header
    names = {rows[i][0] for i in body}
    quoted = all(texts[i].startswith('"') for i in body)
    indented = origin.separator in SPACED and texts[above[-1]].startswith(" " * max(map(len, names)))
    if reading.row_names is None and not (len(names) == len(body) and (quoted or indented)):
        raise InputError(
            f"There are {length:,} cells on {origin.place(starts[body[0]])}, but the header names {length - 1:,}. Give "
            "--row-names if the first column has no name, or --no-row-names if the last has none. A value that holds "
            "the separator needs quotes round it."
        )
    header.insert(length if reading.row_names is False else 0, "")
    return header
