"""What a column holds, settled by all of its cells: each one votes for every reading that it fits."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from downslope.errors import InputError
from downslope.tables.reading.columns import Column
from downslope.tables.reading.dates import ORDERS, read_dates, sounds_like_date
from downslope.tables.reading.numbers import ABBREVIATED, EITHER_WAY, is_multiplier, is_symbol, read_digits, split_units
from downslope.tables.reading.pieces import Reading
from downslope.tables.reading.words import NO_NUMBER, is_missing
from downslope.tables.wording import quoted

FEW = 20  # distinct values that are remembered


class Doubt(NamedTuple):
    """The first cell that two readings disagree on."""

    cell: str
    place: str


class Survey:
    def __init__(self, name: str, reading: Reading) -> None:
        self.name, self.reading = name, reading
        self.n_cells = 0  # not counting missing ones
        self.numbers: dict[str, Counter[str]] = {".": Counter(), ",": Counter()}  # by decimal mark, then by unit
        self.n_abbreviated = 0
        self.dates: Counter[str] = Counter()  # by order
        self.ends: dict[str, list[Any]] = {order: [] for order in ORDERS}  # each piece's first and last date
        self.doubts: dict[str, Doubt] = {}
        self.some_numbers: set[float] = set()
        self.some_words: set[str] = set()
        self.ends_in_zero = False  # whether a doubtful piece has a cell such as 2.500
        self.read_early = False  # whether some pieces are already numbers, with a point as their decimal mark
        self._shows_point = self._has_words = False

    def votes_as_plain(self, cells: pl.Series, values: pl.Series, place: Callable[[int], str]) -> bool:
        """The fast path. `values` are the cells as Polars casts them; they stand if every cell is plain or missing."""
        if cells.dtype == pl.String and self.reading.decimal == ",":
            return False
        self._has_words = values.null_count() > cells.null_count()
        if self._has_words:
            others = cells.filter(values.is_null()).drop_nulls()
            for some in (others.head(10), others):  # a column of words fails at once
                if not is_missing(some.unique(), NO_NUMBER, self.reading.na).all():
                    return False
        low = values.min() if sounds_like_date(self.name) and not cells.dtype.is_float() else None
        if isinstance(low, float) and 19e6 < low < 21e6:
            return False  # perhaps 20240131
        if cells.dtype == pl.String and not self._shows_point:
            numbers = values.is_not_nan()
            self._shows_point = (numbers & ~cells.str.contains(EITHER_WAY)).any()
            if not self._shows_point and "number" not in self.doubts:
                self._doubt("number", cells, cells, numbers & cells.str.contains(".", literal=True), place)
        n_cells = int(values.is_not_nan().sum()) if cells.dtype == pl.String else len(cells) - cells.null_count()
        self.n_cells += n_cells
        self.numbers["."][""] += n_cells
        self.numbers[","][""] += 0 if self._shows_point or cells.dtype.is_float() else n_cells
        if len(self.some_numbers) < FEW:
            self.some_numbers.update(values.head(1000).drop_nulls().drop_nans().unique().head(FEW))
        self.read_early |= n_cells > 0
        return True

    def plain_type(self) -> Any:
        """After a plain piece, a type whose parser fails on any cell that could change the vote."""
        if self._has_words or not self.n_cells or (not self._shows_point and "number" in self.doubts):
            return pl.String
        return pl.Float64 if self._shows_point else pl.Int64

    def add(self, cells: pl.Series, place: Callable[[int], str]) -> None:
        tally = cells.alias("cell").value_counts()
        tally = tally.filter(~is_missing(tally["cell"], NO_NUMBER, self.reading.na))
        self.n_cells += int(tally["count"].sum())
        digital = tally["cell"].str.contains("[0-9]")
        words, tally = tally["cell"].filter(~digital), tally.filter(digital)
        if tally.height:
            spellings, counts = tally
            self.n_abbreviated += int(counts.filter(spellings.str.contains(ABBREVIATED)).sum())
            digits, units = split_units(spellings)
            point, comma = (read_digits(digits, mark) for mark in ".,")
            for mark, values in ((".", point), (",", comma)):
                votes = pl.DataFrame({"unit": units, "n": counts}).filter(values.is_not_null()).group_by("unit").sum()
                self.numbers[mark].update(dict(votes.top_k(FEW, by="n").iter_rows()))
            self._doubt("number", cells, spellings, point != comma, place)
            numbers = point.fill_null(comma)
            if len(self.some_numbers) < FEW:
                self.some_numbers.update(numbers.filter(units == "").drop_nulls().head(FEW))
            words = pl.concat([words, spellings.filter(numbers.is_null())])
            if numbers.has_nulls() or units.ne("").any() or sounds_like_date(self.name):
                self._add_dates(cells, spellings, counts, place)
        if len(self.some_words) < FEW:
            self.some_words.update(words.head(FEW))

    def _add_dates(
        self, cells: pl.Series, spellings: pl.Series, counts: pl.Series, place: Callable[[int], str]
    ) -> None:
        days = {order: read_dates(spellings, order) for order in ORDERS}
        for order, values in days.items():
            self.dates[order] += int(counts.filter(values.is_not_null()).sum())
            self.ends[order] += [values.min(), values.max()] if values.count() else []
        self._doubt("date", cells, spellings, days["dmy"] != days["mdy"], place)
        self._doubt("year", cells, spellings, days["ymd"].is_not_null() & days["ymd"].ne_missing(days["dmy"]), place)

    def _doubt(
        self, kind: str, cells: pl.Series, spellings: pl.Series, differ: pl.Series, place: Callable[[int], str]
    ) -> None:
        if kind not in self.doubts and differ.any():
            first = cells.is_in(spellings.filter(differ).implode()).arg_true()[0]
            self.doubts[kind] = Doubt(cells[first].strip(), place(first))
            self.ends_in_zero |= cells.str.contains(r"\.[0-9]{2}0\b").any()

    def unit(self) -> str:
        """The commonest. A word beside a few of the numbers is a stray word, not a unit."""
        votes = self.numbers["."] | self.numbers[","]
        unit = max(sorted(votes.keys() - {""}), key=votes.__getitem__, default="")
        if is_multiplier(unit) and votes[""]:
            return ""  # 900000 beside 1.5 million is no number of millions
        return unit if is_symbol(unit) or votes[unit] > votes[""] else ""

    def n_numbers(self, decimal: str) -> int:
        return sum(self.numbers[decimal][unit] for unit in {"", self.unit()})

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
        if 2 * numbers >= max(self.n_cells, 1) or len(self.some_numbers) >= max(5, 3 * len(self.some_words)):
            return "number"
        return "category"

    def as_number(self, notes: list[str], context: Callable[[], str | None], known: Column | None) -> Column:
        """`context` gives the decimal mark that the rest of the file suggests."""
        given, shown = self.reading.decimal, self.shown_decimal()
        decimal = given or shown if "number" in self.doubts else shown or given  # 27,3 can be read in only one way
        if decimal is None and (doubt := self.doubts.get("number")):
            if (decimal := context()) is None:
                raise InputError(
                    f"{self.name} holds {quoted(doubt.cell)} on {doubt.place}, and nothing in the file shows whether "
                    "that mark separates decimals or thousands. Give the decimal mark: --decimal , or --decimal ."
                )
            if decimal == "," or "," in doubt.cell:
                value = read_digits(split_units(pl.Series([doubt.cell]))[0], decimal)[0]
                notes.append(
                    f"In {self.name}, {quoted(doubt.cell)} is read as {value:.12g}. "
                    f"If that is wrong, give --decimal {',' if decimal == '.' else '.'}"
                )
        unit = self.unit()
        if known and (known.unit or not is_symbol(unit)):
            unit = known.unit  # so a value in pounds is refused by a model of kilograms
        elif unit == "%" and (known or self.numbers[decimal or "."][""]):
            notes.append(f"{self.name} has numbers with and without a percent sign: 41.9% counts as 41.9.")
        elif not is_symbol(unit):
            notes.append(f"{self.name} is read as numbers, without the unit {quoted(unit)}.")
        return Column(self.name, "number", decimal=decimal or ".", unit=unit)

    def as_date(self, notes: list[str], known: Column | None) -> Column:
        most = max(self.dates.values(), default=0)
        orders = [order for order in ("dmy", "mdy") if self.dates[order] == most]
        doubt = self.doubts.get("date") if len(orders) == 2 else None
        if "year" in self.doubts and self.dates["ymd"] == most:
            # 24-01-31 reads with the year first too. That is worth asking about if it packs the dates closer together.
            span = {order: max(self.ends[order]) - min(self.ends[order]) for order in [*orders, "ymd"]}
            if (known and known.date_order == "ymd") or all(span["ymd"] < span[order] for order in orders):
                orders, doubt = [*orders, "ymd"], self.doubts["year"] if orders else None
        order = self.reading.date_order or (orders[0] if len(orders) == 1 else None)
        if order is None and doubt:
            if not (known and (order := known.date_order) in orders):
                raise InputError(
                    f"{self.name} holds {quoted(doubt.cell)} on {doubt.place}, and no date in the column shows whether "
                    f"the {' or the '.join(ORDERS[each] for each in orders)} comes first. "
                    f"Give {' or '.join(f'--date-order {each}' for each in orders)}."
                )
            notes.append(f"{self.name} is read with the {ORDERS[str(order)]} first, as when the model was fitted.")
        return Column(self.name, "date", date_order=order)


def decimal_shown_by(frame: pl.DataFrame, surveys: list[Survey], reading: Reading) -> set[str]:
    """The decimal marks of the surveyed columns, and of all columns in the first rows."""
    glances = [Survey(cells.name, reading) for cells in frame]
    for glance, cells in zip(glances, frame, strict=True):
        glance.add(cells.cast(pl.String), str)
    return {mark for survey in surveys + glances if survey.kind() == "number" and (mark := survey.shown_decimal())}
