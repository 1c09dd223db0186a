"""Each kind of model's raw predictions in SQL: one for each output, before any exposure."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.costs.links import IDENTITY, LOG, LOGIT
from downslope.models.additive.axes import Axis
from downslope.models.additive.model import AdditiveModel
from downslope.models.curve.model import NEARLY_ZERO, CurveModel
from downslope.models.linear import LinearModel
from downslope.tables.sql.terms import Terms
from downslope.tables.sql.values import TRUE, Value, call, case, look_up, scaled, total, value_of, whole

FORWARD = {IDENTITY: "p", LOG: "log(p)", LOGIT: "log(p/(1 - p))"}
INVERSE = {IDENTITY: "p", LOG: "exp(p)", LOGIT: "sigmoid(p)"}
SPLITTER = 2.0**29 + 1  # Veltkamp's, which leaves 24 of a double's 53 bits


class Raw(NamedTuple):
    outputs: list[Value]
    is_defined: Value = TRUE


class Place(NamedTuple):
    """Of each row, on an axis."""

    cell: Value
    onward: Value  # how far it is toward the next


def _linear(model: LinearModel, terms: Terms) -> Raw:
    spans = list(zip(terms.design.terms, terms.design.spans, strict=True))
    lines = zip(model.intercept, model.coefficients, strict=True)
    return Raw([total([first, *(terms.times(term, line[span]) for term, span in spans)]) for first, line in lines])


def _curve(model: CurveModel, terms: Terms) -> Raw:
    curve, link, query, arithmetic = model.curve, model.loss.link, terms.query, terms.arithmetic
    columns = [terms.times(term, np.ones(1)) for term in terms.design.terms]
    variables = dict(zip([*curve.columns, *curve.parameters], [*columns, *model.params], strict=True))
    values = query.named(arithmetic.evaluate(curve.formula, variables), "curve")
    if link == IDENTITY:
        return Raw([values], query.is_finite(values))
    low, high = link.ends
    inside = arithmetic.clip(values, NEARLY_ZERO, high * (1 - EPSILON))
    is_defined = query.is_finite(values) & (values >= low) & (values <= query.number(high))
    return Raw([arithmetic(FORWARD[link], p=inside)], is_defined)


def _additive(model: AdditiveModel, terms: Terms) -> Raw:
    grids, outputs = model.grids, []
    values = [terms.value(terms.design.terms[axis.column]) for axis in grids.axes]
    places = [_place(axis, x, terms) for axis, x in zip(grids.axes, values, strict=True)]
    for intercept, heights, slopes in zip(model.intercept, model.heights, model.slopes, strict=True):
        parts = [value_of(intercept)]
        for k, (axes, span) in enumerate(zip(grids.terms, grids.spans, strict=True)):
            parts.append(_height([places[axis] for axis in axes], heights[span].reshape(grids.shape_of(k))))
            if slopes[k]:
                x, (low, high) = values[axes[0]], grids.axes[axes[0]].knots[[0, -1]]
                parts.append(case((x < low, x - low), (x > high, x - high), otherwise=0) * slopes[k])
        outputs.append(total(parts))
    return Raw(outputs)


def _place(axis: Axis, x: Value, terms: Terms) -> Place:
    """`Axis.locate` rounds a position to single precision. SQLite has no such type, so arithmetic does it here."""
    step, other, name = terms.query.step, len(axis.knots), terms.design.names[axis.column]
    if axis.is_category:
        cells = ((whole(int(code)), whole(j)) for j, code in enumerate(axis.knots))
        return Place(step(look_up(x, cells, whole(other)), f"{name} cell"), value_of(0))
    exact = call("COALESCE", terms.arithmetic.interpolate(x, axis.knots, np.arange(other)), other)
    exact = step(exact.cast("double"), f"{name} position")
    position = step(exact * SPLITTER - (exact * SPLITTER - exact), f"{name} position")
    cell = call("FLOOR", position)
    return Place(step(cell.cast("int"), f"{name} cell"), step(position - cell, f"{name} onward"))


def _height(places: list[Place], grid: Array) -> Value:
    """Straight between the cells, along each axis."""
    if not places or not grid.any():
        return value_of(grid.sum())
    (cell, onward), *others = places
    rises = np.zeros_like(grid)
    if onward.constant is None:
        rises[:-2] = np.diff(grid[:-1], axis=0)  # nothing lies beyond the last knot, or beyond a missing value
    each = (_height(others, own) + scaled(onward, _height(others, rise)) for own, rise in zip(grid, rises, strict=True))
    return look_up(cell, ((whole(j), height) for j, height in enumerate(each)), 0)


WRITERS: dict[type, Callable[[Any, Terms], Raw]] = {LinearModel: _linear, AdditiveModel: _additive, CurveModel: _curve}
