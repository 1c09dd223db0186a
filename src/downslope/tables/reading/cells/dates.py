"""Dates in the common spellings, as days since 1970-01-01. A time of day adds its fraction."""

import re

import polars as pl

ORDERS = {"dmy": "day", "mdy": "month", "ymd": "year"}  # and what each puts first
FIRST_YEAR = 1969  # a year of two digits is one of the hundred from here on, as in POSIX

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:length]: i for i, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)}
_MONTH_NUMBERS |= {form.format(quarter): 3 * quarter - 2 for quarter in (1, 2, 3, 4) for form in ("q{}", "{}q")}

# The patterns see lower case. Each way to write a zone: Z, +05:30, (-07:00), UTC+2, GMT-0700 (Pacific Daylight Time).
_OFFSET = r"(?:utc|gmt)? ?(?<east>[-+])(?<zone_hour>\d\d?):?(?<zone_minute>\d\d)?"
_ZONE = rf"[(\[]?(?:z|utc|gmt|{_OFFSET})[)\]]?(?: ?[(\[][a-z][a-z /_-]*[)\]])?"
_TIME = (
    r"(?:(?:[t:]|,? (?:at )?)(?<hour>\d\d?)[:.](?<minute>\d\d)(?:[:.](?<second>\d\d(?:[.,]\d+)?))? ?(?<half>[ap]m)?"
    rf" ?(?:{_ZONE})?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_YEAR = r"(?<year>\d{4}|\d\d)"
_FULL_YEAR = r"(?<year>(?:1[89]|20)\d\d)"

_YEAR_FIRST = r"(?<year>\d{4})[-/.] ?(?<month>\d\d?|[a-z]{3})[-/.] ?(?<day>\d\d?)\.?"
_BY_ORDER = {
    "dmy": rf"(?<day>\d\d?)[-/.] ?(?<month>\d\d?)[-/.] ?{_YEAR}\.?",
    "mdy": rf"(?<month>\d\d?)[-/.] ?(?<day>\d\d?)[-/.] ?{_YEAR}",
    "ymd": r"(?<year>\d\d)[-/.](?<month>\d\d)[-/.](?<day>\d\d)",
}
_OTHER_DAYS = [
    r"(?<year>\d{4}) (?<month>[a-z]{3,9}) (?<day>\d\d?)",
    r"(?<year>\d{4})年(?<month>\d\d?)月(?<day>\d\d?)日",
    r"(?<year>(?:19|20)\d\d)(?<month>\d\d)(?<day>\d\d)",
    rf"(?<day>\d\d?)(?:st|nd|rd|th|\.)?(?: of)?[-/ ]?(?<month>[a-z]{{3,9}})\.?,?[-/ ]?{_YEAR}",
    rf"(?<month>[a-z]{{3,9}})\.?[-/ ](?<day>\d\d?)(?:st|nd|rd|th)?,?[-/ ]{_YEAR}",
]
_PERIODS = [  # months and quarters, which count from their first day
    rf"{_FULL_YEAR}-(?<month>\d\d)(?<day>)",
    rf"(?<month>[a-z]{{3,9}}|\d\d?)[-/ ]{_FULL_YEAR}(?<day>)",
    rf"{_FULL_YEAR}[-/ ](?<month>[a-z]{{3,9}})(?<day>)",
    rf"{_FULL_YEAR}[- ]?m(?<month>\d\d?)(?<day>)",
    rf"{_FULL_YEAR}[-/.:_ ]?(?<month>q[1-4])(?<day>)",
    rf"(?<month>q[1-4]|[1-4]q)[-/._ ]?{_FULL_YEAR}(?<day>)",
]
_ROUGHLY = (
    r"\d[-/.年] ?\d+[-/.月] ?\d|\d[-/ .]*[a-z]{3}|[a-z]{3}\.?[-/ ]\d|\d{4}-\d\d|\d[-/ ]\d{4}|^\d{8}"
    r"|^\d{4}.?[mq]\d|^(?:q\d|\dq).?\d{4}"
)


def sounds_like_date(name: str) -> bool:
    return bool(re.search(r"(?<![a-z])(?i:date|datum|fecha|day)(?![a-z])|Date", name))


def read_dates(cells: pl.Series, order: str, first_year: int = FIRST_YEAR) -> pl.Series:
    """Null where a cell is no date. `order` matters only for forms such as 01/02/2024."""
    cells = cells.str.strip_chars().str.to_lowercase()
    cells = cells.str.replace(r" (\d\d:\d\d:\d\d(?: utc| gmt)?) (\d{4})$", " ${2} ${1}")  # C puts the year last
    days = pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    unread = cells.str.contains(_ROUGHLY).fill_null(False)
    cells = cells.str.replace_all(r"\s+", " ")
    for form in [_YEAR_FIRST, _BY_ORDER[order], *_OTHER_DAYS, *_PERIODS]:
        if not unread.any():
            break
        pattern = f"^{_WEEKDAY}{form}{_TIME}$".replace(r"\d", "[0-9]")
        matches = unread & cells.str.contains(pattern).fill_null(False)
        if matches.any():
            parts = cells.filter(matches).str.extract_groups(pattern).struct.unnest()
            days.scatter(matches.arg_true(), _days(parts, first_year))
            unread &= ~matches
    return days


def without_zones(cells: pl.Series) -> pl.Series:
    """Local times, so that 09:00 is 09:00 anywhere and in any season."""
    if cells.dtype == pl.Datetime:
        return cells.dt.replace_time_zone(None)
    if cells.dtype != pl.String:
        return cells
    clock = r"[t ]\d\d?[:.]\d\d(?:[:.]\d\d(?:[.,]\d+)?)? ?(?:[ap]m)?"
    return cells.str.replace(rf"(?i)({clock}) ?{_ZONE}\s*$", "${1}")


def _days(parts: pl.DataFrame, first_year: int) -> pl.Series:
    def number(name: str, default: int | None = 0) -> pl.Expr:
        value = pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False)
        return value if default is None else value.fill_null(default)

    has_century = pl.col("year").str.len_bytes() == 4
    year = pl.when(has_century).then(number("year")).otherwise(first_year + (number("year") - first_year) % 100)
    month = pl.coalesce(number("month", None), pl.col("month").replace_strict(_MONTH_NUMBERS, default=None))
    date = pl.format("{}-{}-{}", *(part.cast(pl.Int32) for part in (year, month, number("day", 1))))
    hour = number("hour")
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "pm"))
    zone = (number("zone_hour") * 60 + number("zone_minute")) * pl.when(pl.col("east") == "-").then(-1).otherwise(1)
    seconds = (hour * 60 + number("minute") - zone) * 60 + number("second")
    days = date.str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64) + seconds / 86400
    is_valid = (number("hour") <= 24) & (number("minute") < 60) & (number("second") < 61)
    return parts.select(pl.when(is_valid).then(days)).to_series()
