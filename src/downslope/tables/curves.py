"""`--curve` on a table: which of its names are columns, where it can predict, and how it is described."""

import math
import re
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from downslope.arrays import Array
from downslope.costs.formula import Formula
from downslope.errors import InputError
from downslope.models.curve.model import Curve, CurveModel
from downslope.settings import Settings
from downslope.tables.reading.names import Names
from downslope.tables.reading.parts import Part
from downslope.tables.wording import listing

if TYPE_CHECKING:
    from downslope.tables.applying import Applied
    from downslope.tables.design import Encoder

TIED = 0.99  # a correlation between two estimates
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


def drop_undefined(applied: "Applied", model: CurveModel) -> None:
    if n_rows := applied.selection.move(partial(_is_undefined, applied.encoder, model)):
        low, high = model.loss.link.ends
        outside = " or negative" if high == math.inf else " or no probability"
        applied.reasons.append(f"{n_rows:,} where the curve is undefined{outside * (low == 0)}")


def _is_undefined(encoder: "Encoder", model: CurveModel, part: Part, used: Array) -> Array:
    undefined, rows = np.zeros(part.n_rows, bool), np.flatnonzero(used)
    undefined[rows] = ~np.isfinite(np.concatenate([[], *(model.raw(block.X) for block in encoder.blocks(part, rows))]))
    return undefined


def equation(model: Any) -> list[str]:
    right, design = " ".join(model.predictor.curve.formula.text.split()), model.design
    left = design.fitted_target
    if model.classes:
        left = f"{'probability of' if model.has_probabilities else 'score for'} {left} being {model.classes[1]}"
    return [f"{left} =", *(f"{design.exposure.name} * ({right})" if design.exposure else right).split()]


def loose_pairs(model: Any) -> list[str]:
    """Parameters that are each lost in their error, because another makes up for them."""
    if model.error_root is None:
        return []
    errors, names = model.errors[0, :-1], model.design.curve.parameters
    loose = np.flatnonzero(errors > abs(model.predictor.params))
    directions = model.error_root[:, loose] / errors[loose]
    tied = loose[(abs(directions.T @ directions) > TIED).sum(axis=1) > 1]
    return [
        f"The data can hardly tell {listing(names[j] for j in tied)} apart: a change of one is made up for by another. "
        "Their values mean little alone. Widen the range of the data, fix one with --bounds, or use a simpler curve."
    ] * bool(len(tied))
