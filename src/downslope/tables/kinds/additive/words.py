"""An additive model's terms: their names, their ranking, and what each does in a few words."""

from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.dialect import named
from downslope.models.additive.axes import Axis
from downslope.models.additive.model import AdditiveModel
from downslope.tables.design.encoding import Design
from downslope.tables.design.terms import DatePart
from downslope.tables.fitted import FittedModel
from downslope.tables.present.sections import Section
from downslope.tables.reading.columns import Column
from downslope.text import count, listing, number, shortened

MOST_SHOWN = 20
TAIL = 0.01  # of the rows at each end, which the words ignore
NOTICED = 0.15  # of a curve's range: a smaller turn goes unmentioned
STRAIGHT = 0.03  # of its standard deviation: what a straight line may miss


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
        return str(np.datetime64(int(value), "D"))
    levels = ["false", "true"] if column.kind == "boolean" else column.levels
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
    predictor, design = model.predictor, model.design
    axes, span = [predictor.grids.axes[axis] for axis in predictor.grids.terms[k]], predictor.grids.spans[k]
    if len(axes) == 2:
        return "a pair: each changes the other's effect"
    heights, shares = predictor.heights[:, span], predictor.shares[span]
    output = int(np.argmax(heights**2 @ shares))
    heights, words = heights[output], _levels if axes[0].is_category or len(axes[0].knots) <= 2 else _curve
    said = [words(design, axes[0], heights[:-1], shares[:-1])] if np.ptp(heights[:-1]) else []
    if heights[-1]:
        said.append(f"missing adds {number(heights[-1] - np.average(heights[:-1], weights=shares[:-1]), 3)}")
    whose = f"for {model.classes[output]}: " if model.classes and len(predictor.heights) > 1 else ""
    return whose + "; ".join(said) if said else "flat"


def _levels(design: Design, axis: Axis, heights: Array, shares: Array) -> str:
    high, low = shortened(
        (spell(design, axis, axis.knots[place]) for place in (heights.argmax(), heights.argmin())), 30
    )
    return f"highest for {high}, lowest for {low}"


def _curve(design: Design, axis: Axis, heights: Array, shares: Array) -> str:
    fitted = shares > 0
    slope, missed = _line_through(axis.knots[fitted], heights[fitted], shares[fitted])
    if missed <= STRAIGHT**2:
        unit = "day" if column_of(design, axis).kind == "date" else "unit"
        return f"straight: {'rises' if slope > 0 else 'falls'} by {number(abs(slope), 3)} for each {unit}"
    below = np.cumsum(shares) / shares.sum()
    first, last = np.searchsorted(below, [TAIL, 1 - TAIL])
    inner = slice(first, last + 1) if last > first else fitted
    knots, heights, shares = axis.knots[inner], heights[inner], shares[inner]
    if not (noticed := NOTICED * np.ptp(heights)):
        return "flat, but for its far-out values"
    for sign, one_way, turn in ((1, "rises", "peaks"), (-1, "falls", "dips")):
        signed = sign * heights
        if _setback(signed) <= noticed:
            early = (np.interp((knots[0] + knots[-1]) / 2, knots, signed) - signed[0]) / np.ptp(heights)
            return one_way + (
                ", then levels off" if early > 0.75 else ", mostly at the high end" if early < 0.25 else ""
            )
        top = int(signed.argmax())
        stands_out = signed[top] - max(signed[0], signed[-1]) > noticed
        if stands_out and max(_setback(signed[: top + 1]), _setback(-signed[top:])) <= noticed:
            return f"{turn} near {spell(design, axis, knots[top])}"
    slope, missed = _line_through(knots, heights, shares)
    if missed < 0.5:
        return f"{'rises' if slope > 0 else 'falls'}, unevenly"
    return f"goes up and down, highest near {spell(design, axis, knots[heights.argmax()])}"


def _line_through(knots: Array, heights: Array, shares: Array) -> tuple[float, float]:
    """Its slope, and the share of the heights' variance that it misses."""
    (variance, both), (_, own) = np.cov((knots - knots[0]) / np.ptp(knots), heights, aweights=shares, ddof=0)
    return both / variance / np.ptp(knots), 1 - both**2 / (variance * own)


def _setback(heights: Array) -> float:
    """The largest fall."""
    return float((np.maximum.accumulate(heights) - heights).max())
