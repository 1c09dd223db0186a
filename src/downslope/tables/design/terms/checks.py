"""Columns and values that a formula can't use."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from downslope.arrays import Array
from downslope.dialect import named
from downslope.errors import InputError
from downslope.tables.design.selection import Selection
from downslope.tables.design.terms import Cells, DatePart, Levels, Product, Quantity, Term, Transform
from downslope.tables.design.terms.formula import Factor, ModelFormula
from downslope.tables.design.terms.target import Target
from downslope.tables.reading.columns import KINDS, Column
from downslope.tables.reading.parts import Part
from downslope.text import count, listing, quoted


def check_kinds(formula: ModelFormula, columns: dict[str, Column]) -> None:
    for factor in filter(None, [formula.target, *formula.factors]):
        arguments: Iterable[Quantity] = factor.of.arguments if isinstance(factor.of, Transform) else [factor.of]
        for argument in [] if factor.column else arguments:
            column, dated = columns[argument.inputs[0]], isinstance(argument, DatePart)
            if column.kind not in (["date"] if dated else ["number", "date", "boolean"]):
                held = {"category": f"is a category, with levels such as {quoted([*column.levels, ''][0])}"}
                what = held.get(column.kind, f"holds {KINDS[column.kind]}" if column.kind in KINDS else None)
                advice = ""
                if column.kind == "category" and not dated:
                    advice = f" If its cells are numbers, name it in {named('numeric')}."
                raise InputError(
                    f"{factor.label} needs {'dates' if dated else 'numbers'}, and {column.name} "
                    f"{what or 'is ' + column.kind}.{advice}"
                )
    for factors in formula.nestings:
        _refuse_ratio(factors, columns)


def _refuse_ratio(factors: tuple[Factor, ...], columns: dict[str, Column]) -> None:
    """a/b fits b within each level of a. Between plain numbers, whoever wrote it meant to divide."""

    def is_number(factor: Factor) -> bool:
        if factor.as_levels or factor.spline_size:
            return False
        if isinstance(factor.of, Transform):
            return not factor.of.is_logical([])
        return all(name in columns and columns[name].kind in ("number", "date") for name in factor.of.inputs)

    if all(map(is_number, factors)):
        raise InputError(
            f"Outside I(), a/b means b within each level of a, and {listing(factor.label for factor in factors)} are "
            "numbers. For a ratio write I(a/b), and for the nested terms a + a:b."
        )


def refuse_undefined(formula: ModelFormula, selection: Selection) -> None:
    """If a transform can't take the values of some fitted row."""
    transforms: list[Transform | Target] = [formula.transformed] if formula.transformed else []
    transforms += dict.fromkeys(factor.of for factor in formula.factors if isinstance(factor.of, Transform))
    shards = selection.ask_each_shard(_undefined, transforms) if transforms else []
    for transform, *found in zip(transforms, *shards, strict=True):
        if faults := [fault for shard in found for fault in shard]:
            others = sum(n_rows for n_rows, _ in faults) - 1
            more = f" (and in {count(others, 'more row')})" if others else ""
            undone = ", or can't be undone," if isinstance(transform, Target) and transform.folds else ""
            hint = " log1p(x) allows 0." if "log(" in transform.label else ""
            raise InputError(
                f"{transform.label} is undefined{undone} {faults[0][1]}{more}. Change the formula, or leave out such "
                f"rows with {named('skip_lines')} or {named('na')}.{hint}"
            )


def _undefined(selection: Selection, _: int, transforms: list[Transform | Target]) -> list[list[tuple[int, str]]]:
    return [list(_faults(selection, transform)) for transform in transforms]


def _faults(selection: Selection, transform: Transform | Target) -> Iterator[tuple[int, str]]:
    """For each part that has any: how many, and where the first is. A gap that will be filled is none."""
    for part, rows in selection.rows():
        cells = {name: part.column(name) for name in transform.inputs}
        if (wrong := transform.unusable(cells)).any():
            wrong &= ~np.isnan(list(cells.values())).any(axis=0)
            if len(bad := np.flatnonzero(wrong) if rows is None else rows[wrong[rows]]):
                yield len(bad), _place(part, cells, bad[0])


def _place(part: Part, cells: Cells, row: int) -> str:
    values = listing(f"{name} is {values[row]:g}" for name, values in cells.items())
    return f"on {part.place(row)}, where {values}"


def drop_unusable(
    terms: list[Term | Target], selection: Selection, cells_of: Callable[[Part, Iterable[str]], Cells]
) -> list[str]:
    """Leave out the rows of a new table that a term can't encode. Returns the reasons."""
    reasons = []
    for term in terms:
        places: list[str] = []

        def chosen(part: Part, used: Array, term: Term | Target = term, places: list[str] = places) -> Array:
            wrong = term.unusable(cells := cells_of(part, term.inputs))
            if not places and (wrong & used).any():
                places.append(_example(term, part, cells, int(np.argmax(wrong & used))))
            return wrong

        if n_rows := selection.move(chosen):
            reasons.append(f"{n_rows:,} where {term.label} is {places[0]}")
    return reasons


def _example(term: Term | Target, part: Part, cells: Cells, row: int) -> str:
    if isinstance(term, Product):
        levels = listing(f"{factor.label}={factor.levels[factor.positions(cells)[row]]}" for factor in term.crossed)
        place = part.place(row)
        numbers = "" if len(term.crossed) == len(term.of) else " with a number other than 0"
        return f"unknown for values that were never together, such as {levels}{numbers} on {place}"
    if isinstance(term, Levels) and np.isfinite(value := float(term.of.values(cells)[row])):
        return f"an unseen level, such as {quoted(term.of.spell(value))} on {part.place(row)}"
    return f"undefined, such as {_place(part, cells, row)}"
