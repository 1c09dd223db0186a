"""From a column's votes to the one way of reading it. Where the cells leave real doubt, the user is asked."""

from collections.abc import Callable

import polars as pl

from downslope.errors import InputError
from downslope.tables.reading.cells.dates import FIRST_YEAR, ORDERS
from downslope.tables.reading.cells.numbers import DAYS, is_symbol, read_digits, split_units
from downslope.tables.reading.columns import Column
from downslope.tables.reading.inference.profile import Profile
from downslope.tables.reading.notes import ColumnNotes
from downslope.tables.reading.origin import Origin
from downslope.text import quoted


def as_number(
    profile: Profile, known: Column | None, origin: Origin, usual_decimal: Callable[[], str | None], notes: ColumnNotes
) -> Column:
    """`known` is how a model's own table was read, and `usual_decimal` gives the mark that the context suggests."""
    name, given, shown = profile.name, profile.reading.decimal, profile.shown_decimal()
    decimal = given or shown if "number" in profile.doubts else shown or given  # 27,3 can be read in only one way
    if decimal is None and (doubt := profile.doubts.get("number")):
        if (decimal := usual_decimal()) is None:
            model = f" The model's own table had {quoted(known.decimal)}." if known and known.decimal else ""
            raise InputError(
                f"{name} holds {quoted(doubt.cell)} on {doubt.place}, and nothing shows whether that mark separates "
                f"decimals or thousands.{model} Give the decimal mark: --decimal , or --decimal ."
            )
        if decimal == "," or "," in doubt.cell:
            value = read_digits(split_units(pl.Series([doubt.cell]))[0], decimal)[0]
            sentence = f"Read {{}}. If that is wrong, give --decimal {',' if decimal == '.' else '.'}"
            notes.add(sentence, name, f"{quoted(doubt.cell)} in {name} as {value:.12g}")
    column = Column(name, "number", decimal=decimal, unit=profile.unit())
    if known and (known.unit or not (is_symbol(column.unit) or column.unit == DAYS)):
        column.unit = known.unit  # so a value in pounds is refused by a model of kilograms
    elif column.unit == DAYS and not known:
        notes.add("Days are counted in {}.", name)
    elif not is_symbol(column.unit) and not known:
        notes.add("Read as numbers, without the unit: {}.", name, f"{name} ({column.unit})")
    if column.unit == "%":
        column.scales = _percent_scales(profile, known, origin, notes)
    return column


def _percent_scales(profile: Profile, known: Column | None, origin: Origin, notes: ColumnNotes) -> tuple[float, float]:
    """41.9% counts as 41.9. Without its sign it may be written as 41.9, or as 0.419."""
    name, way, bare = profile.name, profile.reading.percent, [x for x in profile.some_numbers[""] if x]
    if fitted_bare := known is not None and known.unit != "%":
        assert known
        if known.fractions is None and origin.is_sheet:  # a model of version 1 took a sheet's stored values
            way = way or "fraction"
        small, where = known.fractions, f"in {origin.title}, but had none when the model was fitted"
    elif bare:
        small = 2 * sum(abs(x) <= 1 for x in bare) > len(bare)
        where = (
            f"when the model was fitted, but not in {origin.title}"
            if known
            else f"in only some cells of {origin.title}"
        )
    else:
        return 1, 1
    if way is None and small:
        raise InputError(
            f"{name} has a percent sign {where}. Give --percent fraction if 0.5 without the sign means 50%, or "
            "--percent points if it means 0.5%."
        )
    if way is None:
        notes.add("With or without its percent sign, 41.9% counts as 41.9 in {}. --percent changes that.", name)
    return (1, 1) if way != "fraction" else (1, 0.01) if fitted_bare else (100, 1)


def as_date(profile: Profile, known: Column | None, notes: ColumnNotes) -> Column:
    name, most = profile.name, max(profile.dates.values(), default=0)
    orders = [order for order in ("dmy", "mdy") if profile.dates[order] == most]
    doubt = profile.doubts.get("date") if len(orders) == 2 else None
    if "year" in profile.doubts and profile.dates["ymd"] == most:
        # 24-01-31 reads with the year first too. That is worth asking about if it packs the dates closer together.
        span = {order: max(profile.ends[order]) - min(profile.ends[order]) for order in [*orders, "ymd"]}
        if (known and known.date_order == "ymd") or all(span["ymd"] < span[order] for order in orders):
            orders, doubt = [*orders, "ymd"], profile.doubts["year"] if orders else None
    order = profile.reading.date_order or (orders[0] if len(orders) == 1 else None)
    if order is None and doubt:
        if not (known and (order := known.date_order) in orders):
            raise InputError(
                f"{name} holds {quoted(doubt.cell)} on {doubt.place}, and no date in the column shows whether "
                f"the {' or the '.join(ORDERS[each] for each in orders)} comes first. "
                f"Give {' or '.join(f'--date-order {each}' for each in orders)}."
            )
        notes.add(f"Read {{}} with the {ORDERS[str(order)]} first, as when the model was fitted.", name)
    first_year = profile.reading.first_year or (known.first_year if known else None)
    if first_year is None and (doubt := profile.doubts.get(f"century {order or 'dmy'}")):
        raise InputError(
            f"{name} holds {quoted(doubt.cell)} on {doubt.place}, whose year may lie in either century. Give the "
            f"earliest year that two digits can mean: --first-year 1930 for the past, or --first-year {FIRST_YEAR}."
        )
    return Column(name, "date", date_order=order, first_year=first_year)
