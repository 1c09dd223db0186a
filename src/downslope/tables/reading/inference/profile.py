"""What a column holds, settled by all of its cells: each one votes for every reading that it fits."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from downslope.options.reading import Reading
from downslope.tables.reading.cells.dates import ORDERS, read_dates, sounds_like_date
from downslope.tables.reading.cells.dtypes import kind_of
from downslope.tables.reading.cells.labels import ANY_LABEL
from downslope.tables.reading.cells.numbers import (
    ABBREVIATED,
    DAYS,
    EITHER_WAY,
    MAY_BE_VALUE,
    is_multiplier,
    is_symbol,
    read_digits,
    split_units,
)
from downslope.tables.reading.cells.words import NO_NUMBER, containing, is_missing

FEW = 20  # distinct values that are remembered
FAR_YEAR = 2040  # from here on, a year of two digits may as well lie a century earlier
FAR_DAY = 25567  # its first
Place = Callable[[int], str]


class Doubt(NamedTuple):
    """The first cell that two readings disagree on."""

    cell: str
    place: str


class Profile:
    def __init__(self, name: str, reading: Reading) -> None:
        self.name, self.reading = name, reading
        self.n_cells = 0  # not counting missing ones
        self.numbers: dict[str, Counter[str]] = {".": Counter(), ",": Counter()}  # by decimal mark, then by unit
        self.n_abbreviated = 0
        self.dates: Counter[str] = Counter()  # by order
        self.ends: dict[str, list[Any]] = {order: [] for order in ORDERS}  # each chunk's first and last date
        self.doubts: dict[str, Doubt] = {}
        self.some_numbers: dict[str, set[float]] = {"": set()}  # by unit
        self.some_words: set[str] = set()
        self.widths: set[tuple[int, bool]] = set()  # of whole numbers, and whether they start with 0; 0 for any other
        self.declared: set[str] = set()  # the kinds that chunks have declared, and "text" if one holds text
        self.orders: set[tuple[str, ...]] = set()  # the levels that chunks have declared
        self.stored: set[str] = set()  # the kinds that chunks are already stored as; "text" means plain numbers
        self.ends_in_zero = False  # whether a doubtful chunk has a cell such as 2.500
        self._shows_point = self._has_words = False

    def takes_as_stored(self, cells: pl.Series, values: pl.Series, place: Place) -> bool:
        """The fast path. `values` are the cells as Polars casts them; they stand if every cell is plain or missing."""
        kind = kind_of(cells.dtype) or "text"
        if kind == "text" and not self._is_plain(cells, values):
            return False
        if not cells.dtype.is_integer() and any(np.isinf(chunk.to_numpy()).any() for chunk in values.get_chunks()):
            return False
        low = values.min() if sounds_like_date(self.name) and (kind == "text" or cells.dtype.is_integer()) else None
        if isinstance(low, float) and 19e6 < low < 21e6:
            return False  # perhaps 20240131
        n_cells = int(values.is_not_nan().sum()) if kind == "text" else len(cells) - cells.null_count()
        if kind == "text" and n_cells and not self._shows_point:
            numbers = cells if n_cells == len(cells) else cells.filter(values.is_not_nan())
            if pointed := numbers.str.contains("[.eE]").any():
                self._shows_point = not numbers.str.contains(EITHER_WAY).all()
            if pointed and not self._shows_point and "number" not in self.doubts:
                self._doubt("number", numbers.filter(numbers.str.contains(".", literal=True)), cells, place)
            width = 0 if pointed or (least := np.nanmin(values.to_numpy())) < 0 else len(f"{least:.0f}")
            if 0 < width < np.min(numbers.str.len_bytes().to_numpy()):  # the least has zeros or spaces in front
                self._add_widths(numbers)
            else:
                self.widths.add((width, False))
            if self.has_leading_zeros():
                return False
        self.n_cells += n_cells
        if kind == "date":
            self.dates.update(dict.fromkeys(ORDERS, n_cells))
        for mark in "" if kind == "date" else "." if self._shows_point else ".,":
            self.numbers[mark][DAYS * (kind == "duration")] += n_cells
        if kind == "text" and len(self.some_numbers[""]) < FEW:
            self.some_numbers[""].update(values.head(1000).drop_nulls().drop_nans().unique(maintain_order=True)[:FEW])
        self.stored |= {kind} if n_cells else set()
        return True

    def starts_plain(self, cells: pl.Series) -> bool:
        """A column of words fails at once."""
        first = cells.slice(0, 20)
        pairs = zip(first.to_list(), first.cast(pl.Float64, strict=False).to_list(), strict=True)
        return self._all_missing([cell for cell, value in pairs if value is None and cell is not None])

    def _is_plain(self, cells: pl.Series, values: pl.Series) -> bool:
        self._has_words = values.null_count() > cells.null_count()
        if self._has_words and not self._all_missing(cells.filter(values.is_null()).unique().drop_nulls().to_list()):
            return False
        return self.reading.decimal != ","

    def _all_missing(self, words: list[str]) -> bool:
        return bool(is_missing(words, NO_NUMBER, self.reading.missing_marks).all())

    def _add_widths(self, numbers: pl.Series) -> None:
        if self._shows_point or not numbers.str.contains(r"^\s*[0-9]+\s*$").all():
            self.widths.add((0, False))
        elif len(numbers) and min(self.widths, default=(2,))[0] > 1:
            lengths = (numbers := numbers.str.strip_chars()).str.len_bytes()
            self.widths |= {(n, False) for n in lengths.unique()}
            self.widths |= {(n, True) for n in lengths.filter(numbers.str.starts_with("0")).unique()}

    def has_leading_zeros(self) -> bool:
        """As codes such as 02134 do: all are whole numbers, and zeros pad the shortest."""
        shortest = min(self.widths, default=(0,))[0]
        return shortest > 1 and (shortest, True) in self.widths

    def plain_type(self) -> tuple[Any, int | None]:
        """After a plain chunk: a type, and the least value, that any cell which could change the vote would fail."""
        if self._has_words or not self.n_cells or (not self._shows_point and "number" in self.doubts):
            return pl.String, None
        shortest = min(self.widths, default=(0,))[0]  # a smaller number may have been padded with zeros
        return pl.Float64 if self._shows_point else pl.Int64, 10 ** (shortest - 1) if shortest > 1 else None

    def add(self, tally: pl.DataFrame, cells: pl.Series, place: Place) -> None:
        """`tally` counts the cells by their spelling."""
        spellings, counts = tally
        once = counts.to_numpy() == 1
        label = once & containing(spellings, ANY_LABEL) if once.any() else once  # Mean says nothing of its column
        voting = ~is_missing(spellings.to_list(), NO_NUMBER, self.reading.missing_marks) & ~label
        self.n_cells += int(counts.to_numpy()[voting].sum())
        digital = voting & containing(spellings, r"\d")
        digital &= spellings.str.contains(MAY_BE_VALUE).to_numpy() if digital.any() else False
        words = spellings.filter(pl.Series(voting & ~digital))
        if digital.any():
            spellings, counts = (each.filter(pl.Series(digital)) for each in tally)
            self.n_abbreviated += int(counts.filter(spellings.str.contains(ABBREVIATED)).sum())
            digits, units = split_units(spellings)
            point, comma = (read_digits(digits, mark) for mark in ".,")
            for mark, values in ((".", point), (",", comma)):
                votes = pl.DataFrame({"unit": units, "n": counts, "value": values}).drop_nulls()
                votes = votes.group_by("unit").agg(pl.sum("n"), pl.col("value").head(FEW)).top_k(FEW, by="n")
                for unit, n, some in votes.iter_rows():
                    self.numbers[mark][unit] += n
                    if len(known := self.some_numbers.setdefault(unit, set())) < FEW and (mark == "." or not known):
                        known.update(some)
            self._doubt("number", spellings.filter(point != comma), cells, place)
            numbers = point.fill_null(comma)
            self._add_widths(spellings.filter(numbers.is_not_null()))
            words = pl.concat([words, spellings.filter(numbers.is_null())])
            if numbers.has_nulls() or units.ne("").any() or sounds_like_date(self.name):
                self._add_dates(spellings, counts, cells, place)
        if len(self.some_words) < FEW:
            self.some_words.update(words[:FEW].to_list())

    def _add_dates(self, spellings: pl.Series, counts: pl.Series, cells: pl.Series, place: Place) -> None:
        days = {"dmy": read_dates(spellings, "dmy")}
        ordered = spellings.str.contains(r"(?:^|\s)[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.]").any()
        days |= {order: read_dates(spellings, order) if ordered else days["dmy"] for order in ("mdy", "ymd")}
        for order, values in days.items():
            self.dates[order] += int(counts.filter(values.is_not_null()).sum())
            self.ends[order] += [values.min(), values.max()] if values.count() else []
            if len(far := spellings.filter(values >= FAR_DAY)):
                differ = read_dates(far, order) != read_dates(far, order, FAR_YEAR - 100)
                self._doubt(f"century {order}", far.filter(differ), cells, place)
        self._doubt("date", spellings.filter(days["dmy"] != days["mdy"]), cells, place)
        self._doubt(
            "year", spellings.filter(days["ymd"].is_not_null() & days["ymd"].ne_missing(days["dmy"])), cells, place
        )

    def _doubt(self, kind: str, spellings: pl.Series, cells: pl.Series, place: Place) -> None:
        if kind not in self.doubts and len(spellings):
            first = cells.cast(pl.String).is_in(spellings.implode()).arg_true()[0]
            self.doubts[kind] = Doubt(str(cells[first]).strip(), place(first))
            self.ends_in_zero |= spellings.str.contains(r"\.[0-9]{2}0\b").any()

    def unit(self) -> str:
        """The commonest. A word beside a few of the numbers is a stray word; words that keep to one are labels."""
        if not any(self.numbers["."]) and not any(self.numbers[","]):
            return ""
        votes = self.numbers["."] | self.numbers[","]
        words = [unit for unit in votes if not is_symbol(unit)]
        if len(words) > 1 and all(len(self.some_numbers.get(word, [])) == 1 for word in words):  # 1 Low, 2 High
            return ""
        unit = max(sorted(votes.keys() - {""}), key=votes.__getitem__, default="")
        if is_multiplier(unit) and votes[""]:
            return ""  # 900000 beside 1.5 million is no number of millions
        return unit if is_symbol(unit) or votes[unit] > votes[""] else ""

    def n_numbers(self, decimal: str) -> int:
        votes, unit = self.numbers[decimal], self.unit()
        return votes[""] + (votes[unit] if unit else 0)

    def shown_decimal(self) -> str | None:
        """The decimal mark, if the cells themselves show it."""
        point, comma = self.n_numbers("."), self.n_numbers(",")
        return None if point == comma else "." if point > comma else ","

    def kind(self) -> str:
        """Stray words never make a category of numbers or dates: they are refused later, each with its line."""
        numbers, dates = max(map(self.n_numbers, ".,")), max(self.dates.values(), default=0)
        if 2 * dates >= max(self.n_cells, 1) and dates >= numbers + (not sounds_like_date(self.name)):
            return "date"
        numbers += self.n_abbreviated + sum(n for unit, n in self.numbers["."].items() if is_multiplier(unit))
        if 2 * numbers >= max(self.n_cells, 1) or len(self.some_numbers[""]) >= max(5, 3 * len(self.some_words)):
            return "number"
        return "category"
