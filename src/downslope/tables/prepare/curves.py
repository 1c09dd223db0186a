"""`--curve` on a table: which of its names are columns. Where a name could be read in two ways, it asks."""

import re
from collections.abc import Mapping
from typing import NoReturn

from downslope.costs.formula import Formula
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.curve.model import Curve
from downslope.models.curve.tree import Node
from downslope.settings import Settings
from downslope.tables.design.terms.tokens import unquoted_columns
from downslope.tables.reading.names import Names
from downslope.text import listing

SHORT = 2  # letters. In a name so short, letter case tells K from k


def read_curve(text: str, names: Names, target: str | None, settings: Settings) -> tuple[Curve, list[str]]:
    """The curve, and the table's name for each of its columns. A name with a start or a bound is a parameter."""
    given = {name for each in (settings.start, settings.bounds) if isinstance(each, Mapping) for name in each}
    formula = Formula.of_its_names(text, {*given, *names.all})
    if both := [name for name in formula.variables if name in given and name in names.all]:
        raise InputError(f"{both[0]} is a column, so it can't be a parameter too. Give the parameter another name.")
    columns = _columns_in(formula, names, given)
    _refuse_unquoted_columns(text, names, [name for name in formula.variables if name not in {*columns, *given}])
    if target in columns.values():
        raise InputError(f"The curve holds its own target, {target}. Give only what stands to the right of =.")
    if len(set(columns.values())) < len(columns):
        raise InputError("The curve spells one column in two ways. Use one spelling.")
    if not columns:
        raise InputError(
            f"The curve names no column, so {listing(formula.variables) or 'nothing'} would be parameters. The columns "
            f"are {listing(names.all, 12)}. Put backticks round a name with spaces or signs."
        )
    _refuse_doubtful_constants(formula, set(columns))
    return Curve(formula, list(columns)), list(columns.values())


def _columns_in(formula: Formula, names: Names, given: set[str]) -> dict[str, str]:
    """A name in another letter case counts only where the curve would have no column without it."""
    exact = {name: names.find(name) for name in formula.variables if name in names.all or f"`{name}`" in formula.text}
    others = [name for name in formula.variables if name not in {*exact, *given} and len(name) > SHORT]
    loose = {name: names.find(name) for name in others if names.get(name) not in (None, *formula.variables)}
    if loose and len(exact) + len(loose) > 1:
        name, column = next(iter(loose.items()))
        raise InputError(
            f"In the curve, {name} could be a parameter or the column {column}. For the column write `{column}`. For "
            f"a parameter, choose another name or give it a {named('start')}."
        )
    return exact | loose


def _refuse_unquoted_columns(text: str, names: Names, parameters: list[str]) -> None:
    """Without backticks, the IL of the column IL-6 would be a parameter."""
    for name, found in unquoted_columns(text, names.all):
        if not set(parameters).isdisjoint(re.findall(r"\w+", found[0])):
            raise InputError(f"{name} is a column's name, so put backticks round it in the curve: `{name}`.")


def _refuse_doubtful_constants(formula: Formula, columns: set[str]) -> None:
    """e and pi are usual names of parameters too. e is plainly 2.718 only in e^(k*x), and pi isn't 3.142 in 1 - pi."""
    constants = {"e", "pi"} - set(formula.variables)
    with_constants = Formula.of_its_names(formula.text, {*formula.variables, *constants})
    for node in Node.of(with_constants).nodes():
        for place, part in enumerate(node.parts):
            is_exponential = node.operation == "**" and place == 0 and node.parts[1].names & columns
            if part.name == "e" and "e" in constants and not is_exponential:
                _refuse_constant("e", "2.718", "exp(1)")
            is_share = node.operation == "-" and node.parts[0] == Node(number=1.0)
            if part.name == "pi" and "pi" in constants and is_share:
                _refuse_constant("pi", "3.142", "π")


def _refuse_constant(name: str, value: str, spelling: str) -> NoReturn:
    raise InputError(
        f"In the curve, {name} could be a parameter or the number {value}. For a parameter, choose another name or "
        f"give it a {named('start')}. For the number write {spelling}."
    )
