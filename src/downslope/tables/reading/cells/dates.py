"""Dates in the common spellings, as days since 1970-01-01. A time of day adds its fraction."""

import re

import polars as pl

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:length]: i for i, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)}
_TIME = (
    r"(?:(?:[t:]|,? (?:at )?)(?<hour>\d\d?)[:.](?<minute>\d\d)(?:[:.](?<second>\d\d(?:[.,]\d+)?))? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?<east>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_YEAR = r"(?<year>\d{4}|\d\d)"
_FORMS = [
    r"(?<year>\d{4})[-/.] ?(?<month>\d\d?|[a-z]{3})[-/.] ?(?<day>\d\d?)\.?",
    r"(?<year>\d{4}) (?<month>[a-z]{3,9}) (?<day>\d\d?)",
    r"(?<year>\d{4})年(?<month>\d\d?)月(?<day>\d\d?)日",
    r"(?<year>(?:19|20)\d\d)(?<month>\d\d)(?<day>\d\d)",
    rf"(?<day>\d\d?)(?:st|nd|rd|th|\.)?(?: of)?[-/ ]?(?<month>[a-z]{{3,9}})\.?,?[-/ ]?{_YEAR}",
    rf"(?<month>[a-z]{{3,9}})\.?[-/ ](?<day>\d\d?)(?:st|nd|rd|th)?,?[-/ ]{_YEAR}",
    r"(?<year>(?:1[89]|20)\d\d)-(?<month>\d\d)(?<day>)",
    r"(?<month>[a-z]{3,9}|\d\d?)[-/ ](?<year>(?:1[89]|20)\d\d)(?<day>)",
]
_ORDERED = {
    "dmy": rf"(?<day>\d\d?)[-/.] ?(?<month>\d\d?)[-/.] ?{_YEAR}\.?",
    "mdy": rf"(?<month>\d\d?)[-/.] ?(?<day>\d\d?)[-/.] ?{_YEAR}",
    "ymd": r"(?<year>\d\d)[-/.](?<month>\d\d)[-/.](?<day>\d\d)",
}
ORDERS = {"dmy": "day", "mdy": "month", "ymd": "year"}  # and what each puts first
FIRST_YEAR = 1969  # a year of two digits is one of the hundred from here on, as in POSIX
_ROUGHLY = r"\d[-/.年] ?\d+[-/.月] ?\d|\d[-/ .]*[a-z]{3}|[a-z]{3}\.?[-/ ]\d|\d{4}-\d\d|\d[-/ ]\d{4}|^\d{8}"


def sounds_like_date(name: str) -> bool:
    return bool(re.search(r"(?<![a-z])(?i:date|datum|fecha|day)(?![a-z])|Date", name))


def read_dates(cells: pl.Series, order: str, first_year: int = FIRST_YEAR) -> pl.Series:
    """Null where a cell is no date. `order` matters only for forms such as 01/02/2024."""
    cells = cells.str.strip_chars().str.to_lowercase()
    cells = cells.str.replace(r" (\d\d:\d\d:\d\d(?: utc| gmt)?) (\d{4})$", " ${2} ${1}")  # C puts the year last
    days = pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    waiting = cells.str.contains(_ROUGHLY).fill_null(False)
    for form in [_FORMS[0], _ORDERED[order], *_FORMS[1:]]:
        if not waiting.any():
            break
        pattern = f"^{_WEEKDAY}{form}{_TIME}$".replace(r"\d", "[0-9]")
        matches = waiting & cells.str.replace_all(r"\s+", " ").str.contains(pattern).fill_null(False)
        if matches.any():
            parts = cells.filter(matches).str.replace_all(r"\s+", " ").str.extract_groups(pattern).struct.unnest()
            days.scatter(matches.arg_true(), _days(parts, first_year))
            waiting &= ~matches
    return days


def by_the_clock(cells: pl.Series) -> pl.Series:
    """Times without their zones, so that 09:00 is 09:00 anywhere and in any season."""
    if cells.dtype == pl.Datetime:
        return cells.dt.replace_time_zone(None)
    zoned = r"(?i)([t ]\d\d?[:.]\d\d(?:[:.]\d\d(?:[.,]\d+)?)? ?(?:[ap]m)?) ?[-+]\d\d:?(?:\d\d)?\s*$"
    return cells.str.replace(zoned, "${1}") if cells.dtype == pl.String else cells


def _days(parts: pl.DataFrame, first_year: int) -> pl.Series:
    def number(name: str, default: int | None = 0) -> pl.Expr:
        value = pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False)
        return value if default is None else value.fill_null(default)

    year, whole = number("year"), pl.col("year").str.len_bytes() == 4
    year = pl.when(whole).then(year).otherwise(first_year + (year - first_year) % 100)
    month = pl.coalesce(number("month", None), pl.col("month").replace_strict(_MONTH_NUMBERS, default=None))
    text = pl.format("{}-{}-{}", *(part.cast(pl.Int32) for part in (year, month, number("day", 1))))
    hour = number("hour")
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "pm"))
    zone = (number("zone_hour") * 60 + number("zone_minute")) * pl.when(pl.col("east") == "-").then(-1).otherwise(1)
    seconds = (hour * 60 + number("minute") - zone) * 60 + number("second")
    days = text.str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64) + seconds / 86400
    return parts.select(
        pl.when(number("hour") <= 24, number("minute") < 60, number("second") < 61).then(days)
    ).to_series()
