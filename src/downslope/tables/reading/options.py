"""What the user says about a file, where the file itself can't."""

import codecs
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.settings import check_count
from downslope.tables.reading.cells.dates import ORDERS
from downslope.text import quoted

END = 2**62  # the last line of a range such as 45-


@dataclass
class Reading:
    na: Any = ()
    decimal: str | None = None
    date_order: str | None = None
    header_row: int | None = None  # 0 for none
    sheet: str | None = None
    skip_lines: Any = None
    keep_lines: Any = None
    encoding: str | None = None
    exact_levels: Any = None
    first_year: int | None = None  # of the hundred that a year of two digits may mean
    percent: str | None = None  # how a percentage is written when it has no sign
    row_names: bool | None = None  # whether the name that a short header lacks is the first

    def __post_init__(self) -> None:
        given = self.na if isinstance(self.na, list | tuple | set) else [] if self.na is None else [self.na]
        self.na = [str(value).strip() for value in given]
        for option, value, allowed in [
            ("--decimal", self.decimal, [".", ","]),
            ("--date-order", self.date_order, [*ORDERS]),
            ("--percent", self.percent, ["points", "fraction"]),
        ]:
            if value not in (None, *allowed):
                raise InputError(f"{option} must be {' or '.join(map(repr, allowed))}, not {value!r}.")
        check_count("--header-row", self.header_row, least=0)
        check_count("--first-year", self.first_year, least=1000)
        self.skip_lines, self.keep_lines = _joined(self.skip_lines), _joined(self.keep_lines)
        Lines(self.skip_lines), Lines(self.keep_lines)
        try:
            codecs.getincrementaldecoder(self.encoding or "utf-8"), "".encode(self.encoding or "utf-8")
        except (LookupError, TypeError, ValueError):
            raise InputError(f"--encoding is a name such as cp1251 or shift_jis, not {self.encoding!r}.") from None


def _joined(lines: Any) -> str | None:
    if isinstance(lines, Iterable) and not isinstance(lines, str):
        return ",".join(map(str, lines)) or None
    return None if lines is None else str(lines)


class Lines:
    """Lines such as 10-12,45- in one file. A range such as b.csv:7 holds for that file alone."""

    def __init__(self, text: str | None = None, file: str = "") -> None:
        self.ranges: list[tuple[int, int]] = []
        for item in text.split(",") if text else []:
            found = re.fullmatch(r"(?:(.+):)?\s*([1-9][0-9]{0,17})\s*(-\s*([0-9]{0,18}))?", item.strip())
            if not found or (found[4] and int(found[4]) < int(found[2])):
                raise InputError(f"Lines are counted from 1 and given as 10-12,45- and so on, not as {quoted(item)}.")
            if not found[1] or f"/{file}".endswith("/" + found[1].lstrip("/")):
                self.ranges.append((int(found[2]), int(found[4] or END) if found[3] else int(found[2])))

    def __contains__(self, line: int) -> bool:
        return any(first <= line <= last for first, last in self.ranges)

    def among(self, lines: Array) -> Array:
        """A mask of these rising lines."""
        mask = np.zeros(len(lines), bool)
        for first, last in self.ranges:
            mask[slice(*np.searchsorted(lines, [first, last + 1]))] = True
        return mask
