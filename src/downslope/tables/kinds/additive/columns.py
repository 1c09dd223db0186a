"""An additive model takes each column as it is, gaps and codes included, and a date with its parts."""

import numpy as np

from downslope.rows import Rows
from downslope.tables.design.terms import DatePart, Number, Position, Term
from downslope.tables.design.terms.number import DATE_PARTS
from downslope.tables.reading.columns import Column

CYCLES = {"hour": (1 / 24, 1.0), "weekday": (1.0, 7.0), "month": (1.0, 365.25)}  # in days: a tick, and the period
SAMPLED_ROWS = 5_000
CLOSEST = 0.1  # the share of the gaps between dates that tell how fine they are


def terms_of(columns: list[Column]) -> list[Term]:
    terms: list[Term] = []
    for column in columns:
        name = column.name
        terms.append(Position(name, name) if column.kind == "category" else Number(name, name))
        terms += [DatePart(f"{part}({name})", name, part) for part in DATE_PARTS[1:] if column.kind == "date"]
    return terms


def is_category(term: Term) -> bool:
    return isinstance(term, Position | DatePart)


def unseen_cycles(terms: list[Term], rows: Rows) -> list[int]:
    """The places of the date parts whose cycle the dates don't visit twice in a period.

    Monthly figures dated on the first fall on some weekday, but say nothing about weekdays.
    """
    parts = {place: term for place, term in enumerate(terms) if isinstance(term, DatePart)}
    if not parts:
        return []
    X, unseen = rows.sample(SAMPLED_ROWS, np.random.default_rng(0)).X, []
    for place, term in parts.items():
        dates, (tick, period) = X[:, terms.index(Number(term.column, term.column))], CYCLES[term.part]
        gaps = tick * np.diff(np.unique(np.floor(dates[~np.isnan(dates)] / tick)))
        if not len(gaps) or np.quantile(gaps, CLOSEST) > period / 2:
            unseen.append(place)
    return unseen
