"""Rows of text cells, and a rough look at each cell. The layout is found before any column's type is known."""

import re
from itertools import groupby

HEAD_ROWS = 200  # that are looked at
SHORTEST_PADDING = 5  # rows
_VALUE = re.compile(
    r"[-+−(]?(?:[A-Z]{0,2}[$€£¥₹])? ?-?[.,]?\d[\d.,:/'’\s+-]*(?:[eET][-+\d:.]+Z?)?\s?(?:[%$€£¥)]|[AP]M)?"  # noqa: RUF001
    r"|\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4}"
)

Row = list[str]


def is_value(cell: str) -> bool:
    """Whether it looks like a number or a date. Any other cell is a word."""
    return len(cell) < 60 and _VALUE.fullmatch(cell) is not None


def n_filled(row: Row) -> int:
    return sum(map(bool, row))


def text_of(row: Row) -> str:
    return " ".join(filter(None, row))


def usual_length(rows: list[Row]) -> int:
    lengths = [len(row) for row in rows if any(row)]
    later = lengths[len(lengths) // 2 :]  # they count twice, since titles are at the top
    return max(dict.fromkeys(lengths), key=lambda n: lengths.count(n) + later.count(n), default=0)


def without_padding(rows: list[Row]) -> list[Row]:
    """With the padding below a table emptied, so that it can't outvote the table's own rows.

    An instrument or a template fills in the first cell of rows that were never measured: a time, a number, a filler.
    """
    rows = list(rows)
    used = [i for i, row in enumerate(rows) if any(row)]
    above: list[int] = []
    for is_lone, group in groupby(used, lambda i: not any(rows[i][1:])):
        run = list(group)
        if is_lone and len(run) >= SHORTEST_PADDING and len(above) > 2:
            is_filler = len({rows[i][0] for i in run[:SHORTEST_PADDING]}) == 1
            continues_column = all(is_value(rows[i][0]) for i in above[-2:] + run[:SHORTEST_PADDING])
            if is_filler or continues_column:
                for i in run:
                    rows[i] = []
        above = run
    return rows
