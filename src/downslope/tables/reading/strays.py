"""Stray cells: those that can't be read as what their column holds."""

from typing import NamedTuple

from downslope.dialect import named
from downslope.errors import InputError
from downslope.tables.reading.cells.dates import ORDERS
from downslope.tables.reading.cells.numbers import flags_in
from downslope.tables.reading.columns import KINDS, Column
from downslope.tables.reading.origin import Origin
from downslope.text import count, quoted

MOST_FLAGS = 12  # in a message


class Strays(NamedTuple):
    """Those of one column."""

    cell: str  # the first
    origin: Origin
    line: int
    n_cells: int
    flags: frozenset[str]  # what stands after the number, in those that are a number and a mark

    def followed_by(self, later: "Strays") -> "Strays":
        return self._replace(n_cells=self.n_cells + later.n_cells, flags=self.flags | later.flags)


def stray_error(strays: Strays, column: Column, flags: set[str], is_fitted: bool) -> InputError:
    """`flags` are those of all columns. One that `is_fitted` already can't become a category, nor be left out."""
    cell = strays.cell
    finding = (
        f"{column.name} holds {quoted(cell)} on {strays.origin.place(strays.line)}, which is not {_what(column, cell)}"
    )
    if strays.n_cells > 1:
        finding += f" (and {count(strays.n_cells - 1, 'more such cell')})"
    if column.kind == "number" and flags_in([cell]):
        typed = ",".join(sorted({*column.flags, *flags})[:MOST_FLAGS])
        ways = [f"{named('flags', typed)} to keep such numbers without their flags"]
    else:
        ways = [f"{named('na', cell)} if it means a missing value"]
    if not is_fitted:
        ways += [f"{named('categorical')} if the column is a category", f"{named('ignore')} to drop it"]
    skip = strays.origin.option("skip_lines", [strays.line])
    return InputError(f"{finding}. Give {', '.join(ways)}, or {skip} if the row is not data.")


def _what(column: Column, cell: str) -> str:
    what = KINDS[column.kind]
    if column.unit:
        what += f" in {column.unit}"
    if column.kind == "number" and (column.decimal == "," or "," in cell):
        what += f" with {quoted(column.decimal or '.')} as its decimal mark"
    if column.date_order:
        what += f" with the {ORDERS[column.date_order]} first"
    return what
