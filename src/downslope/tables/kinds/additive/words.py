"""An additive model's terms: their names, their ranking, and what each does in a few words."""

from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.dialect import named
from downslope.models.additive.axes import Axis
from downslope.models.additive.model import AdditiveModel
from downslope.models.linear.inference import student
from downslope.tables.design.encoding import Design
from downslope.tables.design.spelling import dates
from downslope.tables.design.terms import DatePart
from downslope.tables.estimates import shapes
from downslope.tables.estimates.bins import FEW_ROWS
from downslope.tables.estimates.effects import levels_of
from downslope.tables.fitted import FittedModel
from downslope.tables.present.sections import Section
from downslope.tables.reading.columns import Column
from downslope.text import count, cut, listing, number

MOST_SHOWN, MOST_LEGS, LONGEST_LEVEL = 20, 3, 30
UNCLEAR = "no clear shape"


def labels(design: Design, predictor: AdditiveModel) -> list[str]:
    axes = predictor.grids.axes
    return [":".join(design.names[axes[axis].column] for axis in term) for term in predictor.grids.terms]


def column_of(design: Design, axis: Axis) -> Column:
    return next(column for column in design.features if column.name == design.terms[axis.column].inputs[0])


def spell(design: Design, axis: Axis, value: float) -> str:
    term, column = design.terms[axis.column], column_of(design, axis)
    if isinstance(term, DatePart):
        return term.spell(value)
    if column.kind == "date":
        return dates(np.array([value]), axis.knots)[0]
    levels = levels_of(column)
    return levels[int(value)] if levels else number(value, 4)


def ranked(model: FittedModel[AdditiveModel]) -> list[dict[str, Any]]:
    """The largest first."""
    predictor, names = model.predictor, labels(model.design, model.predictor)
    return [
        {"term": names[k], "size": float(size), "shape": _shape(model, k)}
        for k, size in sorted(enumerate(predictor.sizes), key=lambda item: -item[1])
    ]


def section(model: FittedModel[AdditiveModel]) -> Section:
    terms, design, axes = ranked(model), model.design, model.predictor.grids.axes
    if not terms:
        return Section("Terms", lead="None. No column has an effect beyond chance, so the prediction is a constant.")
    table = [["", "size", ""], *([own["term"], number(own["size"], 3), own["shape"]] for own in terms[:MOST_SHOWN])]
    used = {column_of(design, axis).name for axis in axes}
    scale = "the log-odds" if model.has_probabilities else "the score" if model.classes else design.fitted_target
    scale = f"the {model.link} of {scale}" if model.link and not model.classes else scale
    remarks = [f"A term's size is the standard deviation of what it adds to {scale}."]
    if len(terms) > MOST_SHOWN:
        remarks.append(f"{named('json')} lists {count(len(terms) - MOST_SHOWN, 'smaller term')}.")
    if flat := [column.name for column in design.features if column.name not in used]:
        remarks.append(f"Flat, with no effect that the rows can show: {listing(flat, 12)}.")
    return Section("Terms", table=table, ends_in_text=True, remark=" ".join(remarks))


def _shape(model: FittedModel[AdditiveModel], k: int) -> str:
    """Of the term itself, read as a finding's heights are."""
    predictor, design = model.predictor, model.design
    (axis, *others), span = (predictor.grids.axes[j] for j in predictor.grids.terms[k]), predictor.grids.spans[k]
    if others:
        return "a pair: each changes the other's effect"
    output = int(np.argmax(predictor.heights[:, span] ** 2 @ predictor.shares[span]))
    (heights, of_gap), (shares, _), (errors, _) = (
        np.split(own[span], [-1]) for own in (predictor.heights[output], predictor.shares, predictor.errors)
    )
    seen, said = shares > 0, []
    if seen.any() and np.ptp(heights[seen]):
        said.append(_in_words(design, axis, axis.knots[seen], heights[seen], errors[seen], shares[seen] * model.rows))
    if of_gap[0] and seen.any():
        said.append(f"missing adds {number(of_gap[0] - np.average(heights, weights=shares), 3)}")
    whose = f"for {model.classes[output]}: " if model.classes and len(predictor.heights) > 1 else ""
    return whose + "; ".join(said) if said else "flat"


def _in_words(design: Design, axis: Axis, at: Array, heights: Array, errors: Array, sizes: Array) -> str:
    is_curve = not axis.is_category and len(axis.knots) > 2
    if is_curve and shapes.is_straight(at, heights):
        slope, unit = (
            (heights[-1] - heights[0]) / np.ptp(at),
            "day" if column_of(design, axis).kind == "date" else "unit",
        )
        return f"straight: {'rises' if slope > 0 else 'falls'} by {number(abs(slope), 3)} for each {unit}"
    behind = np.minimum(np.cumsum(sizes), np.cumsum(sizes[::-1])[::-1]) if is_curve else sizes

    def is_clear(first: int, second: int) -> bool:
        is_beyond_chance = abs(heights[first] - heights[second]) > student.NORMAL * np.hypot(*errors[[first, second]])
        return bool(is_beyond_chance and behind[[first, second]].min() >= min(FEW_ROWS, sizes.sum() / 6))

    def name(place: int) -> str:
        return cut(spell(design, axis, at[place]), LONGEST_LEVEL)

    if is_curve:
        legs = shapes.legs(heights, behind, is_clear)
        ways = [f"{'rises' if heights[end] > heights[start] else 'falls'} until {name(end)}" for start, end in legs]
        if len(ways) > MOST_LEGS:
            return f"turns {len(ways) - 1} times"
        return f"from {name(legs[0][0])}, {', then '.join(ways)}" if legs else UNCLEAR
    if (gap := shapes.widest_gap(heights, sizes, is_clear)) is None:
        return UNCLEAR
    said = []
    for extreme, end in zip(("highest", "lowest"), gap[::-1], strict=True):
        n_tied = sum(not is_clear(end, other) for other in range(len(at)) if other != end)
        said.append(f"{extreme} for {name(end)}" + (f" ({n_tied:,} more may tie)" if n_tied else ""))
    return ", ".join(said)
