"""An additive model takes each column as it is, gaps and codes included, and a date with its parts."""

from downslope.tables.design.terms import DatePart, Number, Position, Term
from downslope.tables.design.terms.number import DATE_PARTS
from downslope.tables.reading.columns import Column


def terms_of(columns: list[Column]) -> list[Term]:
    terms: list[Term] = []
    for column in columns:
        name = column.name
        terms.append(Position(name, name) if column.kind == "category" else Number(name, name))
        terms += [DatePart(f"{part}({name})", name, part) for part in DATE_PARTS[1:] if column.kind == "date"]
    return terms


def is_category(term: Term) -> bool:
    return isinstance(term, Position | DatePart)
