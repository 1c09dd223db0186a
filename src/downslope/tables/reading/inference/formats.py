"""From a column's votes to the format of its numbers or dates. Where the cells leave real doubt, the user is asked."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from downslope.dialect import named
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
    decimal = _decimal_mark(profile, known, usual_decimal, notes)
    column = Column(profile.name, "number", decimal, _unit(profile, known, notes), flags=profile.flags)
    if column.unit == "%":
        return replace(column, scales=_percent_scales(profile, known, origin, notes))
    return column


def _decimal_mark(
    profile: Profile, known: Column | None, usual_decimal: Callable[[], str | None], notes: ColumnNotes
) -> str | None:
    name, ambiguity = profile.name, profile.ambiguous_mark
    if not ambiguity:
        return profile.shown_decimal() or profile.reading.decimal  # 27,3 can be read in only one way
    if decimal := profile.reading.decimal or profile.shown_decimal():
        return decimal
    decimal = usual_decimal()
    if decimal is None:
        model = f" The model's own table had {quoted(known.decimal)}." if known and known.decimal else ""
        raise InputError(
            f"{name} holds {quoted(ambiguity.cell)} on {ambiguity.place}, and nothing shows whether that mark "
            f"separates decimals or thousands.{model} Give the decimal mark: {named('decimal', ',')} or "
            f"{named('decimal', '.')}"
        )
    if decimal == "," or "," in ambiguity.cell:
        digits, _ = split_units(pl.Series([ambiguity.cell]))
        value = read_digits(digits, decimal)[0]
        template = f"Read {{}}. If that is wrong, give {named('decimal', ',' if decimal == '.' else '.')}"
        notes.add(template, name, f"{quoted(ambiguity.cell)} in {name} as {value:.12g}")
    return decimal


def _unit(profile: Profile, known: Column | None, notes: ColumnNotes) -> str:
    name, unit = profile.name, profile.unit()
    if known:  # so a value in pounds is refused by a model of kilograms
        return unit if not known.unit and (is_symbol(unit) or unit == DAYS) else known.unit
    if unit == DAYS:
        notes.add("Days are counted in {}.", name)
    elif not is_symbol(unit):
        notes.add("Read as numbers, without the unit: {}.", name, f"{name} ({unit})")
    return unit


def _percent_scales(profile: Profile, known: Column | None, origin: Origin, notes: ColumnNotes) -> tuple[float, float]:
    """41.9% counts as 41.9. Without its sign it may be written as 41.9, or as 0.419."""
    name, unsigned_form = profile.name, profile.reading.percent
    unsigned = [number for number in profile.some_numbers[""] if number]
    if known and known.unit != "%":
        if known.fractions is None and origin.is_sheet:  # a model of version 1 took a sheet's stored values
            unsigned_form = unsigned_form or "fraction"
        may_be_fractions = bool(known.fractions)
        scales_of_fractions = (1.0, 0.01)
        where = f"in {origin.title}, but had none when the model was fitted"
    elif unsigned:
        may_be_fractions = 2 * sum(abs(number) <= 1 for number in unsigned) > len(unsigned)
        scales_of_fractions = (100.0, 1.0)
        where = (
            f"when the model was fitted, but not in {origin.title}"
            if known
            else f"in only some cells of {origin.title}"
        )
    else:
        return 1, 1
    if unsigned_form is None and may_be_fractions:
        raise InputError(
            f"{name} has a percent sign {where}. Give {named('percent', 'fraction')} if 0.5 without the sign means "
            f"50%, or {named('percent', 'points')} if it means 0.5%."
        )
    if unsigned_form is None:
        notes.add(
            f"With or without its percent sign, 41.9% counts as 41.9 in {{}}. {named('percent')} changes that.", name
        )
    return scales_of_fractions if unsigned_form == "fraction" else (1, 1)


def as_date(profile: Profile, known: Column | None, notes: ColumnNotes) -> Column:
    order = profile.reading.date_order or _date_order(profile, known, notes)
    first_year = profile.reading.first_year or (known.first_year if known else None)
    if first_year is None and (ambiguity := profile.ambiguous_century.get(order or "dmy")):
        raise InputError(
            f"{profile.name} holds {quoted(ambiguity.cell)} on {ambiguity.place}, whose year may lie in either "
            f"century. Give the earliest year that two digits can mean: {named('first_year', 1930)} for the past, or "
            f"{named('first_year', FIRST_YEAR)}."
        )
    return Column(profile.name, "date", date_order=order, first_year=first_year)


def _date_order(profile: Profile, known: Column | None, notes: ColumnNotes) -> str | None:
    """None if no date in the column depends on it."""
    votes = profile.date_votes
    most = max(votes.values(), default=0)
    fitted_order = known.date_order if known else None
    orders = [order for order in ("dmy", "mdy") if votes[order] == most]
    ambiguity = profile.ambiguous_day
    if profile.ambiguous_year and votes["ymd"] == most:
        # 24-01-31 reads with the year first too. That is worth asking about if it packs the dates closer together.
        span = {order: max(profile.date_ends[order]) - min(profile.date_ends[order]) for order in [*orders, "ymd"]}
        if fitted_order == "ymd" or all(span["ymd"] < span[order] for order in orders):
            orders.append("ymd")
            ambiguity = profile.ambiguous_year
    if len(orders) == 1:
        return orders[0]
    if not orders or not ambiguity:
        return None
    if fitted_order is None or fitted_order not in orders:
        raise InputError(
            f"{profile.name} holds {quoted(ambiguity.cell)} on {ambiguity.place}, and no date in the column shows "
            f"whether the {' or the '.join(ORDERS[order] for order in orders)} comes first. "
            f"Give {' or '.join(named('date_order', order) for order in orders)}."
        )
    notes.add(f"Read {{}} with the {ORDERS[fitted_order]} first, as when the model was fitted.", profile.name)
    return fitted_order
