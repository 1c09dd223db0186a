"""`--curve` on a table: which of its names are columns."""

import re
from collections.abc import Mapping

from downslope.costs.formula import Formula
from downslope.errors import InputError
from downslope.models.curve.model import Curve
from downslope.settings import Settings
from downslope.tables.reading.names import Names
from downslope.text import listing

SHORT = 2  # letters. In a name so short, letter case tells K from k


def read_curve(text: str, names: Names, target: str | None, settings: Settings) -> tuple[Curve, list[str], list[str]]:
    """The curve, the table's name for each of its columns, and notes. A name with a start or a bound is a parameter."""
    given = {name for each in (settings.start, settings.bounds) if isinstance(each, Mapping) for name in each}
    formula = Formula.of_its_names(text, {*given, *names.all})
    if both := [name for name in formula.variables if name in given and name in names.all]:
        raise InputError(f"{both[0]} is a column, so it can't be a parameter too. Give the parameter another name.")
    columns = {}
    for name in formula.variables:
        loosely = len(name) > SHORT and name not in given and names.get(name) not in (None, *formula.variables)
        if name in names.all or loosely or f"`{name}`" in text:
            columns[name] = names.find(name)
    if target in columns.values():
        raise InputError(f"The curve holds its own target, {target}. Give only what stands to the right of =.")
    if len(set(columns.values())) < len(columns):
        raise InputError("The curve spells one column in two ways. Use one spelling.")
    if not columns:
        raise InputError(
            f"The curve names no column, so {listing(formula.variables) or 'nothing'} would be parameters. The columns "
            f"are {listing(names.all, 12)}. Put backticks round a name with spaces or signs."
        )
    is_constant = "e" not in formula.variables and re.search(r"(?<![\w.`])e(?![\w`]|\s*(\^|\*\*))", text)
    notes = ["In the curve, e is 2.718. For a parameter of that name, give it a --start."] * bool(is_constant)
    return Curve(formula, list(columns)), list(columns.values()), notes
