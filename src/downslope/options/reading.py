"""What the user says about a file, where the file itself can't."""

import codecs
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.declaring import Box, Heading, check_choices, option
from downslope.dialect import named
from downslope.errors import InputError
from downslope.settings import check_count
from downslope.text import quoted

END = 2**62  # the last line of a range such as 45-

ColumnName = str | int
ColumnNames = ColumnName | Sequence[ColumnName] | Iterable[ColumnName]  # in a list, or with commas between them
LineNumbers = str | int | Sequence[str | int]


@dataclass(frozen=True, kw_only=True)
class Reading:
    na: str | float | Sequence[str | float] | None = option(
        Heading.READING, "Another spelling of 'missing', such as -200.", "VALUE", box=Box("Missing marks", "?, -999")
    )
    flags: str | Sequence[str] | None = option(
        Heading.READING, "Marks after a number that are no part of it, as in '53 b'.", "b,p", box=Box("Flags", "b, p")
    )
    exact_levels: ColumnNames | None = option(
        Heading.READING,
        "In these columns each spelling is a level of its own, even NA.",
        "A,B",
        box=Box("Exact levels", "columns"),
    )
    sheet: str | None = option(Heading.READING, "The sheet of a workbook.", "NAME", box=Box("Sheet", "name"))
    header_row: int | None = option(
        Heading.READING,
        "The line that names the columns, counted from 1; 0 if none does.",
        "N",
        box=Box("Header row", "0 for none"),
    )
    skip_lines: LineNumbers | None = option(
        Heading.READING,
        "Leave out these lines, numbered as the messages number them.",
        "10-12,45-",
        box=Box("Skip lines", "10-12, 45-"),
    )
    keep_lines: LineNumbers | None = option(
        Heading.READING, "These lines are data, whatever they look like.", "60", box=Box("Keep lines", "60")
    )
    decimal: Literal[".", ","] | None = option(
        Heading.READING,
        "The decimal mark, . or , where the file doesn't show it.",
        "MARK",
        box=Box("Decimal mark", ". or ,"),
    )
    percent: Literal["points", "fraction"] | None = option(
        Heading.READING,
        "Whether 41.9% is written as 41.9 or as 0.419 where it has no sign.",
        "points|fraction",
        box=Box("Percent", "points or fraction"),
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = option(
        Heading.READING,
        "Whether 01/02/24 has the day, the month or the year first.",
        "dmy|mdy|ymd",
        box=Box("Date order", "dmy, mdy or ymd"),
    )
    first_year: int | None = option(
        Heading.READING, "The earliest year that two digits can mean.", "YEAR", box=Box("First year", "1930")
    )
    encoding: str | None = option(
        Heading.READING, "The text's encoding, such as cp1251 or shift_jis.", "NAME", box=Box("Encoding", "cp1252")
    )
    row_names: bool | None = option(
        Heading.READING,
        "Under a header that is one name short, the first column has none.",
        box=Box("Row names", "yes or no"),
    )

    def __post_init__(self) -> None:
        check_choices(self)
        check_count(named("header_row"), self.header_row, least=0)
        check_count(named("first_year"), self.first_year, least=1000)
        for lines in (self.skip_lines, self.keep_lines):
            Lines(lines)
        if any(re.search(r"[\d.-]", mark) for mark in self.flag_marks):
            raise InputError(
                f"{named('flags')} takes letters and signs that follow a number, such as b,p,*, not {self.flags!r}."
            )
        try:
            codecs.getincrementaldecoder(self.encoding or "utf-8")
            "".encode(self.encoding or "utf-8")  # which refuses codecs that aren't for text
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"{named('encoding')} is a name such as cp1251 or shift_jis, not {self.encoding!r}."
            ) from None

    @cached_property
    def missing_marks(self) -> list[str]:
        return [mark.strip() for mark in _as_texts(self.na)]

    @cached_property
    def flag_marks(self) -> list[str]:
        return [mark for text in _as_texts(self.flags) for mark in text.replace(",", " ").split()]


def _as_texts(given: object) -> list[str]:
    if given is None:
        return []
    if isinstance(given, Iterable) and not isinstance(given, str):
        return [str(item) for item in given]
    return [str(given)]


class Lines:
    """Lines such as 10-12,45- in one file. A range such as b.csv:7 holds for that file alone."""

    def __init__(self, given: LineNumbers | None = None, file: str = "") -> None:
        text = ",".join(_as_texts(given))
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
