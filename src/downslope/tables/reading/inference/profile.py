"""What a column holds, judged by all of its cells: each one votes for every reading that it fits."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.options.reading import Reading
from downslope.tables.reading.cells.dates import ORDERS, read_dates, sounds_like_date
from downslope.tables.reading.cells.dtypes import DeclaredKind, kind_of
from downslope.tables.reading.cells.labels import ANY_LABEL
from downslope.tables.reading.cells.numbers import (
    ABBREVIATED,
    DAYS,
    EITHER_WAY,
    MAY_BE_VALUE,
    PLAINLY_FLAGGED,
    is_multiplier,
    is_symbol,
    read_digits,
    split_units,
    without_flags,
)
from downslope.tables.reading.cells.words import NO_NUMBER, containing, is_missing
from downslope.tables.reading.chunks import TypeHint
from downslope.tables.reading.parts import Range

FEW = 20  # distinct values that are remembered
FAR_YEAR = 2040  # from here on, a year of two digits may as well lie a century earlier
FAR_DAY = 25567  # its first
MARKS = ".,"
Place = Callable[[int], str]  # where a chunk's row is, for a message


class Ambiguity(NamedTuple):
    """The first cell that two readings disagree on."""

    cell: str
    place: str


class Width(NamedTuple):
    """Of a whole number as written. Any other number has no digits here."""

    n_digits: int = 0
    starts_with_zero: bool = False


@dataclass
class Profile:
    name: str
    reading: Reading
    flags: list[str] = field(default_factory=list)
    n_cells: int = 0  # not counting missing ones
    declared: set[DeclaredKind] = field(default_factory=set)  # by the chunks that have any cell
    declared_levels: set[tuple[str, ...]] = field(default_factory=set)
    is_ordered: bool = False  # as declared
    has_text: bool = False  # whether any cell was judged by its spelling
    stored_as_numbers: set[DeclaredKind] = field(default_factory=set)  # the kinds of the chunks that already are
    some_words: set[str] = field(default_factory=set)

    # As numbers:
    number_votes: dict[str, Counter[str]] = field(
        default_factory=lambda: {mark: Counter() for mark in MARKS}
    )  # by unit
    n_abbreviated: int = 0
    n_flagged: int = 0
    some_numbers: dict[str, set[float]] = field(default_factory=lambda: defaultdict(set))  # by unit
    widths: set[Width] = field(default_factory=set)
    ambiguous_mark: Ambiguity | None = None
    ends_in_zero: bool = False  # whether the chunk with that ambiguity has a cell such as 2.500
    looks_grouped: bool = False  # and whether it has 900 too: no format writes a number both ways
    _shows_point: bool = False
    _has_missing_words: bool = False

    # As dates:
    date_votes: Counter[str] = field(default_factory=Counter)  # by order
    date_ends: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # each chunk's, by order
    ambiguous_day: Ambiguity | None = None  # it may have the day or the month first
    ambiguous_year: Ambiguity | None = None  # it may have the year first
    ambiguous_century: dict[str, Ambiguity] = field(default_factory=dict)  # by order

    def starts_plain(self, cells: pl.Series) -> bool:
        """Whether the first cells are plain numbers, or missing. A column of words fails at once."""
        first = cells.head(FEW)
        pairs = zip(first.to_list(), first.cast(pl.Float64, strict=False).to_list(), strict=True)
        return self._all_missing([cell for cell, value in pairs if value is None and cell is not None])

    def add_declared_numbers(self, cells: pl.Series | Array, own: Range) -> bool:
        """Returns False, and counts nothing, if they need a closer look."""
        if isinstance(cells, np.ndarray):
            are_whole, n_cells = cells.dtype.kind != "f", len(cells)
        else:
            are_whole, n_cells = cells.dtype.is_integer(), len(cells) - cells.null_count()
        if self._needs_a_look(own, are_whole):
            return False
        self._count_numbers(kind_of(cells), n_cells)
        return True

    def add_plain_numbers(self, cells: pl.Series, values: pl.Series, own: Range, place: Place) -> bool:
        """Likewise for text. `values` are the cells as Polars casts them."""
        self.has_text = True
        if not self._is_plain(cells, values) or self._needs_a_look(own, may_be_whole=True):
            return False
        n_cells = len(cells) - own.n_missing
        if n_cells and not self._shows_point:
            numbers = cells.filter(values.is_not_nan()) if own.n_missing else cells
            self._add_plain_text(numbers, own.low, cells, place)
            if self.has_leading_zeros():
                return False
        self._count_numbers("text", n_cells)
        if len(self.some_numbers[""]) < FEW:
            self.some_numbers[""].update(values.head(1000).drop_nulls().drop_nans().unique(maintain_order=True)[:FEW])
        return True

    def _needs_a_look(self, own: Range, may_be_whole: bool) -> bool:
        """For an infinity, or dates such as 20240131."""
        if math.isinf(own.low) or math.isinf(own.high):
            return True
        return may_be_whole and 19e6 < own.low < 21e6 and sounds_like_date(self.name)

    def _count_numbers(self, kind: DeclaredKind, n_cells: int) -> None:
        self.n_cells += n_cells
        if kind == "date":
            self.date_votes.update(dict.fromkeys(ORDERS, n_cells))
        else:
            for mark in "." if self._shows_point else MARKS:
                self.number_votes[mark][DAYS if kind == "duration" else ""] += n_cells
        if n_cells:
            self.stored_as_numbers.add(kind)

    def _is_plain(self, cells: pl.Series, values: pl.Series) -> bool:
        self._has_missing_words = values.null_count() > cells.null_count()
        if self._has_missing_words:
            words = cells.filter(values.is_null()).unique().drop_nulls()
            if not self._all_missing(words.to_list()):
                return False
        return self.reading.decimal != ","

    def _all_missing(self, words: list[str]) -> bool:
        return bool(is_missing(words, NO_NUMBER, self.reading.missing_marks).all())

    def _add_plain_text(self, numbers: pl.Series, least: float, cells: pl.Series, place: Place) -> None:
        """What the spelling of plain numbers shows: a decimal point, or zeros in front."""
        if numbers.str.contains("[.eE]").any():
            self._shows_point = not numbers.str.contains(EITHER_WAY).all()
            if not self._shows_point:
                self._add_ambiguous_marks(numbers.filter(numbers.str.contains(".", literal=True)), cells, place)
            self.widths.add(Width())
        elif least < 0:
            self.widths.add(Width())
        elif (n_digits := len(f"{least:.0f}")) < np.min(numbers.str.len_bytes().to_numpy()):  # padded
            self._add_widths(numbers)
        else:
            self.widths.add(Width(n_digits))

    def _add_widths(self, numbers: pl.Series) -> None:
        if self._shows_point or not numbers.str.contains(r"^\s*[0-9]+\s*$").all():
            self.widths.add(Width())
        elif len(numbers) and (not self.widths or self._fewest_digits() > 1):
            numbers = numbers.str.strip_chars()
            lengths = numbers.str.len_bytes()
            self.widths |= {Width(n) for n in lengths.unique()}
            self.widths |= {
                Width(n, starts_with_zero=True) for n in lengths.filter(numbers.str.starts_with("0")).unique()
            }

    def _fewest_digits(self) -> int:
        return min(self.widths, default=Width()).n_digits

    def has_leading_zeros(self) -> bool:
        """As codes such as 02134 do: all are whole numbers, and zeros pad the shortest."""
        if not self.widths:
            return False
        n_digits = self._fewest_digits()
        return n_digits > 1 and Width(n_digits, starts_with_zero=True) in self.widths

    def type_hint(self) -> TypeHint:
        """After a plain chunk: a type, and a least value, that any cell which could change the vote would fail."""
        if self._has_missing_words or not self.n_cells or (not self._shows_point and self.ambiguous_mark):
            return TypeHint()
        n_digits = self._fewest_digits()
        return TypeHint(pl.Float64 if self._shows_point else pl.Int64, 10 ** (n_digits - 1) if n_digits > 1 else None)

    def add_text(self, tally: pl.DataFrame, cells: pl.Series, place: Place) -> None:
        """`tally` counts the cells by their spelling."""
        self.has_text = True
        spellings, counts = tally
        votes = ~is_missing(spellings.to_list(), NO_NUMBER, self.reading.missing_marks)
        if self.flags:
            spellings, cells = without_flags(spellings, self.flags), without_flags(cells, self.flags)
            votes &= ~is_missing(spellings.to_list(), NO_NUMBER, self.reading.missing_marks)
        occurs_once = counts.to_numpy() == 1
        if occurs_once.any():
            votes &= ~(occurs_once & containing(spellings, ANY_LABEL))  # Mean says nothing of its column
        self.n_cells += int(counts.to_numpy()[votes].sum())
        may_be_value = votes & containing(spellings, r"\d")
        if may_be_value.any():
            may_be_value &= spellings.str.contains(MAY_BE_VALUE).to_numpy()
        words = spellings.filter(pl.Series(votes & ~may_be_value))
        if may_be_value.any():
            mask = pl.Series(may_be_value)
            words = pl.concat([words, self._add_values(spellings.filter(mask), counts.filter(mask), cells, place)])
        if len(self.some_words) < FEW:
            self.some_words.update(words[:FEW].to_list())

    def _add_values(self, spellings: pl.Series, counts: pl.Series, cells: pl.Series, place: Place) -> pl.Series:
        """Returns the spellings that are no number."""
        self.n_abbreviated += int(counts.filter(spellings.str.contains(ABBREVIATED)).sum())
        self.n_flagged += int(counts.filter(spellings.str.contains(PLAINLY_FLAGGED)).sum())
        digits, units = split_units(spellings)
        by_mark = {mark: read_digits(digits, mark) for mark in MARKS}
        for mark, values in by_mark.items():
            votes = pl.DataFrame({"unit": units, "n": counts, "value": values}).drop_nulls()
            votes = votes.group_by("unit").agg(pl.sum("n"), pl.col("value").head(FEW)).top_k(FEW, by="n")
            for unit, n, some in votes.iter_rows():
                self.number_votes[mark][unit] += n
                known = self.some_numbers[unit]
                if len(known) < FEW and (mark == "." or not known):
                    known.update(some)
        self._add_ambiguous_marks(spellings.filter(by_mark["."] != by_mark[","]), cells, place)
        numbers = by_mark["."].fill_null(by_mark[","])
        self._add_widths(spellings.filter(numbers.is_not_null()))
        if numbers.has_nulls() or units.ne("").any() or sounds_like_date(self.name):
            self._add_dates(spellings, counts, cells, place)
        return spellings.filter(numbers.is_null())

    def _add_ambiguous_marks(self, spellings: pl.Series, cells: pl.Series, place: Place) -> None:
        if self.ambiguous_mark or not len(spellings):
            return
        self.ambiguous_mark = _first_of(spellings, cells, place)
        self.ends_in_zero = spellings.str.contains(r"\.[0-9]{2}0\b").any()
        if self.ends_in_zero:
            has_hundreds = cells.str.contains(r"^[^0-9.,]*[1-9][0-9]{0,2}[^0-9.,]*$").any()
            self.looks_grouped = has_hundreds and not cells.str.contains("[0-9]{4}").any()

    def _add_dates(self, spellings: pl.Series, counts: pl.Series, cells: pl.Series, place: Place) -> None:
        days = dict.fromkeys(ORDERS, read_dates(spellings, "dmy"))
        if spellings.str.contains(r"(?:^|\s)[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.]").any():  # the order may matter
            days |= {order: read_dates(spellings, order) for order in ("mdy", "ymd")}
        for order, values in days.items():
            self.date_votes[order] += int(counts.filter(values.is_not_null()).sum())
            if values.count():
                self.date_ends[order] += [np.nanmin(values.to_numpy()), np.nanmax(values.to_numpy())]
            if order not in self.ambiguous_century and len(far := spellings.filter(values >= FAR_DAY)):
                differ = read_dates(far, order) != read_dates(far, order, FAR_YEAR - 100)
                if ambiguity := _first_of(far.filter(differ), cells, place):
                    self.ambiguous_century[order] = ambiguity
        day_matters = days["dmy"] != days["mdy"]
        year_matters = days["ymd"].is_not_null() & days["ymd"].ne_missing(days["dmy"])
        self.ambiguous_day = self.ambiguous_day or _first_of(spellings.filter(day_matters), cells, place)
        self.ambiguous_year = self.ambiguous_year or _first_of(spellings.filter(year_matters), cells, place)

    def add_profile(self, later: "Profile") -> None:
        """The votes of rows that come after these, and were counted elsewhere."""
        self.n_cells += later.n_cells
        self.declared |= later.declared
        self.declared_levels |= later.declared_levels
        self.is_ordered |= later.is_ordered
        self.has_text |= later.has_text
        self.stored_as_numbers |= later.stored_as_numbers
        self.some_words |= later.some_words
        for mark in MARKS:
            self.number_votes[mark].update(later.number_votes[mark])
        self.n_abbreviated += later.n_abbreviated
        self.n_flagged += later.n_flagged
        for unit, numbers in later.some_numbers.items():
            self.some_numbers[unit] |= numbers
        self.widths |= later.widths
        if not self.ambiguous_mark:
            self.ambiguous_mark = later.ambiguous_mark
            self.ends_in_zero = later.ends_in_zero
            self.looks_grouped = later.looks_grouped
        self.date_votes.update(later.date_votes)
        for order, ends in later.date_ends.items():
            self.date_ends[order] += ends
        self.ambiguous_day = self.ambiguous_day or later.ambiguous_day
        self.ambiguous_year = self.ambiguous_year or later.ambiguous_year
        self.ambiguous_century = later.ambiguous_century | self.ambiguous_century

    def unit(self) -> str:
        """The commonest. A word beside a few of the numbers is a stray word; words that keep to one are labels."""
        if not any(self.number_votes["."]) and not any(self.number_votes[","]):
            return ""
        votes = self.number_votes["."] | self.number_votes[","]
        words = [unit for unit in votes if not is_symbol(unit)]
        if len(words) > 1 and all(len(self.some_numbers[word]) == 1 for word in words):  # 1 Low, 2 High
            return ""
        unit = max(sorted(votes.keys() - {""}), key=votes.__getitem__, default="")
        if is_multiplier(unit) and votes[""]:
            return ""  # 900000 beside 1.5 million is no number of millions
        return unit if is_symbol(unit) or votes[unit] > votes[""] else ""

    def n_numbers(self, decimal: str) -> int:
        votes, unit = self.number_votes[decimal], self.unit()
        return votes[""] + (votes[unit] if unit else 0)

    def shown_decimal(self) -> str | None:
        """The decimal mark, if the cells themselves show it."""
        if not self.has_text:
            return None
        point, comma = self.n_numbers("."), self.n_numbers(",")
        if point == comma:
            return None
        return "." if point > comma else ","

    def kind(self) -> str:
        """Stray words never make a category of numbers or dates: they are refused later, each with its line."""
        if self.stored_as_numbers == {"number"} and not self.has_text:
            return "number"
        n_numbers = max(map(self.n_numbers, MARKS))
        n_dates = max(self.date_votes.values(), default=0)
        dates_win = n_dates > n_numbers or (n_dates == n_numbers and sounds_like_date(self.name))
        if 2 * n_dates >= max(self.n_cells, 1) and dates_win:
            return "date"
        n_numbers += self.n_abbreviated + sum(n for unit, n in self.number_votes["."].items() if is_multiplier(unit))
        if len(self.some_numbers[""]) > 1:  # among which flags make no labels
            n_numbers = max(n_numbers, max(votes[""] for votes in self.number_votes.values()) + self.n_flagged)
        numbers_vary = len(self.some_numbers[""]) >= max(5, 3 * len(self.some_words))
        return "number" if 2 * n_numbers >= max(self.n_cells, 1) or numbers_vary else "category"


def _first_of(spellings: pl.Series, cells: pl.Series, place: Place) -> Ambiguity | None:
    if not len(spellings):
        return None
    row = cells.is_in(spellings.implode()).arg_true()[0]
    return Ambiguity(cells[row].strip(), place(row))
