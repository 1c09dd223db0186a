"""The boxes that say how to read a table. Each stands for the option of `fit` that the reader's messages name."""

from typing import Any, NamedTuple

from downslope.errors import InputError
from downslope.text import quoted


class Box(NamedTuple):
    label: str
    example: str


BOXES = {
    "na": Box("Missing marks", "?, -999"),
    "missing": Box("Missing values", "drop or fill"),
    "ignore": Box("Ignore", "columns"),
    "categorical": Box("Categories", "columns"),
    "numeric": Box("Numbers", "columns"),
    "exact_levels": Box("Exact levels", "columns"),
    "sheet": Box("Sheet", "name"),
    "header_row": Box("Header row", "0 for none"),
    "skip_lines": Box("Skip lines", "10-12, 45-"),
    "keep_lines": Box("Keep lines", "60"),
    "decimal": Box("Decimal mark", ". or ,"),
    "percent": Box("Percent", "points or fraction"),
    "date_order": Box("Date order", "dmy, mdy or ymd"),
    "first_year": Box("First year", "1930"),
    "encoding": Box("Encoding", "cp1252"),
    "row_names": Box("Row names", "yes or no"),
}


def as_text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(map(str, value)) if isinstance(value, list | tuple | set) else str(value)


def as_option(name: str, text: str) -> Any:
    if name == "na":  # the messages quote a mark, and it may be typed that way
        return [mark.strip().strip("'\"") for mark in text.split(",")]
    if name in ("header_row", "first_year"):
        if not (text.isdecimal() and len(text) < 12):
            raise InputError(f"{BOXES[name].label} must be a whole number, not {quoted(text)}.")
        return int(text)
    if name == "row_names":
        if text.lower() not in ("yes", "no"):
            raise InputError(f"{BOXES[name].label} must be yes or no, not {quoted(text)}.")
        return text.lower() == "yes"
    return text
