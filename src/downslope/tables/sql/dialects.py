"""Where the databases differ."""

from dataclasses import dataclass
from typing import Literal

from sqlglot import exp

from downslope.errors import InputError
from downslope.tables.sql.values import Value, value_of
from downslope.text import listing, quoted


@dataclass(frozen=True, eq=False)
class SqlDialect:
    name: str  # as sqlglot knows it
    infinity: Value
    nan: Value | None  # None where it becomes NULL by itself
    greatest: str  # the function
    #: How the steps stay out of the result: they are excluded by name, or hidden in a join or in a subquery.
    hides_steps: Literal["exclude", "lateral", "subquery"]
    character: str = "CHR"  # the function
    is_typed: bool = True  # or else any cell may hold text, and a date is text
    raises_out_of_range: bool = False  # where a product or a quotient overflows or underflows


_INFINITY, _NAN = (value_of(word).cast("double") for word in ("Infinity", "NaN"))
_TOO_LARGE = Value(exp.Literal(this="9e999", is_string=False))
SQL_DIALECTS = {
    "duckdb": SqlDialect("duckdb", _INFINITY, _NAN, "GREATEST", "exclude"),
    "postgres": SqlDialect("postgres", _INFINITY, _NAN, "GREATEST", "lateral", raises_out_of_range=True),
    "sqlite": SqlDialect("sqlite", _TOO_LARGE, None, "MAX", "subquery", "CHAR", is_typed=False),
}


def dialect_called(name: object) -> SqlDialect:
    key = str(name).lower().replace("postgresql", "postgres")
    if key not in SQL_DIALECTS:
        raise InputError(f"SQL is written for {listing(list(SQL_DIALECTS))}, not for {quoted(name)}.")
    return SQL_DIALECTS[key]
