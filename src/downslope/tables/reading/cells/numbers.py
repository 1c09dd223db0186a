"""Numbers as people write them: 1,234.5 and 1.234,5; $12, 41.9% and 70 kg; (300) for a loss."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

_CURRENCY = r"[A-Z]{0,3}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN|R[sp]\.?|kr\.?|[円元원]"
_ATTACHED = (
    r"[%‰]|°[CF]?|[kmc]?m[2²3³]?|[km]?g|lbs?|oz|m?[lL]|ft|in|mi|m?s|h|min|[kM]?Wh?|[kMGT]B|km/h|mph|hp|cc|sqft"
    r"|/(?:mo|month|yr|year|wk|week|day|hr?|night|kg|lb|m[2²]|sqft)"
)
_LOOK_ALIKES = dict(zip("−–’－．，％０１２３４５６７８９", "--'-.,%0123456789", strict=True))  # noqa: RUF001
_PARTS = (
    rf"^(?<open>\()?(?<sign>[-+])? ?(?<currency>{_CURRENCY})? ?(?<sign2>[-(])?"
    r"(?<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9.,])?(?:[eE][-+]?[0-9]+)?)"
    rf"(?: ?(?<symbol>{_CURRENCY}|{_ATTACHED})| (?<word>\pL[\pL/²³]{{0,11}}(?: ft)?)\.?)?(?<close>[-)])?$"
)
MAY_BE_VALUE = rf"(?:^|[^A-Za-z0-9]|{_CURRENCY})\d"  # a number or a date, unlike a code such as K17
# With three digits after its only mark, a number reads both ways: 1.234 may be a thousand and more.
EITHER_WAY = r"^[-+]?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})$"
# 1.5K or $2M. These are numbers, not codes, but the letter may be a multiplier or a unit: they are never read.
ABBREVIATED = r"^\s*-?(?:\p{Sc}[0-9.,]+|[0-9]+[.,][0-9]+)(?:[kKMB]|bn)\s*$"
CLOCK = (  # a duration or a time of day
    r"^(?<minus>-)?(?:(?<days>[0-9]{1,6}) days?,? )?(?<hours>[0-9]{1,7}):(?<minutes>[0-5][0-9])"
    r":(?<seconds>[0-5][0-9](?:\.[0-9]+)?) ?(?<half>[AaPp][Mm])?$"
)
# 53 b, 53 (b) or 53*. These are numbers too, unlike the code 53b.
PLAINLY_FLAGGED = r"^\s*[-+]?[0-9][0-9.,' ]*(?: [a-z]{1,3}|\([a-z]{1,3}\)|[*#†‡]+)\s*$"
_FLAGGED = re.compile(r"(?:[-+]?[0-9][0-9.,' ]*%?|:) *[(\[]?([a-z]{1,3}|[A-Z]|[*#†‡])[*]*[)\]]?")
DAYS = "day"  # the unit of a duration
MULTIPLIERS = ("thousand", "million", "billion", "mio", "bn", "mn", "lakh", "crore")


def split_units(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell's signed digits, null if it is no number; and its unit, '' if it has none."""
    cells = cells.str.strip_chars()
    no_units = pl.repeat("", len(cells), eager=True)
    if cells.str.contains(r"^-?[0-9.,]+$").all():
        return cells, no_units
    if not cells.str.contains(rf"^\W*(?:{_CURRENCY})?\W*(?:\d|-\s*$)").any():  # words, or codes such as K17
        return cells.clear(len(cells)), no_units
    cells = _normalized(cells)
    bracketed = pl.col("open").is_not_null() | pl.col("sign2").eq_missing("(")
    n_minuses = pl.sum_horizontal(bracketed, *(pl.col(part).eq_missing("-") for part in ("sign", "sign2", "close")))
    is_label = pl.col("digits").str.ends_with(".") & pl.col("word").is_not_null()  # such as "2. Married"
    is_number = (bracketed == pl.col("close").eq_missing(")")) & (n_minuses <= 1) & ~is_label
    parts = cells.str.extract_groups(_PARTS).struct.unnest()
    parts = parts.select(
        digits=pl.when(is_number).then(pl.when(n_minuses == 1).then("-" + pl.col("digits")).otherwise("digits")),
        unit=pl.concat_str("currency", "symbol", "word", ignore_nulls=True).str.replace(r"^(\pL{3,}|lb)s$", "${1}"),
    )
    is_clock = cells.str.contains(CLOCK)
    if is_clock.any():
        return _days(cells).zip_with(is_clock, parts["digits"]), parts["unit"].set(is_clock, DAYS)
    return parts["digits"], parts["unit"]


def _normalized(cells: pl.Series) -> pl.Series:
    cells = cells.str.replace_all(r"\p{Cf}", "").str.strip_chars()  # invisible marks, pasted from a web page
    cells = cells.str.replace_all(r"\s+", " ").str.replace_many(_LOOK_ALIKES)
    cells = cells.str.replace(r'^="(.*)"$|^\'', "${1}")  # how exports keep a number from being reformatted
    cells = cells.str.replace(r"^(\p{Sc}) ?-$", "${1}0")  # zero, in a spreadsheet's accounting format
    return cells.str.replace(r"(\d[.,])[-—]+( ?\D*)$", "${1}00${2}")  # 12,- is a whole amount, not a negative one


def _days(clocks: pl.Series) -> pl.Series:
    """As digits with an exponent, which read the same under either decimal mark."""
    days, hours, minutes, seconds = (pl.col(part).cast(pl.Float64) for part in ("days", "hours", "minutes", "seconds"))
    half = pl.col("half").str.to_lowercase()
    hours = pl.when(half.is_null()).then(hours).otherwise(hours % 12 + 12 * (half == "pm"))
    days = days.fill_null(0) + (hours * 3600 + minutes * 60 + seconds) / 86400
    digits = pl.concat_str(pl.col("minus").fill_null(""), (days * 1e20).cast(pl.Int128), pl.lit("e-20"))
    return clocks.str.extract_groups(CLOCK).struct.unnest().select(digits).to_series()


def without_flags(cells: pl.Series, flags: Sequence[str]) -> pl.Series:
    """53 for `53 b`, `53 bp` or `53 (b)`, if b and p are flags. So too the colon that marks a gap, for `: c`."""
    if not flags:
        return cells
    flag = "|".join(map(pl.escape_regex, flags))
    return cells.str.replace(rf"([0-9%]|^\s*:)(?:\s*(?:{flag}|[(\[](?:{flag})[)\]]))+\s*$", "${1}")


def flags_in(cells: Iterable[str]) -> list[str]:
    """The letters and signs that stand after numbers as statistical offices' flags do. A unit is no flag."""
    marks = {found[1] for cell in cells if (found := _FLAGGED.fullmatch(cell.strip()))}
    return sorted(mark for mark in marks if not re.fullmatch(f"{_ATTACHED}|[kKM]|bn|mn", mark))


def read_digits(digits: pl.Series, decimal: str) -> pl.Series:
    """Null where the marks don't fit: thousands come in groups of three (or India's two), before the decimal mark."""
    group = "," if decimal == "." else r"\."
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:[{group}' ][0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    fits = digits.str.contains(rf"^-?(?:{whole})(?:[{decimal}][0-9]*)?(?:[eE][-+]?[0-9]+)?$")
    plain = digits.str.replace_many([group[-1], "'", " ", decimal], ["", "", "", "."]).cast(pl.Float64, strict=False)
    return pl.select(pl.when(fits & plain.is_finite()).then(plain)).to_series()


def is_symbol(unit: str) -> bool:
    """Whether a unit is one that spreadsheets add by formatting, perhaps to some cells only."""
    return not any(char.isalpha() for char in unit) or unit.endswith("$")


def is_multiplier(unit: str) -> bool:
    return unit.lower().lstrip("$€£") in MULTIPLIERS


def read_numbers(cells: pl.Series, decimal: str, unit: str, scales: tuple[float, float]) -> pl.Series:
    """`scales` multiply the numbers without the unit, and those with it."""
    digits, units = split_units(cells)
    values = read_digits(digits, decimal)
    without_unit, with_unit = scales
    scaled = pl.when(units == "").then(values * without_unit).when(units == unit).then(values * with_unit)
    return pl.select(scaled).to_series()


def missing_codes(na: list[str]) -> list[float]:
    """`--na -200` means the number, so it covers -200.0 too."""
    if not na:
        return []
    return pl.Series(na, dtype=pl.String).str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls().to_list()
